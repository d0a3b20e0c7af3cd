"""MCX's volumes: JNIfTI (.jnii), and raw .mc2 beside the JSON input that gives their size."""

import base64
import json
import lzma
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...errors import InputError
from ..reading import require_room
from ..tables.text import MM_PER_UNIT
from .nifti import from_volume

SUFFIXES = (".jnii", ".mc2")
_FLUENCE = {"quantity": "fluence", "units": "1/mm²"}
_OUTPUTS = {"x": _FLUENCE, "f": _FLUENCE, "e": {"quantity": "pressure", "units": "a.u."}}
"""By MCX's letter: fluence rate, fluence, and deposited energy, to which pressure is in ratio."""
_DESCRIPTIONS = {"fluence rate": "x", "fluence": "f", "energy": "e"}
_TYPES = {"single": "float32", "double": "float64"}


def read(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The one image of a file, summed over its time gates."""
    values, steps_mm, output, gate_s = (_raw if path.suffix.lower() == ".mc2" else _jnifti)(path)
    if output in _OUTPUTS:
        # Negative values are reflectance, which MCX keeps in the voxels outside the tissue.
        values = np.maximum(values.reshape(*(*values.shape, 1, 1)[:4], -1), 0).sum(axis=3)
        values = values * gate_s if output == "x" else values
    image = from_volume(values, steps_mm).assign_attrs(_OUTPUTS.get(output, {}))
    return {path.stem: image}


def _jnifti(path: Path) -> tuple[np.ndarray, list[float] | None, str, float]:
    stored = json.loads(path.read_bytes(), strict=False)  # its base64 is broken into lines
    header = stored["NIFTIHeader"]
    about = str(header.get("Description")).lower()
    outputs = (letter for words, letter in _DESCRIPTIONS.items() if words in about)
    output = next(outputs, "") if about.startswith("mcx") else ""
    sizes, scale = header.get("VoxelSize"), MM_PER_UNIT.get(header.get("Unit", {}).get("L"))
    steps = [scale * size for size in [*sizes, 1][:3]] if sizes and scale else None
    values = _decoded(path, stored["NIFTIData"])
    return values, steps, output, sizes[3] if output == "x" else 1


def _decoded(path: Path, data: Any) -> np.ndarray:
    """An array in JData's notation, where "c" is column-major."""
    if isinstance(data, list):
        return np.array(data, float)
    shape, kind = data["_ArraySize_"], data["_ArrayType_"]
    dtype = np.dtype(_TYPES.get(kind, kind)).newbyteorder("<")
    size = math.prod(map(int, shape)) * dtype.itemsize
    require_room(path, shape, size, packed=True)
    if "_ArrayData_" in data:
        values = np.array(data["_ArrayData_"], dtype)
    else:
        raw, packing = base64.b64decode(data["_ArrayZipData_"]), data["_ArrayZipType_"]
        if packing not in ("zlib", "gzip", "lzma", "base64"):
            raise InputError(f"{path} is packed with {packing}; run MCX with -Z zlib.")
        if packing != "base64":
            either = zlib.MAX_WBITS | 32
            inflater = lzma.LZMADecompressor() if packing == "lzma" else zlib.decompressobj(either)
            raw = inflater.decompress(raw, size + 1)
            if not inflater.eof:
                raise EOFError("its volume does not end where it should")
        values = np.frombuffer(raw, dtype)
    by_column = data.get("_ArrayOrder_", "r").lower().startswith("c")
    return values.reshape(shape, order="F" if by_column else "C")


def _raw(path: Path) -> tuple[np.ndarray, list[float] | None, str, float]:
    setup = path.with_suffix(".json")
    if not setup.exists():
        raise InputError(
            f"{path} does not state its size; put MCX's input beside it as {setup.name}, "
            "or run MCX with -F jnii."
        )
    stored = json.loads(setup.read_bytes(), strict=False)
    shape, times = [int(n) for n in stored["Domain"]["Dim"]], stored["Forward"]
    shape.append(max(round((times["T1"] - times["T0"]) / times["Dt"]), 1))
    if (size := path.stat().st_size) != 4 * math.prod(shape):
        raise InputError(
            f"{path} has {size:,} bytes where {setup.name} describes {4 * math.prod(shape):,}; "
            "put the input of this run beside it, or run MCX with -F jnii."
        )
    require_room(path, shape, size, packed=False)
    step, output = stored["Domain"].get("LengthUnit"), stored["Session"].get("OutputType", "x")
    letter = {"flux": "x"}.get(output.lower(), output.lower()[:1])
    values = np.fromfile(path, "<f4").reshape(shape, order="F")
    return values, [step] * 3 if step else None, letter, times["Dt"]
