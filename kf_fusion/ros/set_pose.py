"""Reads a pose that a user sets by hand."""

from typing import NamedTuple

import numpy as np
from transforms3d.euler import quat2euler

from kf_fusion.config.parameters import FARTHEST
from kf_fusion.errors import InputError
from kf_fusion.fusion.layouts import POSE_WITH_COVARIANCE as LAYOUT
from kf_fusion.fusion.records import UNMEASURED
from kf_fusion.fusion.state import POSITION
from kf_fusion.kalman.arrays import Array
from kf_fusion.messages import cdr
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.messages.transforms import frame_name

HEIGHT = POSITION + 2


class Placement(NamedTuple):
    position: Array
    yaw: float
    variances: Array  # of x, y, z and yaw


def read_placement(message: bytes, pipeline: Pipeline) -> Placement:
    """From a geometry_msgs/PoseWithCovarianceStamped; an InputError says why it is refused."""
    data = np.frombuffer(message, np.uint8)
    header = cdr.read_header(data, cdr.PREAMBLE, LAYOUT.prefix, LAYOUT.floats)
    if header.end > len(data):
        raise InputError("the message is malformed")
    frame = frame_name(cdr.read_string(data, header.frame_at))
    map_frame = frame_name(pipeline.config.map_frame)
    if frame not in (map_frame, ""):
        raise InputError(f"it is in the frame {frame!r}; send it in {map_frame!r}")
    position, quaternion, covariance = np.split(cdr.floats_of(data, header, LAYOUT.floats), [3, 7])
    variances = covariance.reshape(6, 6).diagonal()[[0, 1, 2, 5]]
    if not (np.abs(position) <= FARTHEST).all():
        raise InputError(f"its position must be finite and within {FARTHEST:.0f} m of the origin")
    if not 0.1 < np.abs(quaternion).max() < 10.0:
        raise InputError("its orientation must be a unit quaternion")
    if not (np.isfinite(variances) & (variances >= 0.0)).all():
        raise InputError("its variances must be finite and not negative")
    if position[2] == 0.0 and variances[2] == 0.0:  # RViz's 2D pose says nothing about height
        estimator = pipeline.estimator
        position[2], variances[2] = estimator.x[HEIGHT], estimator.P[HEIGHT, HEIGHT]
    yaw = quat2euler(np.roll(quaternion, 1))[2]
    return Placement(position, yaw, np.minimum(variances, UNMEASURED))
