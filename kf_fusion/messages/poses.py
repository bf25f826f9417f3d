"""Poses as plain tuples, for the work of every tick: numpy is far slower at this size."""

from typing import NamedTuple

from kf_fusion.fusion.algebra import (
    Quaternion,
    add,
    apply,
    compose,
    exp,
    inverse,
    log,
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
    travel = subtract(end.position, start.position)
    turn = log(compose(inverse(start.orientation), end.orientation))
    return Pose(
        add(start.position, scale(travel, fraction)),
        compose(start.orientation, exp(scale(turn, fraction))),
    )
