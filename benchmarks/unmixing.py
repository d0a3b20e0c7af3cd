"""How much correcting for fluence improves sO₂, on a simulated body 20 mm wide.

    python benchmarks/unmixing.py

The light is simulated on pixels half the size of those that it is inverted on.
"""

import numpy as np
import pandas as pd

import napari_qpat as qpat
from napari_qpat.simulation.body import BEAM_WIDTH_MM, ORGANS, body_scan, mouse_phantom

EDGES = ("top", "bottom", "left", "right")


def main() -> None:
    fine, coarse = (mouse_phantom(qpat.Grid.square(22, pixels)) for pixels in (220, 110))
    light = qpat.fluence(fine.mua, fine.musp, EDGES, beam_width_mm=BEAM_WIDTH_MM)
    ideal = (fine.mua * light).coarsen(y=2, x=2).mean()
    ideal = ideal * np.random.default_rng(0).normal(1, 0.01, ideal.shape)
    ideal.attrs = {"quantity": "pressure"}
    scanned = qpat.das(body_scan(frames=1))[0]
    images = {
        "ideal pressure": ideal,
        "physics": qpat.invert_absorption(ideal, coarse.musp, EDGES, beam_width_mm=BEAM_WIDTH_MM),
        "DAS pressure": scanned,
        "ring model": qpat.load_model("ring").predict(scanned),
    }
    true = np.array([organ[3] for organ in ORGANS.values()])
    errors = pd.DataFrame(index=list(ORGANS))
    for name, image in images.items():
        errors[name] = 100 * (qpat.unmix_regions(image, fine.labels)["so2"].values - true)
    errors.loc["mean absolute"] = errors.abs().mean()
    print("Error in sO₂, in points", errors.round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
