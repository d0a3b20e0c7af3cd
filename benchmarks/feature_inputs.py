"""The inputs of `features.py`. Each is made when it is first needed."""

from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image
from scipy import ndimage

import napari_qpat as qpat
from napari_qpat.demo import PhantomSample, phantom_sample
from napari_qpat.simulation import phantoms
from napari_qpat.simulation.handheld import virtual_handheld
from napari_qpat.simulation.leaf import leaf_sample
from napari_qpat.simulation.virtual import VirtualScan, virtual_scanner

ALL_EDGES = ("top", "bottom", "left", "right")
BASELINE_S = (0, 9)
DESIGN = "{group}/{animal}/{visit}"
RIG = {"probe": "L11-5v", "sampling_rate_mhz": 40}
PULSE_SHAPE = (128, 1024)


class Inputs:
    """With `times` as many frames, pixels or scans as usual. Files go into the present folder."""

    def __init__(self, times: int) -> None:
        self.times, self.rng = times, np.random.default_rng(1)
        self.side = round(256 * times**0.5)
        self.fine = qpat.Grid.square(25, round(333 * times**0.5))

    def file(self, name: str) -> str:
        """The file that holds the scan or the images of this name."""
        value = getattr(self, name)
        is_scan = isinstance(value, qpat.Scan)
        path = Path(name).with_suffix(".hdf5" if is_scan else ".nc")
        if not path.exists():
            (qpat.write_scan if is_scan else qpat.write_images)(value, path)
        return str(path)

    def _repeated(self, scan: qpat.Scan) -> qpat.Scan:
        """A frame `times` times, with noise of its own in each."""
        rf = np.asarray(scan.rf)
        noise = self.rng.normal(0, rf.std() / 100, (self.times, *rf.shape[1:]))
        return replace(scan, rf=np.float32(rf + noise))

    # A phantom in a ring, and its images

    @cached_property
    def sample(self) -> PhantomSample:
        return phantom_sample()

    @property
    def pulse(self) -> qpat.Scan:
        return self.sample.scan

    @property
    def labels(self) -> xr.DataArray:
        return self.sample.labels

    @cached_property
    def scan(self) -> qpat.Scan:
        gains = np.linspace(1, 1.2, 3 * self.times, dtype="f4").reshape(self.times, 3, 1, 1)
        where = {"wavelengths_nm": [730, 800, 850], "positions_mm": np.zeros(self.times)}
        return replace(self.pulse, rf=self.pulse.rf * gains, **where)

    @cached_property
    def stack(self) -> xr.DataArray:
        return qpat.das(self.scan)

    @cached_property
    def large(self) -> xr.DataArray:
        return qpat.das(self.pulse, self.fine)

    @cached_property
    def result(self) -> xr.Dataset:
        return qpat.load_model("ring").predict(self.stack)

    def _frames(self, count: int) -> xr.DataArray:
        """The phantom sways, and its inclusions brighten after the baseline."""
        plane, time_s = qpat.das(self.pulse).squeeze(drop=True), np.linspace(0, 30, count)
        gain = np.clip(time_s - BASELINE_S[1], 0, 5)[:, None, None] / 10 * (self.labels.values > 1)
        frames = plane.values * (1 + gain) + self.rng.normal(0, plane.std() / 10, gain.shape)
        frames = [np.roll(one, n % 7 == 6, 0) for n, one in enumerate(np.float32(frames))]
        return plane.expand_dims(frame=count).copy(data=frames)

    @cached_property
    def course(self) -> xr.DataArray:
        count = 30 * self.times
        return self._frames(count).assign_coords(time=("frame", np.linspace(0, 30, count)))

    @cached_property
    def stepped(self) -> xr.DataArray:
        count = 20 * self.times
        return self._frames(count).assign_coords(position=("frame", np.arange(count) / 4))

    @cached_property
    def painted(self) -> xr.DataArray:
        """Labels of `stepped`, which drift from slice to slice."""
        frames = range(self.stepped.sizes["frame"])
        values = [np.roll(self.labels.values, round(8 * np.sin(n / 5)), 1) for n in frames]
        return self.stepped.copy(data=values).drop_attrs().assign_attrs(self.labels.attrs)

    @cached_property
    def drawn(self) -> xr.DataArray:
        """Every fifth slice of `painted`."""
        is_drawn = np.arange(len(self.painted))[:, None, None] % 5 == 0
        return self.painted.copy(data=self.painted.values * is_drawn)

    # A disc's light, and a leaf

    @cached_property
    def disc(self) -> phantoms.Phantom:
        return phantoms.disc(np.random.default_rng(1), qpat.Grid.square(25.6, self.side), 12.8)

    @cached_property
    def mua(self) -> xr.DataArray:
        return qpat.as_image(self.disc.mua, 25.6 / self.side)

    @cached_property
    def ideal(self) -> xr.DataArray:
        fluence = qpat.fluence(self.mua, self.disc.musp, ALL_EDGES)
        return (self.mua * fluence.values).assign_attrs(quantity="pressure")

    @cached_property
    def strokes(self) -> np.ndarray:
        return (self.disc.labels + 1) * (np.arange(self.side) % (self.side // 8) == 0)

    @cached_property
    def veins(self) -> xr.DataArray:
        leaf = leaf_sample(1)
        return qpat.das(leaf.scan, leaf.grid, "modulated")

    @cached_property
    def patches(self) -> xr.DataArray:
        return self.veins.expand_dims(frame=self.times)

    @cached_property
    def photo(self) -> np.ndarray:
        """Also written as photo.png."""
        photo = leaf_sample(1).photo
        margins = [(0, round(n * (self.times**0.5 - 1))) for n in photo.shape[:2]]
        wide = np.pad(photo, [*margins, (0, 0)])
        wide[wide == 0] = ndimage.median(photo)
        Image.fromarray(wide).save("photo.png")
        return wide

    # Scans whose signals are fitted, and a bowl's

    @cached_property
    def _ring(self) -> tuple[qpat.Scanner, VirtualScan]:
        virtual = virtual_scanner(300, band_pass=False, elements=256)
        scanner = qpat.calibrate_scanner([virtual.calibration(0).known])
        qpat.write_scanner(scanner, "scanner.json")
        return scanner, virtual.body(0, (800,))

    @property
    def scanner(self) -> qpat.Scanner:
        """Also written as scanner.json."""
        return self._ring[0]

    @property
    def organs(self) -> xr.DataArray:
        return self._ring[1].labels

    @cached_property
    def body(self) -> qpat.Scan:
        return self._repeated(self._ring[1].scan)

    @cached_property
    def _forearm(self) -> VirtualScan:
        return virtual_handheld(300, arc=False).forearm(0)

    @property
    def vessels(self) -> xr.DataArray:
        return self._forearm.labels

    @cached_property
    def arm(self) -> qpat.Scan:
        return self._repeated(self._forearm.scan)

    @cached_property
    def bowl(self) -> qpat.Scan:
        rf = self.rng.standard_normal((512, 2030), np.float32)
        return qpat.Scan(rf, qpat.Probe.bowl(512, 40), 40, polarity=1)

    # A lab's own files

    def _counts(self, pulses: int) -> np.ndarray:
        distance_mm = np.hypot(qpat.read_probe(RIG["probe"]).x_mm - 2, 15)[:, None]
        ahead_mm = distance_mm - 1.5 * np.arange(PULSE_SHAPE[1]) / RIG["sampling_rate_mhz"]
        noise = self.rng.normal(0, 20, (pulses, *PULSE_SHAPE))
        return (2e4 * ahead_mm * np.exp(-50 * ahead_mm**2) + noise).astype("<i2")

    @cached_property
    def raw(self) -> str:
        self._counts(30 * self.times).tofile("raw.dat")
        return "raw.dat"

    @cached_property
    def text(self) -> str:
        rows = self._counts(3 * self.times).reshape(-1, PULSE_SHAPE[1])
        np.savetxt("text.csv", rows / 1000, "%.3f", ",")
        return "text.csv"

    @cached_property
    def pulses(self) -> str:
        Path("pulses").mkdir()
        for number, counts in enumerate(self._counts(30 * self.times)):
            counts.tofile(f"pulses/arm_{(750, 850)[number % 2]}nm_{number // 2}.dat")
        return "pulses"

    # A study

    @cached_property
    def animals(self) -> str:
        """Two groups at two visits, with three frames at two wavelengths in each scan."""
        planes = self.stack[0, :2].drop_vars(["frame", "position"], errors="ignore")
        for animal, visit in product(range(4 * self.times), range(2)):
            gains = self.rng.uniform(0.9, 1.1, (3, 2, 1, 1)).astype("f4")
            image = planes.expand_dims(frame=3).copy(data=planes.values * gains)
            qpat.write_images(image, f"animals/group{animal % 2}/m{animal}/week{visit}.nc")
        Path("study.yaml").write_text("{version: 2, steps: [images, unmix]}")
        return "animals"

    def run_study(self, out: str | Path) -> Path:
        given = {"labels": self.file("labels"), "design": DESIGN}
        return qpat.run_recipe("study.yaml", self.animals, out, **given).folder

    @cached_property
    def study(self) -> Path:
        return self.run_study("results")
