"""Write lists of messages as bags."""

import functools

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from kf_fusion.sim.drive import simulate
from kf_fusion.sim.sensors import Gps, Imu, Wheels

ROS2 = get_typestore(Stores.ROS2_JAZZY)
TF = "tf2_msgs/msg/TFMessage"
IMU = Imu(rate=50.0, mount=(0.1, 0.0, 0.2, 0.0, 0.0, 1.5))
SENSORS = (IMU, Wheels(rate=20.0, delay=0.003), Gps(delay=0.107))
CONFIG = """/**:
  ros__parameters:
    sensors:
      imu: {type: imu, topic: imu/data}
      wheels: {type: odometry, topic: wheel/odom}
      gps: {type: gps, topic: gps/fix}
"""


def short_drive(duration=10.0, sensors=SENSORS, **options):
    return simulate(duration=duration, sensors=sensors, **options)


def rows_of(drive):
    """Topic, type, receive time and bytes, in order."""
    rows = [(topic, drive.streams[topic].msgtype, *rest) for topic, *rest in drive.messages()]
    return [("/tf_static", TF, rows[0][2], drive.static_transforms()), *rows]


def write(path, rows, storage="MCAP", compression="NONE"):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        _fill(writer, rows, ROS2)
    return path


def write_ros1(path, rows, compression=None):
    writer = rosbag1.Writer(path)
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    store = _ros1_types()
    with writer:
        _fill(writer, [(*row[:3], ROS2.cdr_to_ros1(row[3], row[1])) for row in rows], store)
    return path


@functools.cache
def _ros1_types():
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return store


def _fill(writer, rows, store):
    connections = {}
    for topic, message_type, received, data in rows:
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, message_type, typestore=store)
        writer.write(connections[topic], received, data)
