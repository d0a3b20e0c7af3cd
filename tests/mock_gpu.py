"""A stand-in for a CUDA card, which does its arithmetic on the CPU and is as strict as a real one.

It keeps track of which memory is "on the card". It refuses what CUDA or Apple's MPS would refuse,
and counts what would make the host wait. Like any mode of torch's, it holds for one thread.
"""

from collections import Counter
from contextlib import nullcontext

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

_READ_VALUES = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "equal"}
_SIZED_BY_VALUES = {"nonzero", "masked_select", "unique", "bincount", "argwhere"}
_MADE_FROM_HOST = {"tensor", "as_tensor", "new_tensor"}
_INDEXING = {"__getitem__", "__setitem__"}
_NO_WORK = {"__get__", "__set__", "__len__", "__hash__", "dim", "size", "is_pinned"}
_ACROSS_DEVICES = {"_has_compatible_shallow_copy_type", "__set__", "__deepcopy__"}
_DOUBLE = {torch.float64, torch.complex128}


def is_on_card(value):
    return isinstance(value, torch.Tensor) and hasattr(value.untyped_storage(), "is_on_card")


def _mark(result):
    for value in tree_leaves(result):
        if isinstance(value, torch.Tensor):
            assert value.dtype not in _DOUBLE, "MPS has no double precision"
            value.untyped_storage().is_on_card = True
    return result


def _names_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def _as_tf32(values):
    """Rounded to ten bits of mantissa."""
    return ((values.detach().view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)


class MockGpu(TorchFunctionMode):
    """Counts `waits` for the card, `uploads` that need not wait, and `operations`, by name."""

    def __init__(self):
        super().__init__()
        self.waits, self.uploads, self.operations = Counter(), Counter(), Counter()
        self.uses_tf32 = False
        """Whether convolutions round their inputs as cuDNN does by default on recent cards."""

    def counted(self, work):
        """The numbers of waits, uploads and operations in some work."""
        counters = self.waits, self.uploads, self.operations
        for counter in counters:
            counter.clear()
        work()
        return tuple(counter.total() for counter in counters)

    def install(self, monkeypatch):
        """Have the product find this card."""
        from napari_qpat.runtime import device

        monkeypatch.delenv("QPAT_DEVICE", raising=False)
        monkeypatch.setattr(device, "_available_devices", lambda: ("cuda", "cpu"))
        fork_rng, autocast = torch.random.fork_rng, torch.autocast
        monkeypatch.setattr(torch.random, "fork_rng", lambda devices: fork_rng([]))
        monkeypatch.setattr(torch, "autocast", lambda _, *a, **k: autocast("cpu", *a, **k))
        for name, answer in {
            "get_device_name": "mock GPU",
            "mem_get_info": (2**32, 2**32),
            "memory_reserved": 0,
            "memory_allocated": 0,
            "is_bf16_supported": True,
            "device": nullcontext(),
            "_lazy_init": None,
        }.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "_parse_to":
            return function(*args, **kwargs)
        kwargs.pop("pin_memory", None)
        if name in ("to", "cpu"):
            return self._move(name, args, kwargs)
        given = tree_leaves((args, kwargs))
        is_made_on_card = _names_card(kwargs.get("device"))
        if not (is_made_on_card or any(map(is_on_card, given))):
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__.__name__ == "device":
            return torch.device("cuda")
        if is_made_on_card:
            kwargs["device"] = "cpu"
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a tensor on the GPU to numpy")
        if name in _MADE_FROM_HOST:
            self.waits[name] += 1
            return _mark(function(*args, **kwargs).clone())
        if name == "copy_":
            self.waits[name] += is_on_card(args[0]) != is_on_card(args[1])
            return function(*args, **kwargs)
        self._check(name, args, given)
        if name not in _NO_WORK:
            self.operations[name] += 1
        if name == "conv2d" and self.uses_tf32:
            args = (*map(_as_tf32, args[:2]), *args[2:])
        if name == "fft_irfft":
            spectra, length = args
            real_bins = [0] if length % 2 or spectra.shape[-1] <= length // 2 else [0, length // 2]
            assert not spectra.imag[..., real_bins].any(), "cuFFT needs a real signal's spectrum"
        return _mark(function(*args, **kwargs))

    def _check(self, name, args, given):
        if name in _READ_VALUES | _SIZED_BY_VALUES:
            self.waits[name] += 1
        if name in _INDEXING:
            assert is_on_card(args[0]), "an index on the GPU, into a tensor on the host"
            for index in tree_leaves(args[1]):
                is_array = isinstance(index, np.ndarray | torch.Tensor)
                if is_array and (not is_on_card(index) or index.dtype == torch.bool):
                    self.waits["index"] += 1
            given = tree_leaves(args[2:])
        for value in () if name in _ACROSS_DEVICES else given:
            is_host_tensor = isinstance(value, torch.Tensor) and not is_on_card(value)
            if isinstance(value, np.ndarray) or (is_host_tensor and value.ndim):
                raise RuntimeError(f"{name} was given arrays of both the host and the GPU")

    def _move(self, name, args, kwargs):
        tensor, *targets = args
        places = [
            one
            for one in (*targets, kwargs.get("device"))
            if isinstance(one, str | torch.device | torch.Tensor)
        ]
        to_card = name == "to" and is_on_card(tensor)
        if places:
            to_card = _names_card(places[0]) or is_on_card(places[0])
        targets, kwargs = tree_map(lambda a: "cpu" if _names_card(a) else a, (targets, kwargs))
        moved = tensor.to(*targets, **kwargs) if name == "to" else tensor
        if to_card != is_on_card(tensor):
            is_queued = to_card and kwargs.get("non_blocking")
            (self.uploads if is_queued else self.waits)[name] += 1
            moved = moved.clone()
        return _mark(moved) if to_card else moved
