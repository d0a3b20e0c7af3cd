"""Install the package into a new environment outside the checkout, and use it there.

    python .ci/check_install.py PIP_ARGUMENT...

The arguments name a wheel, an sdist or a git URL, with an extra that brings Qt.
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

OPEN_IN_NAPARI = """
import napari
from napari_qpat.gui.window import dock_panels

viewer = napari.Viewer(show=False)
viewer.open("demo/demo.hdf5", plugin="napari-qpat")
print("Opened", viewer.layers[0].name, "and docked", *dock_panels(viewer))
viewer.close()
"""

with tempfile.TemporaryDirectory() as folder:
    venv.create(home := Path(folder, "é env"), with_pip=True)
    scripts = home / ("Scripts" if sys.platform == "win32" else "bin")
    install = [scripts / "python", "-m", "pip", "install", "-q", "--no-compile"]
    subprocess.run([*install, *sys.argv[1:]], check=True)
    for command in (
        [scripts / "qpat", "demo", "--out", "demo"],
        [scripts / "qpat", "report", "demo/demo.nc", "--out", "report.html"],
        [scripts / "python", "-c", OPEN_IN_NAPARI],
    ):
        subprocess.run(command, check=True, cwd=folder)
