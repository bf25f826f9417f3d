"""Write estimates as the node's topics, in an MCAP bag that Foxglove and RViz can show."""

from pathlib import Path

from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from kf_fusion.fusion.output import Pose
from kf_fusion.fusion.records import UNMEASURED
from kf_fusion.kalman.arrays import Record, Records
from kf_fusion.messages.encode import Encoder
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.messages.transforms import frame_name, split_matrix
from kf_fusion.offline.bags.bag import TF_TYPES
from kf_fusion.offline.feed.excerpt import Stopwatch
from kf_fusion.sim.bag import BAG_VERSION

TOPICS = {
    "/odometry/filtered": "nav_msgs/msg/Odometry",
    "/odometry/global": "nav_msgs/msg/Odometry",
    "/pose": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "/tf": TF_TYPES[0],
    "/gps/filtered": "sensor_msgs/msg/NavSatFix",
}
UNLIMITED = QosTime(0, 0)
LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    UNLIMITED,
    UNLIMITED,
    QosLiveliness.AUTOMATIC,
    UNLIMITED,
    False,
)


class OutputBag:
    def __init__(self, folder: Path, pipeline: Pipeline) -> None:
        self._pipeline, config = pipeline, pipeline.config
        self._encoder = Encoder(config)
        self._odom, self._base = map(frame_name, (config.odom_frame, config.base_frame))
        self._writer = Writer(folder, version=BAG_VERSION, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self._connections = [
            self._writer.add_connection(topic, message_type, typestore=self._types)
            for topic, message_type in TOPICS.items()
        ]
        self._start: int | None = None
        self._stopwatch = Stopwatch()  # players sort by receive time, so it must not loop

    def write(self, estimates: Records) -> None:
        if self._start is None:
            self._start = int(estimates["stamp"][0])
            self._write_mounts(self._start)
        times = self._start + self._stopwatch.read(estimates["stamp"])
        for estimate, time in zip(estimates, times.tolist(), strict=True):
            for connection, message in zip(self._connections, self._encode(estimate), strict=False):
                self._writer.write(connection, time, message)

    def close(self) -> None:
        self._writer.close()

    def _encode(self, estimate: Record) -> list[bytes]:
        """In the order of TOPICS. There is a fix only while the place on Earth is known."""
        encoder, datum = self._encoder, self._pipeline.datum
        messages = [
            encoder.odom_odometry(estimate),
            encoder.map_odometry(estimate),
            encoder.pose(estimate),
            encoder.tf(estimate),
        ]
        if datum and estimate["pose_covariance"][0, 0] < UNMEASURED:
            messages.append(encoder.fix(estimate, datum))
        return messages

    def _write_mounts(self, stamp: int) -> None:
        links = [
            (link.parent, link.child, Pose(*(p.tolist() for p in split_matrix(link.matrix))))
            for link in self._pipeline.tree.by_child.values()
            if link.child not in (self._odom, self._base)  # a frame has one parent
        ]
        if links:
            connection = self._writer.add_connection(
                "/tf_static", TF_TYPES[0], typestore=self._types, offered_qos_profiles=[LATCHED]
            )
            self._writer.write(connection, stamp, self._encoder.transforms(stamp, links))
