"""One prediction and one update of a dense linear model: all the library's filters use these."""

import math

import numpy as np

from kf_fusion.kalman.arrays import Array, add_row, add_three_rows, copy_matrix, fill
from kf_fusion.kalman.compiled import entry_point, kernel
from kf_fusion.kalman.dense import add_symmetric, multiply
from kf_fusion.kalman.update import DEPENDENT, cholesky, correct, whiten, whiten_rows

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
        np.zeros((5, 1, n)),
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
    """A sharp update: readings are made independent, then fused and refined one at a time.

    H P Hᵀ + R as a whole rounds away a small R wherever two readings see one uncertain state.
    """
    _, _, squares, rows, vectors = scratch
    noise, size = squares[0], len(x)
    cross, shift, whitened = vectors[0], vectors[3, 0], vectors[4, 0]
    _decorrelate(rows, noise, squares[1], innovation, H, R)
    for i in range(size):
        shift[i] = 0.0
    nis, log_density = 0.0, 0.0
    for k in range(len(rows)):
        if math.isnan(innovation[k]):
            continue
        h, r = rows[k], noise[k, k]
        _project(cross, h, P)
        spread, magnitude, residual = 0.0, 0.0, h[size]
        for i in range(size):
            spread += h[i] * cross[0, i]
            magnitude += h[i] * h[i] * P[i, i]
            residual -= h[i] * shift[i]
        variance = max(spread, 0.0) + r
        if r == 0.0 and spread <= DEPENDENT * magnitude:
            continue  # an exact reading of what is exactly known
        scale = 1.0 / math.sqrt(variance)
        gain = vectors[1]
        for i in range(size):
            gain[0, i] = cross[0, i] / variance
            cross[0, i] *= scale
        whitened[0] = residual * scale
        correct(shift, P, cross, whitened)
        if r < SHARP * variance:
            _refine(P, gain, h, r, vectors[2])
        nis += whitened[0] * whitened[0]
        log_density -= 0.5 * (LOG_TWO_PI + math.log(variance))
    for i in range(size):
        x[i] += shift[i]
    return nis, log_density - 0.5 * nis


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


@kernel
def _project(cross: Array, h: Array, P: Array) -> None:
    """cross (1, n) = h P"""
    size = len(P)
    fill(cross, 0.0)
    for i in range(0, size - 2, 3):
        add_three_rows(cross, 0, (h[i], h[i + 1], h[i + 2]), P, i)
    for i in range(size - size % 3, size):
        add_row(cross, 0, h[i], P, i)


@kernel
def _refine(P: Array, gain: Array, h: Array, r: float, error: Array) -> None:
    """Turn the rounding error E of an updated P into (I - k h) E (I - k h)ᵀ, as Joseph's form does.

    The exact result has P hᵀ = r k, so whatever is left of that equation is E hᵀ.
    """
    size, k, e = len(P), gain[0], error[0]
    _project(error, h, P)
    along = 0.0
    for i in range(size):
        e[i] -= r * k[i]
        along += h[i] * e[i]
    for i in range(size):
        for j in range(i + 1):
            P[i, j] = P[j, i] = P[i, j] - e[i] * k[j] - k[i] * (e[j] - along * k[j])
    for i in range(size):
        if P[i, i] <= 0.0:  # known exactly
            for j in range(size):
                P[i, j] = P[j, i] = 0.0
