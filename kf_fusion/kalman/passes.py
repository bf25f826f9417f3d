"""The compiled forward and backward passes over a whole series."""

from typing import NamedTuple

from kf_fusion.kalman.arrays import Array, copy_matrix, copy_vector
from kf_fusion.kalman.compiled import entry_point, kernel
from kf_fusion.kalman.dense import add_symmetric, affine, multiply
from kf_fusion.kalman.smoothing import SmoothingScratch, smooth_step
from kf_fusion.kalman.steps import SHARP, UpdateScratch, predict_covariance, update
from kf_fusion.kalman.update import cholesky


class Model(NamedTuple):
    """Each is a stack over time; a stack of one is a constant."""

    F: Array
    Q: Array
    H: Array
    R: Array


class Track(NamedTuple):
    """What a forward pass writes, a row for each step."""

    means: Array
    covariances: Array
    predicted_means: Array
    predicted_covariances: Array
    innovations: Array
    nis: Array
    log_likelihoods: Array


@kernel
def _at(stack: Array, step: int) -> int:
    return min(step, len(stack) - 1)


@entry_point
def forward(
    track: Track, z: Array, model: Model, b: Array, d: Array, square: Array, scratch: UpdateScratch
) -> None:
    """Fill the track, whose first prediction holds the prior."""
    for t in range(len(z)):
        prior_x, prior_P = track.predicted_means[t], track.predicted_covariances[t]
        if t > 0:
            F, Q = model.F[_at(model.F, t - 1)], model.Q[_at(model.Q, t - 1)]
            affine(prior_x, F, track.means[t - 1], b[_at(b, t - 1)])
            predict_covariance(prior_P, track.covariances[t - 1], F, Q, square)
        x, P, innovation = track.means[t], track.covariances[t], track.innovations[t]
        copy_vector(x, prior_x)
        copy_matrix(P, prior_P)
        H, R = model.H[_at(model.H, t)], model.R[_at(model.R, t)]
        affine(innovation, H, x, d[_at(d, t)])
        for k in range(len(innovation)):
            innovation[k] = z[t, k] - innovation[k]
        track.nis[t], track.log_likelihoods[t] = update(x, P, innovation, H, R, scratch)


@entry_point
def backward(
    track: Track, model: Model, gains: Array, squares: Array, scratch: SmoothingScratch
) -> None:
    """Smooth the track in place. `gains` gets each step's Gᵀ, unless it is empty."""
    cross, filtered, shift = squares[0], squares[1], squares[2, 0]
    for t in range(len(track.means) - 2, -1, -1):
        P, next_P, F = track.covariances[t], track.covariances[t + 1], model.F[_at(model.F, t)]
        copy_matrix(filtered, P)
        multiply(cross, F, P)
        for i in range(len(shift)):
            shift[i] = track.means[t + 1, i] - track.predicted_means[t + 1, i]
        next_prior = track.predicted_covariances[t + 1]
        smooth_step(track.means[t], P, cross, next_prior, shift, next_P, scratch)
        if len(gains):
            copy_matrix(gains[t], scratch.gain)
        sharp = False
        for i in range(len(P)):
            terms = filtered[i, i]  # the size of what cancelled to leave this variance
            for k in range(len(P)):
                terms += scratch.gain[k, i] * scratch.gain[k, i] * next_prior[k, k]
            sharp |= P[i, i] < SHARP * terms
        if sharp:
            _joseph(P, filtered, F, model.Q[_at(model.Q, t)], next_P, scratch)


@kernel
def _joseph(
    P: Array, filtered: Array, F: Array, Q: Array, next_P: Array, scratch: SmoothingScratch
) -> None:
    """The smoothed P as a sum of squares: (I - G F) filtered (I - G F)ᵀ + G (Q + next_P) Gᵀ."""
    gain, product, kept, root = scratch
    add_symmetric(kept, Q, next_P)
    cholesky(root, kept)
    multiply(product, root.T, gain)
    multiply(P, product.T, product)
    multiply(kept, gain.T, F)
    for i in range(len(P)):
        kept[i, i] -= 1.0
    cholesky(root, filtered)
    multiply(product, kept, root)
    multiply(kept, product, product.T)
    add_symmetric(P, P, kept)
