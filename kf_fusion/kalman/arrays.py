"""Type names and the row operations that the compiled filters are built from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kf_fusion.kalman.compiled import inlined

Array = NDArray[np.float64]
Records = NDArray[Any]  # a structured array
Record = Any  # one of its elements; compiled code reads its fields as attributes
Vec3 = tuple[float, float, float]
Mat3 = tuple[Vec3, Vec3, Vec3]  # rows


@inlined
def add_row(target: Array, row: int, weight: float, source: Array, other: int) -> None:
    """target[row] += weight * source[other]"""
    for j in range(target.shape[1]):
        target[row, j] += weight * source[other, j]


@inlined
def add_three_rows(target: Array, row: int, weights: Vec3, source: Array, first: int) -> None:
    """target[row] += weights @ source[first : first + 3], in one vectorised pass."""
    a, b, c = weights
    # Unsigned indices spare numba's test for negative ones, which would stop the vectoriser.
    i, k, one = np.uint64(row), np.uint64(first), np.uint64(1)
    for j in range(target.shape[1]):
        total = target[i, j] + a * source[k, j]  # in this order, it is three fused multiply-adds
        target[i, j] = total + b * source[k + one, j] + c * source[k + one + one, j]


@inlined
def fill(target: Array, value: float) -> None:
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = value


@inlined
def copy_vector(target: Array, source: Array) -> None:
    for i in range(target.shape[0]):
        target[i] = source[i]


@inlined
def copy_matrix(target: Array, source: Array) -> None:
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = source[i, j]
