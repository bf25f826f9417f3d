"""Publishes each estimate on the topics that have a subscriber."""

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import NavSatFix

from kf_fusion.kalman.arrays import Record
from kf_fusion.messages.encode import Encoder
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.ros import topics


class Outputs:
    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._encoder = encoder = Encoder(pipeline.config)
        self._always = [
            (topics.advertise(node, message_class, topic), encode)
            for message_class, topic, encode in (
                (Odometry, topics.ODOM_ODOMETRY, encoder.odom_odometry),
                (Odometry, topics.MAP_ODOMETRY, encoder.map_odometry),
                (PoseWithCovarianceStamped, topics.POSE, encoder.pose),
            )
        ]
        self._fix = topics.advertise(node, NavSatFix, topics.FIX)

    def publish(self, estimate: Record) -> None:
        for publisher, encode in self._always:
            if publisher.get_subscription_count():
                publisher.publish(encode(estimate))
        datum = self._pipeline.datum
        if (
            datum
            and self._fix.get_subscription_count()
            and self._pipeline.estimator.belief.anchored
        ):
            self._fix.publish(self._encoder.fix(estimate, datum))
