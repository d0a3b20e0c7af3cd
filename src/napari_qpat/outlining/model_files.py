"""Where the model's files lie, and their download. Only `download_model` uses the network."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from ..errors import InputError
from ..io.writing import atomically
from ..runtime.progress import Progress, Stopped, report_progress

MODEL_NAME = "facebook/sam2.1-hiera-tiny"
MODEL_MB = 156
FILES = ("config.json", "model.safetensors")
"""Neither can hold code."""
INSTALL = 'pip install "napari-qpat[segment]"'
_BYTES_PER_KB = 1000


class DamagedModel(InputError):
    """A folder has the model's files, and they cannot be used."""


def require_extra() -> None:
    """Refuse, saying what to install, if the libraries that run the model are absent."""
    if find_spec("transformers") is None:
        raise InputError(f"Outlining needs the extra “segment”; run {INSTALL}, and restart.")


def checked_folder(folder: str | Path) -> Path:
    """A folder that the user has named, which must hold the model's files."""
    path = Path(folder).expanduser().resolve()
    if lacking := [name for name in FILES if not (path / name).is_file()]:
        raise InputError(
            f"{folder} has no {' or '.join(lacking)}; choose a folder with the files "
            f"{' and '.join(FILES)} of {MODEL_NAME}."
        )
    return path


def _choice_file() -> Path:
    return user_config_path("napari-qpat") / "outlining-model.txt"


def choose_folder(folder: str | Path | None) -> None:
    """Have the panels use a folder from now on, in later sessions too; with None, no longer."""
    if folder is None:
        _choice_file().unlink(missing_ok=True)
        return
    path = checked_folder(folder)
    with atomically(_choice_file()) as draft:
        draft.write_bytes(os.fsencode(path))


def chosen_folder() -> Path | None:
    """The folder that was chosen in a panel, if it still holds the model."""
    with suppress(OSError, ValueError):
        return checked_folder(os.fsdecode(_choice_file().read_bytes()))
    return None


def downloaded_folder() -> Path | None:
    """The model in Hugging Face's cache on this computer, if all of it is there."""
    from huggingface_hub import try_to_load_from_cache

    found = [try_to_load_from_cache(MODEL_NAME, name) for name in FILES]
    paths = [Path(one) for one in found if isinstance(one, str)]
    return paths[0].parent if len(paths) == len(FILES) else None


def model_folder(folder: str | Path | None = None) -> Path:
    """The folder that is given, or else the default model, which is downloaded if need be."""
    require_extra()
    return checked_folder(folder) if folder else downloaded_folder() or download_model()


def download_model() -> Path:
    """Fetch the model into Hugging Face's cache, with no login, and report the progress."""
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    listening = copy_context()  # the library may count bytes on a thread of its own

    class Reporter(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(total=options.get("total"), disable=True)
            self.n = options.get("initial", 0)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            done, total = (int(size or 0) // _BYTES_PER_KB for size in (self.n, self.total))
            listening.copy().run(report_progress, Progress("Downloading the model", done, total))

        def update_transfer(self, n: float) -> None:
            """With this and the next, the library's Xet transport keeps to one bar."""

        def set_transfer_postfix_str(self, text: str, refresh: bool = True) -> None:
            """The rate is not shown."""

    try:
        with _without_telemetry():
            paths = [
                hf_hub_download(MODEL_NAME, name, token=False, tqdm_class=Reporter)
                for name in FILES
            ]
    except Stopped:
        raise
    except Exception as error:  # each transport and each version of the library has its own
        raise InputError(
            f"{MODEL_NAME} could not be downloaded from huggingface.co ({type(error).__name__}: "
            f"{str(error).partition(chr(10))[0]}). Try again, or copy its {' and '.join(FILES)} "
            "into a folder, and give that as the model."
        ) from error
    return Path(paths[0]).parent


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """The library reads its environment variable only on import, which may be long past."""
    from huggingface_hub import constants

    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before
