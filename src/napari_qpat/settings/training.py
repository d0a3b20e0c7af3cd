"""The settings of making a training set, and of learning from one."""

from typing import Literal

from pydantic import (
    Field,
)

from .base import Settings


class TrainSettings(Settings):
    """Training a model. What is left out comes from the preset."""

    preset: str = "default"
    """paper is as published; paper-unet, paper-no-attention and paper-sigmoid are its ablations."""
    loss: Literal["preset", "balanced", "mse", "msre"] = "preset"
    """For the paper's absorption networks."""
    steps: int | None = Field(None, ge=0)
    """How many batches to learn from. 0 only scores and calibrates."""
    batch_size: int | None = Field(None, ge=1, le=4096)
    """Images in a batch."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """The highest rate."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many checks on held-out data without a gain, and keep the best."""
    start: str | None = None
    """A model to start from, by name or file. By default training starts from nothing."""
    seed: int = Field(0, ge=0)
    """The same seed gives the same model on the same machine."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""
