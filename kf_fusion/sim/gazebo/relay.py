"""Stands in for ros_gz_bridge: python -m kf_fusion.sim.gazebo.relay TABLE

This is the ROS end. It starts `endpoint.py`, the Gazebo end, and talks to it through pipes.
"""

import contextlib
import importlib
import json
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from functools import partial, reduce
from pathlib import Path
from typing import IO, Any

import rclpy
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from kf_fusion.errors import InputError
from kf_fusion.sim.gazebo.programs import find_bindings
from kf_fusion.sim.gazebo.table import GZ_TO_ROS, Route, read_table

DEPTH = 1000  # messages; the simulation may run faster than real time
STOP_POLL = 0.2  # s between looks at whether a signal has come


def main() -> int:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = Node("gazebo_relay")
    try:
        arguments = rclpy.utilities.remove_ros_args()[1:]
        if len(arguments) != 1:
            raise InputError("give the relay one topic table, such as gazebo/bridge.yaml")
        return _relay(node, _carried(node, read_table(Path(arguments[0]))), stop)
    except (InputError, InvalidTopicNameException) as error:
        print(f"kf_fusion: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    finally:
        # Under launch, Ctrl-C comes twice. The second must not kill the exiting interpreter.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        node.destroy_node()
        rclpy.try_shutdown()


def _carried(node: Node, routes: list[Route]) -> list[Route]:
    for route in routes:
        if not route.relayed_direction:
            node.get_logger().warning(
                f"{route.ros_topic} is left out: only ros_gz_bridge carries {route.gz_type} and "
                f"{route.ros_type} as {route.direction}"
            )
    return [route for route in routes if route.relayed_direction]


def _relay(node: Node, routes: list[Route], stop: threading.Event) -> int:
    command, environment = find_bindings()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as endpoint:
        assert endpoint.stdin
        assert endpoint.stdout
        outlets = {}
        for index, route in enumerate(routes):
            module, _, name = route.ros_type.replace("/", ".").rpartition(".")
            kind = getattr(importlib.import_module(module), name)
            if route.relayed_direction == GZ_TO_ROS:
                outlets[index] = node.create_publisher(kind, route.ros_topic, DEPTH), kind()
            else:
                callback = partial(_send_twist, endpoint.stdin, index)
                node.create_subscription(kind, route.ros_topic, callback, DEPTH)
        _send(endpoint.stdin, [(r.gz_topic, r.ros_type, r.gz_type) for r in routes])
        reader = threading.Thread(target=_publish, args=(endpoint.stdout, outlets))
        reader.start()
        node.get_logger().info(f"relaying {', '.join(route.ros_topic for route in routes)}")
        while reader.is_alive() and not stop.is_set():
            rclpy.spin_once(node, timeout_sec=STOP_POLL)
        endpoint.kill()
        reader.join()
    if not stop.is_set():
        node.get_logger().error("the Gazebo end of the relay has stopped")
    return 0 if stop.is_set() else 1


def _publish(lines: Iterable[str], outlets: dict[int, tuple[Any, Any]]) -> None:
    for line in lines:
        if not line.endswith("\n"):  # cut off by the end of the other process
            return
        index, fields = json.loads(line)
        publisher, message = outlets[index]
        for path, value in fields.items():
            *parents, name = path.split(".")
            setattr(reduce(getattr, parents, message), name, value)
        publisher.publish(message)


def _send_twist(pipe: IO[str], index: int, message: Any) -> None:
    twist = getattr(message, "twist", message)
    vectors = {"linear": twist.linear, "angular": twist.angular}
    _send(pipe, [index, {name: {"x": v.x, "y": v.y, "z": v.z} for name, v in vectors.items()}])


def _send(pipe: IO[str], value: object) -> None:
    with contextlib.suppress(BrokenPipeError):  # the reader reports that
        print(json.dumps(value), file=pipe, flush=True)


if __name__ == "__main__":
    sys.exit(main())
