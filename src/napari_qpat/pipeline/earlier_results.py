"""Which result of an earlier run belongs to which scan, wherever the scans have gone since."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .resuming import ResultFile, content_sample, stamp
from .study import possible_names


@dataclass(frozen=True)
class _Identity:
    path: Path
    names: frozenset[str]
    stamp: str = ""
    content: str | None = None
    """None for a scan that is missing."""


def _identify(scan: Path) -> _Identity:
    names = frozenset(possible_names(scan))
    with suppress(InputError):
        return _Identity(scan.resolve(), names, stamp(scan), content_sample(scan))
    return _Identity(scan.resolve(), names)


def _is_unchanged(scan: _Identity, result: ResultFile) -> bool:
    return scan.path == result.scan and scan.content == result.content


def _was_moved(scan: _Identity, result: ResultFile) -> bool:
    """A copy under another name, beside its original, is a scan of its own."""
    is_same = scan.content == result.content or scan.stamp == result.stamp
    return is_same and (result.path.stem in scan.names or not result.scan.exists())


def _was_rewritten(scan: _Identity, result: ResultFile) -> bool:
    return scan.path == result.scan


_CLAIMS: tuple[Callable[[_Identity, ResultFile], bool], ...] = (
    _is_unchanged,
    _was_moved,
    _was_rewritten,
)
"""From the strongest to the weakest."""


def find_owners(scans: list[Path], results: Mapping[str, ResultFile]) -> dict[Path, str]:
    """The name of each scan's earlier result, for the scans that have one."""
    identities = {scan: _identify(scan) for scan in scans} if results else {}
    owned: dict[Path, str] = {}
    unclaimed = dict(results)
    for claims in _CLAIMS:
        for scan, identity in identities.items():
            if scan in owned:
                continue
            fitting = [name for name, result in unclaimed.items() if claims(identity, result)]
            if fitting:  # of identical scans, each takes the result that has its name
                owned[scan] = max(fitting, key=lambda name: name in identity.names)
                del unclaimed[owned[scan]]
    return owned
