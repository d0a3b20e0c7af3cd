"""The one training loop: seeded, and resumed from a checkpoint beside its output."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..io.writing import check_output
from ..runtime.device import choose_device
from ..runtime.limits import within_memory
from ..runtime.progress import Progress, Stopped, report_progress
from ..settings.training import TrainSettings
from ..simulation.sets import TrainingSet
from ..version import __version__
from .architectures import ARCHITECTURES, Schedule, fine_tuning, presets_for
from .card import SUFFIX, Card, model_path, read_card
from .checkpoint import Checkpoint
from .optimiser import optimisers
from .precision import mixed_precision
from .samples import Samples, split
from .storage import load_network, new_network, save_network
from .tasks.protocol import span

_CHECKPOINT_SECONDS = 60
_WARM_UP_STEPS = 60
_CHECKS = 25
"""How often, in a whole run, early stopping looks at the held-out examples."""
_NETWORK_FIELDS = {"architecture", "output_quantity", "widths", "attention", "loss"}


@within_memory("Training")
def train(data: str | Path | Sequence[str | Path], out: str | Path, **settings: Any) -> Card:
    """Train a model on sets from `simulate` or `collect_pairs`, write it, and return its card.

    `settings` are the fields of `TrainSettings`. Some examples are held out, to score the model
    and calibrate its uncertainty. If the run is interrupted, the same call goes on from
    ``<out>.checkpoint`` and gives the same model.
    """
    options = TrainSettings(**settings)
    sets = [TrainingSet(path) for path in ([data] if isinstance(data, str | Path) else data)]
    start = model_path(options.start) if options.start else None
    out = check_output(out, (SUFFIX,), [start, *(examples.path for examples in sets)])
    device, (learned, held_out) = choose_device(options.device), split(sets)
    card = _new_card(sets, options, read_card(start) if start else None)
    task, plan = ARCHITECTURES[card.architecture].task, _schedule(card, options, len(learned))
    steps = plan.steps or 0
    judged = Samples(held_out, card, 0, held_out=True)

    def judged_batches() -> Any:
        network.eval()
        return judged.batches(range(len(held_out)), plan.batch_size, device)

    with torch.random.fork_rng([device] if device.startswith("cuda") else []):
        torch.manual_seed(options.seed)
        network = (load_network(start, card) if start else new_network(card)).to(device)
        if start and steps:
            before = task.calibrated(network, card, judged_batches()).scores
            card = card.model_copy(update={"scores_before": before})
        best, steppers = (
            copy.deepcopy(network),
            optimisers(network, plan.learning_rate, plan.plain_adam),
        )
        peaks = [stepper.param_groups[0]["lr"] for stepper in steppers]
        run = repr((card.made_by, [one.path.stat().st_size for one in sets]))
        checkpoint = Checkpoint(
            out, run, [network, best, *steppers], {"done": 0, "best": math.inf, "stale": 0}
        )
        state = checkpoint.state

        def check() -> None:
            with torch.inference_mode():
                error = float(
                    np.mean([task.loss(network, batch, card)[1] for batch in judged_batches()])
                )
            state["stale"] += 1
            if error < state["best"]:
                state.update(best=error, stale=0)
                best.load_state_dict(network.state_dict())

        if plan.patience and not state["done"]:
            check()
        numbers = range(state["done"] * plan.batch_size, steps * plan.batch_size)
        for batch in Samples(learned, card, options.seed).batches(numbers, plan.batch_size, device):
            if plan.patience and state["stale"] >= plan.patience:
                break
            done = state["done"]
            torch.manual_seed(hash((options.seed, done)))
            with mixed_precision(device):
                loss, error = task.loss(network.train(), batch, card)
            network.zero_grad()
            loss.backward()
            limit = math.inf if plan.plain_adam else 1.0
            if not torch.nn.utils.clip_grad_norm_(network.parameters(), limit).isfinite():
                raise InputError(f"Training diverged at step {done}; use a lower learning_rate.")
            share = min((done + 1) / min(_WARM_UP_STEPS, steps / 4), 1, 1.25 * (1 - done / steps))
            for stepper, peak in zip(steppers, peaks, strict=True):
                stepper.param_groups[0]["lr"] = peak if plan.plain_adam else share * peak
                with mixed_precision(device):
                    stepper.step()
            state["done"] = done = done + 1
            if plan.patience and (done % math.ceil(steps / _CHECKS) == 0 or done == steps):
                check()
            checkpoint.save(_CHECKPOINT_SECONDS)
            try:
                report_progress(Progress("Training", done, steps, error))
            except Stopped:
                checkpoint.save()
                raise
        if plan.patience:
            network.load_state_dict(best.state_dict())
        card = task.calibrated(network, card, judged_batches())
    save_network(out, network, card)
    checkpoint.path.unlink(missing_ok=True)
    return card


def _schedule(card: Card, options: TrainSettings, examples: int) -> Schedule:
    """The architecture's schedule, with what the user gave in its place."""
    plan = ARCHITECTURES[card.architecture].schedule
    if options.start and options.steps is None:
        plan = fine_tuning(plan)
    given = {"steps", "batch_size", "learning_rate", "patience"}
    plan = replace(plan, **options.model_dump(include=given, exclude_none=True))
    if plan.steps is None:
        return replace(plan, steps=math.ceil(plan.epochs * examples / plan.batch_size))
    return plan


def _new_card(sets: list[TrainingSet], options: TrainSettings, start: Card | None) -> Card:
    estimates = "structure" if sets[0].settings.kind == "veins" else "absorption"
    if options.preset not in (presets := presets_for(estimates)):
        raise InputError(
            f"There is no preset {options.preset} for {estimates}; use {' or '.join(presets)}."
        )
    if start and (start.output_quantity != estimates or options.preset != "default"):
        raise InputError(
            f"{options.start} is a {start.architecture} for {start.output_quantity}; start from a "
            f"model for {estimates}, and leave the preset out."
        )
    fields = start.model_dump(include=_NETWORK_FIELDS) if start else presets[options.preset]
    if options.loss != "preset":
        if fields["architecture"] != "paper-eapnet":
            raise InputError(
                "loss applies to the paper's absorption networks; choose such a preset."
            )
        fields["loss"] = options.loss
    fields |= ARCHITECTURES[fields["architecture"]].task.describe(sets)
    commands = [
        one.about.get("made_by")
        or f"qpat simulate --out {one.path.name} {one.settings.flags()}".strip()
        for one in sets
    ]
    named = options.model_copy(update={"start": options.start and Path(options.start).name})
    names = " ".join(one.path.name for one in sets)
    commands.append(f"qpat train {names} --out MODEL {named.flags(exclude={'device'})}".strip())
    if start and start.seen_measured_data:
        fields["seen_measured_data"] = True
    history = tuple(dict.fromkeys([*(start.made_by if start else ()), *commands]))
    return Card(
        **fields, pixel_mm=span(sets, "spacing_mm"), made_by=history, package_version=__version__
    )
