"""Commands that fit light and sound to a scan's signals."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..errors import InputError
from ..settings.answers import Answers
from ..settings.base import whole_numbers
from ..settings.signal_fit import PhantomSettings, QuantifySettings
from .options import (
    Calibration,
    Edges,
    Keep,
    Out,
    Saved,
    TissueNames,
    Whole,
    check_outputs,
    keep_answers,
    take_answers,
    with_settings,
)
from .terminal import show_facts, show_tissues

if TYPE_CHECKING:
    from ..quantification.fit.quantify import Measurement

ScanFile = Annotated[Path, Argument(help="The scanner's file or folder.")]
Painted = Annotated[
    str | None, Option(help="The tissues to fit and measure, as FILE or FILE:VARIABLE.")
]
Table = Annotated[Path | None, Option(help="A .csv or .xlsx for the tissues' table.")]
MapSpacing = Annotated[
    float | None, Option(help="The maps' pixel size; by default that of the labels.")
]
Frames = Annotated[str | None, Option(help="Only these, counted from 0, as in 7-9.")]


@with_settings(PhantomSettings, Answers)
def calibrate_scanner(
    scans: Annotated[list[Path], Argument(help="Scans of phantoms whose optics are known.")],
    out: Out,
    mua: Annotated[
        list[str] | None,
        Option(
            help="µa in 1/mm: 0.015 for a uniform phantom, 1=0.015,2=0.2 by label, "
            "760nm=0.012,850nm=0.011 by wavelength, 1@760nm=0.012 by both; a table with the "
            "columns label, wavelength and mua (1/mm); or a map that is 0 round the phantom. By "
            "default, the reference values that the labels carry."
        ),
    ] = None,
    musp: Annotated[
        list[str] | None,
        Option(help="µs′ in the same forms. By default, the column musp (1/mm) of that table."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option(help="The phantom's parts, as FILE or FILE:VARIABLE. By default it is uniform."),
    ] = None,
    picture: Annotated[
        Path | None,
        Option(help="Measured beside predicted (.png, .svg or .pdf); by default a .png by --out."),
    ] = None,
    answers: Saved = None,
    save_answers: Keep = None,
    **settings: Any,
) -> None:
    """Calibrate a ring scanner on known phantoms, and save it (.json) for qpat quantify.

    Give --mua, --musp and --labels once for all the scans, or once for each in their order.
    """
    from ..io.scanners import write_scanner
    from ..io.scans.opening import read_scan
    from ..pipeline.phantoms import stated_optics
    from ..quantification.fit.calibration import calibrate_scanner
    from ..reporting.calibration import calibration_facts, calibration_figure
    from ..reporting.figures import save_figure
    from ..reporting.plots import PICTURES

    options = {"--mua": mua, "--musp": musp, "--labels": labels}
    stated = [_for_each(name, given, len(scans)) for name, given in options.items()]
    inputs = [
        *scans,
        settings.get("probe"),
        settings.get("poses"),
        *(one for given in stated for one in given),
    ]
    check_outputs({out: (".json",)}, save_answers, answers, inputs)
    picture = picture or out.with_suffix(".png")
    check_outputs({picture: PICTURES}, None, answers, inputs)
    given = take_answers(answers, settings)
    phantoms = [
        (read_scan(scan, answers=given), *stated_optics(*optics))
        for scan, *optics in zip(scans, *stated, strict=True)
    ]
    scanner = calibrate_scanner(phantoms, **settings)
    write_scanner(scanner, out)
    save_figure(calibration_figure(scanner), picture)
    facts = {"Wrote": f"{out}, {picture}"} | keep_answers(given, save_answers)
    show_facts(facts | calibration_facts(scanner))


def _for_each(option: str, given: list[str] | None, scans: int) -> list[Any]:
    if not given:
        return [None] * scans
    if len(given) == 1:
        return given * scans
    if len(given) != scans:
        raise InputError(
            f"{option} is given {len(given)} times for {scans} scan(s); give it once for all, or "
            "once for each."
        )
    return given


@with_settings(QuantifySettings, Answers)
def quantify(
    scan: ScanFile,
    out: Out,
    scanner: Calibration = None,
    labels: Painted = None,
    tissues: TissueNames = None,
    table: Table = None,
    whole: Whole = False,
    truth: Annotated[str | None, Option(help="The true µa, to score against.")] = None,
    x_mm: Edges = None,
    y_mm: Edges = None,
    spacing_mm: MapSpacing = None,
    frames: Frames = None,
    answers: Saved = None,
    save_answers: Keep = None,
    **settings: Any,
) -> None:
    """From a ring's scan to maps of µa ± std, and with labels to each tissue's µa and sO₂.

    Without --scanner, the level of µa is inferred. For a handheld probe, use qpat oxygenation.
    """
    from ..data.history import read_provenance
    from ..data.probe import is_handheld
    from ..io.images.choosing import read_one_image
    from ..measure.table import tissue_table
    from ..pipeline.findings import Findings
    from ..quantification.fit.quantify import measure_scan
    from ..reporting.signal_fit import describe_level
    from ..reporting.summary import describe_image

    job = _Job(scan, out, table, labels, tissues, scanner, truth, answers, save_answers, settings)
    job.require_slices(whole)
    if is_handheld(job.signals.probe):
        raise InputError(
            f"{scan} is from {job.signals.probe}, which sees its sample from one side and so gives "
            "no µa; for the sO₂ of its vessels, use qpat oxygenation with the same options."
        )
    known = read_one_image(truth, ["absorption"]) if truth else None
    fit = job.run(measure_scan, (x_mm, y_mm, spacing_mm), frames)
    findings, rows = Findings.of_fit(fit.maps, fit.oxygen, fit.notes), None
    if job.regions is not None:
        rows = findings.added_to(tissue_table(fit.maps, job.regions, known))

    estimate, step = fit.maps["estimate"], read_provenance(fit.maps["estimate"]).estimation
    assert step
    percent = 100 * int(fit.maps["reliable"].sum()) // int(fit.maps["mask"].sum())
    facts = {"Estimate": describe_image(estimate), "Level": describe_level(step)}
    job.finish(fit, rows, whole, facts | {"Reliable": f"{percent}% of the sample"})


@with_settings(QuantifySettings, Answers)
def oxygenation(
    scan: ScanFile,
    out: Out,
    scanner: Calibration = None,
    labels: Painted = None,
    tissues: TissueNames = None,
    table: Table = None,
    whole: Whole = False,
    x_mm: Edges = None,
    y_mm: Edges = None,
    spacing_mm: MapSpacing = None,
    frames: Frames = None,
    answers: Saved = None,
    save_answers: Keep = None,
    **settings: Any,
) -> None:
    """From any probe's scan to a map of sO₂ ± std, and with labels to each vessel's or tissue's.

    It is corrected for the light, and needs no calibration. Only a ring takes --scanner.
    """
    from ..quantification.oxygenation import measure_oxygen
    from ..reporting.summary import describe_image

    job = _Job(scan, out, table, labels, tissues, scanner, None, answers, save_answers, settings)
    job.require_slices(whole)
    fit = job.run(measure_oxygen, (x_mm, y_mm, spacing_mm), frames)
    rows = None if job.regions is None else fit.oxygen
    job.finish(fit, rows, whole, {"sO₂": describe_image(fit.maps["so2"])})


class _Job:
    """What quantify and oxygenation share: their files, and what they say."""

    def __init__(
        self,
        scan: Path,
        out: Path,
        table: Path | None,
        labels: str | None,
        tissues: str | None,
        scanner: Path | None,
        truth: str | None,
        answers: Path | None,
        save_answers: Path | None,
        settings: dict[str, Any],
    ) -> None:
        """Check the outputs, and read the inputs."""
        from ..io.images.choosing import read_one_image
        from ..io.images.files import writable_suffixes
        from ..io.scans.opening import read_scan
        from ..io.tables.spreadsheets import SUFFIXES
        from ..pipeline.medium import with_tissues

        inputs = [
            scan,
            settings.get("probe"),
            settings.get("poses"),
            scanner,
            labels,
            tissues,
            truth,
        ]
        check_outputs({out: writable_suffixes(), table: SUFFIXES}, save_answers, answers, inputs)
        if not labels and (table or truth):
            raise InputError("The table is of painted tissues; give --labels too.")
        self._out, self._table, self._save_answers = out, table, save_answers
        self._answers, self._scanner = take_answers(answers, settings), scanner
        self._settings = QuantifySettings(**settings)
        painted = read_one_image(labels, ["labels", "mask"]) if labels else None
        if painted is not None and not painted.any():
            raise InputError(f"{labels} marks no pixel; paint the tissues, or leave --labels out.")
        self.regions = with_tissues(painted, tissues)
        self.signals = read_scan(scan, answers=self._answers)

    def require_slices(self, whole: bool) -> None:
        """Refuse, before the work, whole regions that could not be measured after it."""
        has_slices = self.signals.positions_mm is not None and self.signals.positions_are_z
        if whole and (self.regions is None or not has_slices):
            raise InputError("--whole needs --labels, and a scan that states its positions in z.")

    def run(
        self, measure: Callable[..., "Measurement"], field: tuple[Any, ...], frames: str | None
    ) -> "Measurement":
        """Fit the frames as they were typed. `field` is what `grid_for` takes."""
        from ..pipeline.reconstruction import grid_for

        wanted = _one_range(frames, self.signals.frames)
        grid = grid_for(self.signals, *field) if any(one is not None for one in field) else None
        return measure(
            self.signals, grid, self._settings, self.regions, None, wanted, self._scanner
        )

    def finish(self, fit: "Measurement", rows: Any, whole: bool, facts: dict[str, str]) -> None:
        """Write the maps and any table, and show these facts among those of every fit."""
        from ..data.history import read_provenance
        from ..io.images.files import write_images
        from ..io.tables.spreadsheets import export_table
        from ..measure.whole_regions import whole_regions
        from ..pipeline.findings import Findings
        from ..reporting.signal_fit import describe_priors, found_details, is_under_skin, unsaid

        findings = Findings.of_fit(fit.maps, fit.oxygen, fit.notes)
        maps = self.signals.beside_ultrasound(fit.maps.assign_attrs(findings.attrs()))
        write_images(maps, self._out)
        if whole:
            rows = whole_regions(rows, fit.maps["position"])
        if self._table:
            export_table(rows, self._table)

        step = read_provenance(next(iter(fit.maps.values()))).estimation
        assert step
        wrote = {"Wrote": f"{self._out}, {self._table}" if self._table else str(self._out)}
        facts = wrote | keep_answers(self._answers, self._save_answers) | facts
        if of_laser := str(step.details.get("calibration", "")):
            facts["Laser" if is_under_skin(step) else "Calibration"] = of_laser
        facts |= {name[0].upper() + name[1:]: text for name, text in found_details(step).items()}
        if rows is None:
            show_facts(facts)
            return
        show_facts(facts | {"Priors": describe_priors(self.regions, step)})
        said = f"{step.details.get('caution', '')} {of_laser}"  # the first as the fit ended
        show_tissues(rows.assign(note=[unsaid(note, said) for note in rows["note"]]))


def _one_range(typed: str | None, count: int) -> slice | None:
    if not (numbers := whole_numbers(typed or "")):
        return None
    if numbers != tuple(range(numbers[0], numbers[-1] + 1)):
        raise InputError(f"--frames is {typed}; give one frame, or one range such as 7-9.")
    if max(numbers) >= count:
        raise InputError(f"There is no frame {max(numbers)}; use numbers from 0 to {count - 1}.")
    return slice(numbers[0], numbers[-1] + 1)


COMMANDS = (calibrate_scanner, quantify, oxygenation)
