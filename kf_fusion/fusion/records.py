"""The three record shapes that cross the estimator's boundary."""

from enum import IntEnum

import numpy as np

SECOND = 1_000_000_000  # all times are integer nanoseconds
NEVER = -(1 << 62)
UNMEASURED = 1e6  # a variance this large says that the axis is not measured, or is unknown


class Verdict(IntEnum):
    """What became of a measurement. Up to RESET it was used."""

    FUSED = 0
    DOWNWEIGHTED = 1
    RESET = 2  # the estimate had to give way to it
    REJECTED = 3  # it failed the chi-square test
    STOPPED = 4  # rejected for long, while other sensors agree with each other
    IMPLAUSIBLE = 5  # no robot on Earth reads this
    UNUSED = 6  # it adds nothing
    APPLIED = 7  # a command, which shapes the prediction and is not tested
    DUPLICATE = 8
    TOO_OLD = 9
    IN_FUTURE = 10
    NO_FIX = 11
    NO_MOUNT = 12
    INVALID = 13  # NaN, infinite, out of range, or a zero quaternion
    MALFORMED = 14  # the bytes are not a message of this type


class Noise(IntEnum):
    """Where a measurement's covariance came from."""

    STATED = 0  # by the message or the config
    UNSTATED = 1  # all zero, so the default is used
    INVALID = 2  # NaN or negative, so the default is used


# One quantity of one message: an Imu gives up to four. A channel is one quantity of one sensor.
MEASUREMENT = np.dtype(
    [
        ("stamp", "i8"),
        ("arrival", "i8"),
        ("channel", "i4"),
        ("verdict", "i1"),  # FUSED unless the decoder has already ruled it out
        ("noise", "i1"),
        ("reported", "?"),  # its outcome is out, so running it again after a rewind adds none
        ("value", "f8", 4),  # a vector or a quaternion, in the sensor's frame
        ("covariance", "f8", (3, 3)),
    ],
    align=True,
)

OUTCOME = np.dtype(
    [
        ("stamp", "i8"),
        ("arrival", "i8"),
        ("channel", "i4"),
        ("verdict", "i1"),
        ("noise", "i1"),
        ("axes", "i1"),  # how many were tested; 0 if the measurement did not get that far
        ("innovation", "f8", 3),
        ("variance", "f8", 3),  # of the innovation; 0 on an axis that was not tested
        ("nis", "f8"),
        ("test_ratio", "f8"),  # NIS over its limit: above 1 fails
        ("log_likelihood", "f8"),
    ],
    align=True,
)

# Covariances are laid out as in ROS: x, y, z, then rotation about the fixed X, Y, Z.
ESTIMATE = np.dtype(
    [
        ("stamp", "i8"),
        ("position", "f8", 3),  # of the base in the map frame
        ("orientation", "f8", 4),
        ("pose_covariance", "f8", (6, 6)),
        ("odom_position", "f8", 3),  # of the base in the odom frame
        ("odom_orientation", "f8", 4),
        ("odom_covariance", "f8", (6, 6)),
        ("origin_position", "f8", 3),  # of the odom frame in the map frame
        ("origin_orientation", "f8", 4),
        ("twist", "f8", 6),  # in the base frame
        ("twist_covariance", "f8", (6, 6)),
    ],
    align=True,
)
