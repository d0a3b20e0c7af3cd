"""Commands that make models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from ..core.settings import SimulateSettings, TrainSettings
from .options import Out, with_settings
from .terminal import show_facts


@with_settings(SimulateSettings)
def simulate(out: Out, **settings: Any) -> None:
    """Make a training set (.h5)."""
    from ..simulation.sets import simulate

    simulate(out, **settings)
    show_facts({"Wrote": str(out)})


@with_settings(TrainSettings)
def train(
    data: Annotated[list[Path], Argument(help="Training sets from qpat simulate.")],
    out: Out,
    **settings: Any,
) -> None:
    """Train a model (.safetensors). After an interruption, the same command goes on."""
    from ..learning.training import train

    scores = train(data, out, **settings).scores
    show_facts({"Wrote": str(out)} | {f"Held-out {name}": f"{v:g}" for name, v in scores.items()})


COMMANDS = (simulate, train)
