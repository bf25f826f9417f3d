"""Poses as plain tuples, for the work of every tick: numpy is far slower at this size."""

from kf_fusion.fusion.algebra import (
    add,
    compose,
    exp,
    inverse,
    log,
    scale,
    subtract,
)
from kf_fusion.fusion.output import Pose
from kf_fusion.kalman.arrays import Record


def map_pose(estimate: Record) -> Pose:
    return Pose(estimate["position"].tolist(), estimate["orientation"].tolist())


def interpolate(start: Pose, end: Pose, fraction: float) -> Pose:
    travel = subtract(end.position, start.position)
    turn = log(compose(inverse(start.orientation), end.orientation))
    return Pose(
        add(start.position, scale(travel, fraction)),
        compose(start.orientation, exp(scale(turn, fraction))),
    )
