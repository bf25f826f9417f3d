"""The relay's Gazebo end: Gazebo's topics on one side, lines of JSON on the other.

It is a script of its own, and imports nothing of ours, because Gazebo's bindings and rclpy are
often built for different Pythons. The first line in lists the routes. Each further line, in or
out, is a route's index and the message's values, under the receiving side's field names.
"""

import importlib
import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

Fields = dict[str, Any]

# Module suffixes of gz.transport and gz.msgs: Jetty and later, Ionic, Harmonic.
VERSIONS = (("", ""), ("14", "11"), ("13", "10"))


def _parts(name: str, value: Any, axes: str = "xyz") -> Fields:
    return {f"{name}.{axis}": getattr(value, axis) for axis in axes}


def _time(name: str, time: Any) -> Fields:
    return {f"{name}.sec": time.sec, f"{name}.nanosec": time.nsec}


def _frame(message: Any, key: str) -> str:
    names = [name for pair in message.header.data if pair.key == key for name in pair.value]
    return names[0].replace("::", "/") if names else ""


def _header(message: Any) -> Fields:
    stamp = _time("header.stamp", message.header.stamp)
    return stamp | {"header.frame_id": _frame(message, "frame_id")}


def _clock(message: Any) -> Fields:
    return _time("clock", message.sim)


def _imu(message: Any) -> Fields:
    fields = _header(message)
    for name in ("orientation", "angular_velocity", "linear_acceleration"):
        fields |= _parts(name, getattr(message, name), "xyzw" if name == "orientation" else "xyz")
        if len(covariance := getattr(message, f"{name}_covariance").data) == 9:
            fields[f"{name}_covariance"] = list(covariance)
    return fields


def _fix(message: Any) -> Fields:
    return _header(message) | {
        "header.frame_id": message.frame_id.replace("::", "/"),
        "status.status": 0,  # a fix; Gazebo gives no covariance
        "latitude": message.latitude_deg,
        "longitude": message.longitude_deg,
        "altitude": message.altitude,
    }


def _odometry(message: Any) -> Fields:
    return (
        _header(message)
        | {"child_frame_id": _frame(message, "child_frame_id")}
        | _parts("pose.pose.position", message.pose.position)
        | _parts("pose.pose.orientation", message.pose.orientation, "xyzw")
        | _parts("twist.twist.linear", message.twist.linear)
        | _parts("twist.twist.angular", message.twist.angular)
    )


# By ROS type and Gazebo type. The fields are those that ros_gz_bridge fills.
TO_ROS: dict[tuple[str, str], Callable[[Any], Fields]] = {
    ("rosgraph_msgs/msg/Clock", "gz.msgs.Clock"): _clock,
    ("sensor_msgs/msg/Imu", "gz.msgs.IMU"): _imu,
    ("sensor_msgs/msg/NavSatFix", "gz.msgs.NavSat"): _fix,
    ("nav_msgs/msg/Odometry", "gz.msgs.Odometry"): _odometry,
}
TO_GAZEBO = {
    ("geometry_msgs/msg/Twist", "gz.msgs.Twist"),
    ("geometry_msgs/msg/TwistStamped", "gz.msgs.Twist"),
}


def _bindings() -> tuple[Any, str]:
    """The transport module, and the name of the package of messages."""
    for transport, messages in VERSIONS:
        try:
            importlib.import_module(f"gz.msgs{messages}.clock_pb2")
            return importlib.import_module(f"gz.transport{transport}"), f"gz.msgs{messages}"
        except ImportError:
            continue
    sys.exit("Gazebo's Python bindings are not installed")


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends with its input, so never outlives it
    transport, package = _bindings()
    if "--probe" in sys.argv:
        print(transport.__name__)
        return
    # Gazebo's libraries may print, and must not do so among the messages.
    output, lock = os.fdopen(os.dup(1), "w", buffering=1), threading.Lock()
    os.dup2(2, 1)

    def send(index: int, convert: Callable[[Any], Fields], message: Any) -> None:
        with lock:
            try:
                output.write(json.dumps([index, convert(message)]) + "\n")
            except BrokenPipeError:
                os._exit(0)

    node, publishers = transport.Node(), {}
    for index, (topic, ros_type, gz_type) in enumerate(json.loads(sys.stdin.readline() or "[]")):
        name = gz_type.rpartition(".")[2]
        kind = getattr(importlib.import_module(f"{package}.{name.lower()}_pb2"), name)
        if convert := TO_ROS.get((ros_type, gz_type)):
            node.subscribe(kind, topic, partial(send, index, convert))
        else:
            publishers[index] = node.advertise(topic, kind), kind
    for line in sys.stdin:
        index, fields = json.loads(line)
        publisher, kind = publishers[index]
        publisher.publish(kind(**fields))
    os._exit(0)  # Gazebo's threads would call into an interpreter that is shutting down


if __name__ == "__main__":
    main()
