"""The settings of learning from a training set."""

from typing import Literal

from .base import Settings
from .display import Display, setting


class TrainSettings(Settings):
    """Training a model. What is left out comes from the preset."""

    preset: str = setting(
        "default",
        "Preset",
        Display(choices=("default", "paper", "paper-unet", "paper-no-attention", "paper-sigmoid")),
    )
    """paper is as published; paper-unet, paper-no-attention and paper-sigmoid are its ablations."""
    loss: Literal["preset", "balanced", "mse", "msre"] = setting("preset", "Loss")
    """For the paper's absorption networks."""
    steps: int | None = setting(None, "Steps", Display(unset="as in the preset"), ge=0)
    """How many batches to learn from. 0 only scores and calibrates."""
    batch_size: int | None = setting(
        None, "Batch size", Display(unset="as in the preset"), ge=1, le=4096
    )
    """Images in a batch."""
    learning_rate: float | None = setting(
        None, "Learning rate", Display(unset="as in the preset"), gt=0, le=1
    )
    """The highest learning rate of the schedule."""
    patience: int | None = setting(None, "Patience", Display(unset="as in the preset"), ge=1)
    """Stop after this many checks on held-out data without a gain, and keep the best."""
    start: str | None = setting(None, "Start from")
    """A model to start from, by name or file. By default training starts from nothing."""
    seed: int = setting(0, "Random seed", ge=0)
    """The same seed gives the same model on the same machine."""
    device: str = setting("auto", "Device", Display(widget="device"))
    """auto, cpu, cuda or mps. auto takes a GPU if there is one."""
