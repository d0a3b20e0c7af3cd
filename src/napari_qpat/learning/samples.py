"""From training sets to batches."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.utils.data import DataLoader

from ..errors import InputError
from ..runtime.threads import cores
from ..simulation.sets import TrainingSet
from .architectures import ARCHITECTURES
from .card import Card
from .tasks.protocol import Batch

Rows = Sequence[tuple[TrainingSet, int]]
_MOST_HELD_OUT = 256


def split(sets: list[TrainingSet]) -> tuple[Rows, Rows]:
    """The examples to learn from, and those held out: the first of each set.

    A measured set says how many of its pairs those are. Where there is one, it alone judges.
    """
    if len({(one.settings.kind, one.about.get("quantity")) for one in sets}) != 1:
        raise InputError("The training sets are not of one kind; give sets of a single kind.")
    seeds = [one.settings.seed for one in sets if not one.measured]
    if len(set(seeds)) != len(seeds):
        raise InputError(
            "Two training sets share a seed, and so their examples; use different seeds."
        )
    judges = [one for one in sets if one.measured] or sets[:1]
    learned: list[tuple[TrainingSet, int]] = []
    held_out: list[tuple[TrainingSet, int]] = []
    for one in sets:
        count = one.about.get("held_out", np.clip(len(one) // 20, 1, _MOST_HELD_OUT)) * (
            one in judges
        )
        held_out += [(one, index) for index in range(count)]
        learned += [(one, index) for index in range(count, len(one))]
    if not learned or not held_out:
        raise InputError(f"{sets[0].path} has too few examples to hold one out; add more.")
    return learned, held_out


class Samples(torch.utils.data.Dataset):
    """Sample `n` depends on the seed and on `n` alone, so a resumed run sees the same ones."""

    def __init__(self, rows: Rows, card: Card, seed: int, held_out: bool = False) -> None:
        self.rows, self.card, self.seed, self.held_out = rows, card, seed, held_out
        self._epoch, self._order = -1, np.arange(0)

    def __getitem__(self, number: int) -> Batch:
        epoch, place = divmod(number, len(self.rows))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.rows))
        examples, index = self.rows[self._order[place]]
        rng, task = (
            np.random.default_rng([self.seed, 1, number]),
            ARCHITECTURES[self.card.architecture].task,
        )
        return task.sample_of(examples[index], self.card, rng, self.held_out)

    def batches(self, numbers: range, size: int, device: str) -> Iterator[Batch]:
        """Batches on the device. A GPU is kept fed by the CPU's other cores."""
        # Only forked workers start without running the user's script again.
        feeding = device != "cpu" and len(numbers) > 1000 and sys.platform == "linux"
        workers = min(cores() - 1, 12) * feeding
        for batch in DataLoader(
            self,
            size,
            sampler=numbers,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
            generator=torch.Generator(),
        ):
            yield {name: values.to(device) for name, values in batch.items()}
