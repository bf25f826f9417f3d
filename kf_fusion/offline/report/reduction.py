"""Keep a picture of a stream of any length in fixed memory."""

import numpy as np

from kf_fusion.kalman.arrays import Array

BINS = 600  # about one for each pixel across a plot
FINEST = 0.01  # s


class Bins:
    """Each column's least, greatest, sum and count by time. NaN is no value.

    When a time lies past the last bin, the bins merge in pairs. No spike is lost.
    """

    def __init__(self, columns: int) -> None:
        self.width = FINEST
        self.least, self.greatest = np.full((2, BINS, columns), np.nan)
        self.sum, self.count = np.zeros((2, BINS, columns))

    @property
    def seconds(self) -> Array:
        return (np.arange(BINS) + 0.5) * self.width

    @property
    def mean(self) -> Array:
        return self.sum / np.where(self.count, self.count, np.nan)

    def add(self, seconds: Array, values: Array) -> None:
        if not len(seconds):
            return
        tables = self.least, self.greatest, self.sum, self.count
        merges = np.fmin, np.fmax, np.add, np.add
        while seconds.max() >= BINS * self.width:
            self.width *= 2
            for table, merge, nothing in zip(tables, merges, (np.nan, np.nan, 0, 0), strict=True):
                table[: BINS // 2], table[BINS // 2 :] = merge(table[::2], table[1::2]), nothing
        bins = np.clip(seconds // self.width, 0, BINS - 1).astype(int)
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        news = values, values, np.nan_to_num(values), 1.0 * ~np.isnan(values)
        for table, merge, new in zip(tables, merges, news, strict=True):
            merge.at(table, bins[starts], merge.reduceat(new, starts))


class Thinned:
    """Evenly spaced rows: all of them, or between `most` / 2 and `most`."""

    def __init__(self, columns: int, most: int) -> None:
        self.rows, self.seen = np.empty((0, columns)), 0
        self._most, self._stride = most, 1

    def add(self, rows: Array) -> None:
        self.rows = np.vstack([self.rows, rows[-self.seen % self._stride :: self._stride]])
        self.seen += len(rows)
        while len(self.rows) > self._most:
            self.rows, self._stride = self.rows[::2], 2 * self._stride
