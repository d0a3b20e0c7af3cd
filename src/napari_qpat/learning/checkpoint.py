"""The state of a training run, kept beside its output."""

import time
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from ..io.writing import atomically
from .storage import load_tensors


class Checkpoint:
    """Saves and restores some torch objects and `state`. It is tied to a description of the run."""

    def __init__(self, out: Path, run: str, parts: list[Any], state: dict[str, Any]) -> None:
        self.path = out.with_name(f"{out.name}.checkpoint")
        self._run, self._parts, self.state, self._saved = run, parts, state, time.monotonic()
        if not self.path.exists():
            return
        stored = load_tensors(self.path)
        if not isinstance(stored, dict) or stored.get("run") != run:
            raise InputError(
                f"{self.path} comes from other data or settings; delete it, or name another output."
            )
        for part, saved in zip(parts, stored["parts"], strict=True):
            part.load_state_dict(saved)
        self.state = stored["state"]

    def save(self, if_older_than: float = 0) -> None:
        """Write the state."""
        if time.monotonic() - self._saved >= if_older_than:
            parts = [part.state_dict() for part in self._parts]
            with atomically(self.path) as draft:
                torch.save({"run": self._run, "state": self.state, "parts": parts}, draft)
            self._saved = time.monotonic()
