"""The one training loop: seeded, and resumed from a checkpoint beside its output."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from ..core.device import choose_device
from ..core.errors import InputError
from ..core.progress import Progress, Stopped, report
from ..core.settings import TrainSettings
from ..core.threads import cores
from ..core.version import __version__
from ..io.reading import reading
from ..io.writing import atomically, check_output
from ..simulation.examples import FAMILIES
from ..simulation.sets import TrainingSet
from . import absorption_task as task
from .card import SUFFIX, Card, model_path, read_card
from .optimiser import optimisers
from .precision import mixed_precision
from .storage import load_network, new_network, save_network
from .view import Window

_CHECKPOINT_SECONDS = 60
_WARM_UP_STEPS = 60
_MOST_HELD_OUT = 256


class _Samples(torch.utils.data.Dataset):
    """Sample `n` depends on the seed and on `n` alone, so a resumed run sees the same ones."""

    def __init__(self, rows: Sequence[tuple[TrainingSet, int]], card: Card, seed: int) -> None:
        self.rows, self.card, self.seed = rows, card, seed
        self._epoch, self._order = -1, np.arange(0)

    def __getitem__(self, number: int) -> task.Batch:
        epoch, place = divmod(number, len(self.rows))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.rows))
        examples, index = self.rows[self._order[place]]
        return task.sample_of(
            examples[index], self.card, np.random.default_rng([self.seed, 1, number])
        )

    def batches(self, numbers: range, size: int, device: str) -> Iterator[task.Batch]:
        """Batches on the device. A GPU is kept fed by the CPU's other cores."""
        workers = min(cores() - 1, 12) if device != "cpu" and len(numbers) > 1000 else 0
        for batch in DataLoader(self, size, sampler=numbers, num_workers=workers):
            yield {name: values.to(device) for name, values in batch.items()}


def train(data: str | Path | Sequence[str | Path], out: str | Path, **settings: Any) -> Card:
    """Train a model on sets from `simulate`, write it to `out`, and return its card.

    `settings` are the fields of `TrainSettings`. A twentieth of the examples is held out, to
    score the model and calibrate its uncertainty. If the run is interrupted, the same call goes
    on from ``<out>.checkpoint`` and gives the same model.
    """
    options = TrainSettings(**settings)
    sets = [TrainingSet(path) for path in ([data] if isinstance(data, str | Path) else data)]
    start = model_path(options.start) if options.start else None
    out = check_output(out, (SUFFIX,), [start, *(examples.path for examples in sets)])
    device = choose_device(options.device)
    learned, held_out = _split(sets)
    card = _new_card(sets, options, read_card(start) if start else None)
    with torch.random.fork_rng([]):
        torch.manual_seed(options.seed)
        network = (load_network(start, card) if start else new_network(card)).to(device)
    steppers = optimisers(network, options.learning_rate)
    peaks = [stepper.param_groups[0]["lr"] for stepper in steppers]
    checkpoint = _Checkpoint(out, card, [network, *steppers])
    done = checkpoint.restore()
    numbers = range(done * options.batch_size, options.steps * options.batch_size)
    for batch in _Samples(learned, card, options.seed).batches(numbers, options.batch_size, device):
        share = min((done + 1) / _WARM_UP_STEPS, 1, 1.25 * (1 - done / options.steps))
        with mixed_precision(device):
            loss, error = task.loss(network, batch)
        network.zero_grad()
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            raise InputError(f"Training diverged at step {done}; use a lower learning_rate.")
        for stepper, peak in zip(steppers, peaks, strict=True):
            stepper.param_groups[0]["lr"] = share * peak
            with mixed_precision(device):
                stepper.step()
        done += 1
        checkpoint.save(done, _CHECKPOINT_SECONDS)
        try:
            report(Progress("Training", done, options.steps, error))
        except Stopped:
            checkpoint.save(done)
            raise
    batches = _Samples(held_out, card, 0).batches(range(len(held_out)), options.batch_size, device)
    card = task.calibrated(network, card, batches)
    save_network(out, network, card)
    checkpoint.path.unlink(missing_ok=True)
    return card


def _split(sets: list[TrainingSet]) -> tuple[list[tuple[TrainingSet, int]], ...]:
    if len({examples.settings.kind for examples in sets}) != 1:
        raise InputError("The training sets are not of one kind; give sets of a single kind.")
    if len({examples.settings.seed for examples in sets}) != len(sets):
        raise InputError(
            "Two training sets share a seed, and so their examples; use different seeds."
        )
    rows = [(examples, index) for examples in sets for index in range(len(examples))]
    if len(rows) < 2:
        raise InputError(f"{sets[0].path} holds one example; simulate at least two.")
    held_out = int(np.clip(len(rows) // 20, 1, _MOST_HELD_OUT))
    return rows[held_out:], rows[:held_out]


def _new_card(sets: list[TrainingSet], options: TrainSettings, start: Card | None) -> Card:
    family = FAMILIES[sets[0].settings.kind]
    examples = [one[index] for one in sets for index in range(min(len(one), 200))]
    pixels = [example.spacing_mm for example in examples]
    widths = [Window.around(e.mask, (1, 1)).columns * e.spacing_mm for e in examples]
    commands = [f"qpat simulate --out {one.path.name} {one.settings.flags()}" for one in sets]
    names = " ".join(one.path.name for one in sets)
    named = options.model_copy(update={"start": options.start and Path(options.start).name})
    commands.append(f"qpat train {names} --out MODEL {named.flags(exclude={'device'})}")
    inherited = {"widths", "view_shape", "noise_floor"}
    return Card(
        **{"noise_floor": family.noise_floor}
        | (start.model_dump(include=inherited) if start else {}),
        assumes=family.assumes,
        simulated_only=family.simulated_only,
        medium_mm=(round(min(widths), 1), round(max(widths), 1)),
        pixel_mm=(round(min(pixels), 3), round(max(pixels), 3)),
        made_by=(*(start.made_by if start else ()), *commands),
        package_version=__version__,
    )


class _Checkpoint:
    """The state of a run, tied to the commands that started it."""

    def __init__(self, out: Path, card: Card, parts: list[Any]) -> None:
        self.path = out.with_name(f"{out.name}.checkpoint")
        self._run, self._parts, self._saved = card.made_by, parts, time.monotonic()

    def restore(self) -> int:
        """Load the state, if there is one, and return how many steps it has made."""
        if not self.path.exists():
            return 0
        state = None
        with reading(self.path), suppress(RuntimeError, UnpicklingError):
            state = torch.load(self.path, "cpu", weights_only=True)
        if not isinstance(state, dict) or state.get("run") != self._run:
            raise InputError(
                f"{self.path} is damaged or comes from other data or settings; "
                "delete it, or choose another output."
            )
        for part, saved in zip(self._parts, state["parts"], strict=True):
            part.load_state_dict(saved)
        return state["done"]

    def save(self, done: int, if_older_than: float = 0) -> None:
        """Write the state."""
        if time.monotonic() - self._saved >= if_older_than:
            parts = [part.state_dict() for part in self._parts]
            with atomically(self.path) as draft:
                torch.save({"run": self._run, "done": done, "parts": parts}, draft)
            self._saved = time.monotonic()
