"""MCX's volumes: JNIfTI (.jnii), and raw .mc2 beside the JSON input that gives their size."""

import base64
import json
import lzma
import math
import zlib
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...data.units import optional_factor
from ..reading import DamageError, FileError, decoding, entry, require_room
from .nifti import volume_to_image

_FLUENCE_RATE, _FLUENCE, _ENERGY = "x", "f", "e"
"""MCX's letters for what it writes."""
_ATTRS = {
    _FLUENCE_RATE: {"quantity": "fluence", "units": "1/mm²"},
    _FLUENCE: {"quantity": "fluence", "units": "1/mm²"},
    _ENERGY: {"quantity": "pressure", "units": "a.u."},
}
"""Pressure is in proportion to the deposited energy."""
_RATE_UNIT = "1/(mm² s)"
"""Of a fluence rate whose file states no width for its time gates, as MCX's of 2023 do not."""
_DEFAULT_VOXEL_MM = 1
_DESCRIPTIONS = {"fluence rate": _FLUENCE_RATE, "fluence": _FLUENCE, "energy": _ENERGY}
_JDATA_TYPES = {"single": "float32", "double": "float64"}
_RAW_VALUE = np.dtype("<f4")
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


def companions(path: Path) -> list[Path]:
    """The input of the run that wrote a raw volume."""
    return [path.with_suffix(".json")]


def read_jnifti(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The one image of a file, summed over its time gates."""
    stored = json.loads(path.read_bytes(), strict=False)  # its base64 is broken into lines
    header = entry(stored, "NIFTIHeader", dict)
    description, output = str(header.get("Description")).lower(), ""
    if description.startswith("mcx"):
        output = next((kind for words, kind in _DESCRIPTIONS.items() if words in description), "")
    sizes = _numbers(entry(header, "VoxelSize", list, []))
    mm_per_unit = optional_factor(entry(header, "Unit", dict, {}).get("L"), "mm")
    steps_mm = (
        [mm_per_unit * size for size in [*sizes, 1, 1][:3]] if sizes and mm_per_unit else None
    )
    gate_s = sizes[3] if len(sizes) > 3 else None
    values = _decode_array(path, entry(stored, "NIFTIData", list | dict))
    return {path.stem: _summed_image(values, steps_mm, output, gate_s)}


def read_raw(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The one image of a file, summed over its time gates."""
    (setup,) = companions(path)
    if not setup.exists():
        raise FileError(
            f"{path} does not state its size; put MCX's input beside it as {setup.name}, "
            "or run MCX with -F jnii."
        )
    with decoding(setup):
        stored = json.loads(setup.read_bytes(), strict=False)
        domain, session = entry(stored, "Domain", dict), entry(stored, "Session", dict)
        times = entry(stored, "Forward", dict)
        start_s, end_s, gate_s = _numbers([times.get(name) for name in ("T0", "T1", "Dt")])
        shape = [int(n) for n in _numbers(entry(domain, "Dim", list))]
        if gate_s <= 0 or min(shape, default=0) < 1:
            raise DamageError("its volume or its time gates have no size")
        step_mm = entry(domain, "LengthUnit", Real, _DEFAULT_VOXEL_MM)
        output = entry(session, "OutputType", str, _FLUENCE_RATE)[:1].lower()  # all MCX reads
    shape.append(max(round((end_s - start_s) / gate_s), 1))
    size, expected = path.stat().st_size, _RAW_VALUE.itemsize * math.prod(shape)
    if size != expected:
        raise FileError(
            f"{path} has {size:,} bytes where {setup.name} describes {expected:,}; "
            "put the input of this run beside it, or run MCX with -F jnii."
        )
    require_room(path, shape, size, packed=False)
    values = np.fromfile(path, _RAW_VALUE).reshape(shape, order="F")
    return {path.stem: _summed_image(values, [step_mm] * 3 if step_mm else None, output, gate_s)}


def _summed_image(
    values: np.ndarray, steps_mm: list[float] | None, output: str, gate_s: float | None
) -> xr.DataArray:
    if output in _ATTRS and values.size:
        x_y_z_gates = (*values.shape, 1, 1, 1)[:4]
        # Negative values are reflectance, which MCX keeps in the voxels outside the tissue.
        values = np.maximum(values.reshape(*x_y_z_gates, -1), 0).sum(axis=3)
    attrs = _ATTRS.get(output, {})
    if output == _FLUENCE_RATE and gate_s:
        values = values * gate_s
    elif output == _FLUENCE_RATE:
        attrs = attrs | {"units": _RATE_UNIT}
    return volume_to_image(values, steps_mm).assign_attrs(attrs)


def _numbers(values: list[Any]) -> list[float]:
    if not all(isinstance(value, Real) and math.isfinite(value) for value in values):
        raise DamageError(f"{values} should be numbers")
    return values


def _decode_array(path: Path, data: Any) -> np.ndarray:
    """An array in JData's notation, where the order "c" is column-major."""
    if isinstance(data, list):
        with decoding(path, TypeError, ValueError):
            return np.array(data, float)
    shape = [int(n) for n in _numbers(entry(data, "_ArraySize_", list))]
    kind = entry(data, "_ArrayType_", str)
    kind = _JDATA_TYPES.get(kind, kind)
    if kind not in np.sctypeDict or np.dtype(kind).kind not in "biuf":
        raise DamageError(f"{kind} is no type of number")
    dtype = np.dtype(kind).newbyteorder("<")
    size = math.prod(shape) * dtype.itemsize
    require_room(path, shape, size, packed=True)
    if isinstance(data.get("_ArrayData_"), str):  # as MCX writes it when nothing is packed
        raw = base64.b64decode(data["_ArrayData_"])
    elif "_ArrayData_" in data:
        with decoding(path, TypeError, ValueError, OverflowError):
            raw = np.array(data["_ArrayData_"], dtype).tobytes()
    else:
        packed = base64.b64decode(entry(data, "_ArrayZipData_", str))
        raw = _inflate(path, packed, entry(data, "_ArrayZipType_", str), size)
    if len(raw) != size or min(shape, default=0) < 1:
        raise DamageError(f"its values do not fill the shape {tuple(shape)}")
    by_column = entry(data, "_ArrayOrder_", str, "r").lower().startswith("c")
    return np.frombuffer(raw, dtype).reshape(shape, order="F" if by_column else "C")


def _inflate(path: Path, packed: bytes, packing: str, size: int) -> bytes:
    if packing == "base64":
        return packed
    if packing not in ("zlib", "gzip", "lzma"):
        raise FileError(f"{path} is packed with {packing}; run MCX with -Z zlib.")
    inflater = lzma.LZMADecompressor() if packing == "lzma" else zlib.decompressobj(_ZLIB_OR_GZIP)
    raw = inflater.decompress(packed, size + 1)
    if not inflater.eof:
        raise DamageError("its volume does not end where it should")
    return raw
