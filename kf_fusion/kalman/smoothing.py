"""The Rauch-Tung-Striebel step, for any model that can give a cross-covariance."""

from typing import NamedTuple

import numpy as np

from kf_fusion.kalman.arrays import Array
from kf_fusion.kalman.compiled import kernel
from kf_fusion.kalman.dense import add_symmetric, multiply, solve


class SmoothingScratch(NamedTuple):
    gain: Array  # (next, this): Gᵀ, left here by each step
    product: Array  # (next, this)
    next_square: Array
    square: Array


def smoothing_scratch(size: int, next_size: int) -> SmoothingScratch:
    shapes = (next_size, size), (next_size, size), (next_size, next_size), (size, size)
    return SmoothingScratch(*map(np.zeros, shapes))


@kernel
def smooth_step(
    mean: Array,
    covariance: Array,
    cross: Array,
    next_prior: Array,
    next_shift: Array,
    next_covariance: Array,
    scratch: SmoothingScratch,
) -> None:
    """Turn a step's filtered mean and covariance into smoothed ones, in place.

    `cross` (next, this) is the covariance of the next state with this one: F P in a linear model.
    `next_prior`, the next state's predicted covariance, may be singular. `next_shift` is its
    smoothed mean minus its predicted mean. With G = crossᵀ next_prior⁻¹,
    mean += G next_shift and covariance += G (next_covariance - next_prior) Gᵀ.
    """
    gain, change = scratch.gain, scratch.next_square
    solve(gain, next_prior, cross, scratch.next_square)
    for k in range(gain.shape[0]):
        for i in range(gain.shape[1]):
            mean[i] += gain[k, i] * next_shift[k]
        for j in range(gain.shape[0]):
            change[k, j] = next_covariance[k, j] - next_prior[k, j]
    multiply(scratch.product, change, gain)
    multiply(scratch.square, gain.T, scratch.product)
    add_symmetric(covariance, covariance, scratch.square)
