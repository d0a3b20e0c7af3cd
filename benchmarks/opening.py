"""How long a 20 GB scan takes to show its first frame, and how long an absurd header to refuse.

    python benchmarks/opening.py [FOLDER]

The files are sparse, so FOLDER needs a file system that allows that and about 50 MB. Each is opened
in a fresh process, as napari opens a dropped file, after a small scan has loaded the libraries and
the compiled kernels. Time and peak memory count from there to the first image.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import napari_qpat as qpat

ELEMENTS, SAMPLES = 256, 2030
FRAMES = 20 * 10**9 // (2 * ELEMENTS * SAMPLES) + 1
PROBE = qpat.Probe.arc(ELEMENTS, 40.5, 270)
PLACES_M = np.c_[PROBE.x_mm, PROBE.y_mm, np.zeros(ELEMENTS)] / 1000
PULSE = np.random.default_rng(0).integers(1000, 3000, (ELEMENTS, SAMPLES)).astype("i2")


def allotted(group, name, shape, **options):
    """A dataset whose whole extent lies in the file, unwritten."""
    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return group.create_dataset(name, shape, "i2", dcpl=plan, fill_time="never", **options)


def ithera(path):
    element = (
        '<PROJECTION><VALUE axis-ref="1">{}</VALUE><VALUE axis-ref="2">{}</VALUE></PROJECTION>'
    )
    # A real header has about this many fields for each pulse.
    others = "".join(f"<FIELD-{n}>12.345678</FIELD-{n}>" for n in range(12))
    pulse = (
        '<DataModelScanFrame><Frame timestamp="637371523560823431"><Z-POS>5</Z-POS><POWER>9</POWER>'
        f"<TEMPERATURE>30</TEMPERATURE><WAVELENGTH>700</WAVELENGTH>{others}</Frame>"
        "</DataModelScanFrame>"
    )
    path.write_text(
        "<DataModelMsotProject><HARDWARE-DESC><SAMPLING-FREQUENCY>40</SAMPLING-FREQUENCY>"
        f"<FRAME-DESC>{''.join(element.format(*place) for place in PLACES_M)}</FRAME-DESC>"
        f"</HARDWARE-DESC><MEASUREMENT-DESC><RECORDED-LENGTH>{SAMPLES}</RECORDED-LENGTH>"
        "<WAVELENGTHS><WAVELENGTH>700</WAVELENGTH></WAVELENGTHS></MEASUREMENT-DESC>"
        f"<ScanNode><ScanFrames>{pulse * FRAMES}</ScanFrames></ScanNode></DataModelMsotProject>"
    )
    with path.with_suffix(".bin").open("wb") as file:
        file.write(PULSE.tobytes())
        file.truncate(FRAMES * PULSE.nbytes)


def patato(path):
    with h5py.File(path, "w") as file:
        allotted(file, "raw_data", (FRAMES, 1, *PULSE.shape))[0, 0] = PULSE
        file["GEOMETRY"], file.attrs["fs"] = PLACES_M, 40e6


def ipasc(path):
    """One frame as `write_scan` stores it, with its dataset then replaced by a long one."""
    qpat.write_scan(qpat.Scan(PULSE, PROBE, 40), path)
    with h5py.File(path, "r+") as file:
        name = "binary_time_series_data"
        chunks = file.pop(name).chunks
        allotted(file, name, (*PULSE.shape, 1, FRAMES), chunks=chunks)[..., 0, 0] = PULSE


def oadat(path):
    with h5py.File(path, "w") as file:
        allotted(file, "sc_raw", (FRAMES, SAMPLES, ELEMENTS))[0] = PULSE.T


def bare_hdf5(path):
    with h5py.File(path, "w") as file:
        allotted(file, "rf", (FRAMES, *PULSE.shape))[0] = PULSE


def bare_mat(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        allotted(file, "rf", (FRAMES, *PULSE.shape))[0] = PULSE
    mark_as_matlab(path)


def npy(path):
    np.lib.format.open_memmap(path, "w+", "i2", (FRAMES, *PULSE.shape))[0] = PULSE


def verasonics(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        store = file.create_group("#refs#")

        def references(values):
            distinct = {}
            for value in set(values):
                distinct[value] = store.create_dataset(str(len(store)), data=[[value]]).ref
            return np.array([[distinct[value]] for value in values], h5py.ref_dtype)

        buffer = allotted(store, "buffer", (FRAMES, *PULSE.shape))
        buffer[0] = PULSE
        file["RcvData"] = np.array([[buffer.ref]], h5py.ref_dtype)
        file["Trans/frequency"], file["Trans/ElementPos"] = (
            [[10.0]],
            PLACES_M[:, [0, 2, 1]].T / 154e-6,
        )
        file["Resource/RcvBuffer/numFrames"] = [[FRAMES]]
        file["Receive/framenum"] = references([1, *[2] * (FRAMES - 2), FRAMES])
        for name, value in {"startSample": 1, "endSample": SAMPLES, "decimSampleRate": 40}.items():
            file[f"Receive/{name}"] = references([value] * FRAMES)
    mark_as_matlab(path)


def mark_as_matlab(path):
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def absurd(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("binary_time_series_data", (256, 10**9, 1, 10**6), "f4", chunks=True)


BARE = {"probe": PROBE, "sampling_rate_mhz": 40, "axes": "frame,element,sample"}
FILES = {
    "iThera.msot": (ithera, {}),
    "PATATO.hdf5": (patato, {}),
    "IPASC.hdf5": (ipasc, {}),
    "OADAT.h5": (oadat, {"probe": PROBE}),
    "Verasonics.mat": (verasonics, {"laser_delay_us": 0}),
    "bare.h5": (bare_hdf5, BARE),
    "bare.mat": (bare_mat, BARE | {"axes": "sample,element,frame"}),
    "bare.npy": (npy, BARE),
    "absurd.hdf5": (absurd, {}),
}


def measure(path):
    from napari_qpat.gui.hooks import read_layers, scan_layer

    for dtype in ("i2", "u2"):
        scan_layer(qpat.Scan(PULSE[None].astype(dtype), PROBE, 40))
    answers, before = FILES[path.name][1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start, busy = time.perf_counter(), time.process_time()
    try:
        data = (scan_layer(qpat.read_scan(path, **answers)) if answers else read_layers(path)[0])[0]
        outcome = f"{len(data)} frames" if np.asarray(data[0, 0]).any() else "BLANK"
    except qpat.InputError:
        outcome = "refused"
    seconds, busy = time.perf_counter() - start, time.process_time() - busy
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"{path.name:16}{outcome:14}{seconds:6.2f} s ({busy:.2f} s of CPU){grown:6.0f} MB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory(dir=next(iter(sys.argv[1:]), None)) as folder:
            for name, (make, _) in FILES.items():
                make(Path(folder) / name)
                subprocess.run([sys.executable, __file__, "--one", f"{folder}/{name}"], check=True)
