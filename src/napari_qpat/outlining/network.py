"""SAM 2.1: an encoder that sees a picture once, and a quick decoder that answers each prompt."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn.functional import interpolate

from ..learning.precision import mixed_precision
from .model_files import MODEL_NAME, DamagedModel
from .prompts import Prompt

MASK_PIXELS = 256
"""The side of every mask that is returned, whatever the picture's shape."""
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""Of red, green and blue, as in the model's preprocessor_config.json."""
_FEATURE_STRIDES = (4, 8, 16)
_PARTS = ("vision_config", "prompt_encoder_config", "mask_decoder_config")
"""The parts of the configuration that serve single pictures. The rest is for video."""


@lru_cache(maxsize=2)
def _load(folder: Path, side: int, device: str) -> Any:
    """The network, for square pictures of this side. Its weights suit any."""
    from transformers import Sam2Config, Sam2Model

    try:
        stored = json.loads((folder / "config.json").read_bytes())
        config = Sam2Config(**{part: stored[part] for part in _PARTS})
        config.prompt_encoder_config.image_size = side
        config.vision_config.backbone_feature_sizes = [[side // n] * 2 for n in _FEATURE_STRIDES]
        with torch.device("meta"):  # no time is spent on random weights
            network = Sam2Model(config)
        weights = load_file(folder / "model.safetensors")
        network.load_state_dict({name: weights[name] for name in network.state_dict()}, assign=True)
    except (ValueError, KeyError, TypeError, RuntimeError, OSError, SafetensorError) as error:
        raise DamagedModel(
            f"{folder} holds a damaged model, or one that is not SAM 2 ({error!r:.100}); delete "
            f"it and download {MODEL_NAME} again, or choose another folder."
        ) from error
    return network.to(device, torch.float32).eval()


class Embedding:
    """A grey picture, with values from 0 to 1, as the encoder sees it."""

    def __init__(self, picture: np.ndarray, side: int, folder: Path, device: str) -> None:
        self._network, self._side, self._device = _load(folder, side, device), side, device
        grey = torch.tensor(picture, dtype=torch.float32)[None, None]
        grey = interpolate(grey, (side, side), mode="bicubic", antialias=True)
        mean, std = (torch.tensor(values)[:, None, None] for values in (_MEAN, _STD))
        with torch.inference_mode(), mixed_precision(device):
            self._features = self._network.get_image_embeddings(((grey - mean) / std).to(device))

    def masks(self, prompt: Prompt) -> tuple[np.ndarray, np.ndarray]:
        """The logits of three masks that may be meant, and the overlap that it expects of each."""
        given = {}
        if len(prompt.points):
            given["input_points"] = self._as_input(prompt.points)[None, None]
            labels = torch.tensor(prompt.is_inside, dtype=torch.int, device=self._device)
            given["input_labels"] = labels[None, None]
        if prompt.box is not None:
            given["input_boxes"] = self._as_input(prompt.box).reshape(1, 1, 4)
        with torch.inference_mode(), mixed_precision(self._device):
            found = self._network(image_embeddings=self._features, **given)
        logits = interpolate(found.pred_masks[0].float(), (MASK_PIXELS,) * 2, mode="bilinear")
        return logits[0].cpu().numpy(), found.iou_scores.float().ravel().cpu().numpy()

    def _as_input(self, shares: np.ndarray) -> torch.Tensor:
        """The model takes ``(x, y)``, with 0 at the centre of the first pixel."""
        pixels = shares[:, ::-1] * self._side - 0.5
        return torch.tensor(pixels, dtype=torch.float32, device=self._device)
