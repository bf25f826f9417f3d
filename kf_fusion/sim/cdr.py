"""Message layouts, and their serialisation as little-endian CDR, a whole stream at a time."""

import struct
from collections.abc import Sequence

import numpy as np

from kf_fusion.sim import quaternions

IMU = "sensor_msgs/msg/Imu"
FIX = "sensor_msgs/msg/NavSatFix"
ODOMETRY = "nav_msgs/msg/Odometry"
POSE = "geometry_msgs/msg/PoseWithCovarianceStamped"
TWIST = "geometry_msgs/msg/TwistWithCovarianceStamped"

Mount = tuple[float, float, float, float, float, float]  # x, y, z (m), roll, pitch, yaw (rad)
Transform = tuple[str, str, Mount]  # parent frame, child frame, the child in the parent

NS_PER_SECOND = 1_000_000_000
_ENCAPSULATION = b"\x00\x01\x00\x00"  # alignment counts from the end of these bytes
_STAMP = struct.Struct("<iI")

_POSE = [("position", "<f8", 3), ("orientation", "<f8", 4), ("pose_covariance", "<f8", 36)]
_TWIST = [("linear", "<f8", 3), ("angular", "<f8", 3), ("twist_covariance", "<f8", 36)]

# What follows the header and frame names, in wire order. Covariances are flat, as in ROS.
FIELDS: dict[str, np.dtype] = {
    IMU: np.dtype(
        [
            ("orientation", "<f8", 4),
            ("orientation_covariance", "<f8", 9),
            ("angular_velocity", "<f8", 3),
            ("angular_velocity_covariance", "<f8", 9),
            ("linear_acceleration", "<f8", 3),
            ("linear_acceleration_covariance", "<f8", 9),
        ]
    ),
    FIX: np.dtype(
        [
            ("status", "i1"),
            ("service", "<u2"),
            ("latitude", "<f8"),
            ("longitude", "<f8"),
            ("altitude", "<f8"),
            ("position_covariance", "<f8", 9),
            ("position_covariance_type", "u1"),
        ]
    ),
    ODOMETRY: np.dtype(_POSE + _TWIST),
    POSE: np.dtype(_POSE),
    TWIST: np.dtype(_TWIST),
}


def _padding(offset: int, alignment: int) -> int:
    return -(offset - len(_ENCAPSULATION)) % alignment


def _append(buffer: bytearray, data: bytes, alignment: int) -> None:
    buffer += bytes(_padding(len(buffer), alignment)) + data


def _append_string(buffer: bytearray, text: str) -> None:
    data = text.encode() + b"\0"
    _append(buffer, struct.pack("<I", len(data)) + data, 4)


def serialise(stamps: np.ndarray, frames: Sequence[str], fields: np.ndarray) -> list[bytes]:
    """One message a row: its stamp, then the frame names, then its fields."""
    head = bytearray(_ENCAPSULATION + bytes(_STAMP.size))
    for frame in frames:
        _append_string(head, frame)

    names = list(fields.dtype.names or ())
    formats = [fields.dtype[name] for name in names]
    offsets, size = [], len(head)
    for field in formats:
        offsets.append(size + _padding(size, field.base.itemsize))
        size = offsets[-1] + field.itemsize
    layout = np.dtype(
        {
            "names": ["sec", "nanosec", *names],
            "formats": ["<i4", "<u4", *formats],
            "offsets": [4, 8, *offsets],
            "itemsize": size,
        }
    )

    octets = np.zeros((len(fields), size), np.uint8)
    octets[:, : len(head)] = np.frombuffer(head, np.uint8)
    rows = octets.view(layout)[:, 0]
    rows["sec"], rows["nanosec"] = np.divmod(stamps, NS_PER_SECOND)
    rows[names] = fields
    return octets.view(f"V{size}")[:, 0].tolist()


def serialise_transforms(stamp: int, transforms: Sequence[Transform]) -> bytes:
    """A tf2_msgs/TFMessage."""
    buffer = bytearray(_ENCAPSULATION + struct.pack("<I", len(transforms)))
    for parent, child, mount in transforms:
        _append(buffer, _STAMP.pack(*divmod(stamp, NS_PER_SECOND)), 4)
        _append_string(buffer, parent)
        _append_string(buffer, child)
        _append(buffer, struct.pack("<7d", *mount[:3], *quaternions.from_euler(*mount[3:])), 8)
    return bytes(buffer)


def serialise_clock(stamp: int) -> bytes:
    """A rosgraph_msgs/Clock."""
    return _ENCAPSULATION + _STAMP.pack(*divmod(stamp, NS_PER_SECOND))
