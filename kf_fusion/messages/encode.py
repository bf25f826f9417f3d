"""Estimates to serialised ROS messages. Filling rclpy's typed messages costs many times more."""

import struct
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from kf_fusion.config import Config
from kf_fusion.fusion.output import Pose
from kf_fusion.fusion.records import ESTIMATE, SECOND
from kf_fusion.kalman.arrays import Record, Records
from kf_fusion.messages import geodesy
from kf_fusion.messages.cdr import PREAMBLE, align
from kf_fusion.messages.transforms import frame_name

# CDR allows either byte order. With the machine's own, a record's floats are copied as they are.
ENCAPSULATION = bytes([0, sys.byteorder == "little", 0, 0])
STAMP = struct.Struct("=iI")
TIME = struct.Struct("=q")  # an estimate starts with its stamp
COUNT = struct.Struct("=I")
POSE = struct.Struct("=7d")
FIX = struct.Struct("=12dB")
STATUS_FIX, SERVICE_GPS, COVARIANCE_KNOWN = 0, 1, 3  # as in sensor_msgs


def _span(first: str, last: str) -> slice:
    """The bytes of a run of fields, which lie in an estimate as they do in the messages."""
    fields = dict(ESTIMATE.fields or {})
    return slice(fields[first][1], fields[last][1] + ESTIMATE[last].itemsize)


MAP_POSE = _span("position", "pose_covariance")
ODOM_POSE = _span("odom_position", "odom_covariance")
BASE_IN_ODOM = _span("odom_position", "odom_orientation")
ODOM_IN_MAP = _span("origin_position", "origin_orientation")
TWIST = _span("twist", "twist_covariance")


class Encoder:
    """Each method but `fixes` returns one message."""

    def __init__(self, config: Config) -> None:
        self._planar = config.planar
        frames = config.map_frame, config.odom_frame, config.base_frame
        world, odom, base = self._map, self._odom, self._base = [*map(frame_name, frames)]
        at = PREAMBLE + STAMP.size
        self._odom_frames = _padded(at, _strings(at, [odom, base]), 8)
        self._map_frames = _padded(at, _strings(at, [world, base]), 8)
        self._pose_frame = _padded(at, _strings(at, [world]), 8)
        status = _padded(at, _strings(at, [base]) + bytes([STATUS_FIX]), 2)
        self._fix_frame = _padded(at, status + struct.pack("=H", SERVICE_GPS), 8)
        self._link_frames: dict[tuple[int, str, str], bytes] = {}

    def odom_odometry(self, estimate: Record) -> bytes:
        """A nav_msgs/Odometry in the odom frame."""
        data = estimate.tobytes()
        return _start(data) + self._odom_frames + data[ODOM_POSE] + data[TWIST]

    def map_odometry(self, estimate: Record) -> bytes:
        """A nav_msgs/Odometry in the map frame."""
        data = estimate.tobytes()
        return _start(data) + self._map_frames + data[MAP_POSE] + data[TWIST]

    def pose(self, estimate: Record) -> bytes:
        """A geometry_msgs/PoseWithCovarianceStamped in the map frame."""
        data = estimate.tobytes()
        return _start(data) + self._pose_frame + data[MAP_POSE]

    def fix(self, estimate: Record, datum: geodesy.Datum) -> bytes:
        """A sensor_msgs/NavSatFix of the base."""
        return self._fix_at(estimate, geodesy.from_map(estimate["position"], datum, self._planar))

    def fixes(self, estimates: Records, datum: geodesy.Datum) -> list[bytes]:
        """`fix` of each estimate. One conversion of many places costs little more than of one."""
        places = geodesy.from_map(estimates["position"], datum, self._planar)
        return [*map(self._fix_at, estimates, places.tolist())]

    def _fix_at(self, estimate: Record, place: Iterable[float]) -> bytes:
        covariance = estimate["pose_covariance"][:3, :3]
        body = FIX.pack(*place, *covariance.flat, COVARIANCE_KNOWN)
        return _start(estimate.tobytes()) + self._fix_frame + body

    def tf(self, estimate: Record, with_map: bool = True, lead: int = 0) -> bytes:
        """`odom -> base_link`, and `map -> odom` dated `lead` ns ahead."""
        data = estimate.tobytes()
        (stamp,) = TIME.unpack_from(data)
        links = [(stamp, self._odom, self._base, data[BASE_IN_ODOM])]
        if with_map:
            links.append((stamp + lead, self._map, self._odom, data[ODOM_IN_MAP]))
        return self._tf_message(links)

    def transforms(self, stamp: int, links: Sequence[tuple[str, str, Pose]]) -> bytes:
        """A tf2_msgs/TFMessage, from each link's parent, child and the child's pose."""
        return self._tf_message(
            [
                (stamp, *frames, POSE.pack(*pose.position, *pose.orientation))
                for *frames, pose in links
            ]
        )

    def _tf_message(self, links: Sequence[tuple[Any, ...]]) -> bytes:
        message = ENCAPSULATION + COUNT.pack(len(links))
        for stamp, parent, child, pose in links:
            message += STAMP.pack(*divmod(stamp, SECOND))
            at = len(message)
            if (key := (at, parent, child)) not in self._link_frames:
                self._link_frames[key] = _padded(at, _strings(at, [parent, child]), 8)
            message += self._link_frames[key] + pose
        return message


def _start(estimate: bytes) -> bytes:
    return ENCAPSULATION + STAMP.pack(*divmod(TIME.unpack_from(estimate)[0], SECOND))


def _strings(at: int, texts: Iterable[str]) -> bytes:
    data = b""
    for text in texts:
        encoded = text.encode() + b"\0"
        data = _padded(at, data, 4) + COUNT.pack(len(encoded)) + encoded
    return data


def _padded(at: int, data: bytes, alignment: int) -> bytes:
    """`data`, placed at `at`, with the padding that the next value needs."""
    return data.ljust(align(at + len(data), alignment) - at, b"\0")
