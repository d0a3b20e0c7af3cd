"""Other programs' files, written from their descriptions and without the product's readers."""

import base64
import json
import zlib

import h5py
import numpy as np
from scipy.io import savemat
from truths import LINE, blob_signals

SOURCE = (3.0, 10.0)
RF = blob_signals(LINE, [SOURCE], samples=500).astype("f4")


def write_hdf5(path, items, **attrs):
    with h5py.File(path, "w") as file:
        file.attrs.update(attrs)
        for name, value in items.items():
            file[name] = value
    return path


def write_mat(path, variables, version="5"):
    """A dict is a struct, a list of dicts a struct array, and a tuple a cell."""
    if version != "7.3":
        variables = {name: _v5(value) for name, value in variables.items()}
        savemat(path, variables, appendmat=False, do_compression=version == "7")
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            _v73(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def _v5(value):
    if isinstance(value, dict):
        return {name: _v5(inner) for name, inner in value.items()}
    if isinstance(value, list):
        records = np.empty(len(value), [(name, object) for name in value[0]])
        for n, record in enumerate(value):
            records[n] = tuple(_v5(record).values())
        return records
    if isinstance(value, tuple):
        cell = np.empty(len(value), object)
        for n, inner in enumerate(value):
            cell[n] = inner
        return cell
    return value


def _v73(group, name, value):
    def references(values):
        store = group.file.require_group("#refs#")
        made = [[_v73(store, str(len(store)), one).ref] for one in values]
        return np.array(made, h5py.ref_dtype)

    if isinstance(value, list) and len(value) > 1:
        item, kind = group.create_group(name), "struct"
        for field in value[0]:
            item[field] = references([record[field] for record in value])
    elif isinstance(value, dict | list):
        item, kind = group.create_group(name), "struct"
        for field, inner in (value if isinstance(value, dict) else value[0]).items():
            _v73(item, field, inner)
    elif isinstance(value, tuple):
        item, kind = group.create_dataset(name, data=references(value)), "cell"
    elif isinstance(value, str):
        codes = np.array([[ord(letter)] for letter in value], "u2")
        item, kind = group.create_dataset(name, data=codes), "char"
    else:
        item, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
    item.attrs["MATLAB_class"] = np.bytes_(kind)
    return item


def workspace(units="mm", laser_us=0.0, frames=1, apertures=(slice(None),)):
    """A Verasonics run whose frames each hold a pulse echo and then the laser's acquisitions.

    Frame n of the buffer is n + 1 times as strong as the first.
    """
    frequency, speed, lens_mm, start_depth, samples = 10.0, 1540.0, 0.9, 15, 512
    per_mm = 1 if units == "mm" else frequency * 1000 / speed
    start_us = 2 * start_depth / frequency - laser_us - 1000 * lens_mm / speed
    rf = 4e5 * blob_signals(LINE, [SOURCE], 40, samples, speed, start_us)
    connector = np.random.default_rng(1).permutation(64)
    data = np.full((samples * (len(apertures) + 2), 64, frames), 3000, "i2")
    receives, events = [], []
    for frame in range(frames):
        for n, aperture in enumerate([slice(None), *apertures]):
            apod = np.zeros(64)
            apod[aperture] = 1
            if n:
                rows = slice(n * samples, (n + 1) * samples)
                data[rows, connector[aperture], frame] = rf[aperture].T.round() * (frame + 1)
            place = {"bufnum": 1, "framenum": frame + 1, "acqNum": n + 1, "TGC": 1, "Apod": apod}
            span = {"startSample": n * samples + 1, "endSample": (n + 1) * samples}
            clock = {"sampleMode": "NS200BW", "decimSampleRate": 40.0, "startDepth": start_depth}
            receives.append(place | span | clock)
            events += [{"tx": 2 if n else 1, "rcv": len(receives)}, {"tx": 0, "rcv": 0}]
    return {
        "RcvData": (data if frames > 1 else data[..., 0],),
        "Trans": {
            "frequency": frequency,
            "units": units,
            "lensCorrection": lens_mm * per_mm,
            "ElementPos": np.c_[LINE.x_mm * per_mm, np.zeros((64, 4))],
            "ConnectorES": connector[:, None] + 1,
        },
        "Receive": receives,
        "Event": events,
        "TX": [{"Apod": np.ones(64)}, {"Apod": np.zeros(64)}],
        "TGC": {"CntrlPts": np.linspace(100, 900, 8)},
        "Resource": {
            "Parameters": {"speedOfSound": speed, "saveDir": "Secret Hospital"},
            "RcvBuffer": {"numFrames": frames, "lastFrame": frames},
        },
    }


def ipasc(path, rf=RF, order=(0, 1), more=None):
    detectors = {
        f"meta_data_device/detectors/{n:010d}/detector_position": [x / 1000, 0, 0]
        for n, x in enumerate(LINE.x_mm)
    }
    fields = {"binary_time_series_data": rf.transpose(order), "meta_data/ad_sampling_rate": 40e6}
    return write_hdf5(path, fields | detectors | (more or {}))


def simpa(path, rf=RF, shape="Linear", device=None, more=None):
    numbers = {"number_detector_elements": 64, "pitch_mm": 0.2, "device_position_mm": [10.0, 1, 2]}
    twin = f"digital_device/PhotoacousticDevice/detection_geometry/{shape}ArrayDetectionGeometry"
    settings = {"dt_acoustic_sim": 25e-9, "voxel_spacing_mm": 0.5}
    settings |= {"volume_x_dim_mm": 20, "volume_z_dim_mm": 15}
    items = {f"{twin}/{name}": value for name, value in (numbers | (device or {})).items()}
    items |= {f"settings/Settings/{name}": value for name, value in settings.items()}
    signals = {"simulations/time_series_data/1064": 2 * rf, "simulations/time_series_data/700": rf}
    return write_hdf5(path, items | signals | (more or {}))


def kwave_mask():
    """`LINE`, but for half a pitch, along the middle row of a grid of 0.2 mm."""
    mask = np.zeros((120, 64), "u1")
    mask[60] = 1
    return mask, blob_signals(LINE, [(SOURCE[0] + 0.1, SOURCE[1])], samples=500).astype("f4")


def kwave_binary(path, late=0):
    mask, rf = kwave_mask()
    run = {"Nx": 120, "Ny": 64, "Nz": 1, "Nt": 500, "dt": 25e-9, "dx": 2e-4, "dy": 2e-4}
    run = {name: np.full((1, 1, 1), value) for name, value in run.items()}
    index = np.flatnonzero(mask.ravel("F")).reshape(1, 1, -1) + 1
    setup = run | {"sensor_mask_index": index, "c0": np.full((1, 1, 1), 1500.0)}
    write_hdf5(path.with_name("run_input.h5"), setup)
    return write_hdf5(path.with_name("run_output.h5"), run | {"p": rf.T[None, late:]})


def jnifti(path, volume, order="c", what="Fluence rate (W/mm^2)"):
    packed = zlib.compress(volume.astype("<f4").tobytes("F" if order else "C"))
    data = {"_ArrayType_": "single", "_ArraySize_": volume.shape, "_ArrayZipType_": "zlib"}
    data |= {"_ArrayZipData_": base64.encodebytes(packed).decode()}
    header = {"VoxelSize": [0.2, 0.2, 0.2, 2e-9], "Unit": {"L": "mm", "T": "s"}}
    header |= {"Description": f"MCX volumetric output: {what}", "ScaleOffset": 1}
    stored = {"NIFTIHeader": header, "NIFTIData": data | ({"_ArrayOrder_": order} if order else {})}
    path.write_text(json.dumps(stored).replace("\\n", "\n"))
    return path
