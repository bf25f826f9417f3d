"""Sparse matrices as short lists of 3x3 blocks, and their products with a covariance."""

import numpy as np

from kf_fusion.kalman.arrays import Array, Mat3, Record, add_three_rows, fill
from kf_fusion.kalman.compiled import inlined, kernel

MOST_BLOCKS = 10
BLOCKS = np.dtype(
    [
        ("used", "i8"),
        ("rows", "u8", MOST_BLOCKS),
        ("columns", "u8", MOST_BLOCKS),
        ("values", "f8", (MOST_BLOCKS, 3, 3)),
    ],
    align=True,
)


@inlined
def put_block(matrix: Record, row: int, column: int, block: Mat3) -> None:
    """Append the block whose top left corner is at (row, column)."""
    k, values = matrix.used, matrix.values
    matrix.rows[k], matrix.columns[k] = row, column
    values[k, 0, 0], values[k, 0, 1], values[k, 0, 2] = block[0]
    values[k, 1, 0], values[k, 1, 1], values[k, 1, 2] = block[1]
    values[k, 2, 0], values[k, 2, 1], values[k, 2, 2] = block[2]
    matrix.used = k + 1


@inlined
def add_product(target: Array, matrix: Record, source: Array) -> None:
    """target += matrix @ source"""
    values = matrix.values
    for k in range(matrix.used):
        for i in range(3):
            weights = values[k, i, 0], values[k, i, 1], values[k, i, 2]
            add_three_rows(target, int(matrix.rows[k]) + i, weights, source, matrix.columns[k])


@inlined
def add_product_transposed(target: Array, source: Array, matrix: Record) -> None:
    """target += source @ matrix.T, in the blocks on and above the diagonal."""
    one = np.uint64(1)
    for k in range(matrix.used):
        row, column, v = matrix.rows[k], matrix.columns[k], matrix.values[k]
        block = (
            (v[0, 0], v[0, 1], v[0, 2]),
            (v[1, 0], v[1, 1], v[1, 2]),
            (v[2, 0], v[2, 1], v[2, 2]),
        )
        for i in range(int(row) + 3):
            a, b, c = source[i, column], source[i, column + one], source[i, column + one + one]
            for j in range(3):
                target[i, row + np.uint64(j)] += block[j][0] * a + block[j][1] * b + block[j][2] * c


@kernel
def project(cross: Array, projected: Array, jacobian: Record, covariance: Array) -> None:
    """cross = H P and projected = H P Hᵀ, for H of three rows."""
    fill(cross, 0.0)
    fill(projected, 0.0)
    add_product(cross, jacobian, covariance)
    add_product_transposed(projected, cross, jacobian)


@kernel
def propagate(covariance: Array, change: Record, count: int) -> None:
    """P = (I + E) P (I + E)ᵀ in place, where E changes the first `count` states only.

    A block must come before any block that changes the states it reads.
    """
    add_product(covariance, change, covariance)
    add_product_transposed(covariance, covariance, change)
    for i in range(count):
        for j in range(np.uint64(i + 1), np.uint64(covariance.shape[0])):
            covariance[j, i] = covariance[i, j]


@kernel
def scale_state(covariance: Array, index: int, factor: float) -> None:
    """The covariance after one state is multiplied by a factor."""
    for j in range(covariance.shape[0]):
        covariance[index, j] *= factor
        covariance[j, index] *= factor


@kernel
def transform_states(covariance: Array, first: int, m: Mat3) -> None:
    """The covariance after three states are multiplied by a matrix."""
    P, i, j, k = covariance, np.uint64(first), np.uint64(first + 1), np.uint64(first + 2)
    for n in range(P.shape[0]):
        a, b, c = P[i, n], P[j, n], P[k, n]
        P[i, n] = m[0][0] * a + m[0][1] * b + m[0][2] * c
        P[j, n] = m[1][0] * a + m[1][1] * b + m[1][2] * c
        P[k, n] = m[2][0] * a + m[2][1] * b + m[2][2] * c
    for n in range(P.shape[0]):
        a, b, c = P[n, i], P[n, j], P[n, k]
        P[n, i] = m[0][0] * a + m[0][1] * b + m[0][2] * c
        P[n, j] = m[1][0] * a + m[1][1] * b + m[1][2] * c
        P[n, k] = m[2][0] * a + m[2][1] * b + m[2][2] * c


@kernel
def forget(covariance: Array, index: int, variance: float) -> None:
    """Make one state independent of all others, with the given variance."""
    scale_state(covariance, index, 0.0)
    covariance[index, index] = variance


@kernel
def add_state(covariance: Array, target: int, factor: float, source: int) -> None:
    """The covariance after state[target] += factor * state[source]."""
    for j in range(covariance.shape[0]):
        covariance[target, j] += factor * covariance[source, j]
    for j in range(covariance.shape[0]):
        covariance[j, target] += factor * covariance[j, source]
