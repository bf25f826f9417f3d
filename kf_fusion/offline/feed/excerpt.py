"""The part of a recording that is replayed. Times are in seconds from its first sensor message."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kf_fusion.errors import InputError
from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Array

JUMP_BACK = 3 * SECOND  # a smaller step back is jitter, not a new timeline


class Withheld(NamedTuple):
    sensor: str
    start: float
    end: float


@dataclass(frozen=True)
class Excerpt:
    start: float = 0.0
    end: float = math.inf
    withheld: tuple[Withheld, ...] = ()

    def check(self, sensors: list[str]) -> None:
        spans = [("--start and --end", self.start, self.end)]
        for sensor, start, end in self.withheld:
            if sensor not in sensors:
                raise InputError(f"--withhold names {sensor!r}; choose {' or '.join(sensors)}")
            spans.append(("--withhold", start, end))
        for option, start, end in spans:
            if not 0 <= start < end:
                raise InputError(
                    f"{option}: {start:g} to {end:g} is no span; give seconds from the bag's "
                    "start, the smaller first"
                )

    def keeps(self, seconds: Array, sources: Array, sensors: list[str]) -> NDArray[np.bool_]:
        """Which messages are replayed. `sources` index `sensors`."""
        kept = (self.start <= seconds) & (seconds < self.end)
        for sensor, start, end in self.withheld:
            kept &= (sources != sensors.index(sensor)) | (seconds < start) | (end <= seconds)
        return kept


class Stopwatch:
    """Turns a stream of clock readings into elapsed time, which runs on when the bag loops."""

    def __init__(self, elapsed_at: Callable[[int], int] = lambda _: 0) -> None:
        """`elapsed_at` gives the time of the first reading."""
        self._elapsed_at = elapsed_at
        self._last: int | None = None
        self.elapsed = 0

    def read(self, readings: Array) -> Array:
        """In nanoseconds."""
        if not len(readings):
            return readings
        if self._last is None:
            self._last, self.elapsed = int(readings[0]), self._elapsed_at(int(readings[0]))
        steps = np.diff(readings, prepend=self._last)
        times = self.elapsed + np.cumsum(steps * (steps >= -JUMP_BACK))
        self._last, self.elapsed = int(readings[-1]), int(times[-1])
        return times
