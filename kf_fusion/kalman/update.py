"""The measurement update, in whitened form.

With S = L Lᵀ, W = L⁻¹ H P and w = L⁻¹ (z - h(x)), the Kalman update is
x += Wᵀ w and P -= Wᵀ W. It needs no inverse, and P stays symmetric.
"""

import math

from kf_fusion.kalman.arrays import Array, add_row, add_three_rows
from kf_fusion.kalman.compiled import kernel

# A pivot this far below its variance is rounding error: the row repeats the ones before it.
DEPENDENT = 1e-14


@kernel
def cholesky(root: Array, matrix: Array) -> None:
    """Write the lower factor of a positive semidefinite matrix; dependent columns become zero."""
    size = matrix.shape[0]
    for j in range(size):
        pivot = matrix[j, j]
        for k in range(j):
            pivot -= root[j, k] * root[j, k]
        diagonal = math.sqrt(pivot) if pivot > DEPENDENT * abs(matrix[j, j]) else 0.0
        inverse = 1.0 / diagonal if diagonal > 0.0 else 0.0
        root[j, j] = diagonal
        for i in range(j + 1, size):
            rest = matrix[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = rest * inverse
            root[j, i] = 0.0


@kernel
def whiten(innovation: Array, root: Array) -> tuple[float, float]:
    """innovation = L⁻¹ innovation. Return its squared length (the NIS) and log det S."""
    nis, log_determinant = 0.0, 0.0
    for i in range(root.shape[0]):
        if root[i, i] > 0.0:
            for k in range(i):
                innovation[i] -= root[i, k] * innovation[k]
            innovation[i] /= root[i, i]
            nis += innovation[i] * innovation[i]
            log_determinant += 2.0 * math.log(root[i, i])
        else:
            innovation[i] = 0.0
    return nis, log_determinant


@kernel
def whiten_rows(rows: Array, root: Array) -> None:
    """rows = L⁻¹ rows"""
    for i in range(root.shape[0]):
        for k in range(i):
            if root[i, k] != 0.0:
                add_row(rows, i, -root[i, k], rows, k)
        inverse = 1.0 / root[i, i] if root[i, i] > 0.0 else 0.0
        for j in range(rows.shape[1]):
            rows[i, j] *= inverse


@kernel
def correct(mean: Array, covariance: Array, whitened_rows: Array, whitened: Array) -> None:
    """mean += Wᵀ w and covariance -= Wᵀ W."""
    W = whitened_rows
    observed, size = W.shape
    for k in range(0, observed - 2, 3):
        for i in range(size):
            a, b, c = W[k, i], W[k + 1, i], W[k + 2, i]
            if a != 0.0 or b != 0.0 or c != 0.0:  # else the state is idle, or unrelated
                mean[i] += a * whitened[k] + b * whitened[k + 1] + c * whitened[k + 2]
                add_three_rows(covariance, i, (-a, -b, -c), W, k)
    for k in range(observed - observed % 3, observed):
        for i in range(size):
            mean[i] += W[k, i] * whitened[k]
            add_row(covariance, i, -W[k, i], W, k)
