"""The smoother's backward pass over the knots, and the estimates between them."""

import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kf_fusion.fusion.admission import GATES
from kf_fusion.fusion.algebra import (
    Quaternion,
    add,
    apply,
    compose,
    exp,
    inverse,
    log,
    put_quaternion,
    put_vector,
    quaternion,
    rotation,
    scale,
    subtract,
    vector,
)
from kf_fusion.fusion.alignment import ALIGNED_SIGMA
from kf_fusion.fusion.output import write_estimate, write_origin
from kf_fusion.fusion.records import ESTIMATE
from kf_fusion.fusion.state import (
    POSITION,
    RATE,
    VELOCITY,
    YAW,
    absorb_attitude,
    adopt_wheel_scale,
    attitude,
)
from kf_fusion.kalman.arrays import Array, Record, Records, Vec3, copy_matrix, copy_vector
from kf_fusion.kalman.compiled import entry_point, kernel
from kf_fusion.kalman.smoothing import SmoothingScratch, smooth_step, smoothing_scratch
from kf_fusion.kalman.steps import update, update_scratch
from kf_fusion.offline.smooth.forward import ForwardPass

PLANAR_POSE = [POSITION, POSITION + 1, YAW]
KNOTS_AT_ONCE = 256
ROWS_AT_ONCE = 4096


class Carried(NamedTuple):
    """The smoothed state of the knot at hand."""

    shift: Array  # from its filtered mean
    covariance: Array


def smoothed_estimates(forward: ForwardPass) -> Iterator[Records]:
    knots = _smoothed_knots(forward)
    forward.estimates.seek(0)
    row = 0
    while len(estimates := np.fromfile(forward.estimates, ESTIMATE, ROWS_AT_ONCE)):
        pin_to_knots(estimates, knots, np.searchsorted(knots["stamp"], estimates["stamp"][0]))
        is_wanted = (row + np.arange(len(estimates))) % forward.ticks_per_row == 0
        row += len(estimates)
        yield estimates[is_wanted & (estimates["stamp"] < forward.last_stamp + forward.period)]


def _smoothed_knots(forward: ForwardPass) -> Records:
    """An estimate for each knot. Its twist is only what smoothing adds to the filter's."""
    kind, size = forward.knot.dtype, forward.size
    smoothed = np.empty(forward.knots.seek(0, os.SEEK_END) // kind.itemsize, ESTIMATE)
    carried = Carried(np.zeros(size), forward.knot["P"][0].copy())
    scratch = smoothing_scratch(size, size)
    edges = sorted({*range(0, len(smoothed), KNOTS_AT_ONCE), *forward.realignments, len(smoothed)})
    for start, end in reversed(list(itertools.pairwise(edges))):
        forward.knots.seek(start * kind.itemsize)
        knots = np.fromfile(forward.knots, kind, end - start)
        if end in forward.realignments:
            rejoin(carried, knots[-1], smoothed[end])
        smooth_knots(smoothed[start:end], knots, carried, scratch)
    return smoothed


def rejoin(carried: Carried, knot: Record, after: Record) -> None:
    """The filter forgot its pose after this knot, to search for the heading. The robot did not.

    So the smoothed pose after it is a measurement of this one, unless the fixes really jumped.
    """
    (shift, covariance), x, odom = carried, knot["x"], knot["odom"]
    pair = np.array([after, after], ESTIMATE).view(np.recarray)
    pair.odom_position[1], pair.odom_orientation[1] = odom["position"], odom["attitude"]
    position, turned = reckon_from(pair[0], pair[1])
    turn = log(compose(turned, inverse(attitude(x))))[2]
    miss = np.array([position[0] - x[0], position[1] - x[1], turn]) - shift[PLANAR_POSE]
    noise = np.diag([*after["pose_covariance"].diagonal()[:2], ALIGNED_SIGMA**2])
    spread = covariance[np.ix_(PLANAR_POSE, PLANAR_POSE)] + noise
    if np.sum(miss[:2] ** 2) < GATES[2] * np.trace(spread[:2, :2]):  # a circle: the error is curved
        H = np.eye(len(shift))[PLANAR_POSE]
        update(shift, covariance, miss, H, noise, update_scratch(len(shift), len(miss)))


@entry_point
def smooth_knots(
    smoothed: Records, knots: Records, carried: Carried, scratch: SmoothingScratch
) -> None:
    shift, covariance = carried
    for index in range(len(knots) - 1, -1, -1):
        knot, estimate = knots[index], smoothed[index]
        x = knot.x
        filtered_twist = vector(x, VELOCITY) + vector(x, RATE)
        for i in range(len(shift)):
            x[i] += shift[i]
        absorb_attitude(x)
        adopt_wheel_scale(knot.belief, x)
        write_estimate(estimate, knot.odom, knot.belief, x, covariance)
        for i in range(6):
            is_held = knot.belief.planar and 2 <= i <= 4
            estimate.twist[i] -= 0.0 if is_held else filtered_twist[i]
        smooth_step(knot.clone_shift, knot.clone_P, knot.cross, knot.P, shift, covariance, scratch)
        copy_vector(shift, knot.clone_shift)
        copy_matrix(covariance, knot.clone_P)


@entry_point
def pin_to_knots(estimates: Records, knots: Records, first: int) -> None:
    """Reckon each pose from the knots on either side, and blend the two."""
    index = first
    for estimate in estimates:
        while index + 1 < len(knots) and knots[index].stamp < estimate.stamp:
            index += 1
        before, after = knots[max(index - 1, 0)], knots[index]
        share = (after.stamp - estimate.stamp) / max(after.stamp - before.stamp, 1)  # of `before`
        position, turned = reckon_from(after, estimate)
        other_position, other_turned = reckon_from(before, estimate)
        turn = log(compose(other_turned, inverse(turned)))
        put_vector(
            estimate.position, 0, add(position, scale(subtract(other_position, position), share))
        )
        put_quaternion(estimate.orientation, 0, compose(exp(scale(turn, share)), turned))
        write_origin(estimate)
        for i in range(6):
            estimate.twist[i] += blend(before.twist[i], after.twist[i], share)
            for j in range(6):
                estimate.pose_covariance[i, j] = blend(
                    before.pose_covariance[i, j], after.pose_covariance[i, j], share
                )
                estimate.twist_covariance[i, j] = blend(
                    before.twist_covariance[i, j], after.twist_covariance[i, j], share
                )


@kernel
def blend(first: float, second: float, share: float) -> float:
    return share * first + (1.0 - share) * second


@kernel
def reckon_from(knot: Record, estimate: Record) -> tuple[Vec3, Quaternion]:
    to_map = compose(quaternion(knot.orientation, 0), inverse(quaternion(knot.odom_orientation, 0)))
    travel = subtract(vector(estimate.odom_position, 0), vector(knot.odom_position, 0))
    position = add(vector(knot.position, 0), apply(rotation(to_map), travel))
    return position, compose(to_map, quaternion(estimate.odom_orientation, 0))
