"""`filter: ukf`: sigma points over the same motion and sensor models, in place of F and H."""

from typing import NamedTuple

import numpy as np

from kf_fusion.fusion.state import RATE, absorb_attitude
from kf_fusion.kalman.arrays import Array, copy_vector
from kf_fusion.kalman.compiled import kernel
from kf_fusion.kalman.sigma import Weights, sigma_weights, take_moments

# The points stay close to the mean, since a state that has just been forgotten may be an angle
# with a sigma of 10 rad.
ALPHA, BETA, KAPPA = 0.01, 2.0, 0.0
MOVED = RATE  # motion changes only the states before this one


class Points(NamedTuple):
    """Scratch space for 2n + 1 sigma points. It has none for the extended filter."""

    weights: Weights
    offsets: Array
    root: Array
    start: Array  # the mean before it moved
    state: Array  # the point at hand
    readings: Array  # h(x) - z at each point
    moved: Array  # where each has moved to, less where the mean has
    moved_mean: Array
    moved_covariance: Array
    moved_cross: Array


def make_points(size: int, is_unscented: bool) -> Points:
    count = 2 * size + 1 if is_unscented else 0
    shapes = (count, size), (size, size), (size + 4,), (size + 4,), (count, 3)
    moved_shapes = (count, MOVED), (MOVED,), (MOVED, MOVED), (MOVED, size)
    arrays = [np.zeros(shape) for shape in (*shapes, *moved_shapes)]
    return Points(sigma_weights(size, ALPHA, BETA, KAPPA), *arrays)


@kernel
def visit_point(points: Points, x: Array, index: int) -> None:
    """points.state = x ⊞ offset"""
    copy_vector(points.state, x)
    for i in range(points.offsets.shape[1]):
        points.state[i] += points.offsets[index, i]
    absorb_attitude(points.state)


@kernel
def adopt_moved_points(points: Points, P: Array) -> None:
    """Give P the points' covariance.

    The estimate stays at the central point. The points' mean falls short of the distance driven as
    the heading grows uncertain, and beyond 80° of sigma it would run backwards.
    """
    mean, spread, cross = points.moved_mean, points.moved_covariance, points.moved_cross
    take_moments(mean, spread, cross, points.moved, points.offsets, points.weights)
    for i in range(MOVED):
        for j in range(len(P)):
            P[i, j] = P[j, i] = spread[i, j] if j < MOVED else cross[i, j]
