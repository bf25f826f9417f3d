"""rclpy's floor: a node with our node's traffic, raw callbacks and no mathematics."""

import struct
import time

import rclpy
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Imu, NavSatFix
from tf2_msgs.msg import TFMessage

from kf_fusion.ros import topics
from kf_fusion.ros.executor import make_executor, spin_for

rclpy.init()
node = rclpy.create_node("idle")
for message_class, topic in ((Imu, "imu/data"), (Odometry, "wheel/odom"), (NavSatFix, "gps/fix")):
    node.create_subscription(message_class, topic, lambda _: None, topics.SENSOR_QOS, raw=True)
odometry = node.create_publisher(Odometry, topics.ODOM_ODOMETRY, topics.RELIABLE_QOS)
tf = node.create_publisher(TFMessage, topics.TF, topics.RELIABLE_QOS)
pose = serialize_message(Odometry())
transforms = serialize_message(TFMessage(transforms=[TransformStamped()] * 2))


def publish() -> None:
    tf.publish(transforms)
    odometry.publish(pose[:4] + struct.pack("=iI", *divmod(time.time_ns(), 10**9)) + pose[12:])


node.create_timer(0.02, publish)
executor = make_executor(node)
while rclpy.ok():
    spin_for(executor, 0.25)
