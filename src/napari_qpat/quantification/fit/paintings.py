"""A user's labels and tissues, frame by frame, and the canvas on which a fit's maps are laid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...acoustics.methods.stack import blank_stack, given_or_suggested_grid, grid_step
from ...acoustics.signals import PreprocessedSignals
from ...data.grid import Grid
from ...data.history import medium_steps
from ...data.overlays import align_to
from ...data.provenance import EstimationStep, Provenance
from ...data.scan_history import scan_provenance
from ...data.tissues import Tissue, Tissues, attached_tissues, tissue_name
from ...errors import InputError
from ...measure.table import plane_columns
from .drawing import Painting
from .pulses import own_grid


class Paintings:
    """What is painted on a scan."""

    def __init__(
        self,
        signals: PreprocessedSignals,
        grid: Grid | None,
        labels: ArrayLike | None,
        tissues: Tissues | None,
    ) -> None:
        """The result's `grid` and the `tissues` are by default those of the labels."""
        self.signals = signals
        self.grid = given_or_suggested_grid(
            signals.scan, own_grid(labels) if grid is None else grid
        )
        self.tissues = attached_tissues(labels) if tissues is None else _as_tissues(tissues)
        self.canvas = blank_stack(signals, self.grid)
        # Labels that know their place stay on their own pixels, whatever the result's are.
        self.label_grid = own_grid(labels) or self.grid
        under_labels = blank_stack(signals, self.label_grid)
        self._labels = None if labels is None else align_to(labels, under_labels, "labels")

    def of(self, frame: int) -> Painting | None:
        """A frame's labels, if it has any."""
        if self._labels is None:
            return None
        planes = self._labels if self._labels.ndim < 3 else self._labels[frame]
        drawn = [plane for plane in planes.reshape(-1, *self.label_grid.shape) if plane.any()]
        if any(not np.array_equal(plane, drawn[0]) for plane in drawn[1:]):
            raise InputError(
                "The labels differ between the wavelengths of one frame, which are fitted "
                "together; paint one set for all of them."
            )
        return Painting(drawn[0], self.label_grid) if drawn else None

    def blank_oxygen_rows(self, frame: int, painting: Painting | None) -> list[dict[str, Any]]:
        """A row of the table of sO₂ for each label of a frame, with no values yet."""
        place = plane_columns(self.canvas.isel(wavelength=0, drop=True), (frame,))
        blanks = dict.fromkeys(("so2", "so2_uncertainty", "so2_uncorrected"), np.nan)
        if painting is None:
            return []
        pixel_area = self.label_grid.spacing_mm**2
        return [
            {
                "label": label,
                "name": tissue_name(label, self.tissues),
                **place,
                "area_mm2": np.count_nonzero(painting.labels == label) * pixel_area,
                **blanks,
                "note": "",
            }
            for label in painting.numbers.tolist()
        ]

    def provenance(self, step: EstimationStep) -> Provenance:
        """The history of what a step has made of the scan and these labels."""
        provenance, labels = scan_provenance(self.signals.scan), self._labels
        if labels is not None and self.label_grid != self.grid:  # a recipe has only the one grid
            drawn = blank_stack(self.signals, self.label_grid).copy(data=labels)
            labels = align_to(drawn, self.canvas, "labels")
        medium = medium_steps(provenance, self.tissues, labels=labels)
        return provenance.then(grid_step(self.grid), *medium, step)


def _as_tissues(given: object) -> Tissues:
    if not isinstance(given, Mapping) or not all(
        isinstance(one, Tissue | str) for one in given.values()
    ):
        raise InputError('tissues is no dictionary of tissues; give one such as {1: "muscle"}.')
    return {
        label: Tissue(name=one) if isinstance(one, str) else one for label, one in given.items()
    }
