"""From training sets to batches."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.utils.data import DataLoader

from ..errors import InputError
from ..runtime.threads import cores
from ..simulation.sets import TrainingSet
from .architectures import TASKS
from .card import Card
from .tasks.protocol import Batch

Rows = Sequence[tuple[TrainingSet, int]]
_EXAMPLES_PER_HELD_OUT, _MOST_HELD_OUT = 20, 256
_MOST_WORKERS = 12
_FEWEST_EXAMPLES_FOR_WORKERS = 1000
"""A shorter run is not worth starting processes for."""


def split_examples(sets: list[TrainingSet]) -> tuple[Rows, Rows]:
    """The examples to learn from, and those held out: the first ones of the first set.

    Where there are measured sets, those are held out that each of them names, and no others.
    """
    if len({(one.settings.kind, one.about.get("quantity")) for one in sets}) != 1:
        raise InputError("The training sets are not of one kind; give sets of a single kind.")
    seeds = [examples.settings.seed for examples in sets if not examples.measured]
    if len(set(seeds)) != len(seeds):
        raise InputError(
            "Two training sets share a seed, and so their examples; use different seeds."
        )
    validation_sets = [examples for examples in sets if examples.measured] or sets[:1]
    training: list[tuple[TrainingSet, int]] = []
    held_out: list[tuple[TrainingSet, int]] = []
    for examples in sets:
        count = 0
        if examples in validation_sets:
            usual = np.clip(len(examples) // _EXAMPLES_PER_HELD_OUT, 1, _MOST_HELD_OUT)
            count = examples.about.get("held_out", usual)
        held_out += [(examples, index) for index in range(count)]
        training += [(examples, index) for index in range(count, len(examples))]
    if not training or not held_out:
        raise InputError(f"{sets[0].path} has too few examples to hold one out; add more.")
    return training, held_out


class ShuffledExamples(torch.utils.data.Dataset):
    """Example `n` depends on the seed and on `n` alone, so a resumed run sees the same ones."""

    def __init__(self, rows: Rows, card: Card, seed: int, held_out: bool = False) -> None:
        self.rows, self.card, self.seed, self.held_out = rows, card, seed, held_out
        self._epoch, self._order = -1, np.arange(0)

    def __getitem__(self, number: int) -> Batch:
        epoch, place = divmod(number, len(self.rows))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.rows))
        examples, index = self.rows[self._order[place]]
        rng = np.random.default_rng([self.seed, 1, number])
        return TASKS[self.card.task].prepare_example(examples[index], self.card, rng, self.held_out)

    def batches(self, numbers: range, size: int, device: str) -> Iterator[Batch]:
        """Batches on the device. A GPU is kept fed by the CPU's other cores."""
        workers = 0
        can_fork = sys.platform == "linux"  # other workers would run the user's script again
        if device != "cpu" and can_fork and len(numbers) > _FEWEST_EXAMPLES_FOR_WORKERS:
            workers = min(cores() - 1, _MOST_WORKERS)
        for batch in DataLoader(
            self,
            size,
            sampler=numbers,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
            generator=torch.Generator(),
        ):
            yield {name: values.to(device) for name, values in batch.items()}
