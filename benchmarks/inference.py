"""Light, inversion, the networks, registration and simulation, each on one usual input."""

import tempfile
from pathlib import Path

import numpy as np
from timing import seconds, show

import napari_qpat as qpat
from napari_qpat.simulation import phantoms
from napari_qpat.workflows.demo import phantom_sample
from napari_qpat.workflows.leaf import PHOTO_SPACING_MM, leaf_sample

ALL = ("top", "bottom", "left", "right")


def main() -> None:
    disc = phantoms.disc(np.random.default_rng(0), qpat.Grid.square(25.6, 256), 12.8)
    mua, musp, mask = qpat.as_image(disc.mua, 0.1), disc.musp, disc.labels > 0
    ideal = mua * qpat.fluence(mua, musp, ALL).values
    in_a_beam = mua * qpat.fluence(mua, musp, ALL, beam_width_mm=8).values
    scanned, leaf = qpat.das(phantom_sample().scan), leaf_sample()
    veins, photo = (
        qpat.das(leaf.scan, leaf.grid, "modulated"),
        qpat.as_image(leaf.photo, PHOTO_SPACING_MM),
    )
    models = {name: qpat.load_model(name) for name in ("disc", "ring", "visibility")}
    jobs = {
        "fluence in the plane, 256²": lambda: qpat.fluence(mua, musp, ALL),
        "fluence of a beam, 256²": lambda: qpat.fluence(mua, musp, ALL, beam_width_mm=8),
        "inversion in the plane, 256²": lambda: qpat.invert(ideal, musp, ALL),
        "inversion of a beam, 256²": lambda: qpat.invert(in_a_beam, musp, ALL, beam_width_mm=8),
        "disc, one pass, 256²": lambda: models["disc"].predict(ideal, mask, 1),
        "disc, refined by physics, 256²": lambda: models["disc"].predict(ideal, mask),
        "ring, medium and 8 passes, 333²": lambda: models["ring"].predict(scanned),
        "visibility, 20 samples, 256²": lambda: models["visibility"].predict(veins),
        "registration of a 640 × 720 photograph": lambda: qpat.register(photo, veins),
    }
    rows = [{"job": name, "seconds": seconds(job, 2)} for name, job in jobs.items()]
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("disc", "skin", "ring", "veins"):
            taken = seconds(lambda: qpat.simulate(Path(folder, "set.h5"), kind=kind, count=24), 1)  # noqa: B023
            rows.append({"job": f"simulate, 1,000 of {kind}", "seconds": 1000 * taken / 24})
    show(rows)


if __name__ == "__main__":
    main()
