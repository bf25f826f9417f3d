"""The scaled unscented transform: place sigma points, then take the moments of their images.

Points are kept as offsets from the mean, so that the caller may add them on a manifold.
"""

import math
from typing import NamedTuple

from kf_fusion.kalman.arrays import Array, add_row, fill
from kf_fusion.kalman.compiled import kernel
from kf_fusion.kalman.update import cholesky


class Weights(NamedTuple):
    reach: float  # standard deviations from the mean to each outer point
    outer: float  # of each outer point
    shift: float  # of the mean's own shift, in the covariance


def sigma_weights(size: int, alpha: float, beta: float, kappa: float) -> Weights:
    squared_reach = alpha * alpha * (size + kappa)
    return Weights(math.sqrt(squared_reach), 0.5 / squared_reach, beta - alpha * alpha)


@kernel
def place_points(offsets: Array, root: Array, covariance: Array, weights: Weights) -> None:
    """offsets (2n + 1, n) = zero, then plus and minus each column of the covariance's root."""
    size = covariance.shape[0]
    cholesky(root, covariance)
    for j in range(size):
        offsets[0, j] = 0.0
        for i in range(size):
            offsets[1 + i, j] = weights.reach * root[j, i]
            offsets[1 + size + i, j] = -weights.reach * root[j, i]


@kernel
def take_moments(
    mean: Array, covariance: Array, cross: Array, images: Array, offsets: Array, weights: Weights
) -> None:
    """From images (2n + 1, m): their mean, covariance (m, m), and `cross` (m, n) with the points.

    Sums are taken about the central image. Its weight, which is large and negative for a small
    alpha, then drops out, and the covariance is a sum of squares.
    """
    size = len(mean)
    fill(covariance, 0.0)
    fill(cross, 0.0)
    for i in range(size):
        mean[i] = 0.0
        for k in range(1, len(images)):
            weighted = weights.outer * (images[k, i] - images[0, i])
            if weighted != 0.0:
                mean[i] += weighted
                add_row(cross, i, weighted, offsets, k)
                for j in range(i + 1):
                    covariance[i, j] += weighted * (images[k, j] - images[0, j])
    for i in range(size):
        for j in range(i + 1):
            covariance[i, j] += weights.shift * mean[i] * mean[j]
            covariance[j, i] = covariance[i, j]
    for i in range(size):
        mean[i] += images[0, i]
