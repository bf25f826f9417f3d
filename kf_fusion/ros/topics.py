"""The node's topics: their names, types and QoS."""

import importlib
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from kf_fusion.config import Config
from kf_fusion.errors import InputError

ODOM_ODOMETRY = "odometry/filtered"
MAP_ODOMETRY = "odometry/global"
POSE = "pose"
FIX = "gps/filtered"
TF = "/tf"
DIAGNOSTICS = "/diagnostics"
OUTPUTS = (ODOM_ODOMETRY, MAP_ODOMETRY, POSE, FIX, TF, DIAGNOSTICS)

TF_STATIC = "/tf_static"
CLOCK = "/clock"
SET_POSE = ("initialpose", "set_pose")

# Best effort matches every publisher.
SENSOR_QOS = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
# Shallow, so that a node which has fallen behind skips ticks and stays current.
CLOCK_QOS = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
RELIABLE_QOS = QoSProfile(depth=100)


def message_class(message_type: str) -> Any:
    """The class of a name such as `sensor_msgs/msg/Imu`."""
    module, _, name = message_type.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), name)


def advertise(node: Node, message_class: Any, topic: str) -> Publisher:
    # Humble's executor would look for QoS events at every tick. Subscribers warn of them anyway.
    no_events = PublisherEventCallbacks(use_default_callbacks=False)
    return node.create_publisher(message_class, topic, RELIABLE_QOS, event_callbacks=no_events)


def check_inputs(node: Node, config: Config) -> None:
    """Refuse a topic that is no valid name or, after remapping, is one of the outputs."""
    outputs = {node.resolve_topic_name(topic) for topic in OUTPUTS}
    for name, sensor in config.sensors.items():
        try:
            topic = node.resolve_topic_name(sensor.topic)
        except (RuntimeError, ValueError):
            raise InputError(
                f"sensors.{name}.topic {sensor.topic!r} is not a valid topic name; use letters, "
                "digits, _ and /"
            ) from None
        if topic in outputs:
            raise InputError(
                f"sensors.{name}.topic is {topic}, which is this node's own output; read the "
                "sensor's topic, or give the node a namespace"
            )
