"""Random sessions on two scans. After each step, the table is what Python gives.

The session keeps its own books: for each layer, the image that Python makes of the same inputs,
and the scan and slices that it is for. It reads from the panels only which layers their menus show.
Set QPAT_TEST_SEEDS, as in "3 4 5", to try other sessions.
"""

import os
import random
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import napari_qpat as qpat

SEEDS = [int(seed) for seed in os.environ.get("QPAT_TEST_SEEDS", "1 2").split()]
STEPS = 28


@dataclass
class Entry:
    """What the books say of one layer."""

    kind: str
    scan: int
    positions: set
    image: xr.DataArray | xr.Dataset | None = None
    """What Python gives; for a drawing, its pixels."""
    chosen_for: set = field(default_factory=set)
    """The other (scan, position) for which the user chose a drawing."""

    def serves(self, scan, position):
        return (scan == self.scan and position in self.positions) or (
            (scan, position) in self.chosen_for
        )


class Session:
    def __init__(self, window, mice, seed, folder):
        self.window, self.viewer, self.mice = window, window.viewer, mice
        self.random, self.file = random.Random(seed), folder / "work.qpat"
        self.books: dict[str, Entry] = {}
        self.model = qpat.load_model("ring")
        self.rows_compared = 0

    def names(self, *kinds):
        return [name for name, entry in self.books.items() if entry.kind in kinds]

    def frame_in_view(self, entry):
        z = self.viewer.dims.point[0]  # if the entry has two slices
        return int(np.argmin(abs(np.array(sorted(entry.positions)) - z)))

    def position_in_view(self, entry):
        return sorted(entry.positions)[self.frame_in_view(entry)]

    def pick(self, menu, *kinds):
        """Mostly leave a menu as it is, as a user would. Return the entry of its layer."""
        if self.names(*kinds) and (menu.value is None or self.random.random() < 0.25):
            self.window.choose(menu, self.viewer.layers[self.random.choice(self.names(*kinds))])
        return self.books.get(menu.value)

    def open(self):
        closed = {0, 1} - {self.books[name].scan for name in self.names("scan")}
        if closed:
            number = self.random.choice(sorted(closed))
            scan = self.mice[number]
            layer = self.window.open(scan)
            self.books[layer.name] = Entry("scan", number, set(scan.positions_mm), qpat.das(scan))

    def choose_image(self):
        if names := self.names("scan", "das", "µa"):
            layer = self.viewer.layers[self.random.choice(names)]
            self.window.choose(self.window.measure.image, layer)

    def slide(self):
        self.window.go_to(self.random.randrange(2))

    def reconstruct(self):
        panel = self.window.reconstruct
        if (entry := self.pick(panel.scan, "scan")) is None:
            return
        frame, position = self.frame_in_view(entry), self.position_in_view(entry)
        assert "Made on" in self.window.run(panel)
        image = entry.image.isel(frame=[frame])
        self.enter_result(panel, Entry("das", entry.scan, {position}, image))

    def enter_result(self, panel, entry, suffix="das", source=None):
        made = panel._results[f"{source or panel.scan.value} {suffix}"]
        self.books[made.name] = entry

    def estimate(self):
        panel = self.window.infer
        if (entry := self.pick(panel.image, "scan", "das")) is None:
            return
        source, given = panel.image.value, panel.mask.value
        mask = self.books.get(given)
        if mask is not None:
            assert all(mask.serves(entry.scan, position) for position in entry.positions)
        result = self.model.predict(entry.image, None if mask is None else mask.image, samples=2)
        assert "made on" in self.window.run(panel)
        self.enter_result(panel, Entry("µa", entry.scan, entry.positions, result), "µa", source)
        if panel.mask.value not in (None, given):
            found = result["mask"].isel(wavelength=0, drop=True).copy()
            self.books[panel.mask.value] = Entry("mask", entry.scan, entry.positions, found)

    def correct_mask(self):
        if (mask := self.books.get(name := self.window.infer.mask.value)) is not None:
            row = self.random.randrange(20, 26)
            self.viewer.layers[name].data[..., :row, :] = 0
            mask.image[..., :row, :] = False

    def paint(self):
        panel = self.window.measure
        if (entry := self.pick(panel.image, "scan", "das", "µa")) is None:
            return
        if panel.labels.value is None or self.random.random() < 0.2:
            blank = np.zeros((len(entry.positions), entry.image.y.size, entry.image.x.size), int)
            pixels = xr.DataArray(
                blank, {axis: entry.image[axis] for axis in "yx"}, ("n", "y", "x")
            )
            self.books[panel.new_labels().name] = Entry(
                "labels", entry.scan, entry.positions, pixels
            )
        layer, labels = panel.labels.layer, self.books[panel.labels.value]
        label, (top, left) = self.random.randint(1, 3), self.random.sample(range(26, 48), 2)
        rows, columns = np.mgrid[top : top + 6, left : left + 5].reshape(2, -1)
        frame = self.frame_in_view(labels)
        plane = [np.full(len(rows), index) for index in (frame, 0, 0)][: layer.ndim - 2]
        layer.data_setitem((*plane, rows, columns), label)
        labels.image.values[frame, rows, columns] = label

    def choose_labels(self):
        panel = self.window.measure
        if (entry := self.books.get(panel.image.value)) is None or not self.names("labels"):
            return
        name, position = self.random.choice(self.names("labels")), self.position_in_view(entry)
        labels = self.books[name]
        if not labels.serves(entry.scan, position):
            for_all = len(labels.positions) > 1
            served = self.mice[entry.scan].positions_mm if for_all else [position]
            labels.chosen_for |= {(entry.scan, one) for one in served}
        self.window.choose(panel.labels, self.viewer.layers[name])
        assert panel.labels.value == name

    def delete(self):
        if len(self.viewer.layers):
            self.viewer.layers.remove(self.random.choice(list(self.viewer.layers)))

    def save_and_reopen(self):
        if not len(self.viewer.layers):
            return
        window = self.window
        table, states = window.wait(), [panel.state() for panel in window.panels]
        before = {one.name: (np.array(one.data), one.extent.world) for one in self.viewer.layers}
        window.measure.autosave.save(self.file), window.wait()
        self.viewer.layers.clear()
        window.measure.autosave.reopen(self.file)
        pd.testing.assert_frame_equal(window.wait(), table)
        assert [panel.state() for panel in window.panels] == states
        after = {one.name: (np.array(one.data), one.extent.world) for one in self.viewer.layers}
        assert list(after) == list(before)
        np.testing.assert_equal(after, before)

    def expected_table(self, entry, labels):
        frame, position = self.frame_in_view(entry), self.position_in_view(entry)
        plane = entry.image.isel(frame=frame, wavelength=0)
        if labels is None:
            return qpat.tissue_table(plane, None)
        assert any(labels.serves(entry.scan, one) for one in entry.positions)
        number = int(plane["frame"]) if len(labels.positions) > 1 else 0
        pixels = labels.image[number] * labels.serves(entry.scan, position)
        return qpat.tissue_table(plane, pixels)

    def check(self):
        shown, panel = self.window.wait(), self.window.measure
        self.books = {name: one for name, one in self.books.items() if name in self.viewer.layers}
        if (entry := self.books.get(panel.image.value)) is None:
            return
        expected = self.expected_table(entry, self.books.get(panel.labels.value))
        assert shown["label"].tolist() == expected["label"].tolist(), panel.runner.message.text()
        for column in {"area_mm2", "mean", "mean_uncertainty", "reliable_share"} & set(expected):
            np.testing.assert_allclose(
                shown[column].astype(float), expected[column].astype(float), 2e-3, err_msg=column
            )
        self.rows_compared += len(expected)


WEIGHTS = {
    Session.open: 2,
    Session.choose_image: 3,
    Session.slide: 3,
    Session.reconstruct: 4,
    Session.estimate: 2,
    Session.correct_mask: 1,
    Session.paint: 5,
    Session.choose_labels: 2,
    Session.delete: 2,
    Session.save_and_reopen: 1,
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.filterwarnings("ignore:.*no µa there is reliable:napari_qpat.InputWarning")
def test_the_table_is_pythons_after_every_step(seed, window, mice, tmp_path):
    session = Session(window, mice, seed, tmp_path)
    steps = session.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS)
    for step in (Session.open, Session.paint, Session.open, *steps, Session.save_and_reopen):
        print(step.__name__, list(session.books))  # pytest shows the session if it fails
        step(session)
        session.check()
    assert session.rows_compared >= STEPS / 4
