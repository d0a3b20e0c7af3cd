"""The table of formats. Reading, writing and the batch's search for files all go by it.

To add a format, write a module with its functions and add a `Format` to `FORMATS`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from ..data.scan import Scan
from ..settings.answers import Answers
from .containers import members
from .images import matlab, mcx, netcdf, nifti, png, tiff
from .reading import decoding
from .scans import (
    bare,
    binary,
    ipasc,
    ithera,
    kwave,
    metadata,
    oadat,
    patato,
    simpa,
    text,
    verasonics,
)
from .scans.contents import ScanContents


@dataclass(frozen=True, kw_only=True)
class Format:
    """A kind of file that holds signals, images or both."""

    name: str
    """What users are told. Nothing else depends on it."""
    suffixes: tuple[str, ...]
    """In lower case. Folders are searched for them, and they choose the writer."""

    holds_scan: Callable[[Path], bool] | None = None
    """Tells a scan by its content. Without it, the suffix tells."""
    read_scan: Callable[[Path, Answers], ScanContents] | None = None
    list_signals: Callable[[Path], dict[str, tuple[int, ...]]] | None = None
    """The shape of each array that the answer `variable` can name."""
    write_scan: Callable[[Scan, Path], None] | None = None

    holds_images: Callable[[Path], bool] | None = None
    """Tells a file of images by its content. Without it, the suffix tells."""
    read_images: Callable[[Path, str | None], dict[str, xr.DataArray]] | None = None
    """Also takes where the user says that a stack's frames are: "first", "last" or None."""
    write_images: Callable[[xr.Dataset, Path], None] | None = None
    writes_by_plane: bool = False
    """Whether `write_images` can write a stack that does not fit in memory."""

    companions: Callable[[Path], Iterable[Path]] | None = None
    """The other files that reading one may touch. They need not exist."""
    is_folder: bool = False
    """Whether a folder with one such file stands for that file."""
    is_fallback: bool = False
    """Whether it takes only the files that no other format takes."""
    in_viewer: bool = True
    """Whether napari.yaml offers to open it."""

    def has_suffix(self, path: Path) -> bool:
        """Whether the name of `path` fits, in any letter case."""
        return path.name.lower().endswith(self.suffixes)


_HDF5 = (".hdf5", ".h5")
ARRAYS = Format(
    name="bare array",
    suffixes=members.SUFFIXES,
    holds_scan=bare.holds_scan,
    read_scan=bare.read_scan,
    list_signals=bare.list_signals,
    read_images=matlab.read,
    companions=metadata.companions,
    is_fallback=True,
)
TEXT = Format(
    name="text",
    suffixes=text.SUFFIXES,
    holds_scan=text.holds_scan,
    read_scan=text.read_scan,
    list_signals=text.list_signals,
    companions=metadata.companions,
    is_fallback=True,
)
BINARY = Format(
    name="raw binary",
    suffixes=binary.SUFFIXES,
    holds_scan=binary.holds_scan,
    read_scan=binary.read_scan,
    companions=metadata.companions,
    is_fallback=True,
)
FORMATS: list[Format] = [
    Format(
        name="iThera",
        suffixes=(ithera.HEADER_SUFFIX,),
        holds_scan=ithera.holds_scan,
        read_scan=ithera.read_scan,
        companions=ithera.companions,
        is_folder=True,
    ),
    Format(
        name="PATATO",
        suffixes=_HDF5,
        holds_scan=patato.holds_scan,
        read_scan=patato.read_scan,
        holds_images=patato.holds_images,
        read_images=patato.read_results,
    ),
    Format(
        name="IPASC",
        suffixes=ipasc.SUFFIXES,
        holds_scan=ipasc.holds_scan,
        read_scan=ipasc.read_scan,
        write_scan=ipasc.write,
        holds_images=ipasc.holds_images,
        read_images=ipasc.read_images,
    ),
    Format(
        name="SIMPA",
        suffixes=_HDF5,
        holds_scan=simpa.holds_scan,
        read_scan=simpa.read_scan,
        holds_images=simpa.holds_images,
        read_images=simpa.read_maps,
        companions=simpa.companions,
    ),
    Format(
        name="OADAT",
        suffixes=_HDF5,
        holds_scan=oadat.holds_scan,
        read_scan=oadat.read_scan,
        list_signals=oadat.list_signals,
    ),
    Format(
        name="Verasonics",
        suffixes=(".mat",),
        holds_scan=verasonics.holds_scan,
        read_scan=verasonics.read_scan,
    ),
    Format(
        name="k-Wave",
        suffixes=(".mat", ".npz", *_HDF5),
        holds_scan=kwave.holds_scan,
        read_scan=kwave.read_scan,
        list_signals=bare.list_signals,
        companions=kwave.companions,
    ),
    Format(
        name="NetCDF",
        suffixes=(".nc",),
        read_images=netcdf.read,
        write_images=netcdf.write,
        writes_by_plane=True,
    ),
    Format(name="TIFF", suffixes=(".tif", ".tiff"), read_images=tiff.read, write_images=tiff.write),
    Format(name="NIfTI", suffixes=nifti.SUFFIXES, read_images=nifti.read, write_images=nifti.write),
    Format(name="MCX JNIfTI", suffixes=(".jnii",), read_images=mcx.read_jnifti),
    Format(name="MCX raw", suffixes=(".mc2",), read_images=mcx.read_raw, companions=mcx.companions),
    # Most PNG files are pictures, which napari's own reader shows in colour.
    Format(name="PNG", suffixes=(".png",), read_images=png.read, in_viewer=False),
    Format(name="MATLAB", suffixes=(".mat",), read_images=matlab.read, write_images=matlab.write),
    ARRAYS,
    TEXT,
    BINARY,
]
"""Of those that fit a file, the first reads it."""


