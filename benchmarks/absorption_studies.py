"""The EAPNet paper's comparison and ablation, on small ideal discs.

Every network learns from the same examples for the same number of steps. The paper trains for
10,000 steps of 32 images at 256², so at this size its networks are far from converged; their
rate is raised tenfold to make up for some of that.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from timing import show

import napari_qpat as qpat

NETWORKS = {
    "U-Net, MSE": ("paper-unet", "mse"),
    "U-Net, MSRE": ("paper-unet", "msre"),
    "U-Net, balanced": ("paper-unet", "balanced"),
    "EAPNet, MSE": ("paper", "mse"),
    "EAPNet, MSRE": ("paper", "msre"),
    "EAPNet, no attention": ("paper-no-attention", "balanced"),
    "EAPNet, sigmoid": ("paper-sigmoid", "balanced"),
    "EAPNet as published": ("paper", "balanced"),
    "our EAPNet, trained alike": ("default", "preset"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=250)
    parser.add_argument("--pixels", type=int, default=48)
    options = parser.parse_args()
    discs = {"kind": "disc", "images": "ideal", "unevenness": 0, "pixels": options.pixels}
    with tempfile.TemporaryDirectory() as scratch:
        train, test, model = (Path(scratch, name) for name in ("a.h5", "b.h5", "m.safetensors"))
        qpat.simulate(train, count=500, seed=905, **discs)
        qpat.simulate(test, count=20, seed=906, **discs)
        rows = []
        for name, (preset, loss) in NETWORKS.items():
            schedule = {"steps": options.steps, "batch_size": 4, "learning_rate": 1e-3}
            qpat.train(train, model, preset=preset, loss=loss, **schedule)
            rows.append(qpat.evaluate(test, [str(model)], samples=1).assign(model=name))
        rows.append(qpat.evaluate(test, ["disc"], samples=1).assign(model="shipped disc, one pass"))
        rows.append(qpat.evaluate(test, ["physics"]))
    show(pd.concat(rows)[["model", "tmre", "tpsnr_db", "tsd"]].to_dict("records"))


if __name__ == "__main__":
    main()
