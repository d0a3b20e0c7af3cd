"""What a scan, an image or a model is, in words."""

from contextlib import suppress
from pathlib import Path
from textwrap import shorten

import numpy as np
import xarray as xr

from ..acoustics.channels import channels
from ..data.grid import describe_size
from ..data.history import ATTRIBUTE, read_provenance
from ..data.images import has_spacing, pixel_size
from ..data.scan import Scan
from ..data.ultrasound import is_ultrasound
from ..errors import InputError
from ..io.images.files import all_images, project_format
from ..io.reading import existing
from ..io.scanners import read_scanner
from ..io.scans.opening import format_to_read, read_scan, samples_file, seems_scan, signal_arrays
from ..learning.card import SUFFIX, model_path, read_card, shipped_models
from ..pipeline.recipe_files import parse_recipe
from ..settings.answers import Answers, Unanswered
from ..settings.base import flag

_LONGEST_FACT = 1000
"""Characters. A recipe that holds a whole probe would fill many screens."""


def _span(values: np.ndarray, unit: str) -> str:
    low, high = np.min(values), np.max(values)
    return f"{low:.5g} {unit}".strip() if low == high else f"{low:.5g} to {high:.5g} {unit}".strip()


def describe_scan(scan: Scan) -> dict[str, str]:
    """The facts of a scan, with the corrections that it allows."""
    facts = {
        "Probe": repr(scan.probe),
        "Signals": f"{scan.samples} samples at {scan.sampling_rate_mhz:g} MHz, "
        f"from {scan.start_us:g} µs",
        "Pulses": f"{scan.frames} frame(s) × {scan.wavelengths} wavelength(s)",
        "Speed of sound": f"{scan.speed_of_sound:g} m/s",
    }
    for name, values, unit in (
        ("Wavelengths", scan.wavelengths_nm, "nm"),
        ("Times", scan.times_s, "s"),
        ("Positions", scan.positions_mm, "mm"),
        ("Pulse energy", scan.pulse_energy, "(relative; divided out by default)"),
        ("Bath transmission", scan.water_transmission, "(divided out by default)"),
    ):
        if values is not None:
            facts[name] = _span(values, unit)
    if scan.time_gain is not None:
        facts["Time gain"] = _span(20 * np.log10(scan.time_gain), "dB (divided out)")
    if (pictures := scan.ultrasound) is not None:
        spans = ", ".join(f"{axis} = {_span(pictures[axis].values, 'mm')}" for axis in "xy")
        facts["Ultrasound"] = f"{describe_image(pictures).partition('; ')[2]}; {spans}"
    if scan.probe.impulse_response is not None:
        facts["Impulse response"] = "measured"
    return facts | ({"Notes": " ".join(scan.notes)} if scan.notes else {})


def describe_image(image: xr.DataArray) -> str:
    """An image's quantity, shape and pixel size."""
    quantity = image.attrs.get("quantity", "no stated quantity")
    unit = f" in {image.attrs['units']}" if image.attrs.get("units") else ""
    pixels = (
        "{:g} × {:g} mm pixels".format(*pixel_size(image))
        if has_spacing(image)
        else "no pixel size"
    )
    if "z" in image.dims and "z" in image.coords:
        pixels += f"; z = {_span(image['z'].values, 'mm')}"
    return (
        f"{quantity}{unit}; {' × '.join(f'{n} {dim}' for dim, n in image.sizes.items())}; {pixels}"
    )


def describe_attributes(image: xr.DataArray) -> dict[str, str]:
    """An image's attributes for people to read, with its steps in place of their whole record."""
    facts = {name: str(value) for name, value in image.attrs.items() if name != ATTRIBUTE}
    if "recipe" in facts:
        with suppress(InputError):  # one of a later release
            facts["recipe"] = parse_recipe(facts["recipe"], None).text(brief=True).strip()
    if (provenance := read_provenance(image)).is_computed:
        facts["steps"] = " → ".join(step.name for step in provenance.steps)
    return {
        name: shorten(text, _LONGEST_FACT) if len(text) > _LONGEST_FACT else text
        for name, text in facts.items()
    }


def describe_plane(image: xr.DataArray) -> str:
    """When, where and at what wavelength one plane was taken."""
    known = (image[name] for name in ("time", "position", "wavelength") if name in image.coords)
    return ", ".join(f"{c.name} {_span(c.values, c.attrs.get('units', ''))}" for c in known)


def _describe_needs(error: Unanswered) -> dict[str, str]:
    return {"Needs": "\n".join(f"{flag(name)}: it {why}" for name, why in error.questions.items())}


def _describe_volume(scan: Scan) -> dict[str, str]:
    try:
        grid = scan.suggested_grid()
    except Unanswered as error:
        return _describe_needs(error)
    spans = ", ".join(f"{n[0]} = {_span(np.array(e), 'mm')}" for n, e in grid.edges_mm.items())
    return {"Default volume": f"{describe_size(grid)} of {grid.spacing_mm:g} mm; {spans}"}


def _describe_scan_file(path: Path, answers: Answers) -> dict[str, str]:
    path = samples_file(existing(path))
    found = format_to_read(path, answers)
    facts = {"Format": found.name if found else "folder of files"}
    if shapes := signal_arrays(path):
        facts["Arrays"] = "\n".join(f"{n}: {' × '.join(map(str, s))}" for n, s in shapes.items())
    try:
        scan = read_scan(path, answers=answers)
    except Unanswered as error:
        return facts | _describe_needs(error)
    faults = channels(scan).faults() or "none dead or clipped"
    facts |= describe_scan(scan) | {"Channels of pulse 0": faults}
    if not scan.probe.is_planar:
        facts |= _describe_volume(scan)
    if project_format(path):
        facts |= {
            name: describe_image(image)
            for name, image in all_images(path).items()
            if scan.ultrasound is None or not is_ultrasound(image)
        }
    return facts


def describe_file(path: str | Path, answers: Answers | None = None) -> dict[str, str]:
    """The facts of a scan, of a file of images, of a model, or of a calibration."""
    if str(path) in shipped_models() or Path(path).suffix == SUFFIX:
        card = read_card(model_path(path)).model_dump()
        return {name: "\n".join(v) if name == "made_by" else str(v) for name, v in card.items()}
    if Path(path).suffix.lower() == ".json" and not seems_scan(path):
        from .calibration import calibration_facts  # which loads matplotlib

        return calibration_facts(read_scanner(path))
    answers = answers or Answers()
    if answers.given() or seems_scan(path):
        return _describe_scan_file(Path(path).expanduser(), answers)
    images = all_images(path)
    made = describe_attributes(next(iter(images.values())))
    facts = {str(name): describe_image(image) for name, image in images.items()}
    return facts | {
        f"overall {key}" if key in facts else key: value
        for key, value in made.items()
        if key not in ("quantity", "units")
    }
