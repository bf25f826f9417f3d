"""One prediction and one update of a dense linear model: all the library's filters use these."""

import math

import numpy as np

from kf_fusion.kalman.arrays import Array, copy_matrix, fill
from kf_fusion.kalman.compiled import entry_point, kernel
from kf_fusion.kalman.dense import add_symmetric, multiply
from kf_fusion.kalman.update import DEPENDENT, cholesky, whiten, whiten_rows

# A variance that one step shrinks by this factor has lost four of its digits to cancellation.
SHARP = 1e-4
LOG_TWO_PI = math.log(2.0 * math.pi)


# A plain tuple, which numba takes from Python faster than a named one.
UpdateScratch = tuple[Array, Array, Array, Array, Array]


def update_scratch(n: int, m: int) -> UpdateScratch:
    return (
        np.zeros((m, n)),
        np.zeros((n, n)),
        np.zeros((3, m, m)),
        np.zeros((m, n + 1)),
        np.zeros((n + m + 2, n)),
    )


@entry_point
def predict_covariance(predicted: Array, P: Array, F: Array, Q: Array, scratch: Array) -> None:
    """predicted = F P Fᵀ + Q"""
    multiply(scratch, P, F.T)
    multiply(predicted, F, scratch)
    add_symmetric(predicted, predicted, Q)


@entry_point
def update(
    x: Array, P: Array, innovation: Array, H: Array, R: Array, scratch: UpdateScratch
) -> tuple[float, float]:
    """Update x and P in place; NaN in the innovation is missing. Return NIS and log-likelihood."""
    W, shrinkage, squares, _, _ = scratch
    S, root, whitened = squares[0], squares[1], squares[2, 0]
    observed, size = H.shape
    multiply(W, H, P)
    multiply(S, W, H.T)
    add_symmetric(S, S, R)
    present = _blank_missing(W, S, whitened, innovation)
    if present == 0:
        return 0.0, 0.0
    cholesky(root, S)
    whiten_rows(W, root)
    multiply(shrinkage, W.T, W)

    sharp = False
    for k in range(observed):
        sharp |= min(R[k, k], root[k, k] * root[k, k]) <= SHARP * S[k, k]
    for i in range(size):
        sharp |= shrinkage[i, i] > (1.0 - SHARP) * P[i, i]
    if sharp:
        return _update_in_turn(x, P, innovation, H, R, scratch)

    nis, log_determinant = whiten(whitened, root)
    for i in range(size):
        for k in range(observed):
            x[i] += W[k, i] * whitened[k]
        for j in range(i + 1):
            P[i, j] = P[j, i] = P[i, j] - shrinkage[i, j]
    return nis, -0.5 * (nis + log_determinant + present * LOG_TWO_PI)


@kernel
def _blank_missing(cross: Array, S: Array, filled: Array, innovation: Array) -> int:
    """Put a reading that says nothing in place of each missing one. Return how many are present."""
    present = 0
    for k in range(len(S)):
        if math.isnan(innovation[k]):
            for j in range(len(S)):
                S[k, j] = S[j, k] = 0.0
            for i in range(cross.shape[1]):
                cross[k, i] = 0.0
            S[k, k], filled[k] = 1.0, 0.0
        else:
            filled[k] = innovation[k]
            present += 1
    return present


@kernel
def _update_in_turn(
    x: Array, P: Array, innovation: Array, H: Array, R: Array, scratch: UpdateScratch
) -> tuple[float, float]:
    """A sharp update, as a sum of squares: Joseph's form on a root of P, a reading at a time.

    P - Wᵀ W would cancel, and H P Hᵀ + R as a whole rounds away a small R wherever two readings
    see one uncertain state. With P = Uᵀ U, each reading turns U into [U (I - k h)ᵀ; √r kᵀ].
    """
    _, root, squares, rows, factor = scratch
    noise, size = squares[0], len(x)
    _decorrelate(rows, noise, squares[1], innovation, H, R)
    cholesky(root, P)
    fill(factor, 0.0)
    U, gain, shift = factor[:-2], factor[-2], factor[-1]
    for i in range(size):
        for j in range(size):
            U[i, j] = root[j, i]
        # What rounding hides in P is unknown, not zero: else errors there could grow unchecked.
        U[i, i] = max(U[i, i], math.sqrt(DEPENDENT * abs(P[i, i])))
    nis, log_density = 0.0, 0.0
    for k in range(len(rows)):
        if math.isnan(innovation[k]):
            continue
        h, r, magnitude = rows[k], noise[k, k], 0.0
        for i in range(size):
            magnitude += h[i] * h[i] * (P[i, i] + x[i] * x[i])
            gain[i] = 0.0
        variance = r
        for j in range(size + k):
            seen = _dot(U[j], h)
            variance += seen * seen
            _add(gain, seen, U[j])
        if r == 0.0 and variance <= DEPENDENT * DEPENDENT * magnitude:
            continue  # an exact reading of what is exactly known
        for j in range(size + k):
            _add(U[j], -_dot(U[j], h) / variance, gain)
        _add(U[size + k], math.sqrt(r) / variance, gain)
        residual = h[size] - _dot(shift, h)
        _add(shift, residual / variance, gain)
        nis += residual * residual / variance
        log_density -= 0.5 * (LOG_TWO_PI + math.log(variance))
    _add(x, 1.0, shift)
    multiply(P, U.T, U)
    return nis, log_density - 0.5 * nis


@kernel
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _add(target: Array, weight: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += weight * source[i]


@kernel
def _decorrelate(
    rows: Array, noise: Array, root: Array, innovation: Array, H: Array, R: Array
) -> None:
    """With R = L D Lᵀ over the readings present: rows = L⁻¹ [H, innovation], diag(noise) = D."""
    observed, size = H.shape
    correlated = False
    copy_matrix(noise, R)
    for k in range(observed):
        missing = math.isnan(innovation[k])
        rows[k, size] = 0.0 if missing else innovation[k]
        for i in range(size):
            rows[k, i] = H[k, i]
        for j in range(observed):
            if missing:
                noise[k, j] = noise[j, k] = 0.0
            correlated |= j < k and noise[k, j] != 0.0
    if correlated:
        cholesky(root, noise)
        for k in range(observed):
            deviation = root[k, k]
            noise[k, k], root[k, k] = deviation * deviation, 1.0
            if deviation > 0.0:
                for i in range(k + 1, observed):
                    root[i, k] /= deviation
        whiten_rows(rows, root)
