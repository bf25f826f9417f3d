"""Sends the node's transforms on /tf."""

from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Record
from kf_fusion.messages.encode import Encoder
from kf_fusion.messages.health import Problem
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.messages.transforms import frame_name
from kf_fusion.ros import topics
from kf_fusion.ros.base_odometry import BaseOdometry
from kf_fusion.ros.rivals import Link, RivalWatch


class Broadcaster:
    """For a config that publishes at least one of the two transforms."""

    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        self._config = config = pipeline.config
        self._encoder = Encoder(config)
        self._lead = round(config.map_tf_lead * SECOND)
        self._map, self._odom, self._base = map(
            frame_name, (config.map_frame, config.odom_frame, config.base_frame)
        )
        self._publisher = topics.advertise(node, TFMessage, topics.TF)
        links = [
            Link(self._map, self._odom, "publish_map_tf", "odom_frame"),
            Link(self._odom, self._base, "publish_odom_tf", "base_frame"),
        ]
        ours = [link for link in links if getattr(config, link.switch)]
        self._rivals = RivalWatch(node, pipeline.tree, ours)
        self._base_odometry = None
        if not config.publish_odom_tf:
            self._base_odometry = BaseOdometry(node, pipeline.tree, self._odom, self._base)

    def publish(self, estimate: Record) -> None:
        if self._base_odometry:
            if correction := self._base_odometry.correct(estimate):
                stamp, pose = correction
                link = self._map, self._odom, pose
                self._send(self._encoder.transforms(stamp + self._lead, [link]))
        elif self._publisher.get_subscription_count():
            self._send(self._encoder.tf(estimate, self._config.publish_map_tf, self._lead))

    def restart(self) -> None:
        if self._base_odometry:
            self._base_odometry.restart()

    def problems(self, has_clock: bool) -> list[Problem]:
        problems = self._rivals.problems(has_clock)
        return problems + self._base_odometry.problems() if self._base_odometry else problems

    def _send(self, message: bytes) -> None:
        self._rivals.note_own(message)
        self._publisher.publish(message)
