"""Where each quantity lies in a message. A sensor module names one of these, or makes its own.

A message is a header, at most one more prefix, and a run of float64. Offsets count those floats.
"""

from enum import IntEnum
from typing import NamedTuple

ABSENT = -1


class Prefix(IntEnum):
    NONE = 0
    CHILD_FRAME = 1  # a string
    FIX_STATUS = 2  # int8 and uint16; a covariance type byte follows the floats
    NO_HEADER = 3  # the floats are all there is


class Field(NamedTuple):
    name: str  # as the message calls it
    at: int
    covariance_at: int = ABSENT
    row_length: int = 3  # of the matrix that holds its covariance
    is_scalar: bool = False  # one float and its variance, for whichever axis the part names


class Layout(NamedTuple):
    message_type: str
    floats: int
    fields: dict[str, Field]  # the decoder gives meaning to position, orientation, linear, angular
    prefix: Prefix = Prefix.NONE

    @property
    def names_frame(self) -> bool:
        """A bare pose's header names the world, and nothing names the sensor."""
        return self.prefix != Prefix.NONE or "position" not in self.fields


def _pose(at: int, covariance_at: int | None) -> dict[str, Field]:
    return _pair(("position", "orientation"), "pose", at, covariance_at)


def _twist(at: int, covariance_at: int | None) -> dict[str, Field]:
    return _pair(("linear", "angular"), "twist", at, covariance_at)


def _pair(names: tuple[str, str], owner: str, at: int, matrix: int | None) -> dict[str, Field]:
    """Two quantities that share a 6x6 covariance; the second's block starts 21 floats in."""
    return {
        name: Field(f"{owner}.{name}", at + 3 * i, ABSENT if matrix is None else matrix + 21 * i, 6)
        for i, name in enumerate(names)
    }


IMU = Layout(
    "sensor_msgs/msg/Imu",
    37,
    {
        "orientation": Field("orientation", 0, 4),
        "angular": Field("angular_velocity", 13, 16),
        "linear": Field("linear_acceleration", 25, 28),
    },
)
NAV_SAT_FIX = Layout(
    "sensor_msgs/msg/NavSatFix",
    12,
    {"position": Field("latitude, longitude or altitude", 0, 3)},
    Prefix.FIX_STATUS,
)
ODOMETRY = Layout("nav_msgs/msg/Odometry", 85, _pose(0, 7) | _twist(43, 49), Prefix.CHILD_FRAME)
POSE_WITH_COVARIANCE = Layout("geometry_msgs/msg/PoseWithCovarianceStamped", 43, _pose(0, 7))
POSE = Layout("geometry_msgs/msg/PoseStamped", 7, _pose(0, None))
TWIST_WITH_COVARIANCE = Layout("geometry_msgs/msg/TwistWithCovarianceStamped", 42, _twist(0, 6))
TWIST = Layout("geometry_msgs/msg/TwistStamped", 6, _twist(0, None))
BARE_TWIST = Layout("geometry_msgs/msg/Twist", 6, _twist(0, None), Prefix.NO_HEADER)
QUATERNION = Layout(
    "geometry_msgs/msg/QuaternionStamped", 4, {"orientation": Field("quaternion", 0)}
)