def scan_formats() -> list[Format]:
    """The formats that hold signals, in the order in which they are tried."""
    return sorted((one for one in FORMATS if one.read_scan), key=lambda one: one.is_fallback)


def image_formats() -> list[Format]:
    """The formats that hold images, in the order in which they are tried."""
    return sorted((one for one in FORMATS if one.read_images), key=lambda one: one.is_fallback)


def all_suffixes(formats: Iterable[Format]) -> tuple[str, ...]:
    """The suffixes of these formats, each once."""
    return tuple(dict.fromkeys(suffix for one in formats for suffix in one.suffixes))


def recognise_scan(path: Path) -> Format | None:
    """The format of a file or folder of signals; None also for an array that could be an image."""
    with decoding(path):
        if matlab.is_written_by_us(path):
            return None
        for one in scan_formats():
            if one.holds_scan(path) if one.holds_scan else one.has_suffix(path):
                return one
    return None


def holds_signals(path: Path) -> bool:
    """Whether a file is a scan, or has an array that is shaped like signals."""
    if recognise_scan(path):
        return True
    with decoding(path):
        return not matlab.is_written_by_us(path) and bare.may_hold_signals(path)


def is_companion(file: Path, source: Path) -> bool:
    """Whether reading `source` also reads `file`. Unlike `companion_files`, it goes by content."""
    source = source.absolute()  # so that "." has a name
    is_inside = source.is_dir() and source.samefile(file.absolute().parent)
    if is_inside and (holds_signals(file) or metadata.read_metadata(file)):
        return True
    is_unknown = source.is_file() and not recognise_scan(source)  # it may yet be read as signals
    if is_unknown and any(map(file.samefile, metadata.companions(source))):
        return True
    for one in FORMATS:
        companions = one.companions(source) if one.companions else []
        if any(named.exists() and file.samefile(named) for named in companions):
            tests = [holds for holds in (one.holds_scan, one.holds_images) if holds]
            with decoding(source):
                if any(holds(source) for holds in tests) if tests else one.has_suffix(source):
                    return True
    return False


def companion_files(path: Path) -> list[Path]:
    """The other files there are that reading `path` may touch."""
    if path.is_dir():
        formats = [one for one in FORMATS if one.is_folder]
    else:  # content can tell a format under any suffix
        formats = [one for one in FORMATS if one.has_suffix(path)] or FORMATS
    named = [file for one in formats if one.companions for file in one.companions(path)]
    return [file for file in dict.fromkeys(named) if file != path and file.is_file()]
