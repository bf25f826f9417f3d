"""From a belief to the estimate that is published, and the `odom` pose that never jumps."""

import math
from typing import NamedTuple

import numpy as np

from kf_fusion.fusion.algebra import (
    Quaternion,
    about_z,
    add,
    apply,
    compose,
    cross,
    euler,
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
from kf_fusion.fusion.alignment import UNKNOWN_YAW_VARIANCE, course_angle
from kf_fusion.fusion.records import NEVER, SECOND, UNMEASURED
from kf_fusion.fusion.regimes import TILT_SIGMA
from kf_fusion.fusion.state import (
    COURSE,
    POSITION,
    RATE,
    VELOCITY,
    YAW,
    attitude,
    has_wheel_scale,
    up,
)
from kf_fusion.kalman.arrays import Array, Record, Vec3, copy_matrix
from kf_fusion.kalman.blocks import add_state, forget
from kf_fusion.kalman.compiled import kernel

FOLLOW_TIME = 0.3  # s in which `odom` takes up what late data changed in the dead reckoning
TWIST_CORRELATION = 1.0  # s: how long an error in the twist is taken to last
HELD_VARIANCE = 1e-9  # of an axis that is held, since consumers invert the matrix

ODOM = np.dtype(
    [
        ("stamp", "i8"),
        ("position", "f8", 3),
        ("attitude", "f8", 4),
        ("covariance", "f8", (6, 6)),
    ]
)


class Pose(NamedTuple):
    position: Vec3
    orientation: Quaternion


@kernel
def odom_in_map(base_in_map: Pose, base_in_odom: Pose) -> Pose:
    """`map -> odom`, from two poses of the same instant."""
    turn = compose(base_in_map.orientation, inverse(base_in_odom.orientation))
    return Pose(subtract(base_in_map.position, apply(rotation(turn), base_in_odom.position)), turn)


@kernel
def write_origin(out: Record) -> None:
    origin = odom_in_map(
        Pose(vector(out.position, 0), quaternion(out.orientation, 0)),
        Pose(vector(out.odom_position, 0), quaternion(out.odom_orientation, 0)),
    )
    put_vector(out.origin_position, 0, origin.position)
    put_quaternion(out.origin_orientation, 0, origin.orientation)


@kernel
def follow_reckoning(odom: Record, belief: Record, x: Array, P: Array) -> None:
    """Advance `odom` by the twist, and ease it towards the belief's dead reckoning."""
    dt = 0.0 if odom.stamp == NEVER else min((belief.stamp - odom.stamp) / SECOND, 1.0)
    odom.stamp = belief.stamp
    pull = min(dt / FOLLOW_TIME, 1.0)
    half_turn = exp(scale(vector(x, RATE), 0.5 * dt))
    halfway = compose(quaternion(odom.attitude, 0), half_turn)
    travel = apply(rotation(halfway), scale(vector(x, VELOCITY), dt))
    position, turned = add(vector(odom.position, 0), travel), compose(halfway, half_turn)
    lag = subtract(vector(belief.reckoned_position, 0), position)
    put_vector(odom.position, 0, add(position, scale(lag, pull)))
    lag = log(compose(inverse(turned), quaternion(belief.reckoned_attitude, 0)))
    put_quaternion(odom.attitude, 0, compose(turned, exp(scale(lag, pull))))

    spread = odom.covariance
    add_state(spread, POSITION, -travel[1], YAW)
    add_state(spread, POSITION + 1, travel[0], YAW)
    for axis in range(3):
        spread[axis, axis] += P[VELOCITY + axis, VELOCITY + axis] * TWIST_CORRELATION * dt
    if has_wheel_scale(belief):  # this error never averages out
        stretch = P[belief.scale_slot, belief.scale_slot]
        for axis in range(2):
            spread[axis, axis] += 2.0 * stretch * abs(position[axis] * travel[axis])
    spread[YAW, YAW] += P[RATE + 2, RATE + 2] * TWIST_CORRELATION * dt


@kernel
def level_reckoning(belief: Record, x: Array) -> None:
    """Give the dead reckoning the belief's tilt, so that `odom` stays level."""
    reckoned = quaternion(belief.reckoned_attitude, 0)
    upward = apply(rotation(compose(reckoned, inverse(attitude(x)))), up(x))
    righting = exp(cross(upward, (0.0, 0.0, 1.0)))
    put_quaternion(belief.reckoned_attitude, 0, compose(righting, reckoned))


@kernel
def write_estimate(out: Record, odom: Record, belief: Record, x: Array, P: Array) -> None:
    out.stamp = belief.stamp
    put_vector(out.position, 0, vector(x, POSITION))
    put_quaternion(out.orientation, 0, compose(about_z(course_angle(belief, x)), attitude(x)))
    put_vector(out.odom_position, 0, vector(odom.position, 0))
    put_quaternion(out.odom_orientation, 0, quaternion(odom.attitude, 0))
    copy_matrix(out.odom_covariance, odom.covariance)
    for i in range(6):
        out.twist[i] = x[VELOCITY + i]
        for j in range(6):
            out.pose_covariance[i, j] = P[i, j]
            out.twist_covariance[i, j] = P[VELOCITY + i, VELOCITY + j]
        out.pose_covariance[i, i] += HELD_VARIANCE
        out.odom_covariance[i, i] += HELD_VARIANCE
        out.twist_covariance[i, i] += HELD_VARIANCE

    for axis in range(3):
        out.pose_covariance[axis, axis] += 0.0 if belief.anchored else UNMEASURED
    if not belief.oriented:
        forget(out.pose_covariance, YAW, UNKNOWN_YAW_VARIANCE)
    if has_wheel_scale(belief):
        out.twist_covariance[0, 0] += x[VELOCITY] ** 2 * P[belief.scale_slot, belief.scale_slot]
    if belief.course_is_velocity:
        out.twist_covariance[0, 0] += P[COURSE, COURSE]
    for tilt in range(3, 5):
        out.pose_covariance[tilt, tilt] += TILT_SIGMA**2 if belief.flat else 0.0
        out.odom_covariance[tilt, tilt] = out.pose_covariance[tilt, tilt]
    if belief.planar:
        flatten(out.position, out.orientation, out.pose_covariance)
        flatten(out.odom_position, out.odom_orientation, out.odom_covariance)
        for axis in range(2, 5):
            out.twist[axis] = 0.0
            forget(out.twist_covariance, axis, HELD_VARIANCE)
    write_origin(out)


@kernel
def flatten(position: Array, orientation: Array, covariance: Array) -> None:
    position[2] = 0.0
    half_yaw = 0.5 * euler(quaternion(orientation, 0))[2]
    put_quaternion(orientation, 0, (0.0, 0.0, math.sin(half_yaw), math.cos(half_yaw)))
    for axis in range(2, 5):
        forget(covariance, axis, HELD_VARIANCE)
