"""Poses as plain tuples, for the work of every tick: numpy is far slower at this size."""

import math
from typing import NamedTuple

from kf_fusion.fusion.algebra import (
    Quaternion,
    add,
    apply,
    compose,
    inverse,
    rotation,
    scale,
    subtract,
)
from kf_fusion.kalman.arrays import Record, Vec3


class Pose(NamedTuple):
    position: Vec3
    orientation: Quaternion  # x, y, z, w


def map_pose(estimate: Record) -> Pose:
    return Pose(estimate["position"].tolist(), estimate["orientation"].tolist())


def odom_pose(estimate: Record) -> Pose:
    return Pose(estimate["odom_position"].tolist(), estimate["odom_orientation"].tolist())


def odom_in_map(base_in_map: Pose, base_in_odom: Pose) -> Pose:
    """`map -> odom`, from two poses of the same instant."""
    turn = compose(base_in_map.orientation, inverse(base_in_odom.orientation))
    return Pose(subtract(base_in_map.position, apply(rotation(turn), base_in_odom.position)), turn)


def interpolate(start: Pose, end: Pose, fraction: float) -> Pose:
    """A pose between two that are close together."""
    pairs = list(zip(start.orientation, end.orientation, strict=True))
    weight = math.copysign(fraction, sum(a * b for a, b in pairs))  # q and -q are the same
    x, y, z, w = ((1.0 - fraction) * a + weight * b for a, b in pairs)
    norm = math.hypot(x, y, z, w)
    position = add(start.position, scale(subtract(end.position, start.position), fraction))
    return Pose(position, (x / norm, y / norm, z / norm, w / norm))
