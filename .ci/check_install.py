"""Install the package as a user of napari does, outside the checkout, and use it there.

    python .ci/check_install.py PACKAGE [REQUIREMENT...]

PACKAGE is a wheel, an sdist or a git URL. A new environment gets napari, its plugin manager and
any requirements, such as a pinned torch. The plugin manager then installs the package.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

NAPARI = ("napari[pyqt6]", "napari-plugin-manager")
IN_NAPARI = Path(__file__).resolve().with_name("in_napari.py")

package, *requirements = sys.argv[1:]
if Path(package).exists():
    package = str(Path(package).resolve())

with tempfile.TemporaryDirectory() as folder:
    venv.create(home := Path(folder, "é env"), with_pip=True)
    scripts = home / ("Scripts" if sys.platform == "win32" else "bin")
    environment = os.environ | {
        "PIP_COMPILE": "false",  # most modules are never imported
        "NAPARI_CONFIG": str(Path(folder, "napari.yaml")),
        "QPAT_RECOVERY": str(Path(folder, "recovery")),
        "PYTHONPATH": "",
    }
    for command in (
        [scripts / "python", "-m", "pip", "install", "-q", *NAPARI, *requirements],
        [scripts / "python", IN_NAPARI, "install", package],
        [scripts / "qpat", "demo", "--out", "demo"],
        [scripts / "qpat", "report", "demo/demo.nc", "--out", "report.html"],
        [scripts / "python", IN_NAPARI, "use", "demo/demo.hdf5"],
    ):
        subprocess.run(command, check=True, cwd=folder, env=environment)
