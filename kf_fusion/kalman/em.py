"""The maximisation step of EM. Both equations of the model are one regression, y = A x + c + e."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kf_fusion.kalman import checks
from kf_fusion.kalman.arrays import Array
from kf_fusion.kalman.checks import ArgumentError
from kf_fusion.kalman.results import Estimates, inverse, precision

TRANSITION, OBSERVATION = ("F", "Q", "b"), ("H", "R", "d")  # matrix, noise, offset
LEARNABLE = (*TRANSITION, *OBSERVATION, "x0", "P0")


class Moments(NamedTuple):
    """Means and covariances of x and y given all observations, a row for each step."""

    x: Array
    y: Array
    xx: Array
    yx: Array
    yy: Array


def learnable(learn: str | Iterable[str], parameters: dict[str, Array]) -> set[str]:
    names = checks.choices("learn", learn, LEARNABLE)
    for matrix, noise, offset in (TRANSITION, OBSERVATION):
        for name in names & {matrix, noise, offset}:
            if parameters[name].ndim > (1 if name == offset else 2):
                raise ArgumentError(f"em learns one {name} for all steps: start it as a constant")
            if parameters[noise].ndim > 2:
                raise ArgumentError(f"em cannot learn {name} while {noise} varies in time")
    return names


def maximise(
    names: set[str],
    smoothed: Estimates,
    gains: Array,
    z: Array,
    x0: Array,
    b: Array,
    d: Array,
    pushes: Array,
) -> dict[str, Array]:
    """New values for the named parameters. `gains` is the smoother's Gᵀ, and `pushes` is B u."""
    x, P, model = smoothed.means, smoothed.covariances, smoothed.model
    error = 0.0 * x0 if "x0" in names else x[0] - x0
    learned = {"x0": x[0], "P0": _semidefinite(P[0] + np.outer(error, error))}
    if names.intersection(TRANSITION):
        if len(z) < 2:
            raise ArgumentError("z needs at least 2 steps to learn F, Q or b")
        moments = Moments(x[:-1], x[1:] - pushes, P[:-1], P[1:] @ gains[:-1], P[1:])
        learned |= _regress(moments, model.F, b, TRANSITION, names)
    if names.intersection(OBSERVATION):
        seen = ~np.isnan(z).all(axis=1)
        if not seen.any():
            raise ArgumentError("z has no observations to learn H, R or d from")
        H, d = (stack[seen] if len(stack) > 1 else stack for stack in (model.H, d))
        moments = _completed(z[seen], x[seen], P[seen], H, model.R[0], d)
        learned |= _regress(moments, H, d, OBSERVATION, names)
    return {name: learned[name] for name in names}


def _completed(z: Array, x: Array, P: Array, H: Array, R: Array, d: Array) -> Moments:
    """A partly missing observation is filled in from the state and from the readings present."""
    steps, m = z.shape
    y, yx, yy = z.copy(), np.zeros((steps, m, x.shape[1])), np.zeros((steps, m, m))
    partial = np.isnan(z).any(axis=1)
    if partial.any():
        errors = (z - _apply(H, x) - d)[partial]
        explained = R @ precision(R, errors)  # all of the noise, from the part of it that shows
        y[partial] = (_apply(H, x) + d)[partial] + _apply(explained, np.nan_to_num(errors))
        rest = np.eye(m) - explained
        slope = rest @ (H[partial] if len(H) > 1 else H)
        yx[partial] = slope @ P[partial]
        yy[partial] = yx[partial] @ slope.swapaxes(1, 2) + rest @ R
    return Moments(x, y, P, yx, yy)


def _regress(
    moments: Moments, A: Array, c: Array, labels: tuple[str, str, str], names: set[str]
) -> dict[str, Array]:
    """The matrix, then the noise, then the offset: each is the best given those before it."""
    x, y, xx, yx, yy = moments
    if len(A) == 1:
        xx, yx = xx.sum(axis=0, keepdims=True), yx.sum(axis=0, keepdims=True)
    if labels[0] in names:
        A = (yx + (y - c).T @ x) @ inverse(xx + x.T @ x)
    unexplained = y - _apply(A, x)
    errors, At = unexplained - c, A.swapaxes(1, 2)
    shared = (yx @ At).sum(axis=0)
    scatter = errors.T @ errors + yy.sum(axis=0) + (A @ xx @ At).sum(axis=0) - shared - shared.T
    values = A[0], _semidefinite(scatter / len(x)), unexplained.mean(axis=0)
    return dict(zip(labels, values, strict=True))


def _apply(matrices: Array, vectors: Array) -> Array:
    return np.einsum("...ij,...j->...i", matrices, vectors)


def _semidefinite(covariance: Array) -> Array:
    """Without the negative eigenvalues that rounding leaves where a variance is really zero."""
    positive = covariance.diagonal() > 0
    scaled, divisor = checks.correlations(covariance * np.outer(positive, positive))
    values, vectors = np.linalg.eigh(scaled)
    return (vectors * values.clip(min=0.0)) @ vectors.T * divisor
