"""A few pulses that stand for a whole scan, and what has been found out from them."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..errors import InputError

if TYPE_CHECKING:
    from .scan import Scan

Finding = TypeVar("Finding")


class Survey:
    """What holds for all frames and wavelengths of a scan: its default field, and its polarity.

    `Scan.at_speed` and `Scan.single` hand the survey on, so that neither changes a finding.
    """

    def __init__(self, scan: "Scan") -> None:
        self._scan = scan
        self._findings: dict[Callable[..., Any], Any] = {}

    def find(self, examine: Callable[["Scan"], Finding], part: "Scan") -> Finding:
        """What `examine` says of the whole scan, which is worked out once.

        `part` is the scan that asks. It stands in if the whole one's file has gone.
        """
        if examine not in self._findings:
            try:
                self._findings[examine] = examine(self._scan)
            except InputError:
                if part.rf is self._scan.rf:
                    raise
                self._findings[examine] = examine(part)
        return self._findings[examine]


def spread_pulses(scan: "Scan", frames: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """The raw signals of up to `most` pulses, spread over these frames and all wavelengths.

    One that cannot be read is passed over, so that the others of a damaged file still open.
    """
    count = min(most, len(frames) * scan.wavelengths)
    middles = (2 * np.arange(count) + 1) * len(frames) // (2 * count)
    failures = []
    for number, frame in enumerate(frames[middles]):
        wavelength = number * max(scan.wavelengths // count, 1) % scan.wavelengths
        try:
            yield scan.pulse(int(frame), wavelength)
        except InputError as error:
            failures.append(error)
    if len(failures) == count:
        raise failures[0]
