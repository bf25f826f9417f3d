"""Means, scatter and agreement of signals that are sampled at different times."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kf_fusion.kalman.arrays import Array

MAD_TO_SIGMA = 1.4826
BLOCK = 25  # samples that give one value of the scatter
LEAST_SIGNIFICANCE = 4.0  # Student's t
LONGEST_GAP = 2.5  # s that a signal may be interpolated across


class Signal(NamedTuple):
    t: Array  # s, rising
    value: NDArray[Any]  # real or complex

    def at(self, t: Array) -> Array:
        return np.interp(t, self.t, self.value)

    def integral(self) -> "Signal":
        steps = np.diff(self.t) * (self.value[1:] + self.value[:-1]) / 2
        return Signal(self.t, np.concatenate([[0.0], np.cumsum(steps)]))

    def mean(self, start: Array, end: Array) -> Array:
        """Over each span; NaN where the signal has a gap or has ended."""
        total = self.integral()
        gaps = Signal(self.t, np.concatenate([[0], np.cumsum(np.diff(self.t) > LONGEST_GAP)]))
        covered = (start >= self.t[0]) & (end <= self.t[-1]) & (gaps.at(start) == gaps.at(end))
        return np.where(covered, (total.at(end) - total.at(start)) / (end - start), np.nan)

    def ticks(self, period: float) -> Array:
        """The multiples of `period` near which there are samples."""
        return np.unique(np.floor(self.t / period)) * period


class Agreement(NamedTuple):
    ratio: float  # of the sizes of two signals, negative if they run against each other
    correlation: float


def agreement(a: Array, b: Array, independent: float, least: float) -> Agreement | None:
    """How `a` follows `b`, or None if it may be chance or correlates less than `least`.

    `independent` is the share of the pairs that bring news.
    """
    power_a, power_b, count = a @ a, b @ b, len(a) * independent
    if count < 3 or not power_a * power_b > 0:
        return None
    r = float(a @ b / np.sqrt(power_a * power_b))
    if abs(r) < least or r * r * (count - 1) < LEAST_SIGNIFICANCE**2 * (1 - r * r):
        return None
    return Agreement(float(np.copysign(np.sqrt(power_a / power_b), r)), r)


def scatter(values: Array) -> Array:
    """The white noise in each block of samples, from third differences, which motion spares."""
    differences = np.abs(np.diff(values, 3)) / np.sqrt(20.0)
    blocks = differences[: len(differences) // BLOCK * BLOCK].reshape(-1, BLOCK)
    return MAD_TO_SIGMA * np.median(blocks, axis=1)


def usual_scatter(values: Array) -> float:
    blocks = scatter(values)
    return float(np.median(blocks[blocks > 0])) if blocks.any() else 0.0
