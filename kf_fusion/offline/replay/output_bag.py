"""Write estimates as the node's topics, in an MCAP bag that Foxglove and RViz can show."""

from collections.abc import Iterator
from pathlib import Path

from kf_fusion.fusion.output import Pose
from kf_fusion.fusion.records import UNMEASURED
from kf_fusion.kalman.arrays import Records
from kf_fusion.messages.encode import Encoder
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.messages.transforms import frame_name, split_matrix
from kf_fusion.offline.feed.excerpt import Stopwatch
from kf_fusion.sim.bag_writer import TF_MESSAGE, TF_STATIC, BagWriter

TOPICS = {
    "/odometry/filtered": "nav_msgs/msg/Odometry",
    "/odometry/global": "nav_msgs/msg/Odometry",
    "/pose": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "/tf": TF_MESSAGE,
    "/gps/filtered": "sensor_msgs/msg/NavSatFix",
}


class OutputBag:
    def __init__(self, folder: Path, pipeline: Pipeline) -> None:
        self._pipeline, config = pipeline, pipeline.config
        self._encoder = Encoder(config)
        self._odom, self._base = map(frame_name, (config.odom_frame, config.base_frame))
        self._writer = BagWriter(folder)
        self._writer.add_topics(TOPICS)
        self._start: int | None = None
        self._stopwatch = Stopwatch()  # players sort by receive time, so it must not loop

    def write(self, estimates: Records) -> None:
        if self._start is None:
            self._start = int(estimates["stamp"][0])
            self._write_mounts(self._start)
        times = self._start + self._stopwatch.read(estimates["stamp"])
        self._writer.write(self._messages(estimates, times.tolist()))

    def close(self) -> None:
        self._writer.close()

    def _messages(self, estimates: Records, times: list[int]) -> Iterator[tuple[str, int, bytes]]:
        encoder, datum = self._encoder, self._pipeline.datum
        # There is a fix only while the place on Earth is known.
        has_fix = (estimates["pose_covariance"][:, 0, 0] < UNMEASURED) & bool(datum)
        fixes = iter(encoder.fixes(estimates[has_fix], datum) if datum and has_fix.any() else [])
        for estimate, time, is_placed in zip(estimates, times, has_fix, strict=True):
            yield "/odometry/filtered", time, encoder.odom_odometry(estimate)
            yield "/odometry/global", time, encoder.map_odometry(estimate)
            yield "/pose", time, encoder.pose(estimate)
            yield "/tf", time, encoder.tf(estimate)
            if is_placed:
                yield "/gps/filtered", time, next(fixes)

    def _write_mounts(self, stamp: int) -> None:
        links = [
            (link.parent, link.child, Pose(*(p.tolist() for p in split_matrix(link.matrix))))
            for link in self._pipeline.tree.by_child.values()
            if link.child not in (self._odom, self._base)  # a frame has one parent
        ]
        if links:
            self._writer.add_topics({TF_STATIC: TF_MESSAGE})
            self._writer.write([(TF_STATIC, stamp, self._encoder.transforms(stamp, links))])
