"""Orthogonalised momentum (Muon) for hidden weights, and AdamW for the rest.

On a small budget it reaches a given error in far fewer steps than Adam alone. torch's own Muon
takes no convolutions.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
"""A quintic that takes singular values to about 1 in five rounds."""
_ROUNDS = 5
_ADAM_STEP_RMS = 0.2
"""The typical size of Adam's step over its rate. Muon's is scaled to it, so one rate suits both."""
_MOMENTUM, _WEIGHT_DECAY, _ADAM_BETAS = 0.92, 0.05, (0.9, 0.98)
"""Empirical."""
_NARROWEST_HIDDEN = 8
"""A layer with fewer channels on either side is an input or an output, and is left to Adam."""


class Muon(torch.optim.Optimizer):
    """Steps along the momentum with its singular values made equal, at the size of Adam's."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay, "momentum": _MOMENTUM})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                average = self.state[weight].setdefault("average", torch.zeros_like(weight))
                average.lerp_(weight.grad, 1 - group["momentum"])
                matrix = weight.grad.lerp(average, group["momentum"]).flatten(1)
                step = _orthogonal(matrix).to(weight.dtype).view(weight.shape)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(step, alpha=-_ADAM_STEP_RMS * group["lr"] * max(matrix.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


def make_optimisers(
    network: nn.Module, rate: float, plain_adam: bool
) -> list[torch.optim.Optimizer]:
    """The optimisers that between them hold every parameter."""
    if plain_adam:
        return [torch.optim.Adam(network.parameters(), rate)]
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for parameter in network.parameters():
        if parameter.ndim > 1 and min(parameter.shape[:2]) >= _NARROWEST_HIDDEN:
            hidden.append(parameter)
        else:
            rest.append(parameter)
    adam = torch.optim.AdamW(rest, rate / 2, _ADAM_BETAS, weight_decay=0)
    return [Muon(hidden, rate, _WEIGHT_DECAY), adam] if hidden else [adam]
