"""Where each quantity lies in the messages that we read.

Each is a header, at most one more prefix, and then a run of float64. Offsets count those floats.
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


class Layout(NamedTuple):
    floats: int
    fields: dict[str, Field]  # position, orientation, linear, angular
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


LAYOUTS = {
    "sensor_msgs/msg/Imu": Layout(
        37,
        {
            "orientation": Field("orientation", 0, 4),
            "angular": Field("angular_velocity", 13, 16),
            "linear": Field("linear_acceleration", 25, 28),
        },
    ),
    "sensor_msgs/msg/NavSatFix": Layout(
        12, {"position": Field("latitude, longitude or altitude", 0, 3)}, Prefix.FIX_STATUS
    ),
    "nav_msgs/msg/Odometry": Layout(85, _pose(0, 7) | _twist(43, 49), Prefix.CHILD_FRAME),
    "geometry_msgs/msg/PoseWithCovarianceStamped": Layout(43, _pose(0, 7)),
    "geometry_msgs/msg/PoseStamped": Layout(7, _pose(0, None)),
    "geometry_msgs/msg/TwistWithCovarianceStamped": Layout(42, _twist(0, 6)),
    "geometry_msgs/msg/TwistStamped": Layout(6, _twist(0, None)),
    "geometry_msgs/msg/Twist": Layout(6, _twist(0, None), Prefix.NO_HEADER),
    "geometry_msgs/msg/QuaternionStamped": Layout(4, {"orientation": Field("quaternion", 0)}),
}
MOST_FLOATS = max(layout.floats for layout in LAYOUTS.values())
