"""Under the system clock: wiring faults, namespaces and remapping, and both executors."""

import os
import signal
import sys
import time

import numpy as np
import pytest
from rclpy.qos import QoSProfile, ReliabilityPolicy
from ros.rig import SENSOR_TOPICS, TF, arguments, running, stamps

from kf_fusion.ros.player import SECOND
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import simulate

MISWIRED = """
/**:
  ros__parameters:
    sensors:
      absent: {type: gps, topic: fix}
      mistyped: {type: imu, topic: imu}
      picky: {type: odometry, topic: odom}
      mute: {type: imu, topic: mute}
      speed: {type: twist, topic: speed}
    qos_overrides./odom.subscription.reliability: reliable
"""
STILL = (0.0,) * 6

# Makes rclpy look as it does on Humble.
WITHOUT_EVENTS_EXECUTOR = "import sys\nsys.modules['rclpy.experimental.events_executor'] = None\n"


def test_each_wiring_fault_is_named_within_five_seconds_and_logged_once(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(MISWIRED)
    with running(arguments(config=config), {"/mute": cdr.IMU, "/tf": TF, "/tf_static": TF}) as rig:
        start, player = time.monotonic(), rig.player
        player.advertise({"/ublox/fix": cdr.FIX, "/imu": cdr.ODOMETRY})
        player.advertise({"/speed": "geometry_msgs/msg/TwistStamped"})  # not its first choice
        best_effort = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        player.advertise({"/odom": cdr.ODOMETRY}, best_effort)
        rig.publish("/tf_static", cdr.serialise_transforms(0, [("world", "odom", STILL)]))
        twist = np.zeros(1, [("twist", "<f8", 6)])
        twist["twist"][0, 0] = 0.5
        while time.monotonic() - start < 4.5:
            now = time.time_ns()
            rig.publish("/speed", cdr.serialise(np.array([now]), ["base_link"], twist)[0])
            rig.publish("/tf", cdr.serialise_transforms(now, [("odom", "base_link", STILL)]))
            player.wait(0.05)

        for sensor, kind, words in (
            ("absent", "no_publisher", ["/fix has no publisher", "/ublox/fix"]),
            ("mistyped", "wrong_type", ["carries nav_msgs/msg/Odometry", "/mute"]),
            ("picky", "incompatible_qos", ["best effort publisher", "topics: /imu)"]),
            ("mute", "no_data", ["/mute has a publisher"]),
            ("", "rival_publish_odom_tf", ["odom -> base_link", "publish_odom_tf: false"]),
            ("", "rival_publish_map_tf", ["world -> odom", "publish_map_tf: false"]),
        ):
            text = rig.values(sensor)[kind]
            assert all(word in text for word in words), text
            assert rig.status(sensor).level != b"\0"
            assert len(rig.node.lines_with(words[0])) == 1
        assert rig.status("speed").level == b"\0"
        assert rig.output[-1].twist.twist.linear.x == pytest.approx(0.5, abs=0.05)
        # It has heard enough of /tf, and still remembers.
        player.wait_for(lambda: player.node.count_subscribers("/tf") == 0)
        assert "rival_publish_odom_tf" in rig.values()


@pytest.mark.parametrize("executor", ["events", "default"])
def test_a_namespaced_and_remapped_node_runs_on_the_system_clock(executor, tmp_path):
    names = {topic: f"/robot{topic}" for topic in SENSOR_TOPICS} | {"/gps/fix": "/ublox/fix"}
    inputs = {names[topic]: kind for topic, kind in SENSOR_TOPICS.items()} | {"/tf_static": TF}
    rules = ["__ns:=/robot", "gps/fix:=/ublox/fix", "gps/filtered:=place", "/tf:=tf"]
    ros_arguments = arguments("frequency:=30") + [word for rule in rules for word in ("-r", rule)]
    environment = {}
    if executor == "default":
        (tmp_path / "sitecustomize.py").write_text(WITHOUT_EVENTS_EXECUTOR)
        environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])

    with running(ros_arguments, inputs, "/robot", environment) as rig:
        fix, tf = rig.player.record("/robot/place", cdr.FIX), rig.player.record("/robot/tf", TF)
        rig.publish("/tf_static", simulate(duration=1.0).static_transforms())
        rig.player.connect()
        drive = simulate(duration=2.5, epoch=time.time_ns() + SECOND // 10)
        fixes = drive.streams["/gps/fix"]
        fixes.keep(fixes.seconds >= 1.0)
        rig.player.play((names[topic], *rest) for topic, *rest in drive.messages())

        steps = np.diff(stamps(rig.output))
        assert steps.min() > 0
        assert SECOND / np.median(steps) == pytest.approx(30.0, rel=0.05)
        assert fix.stamp(0) >= fixes.stamps[0]
        assert fix[-1].latitude == pytest.approx(drive.datum[0], abs=1e-4)
        assert len(tf[-1].transforms) == 2
        assert rig.status("gps").hardware_id == "/ublox/fix"
        assert not rig.node.lines_with("another node")  # it knows its own transforms

        start = time.monotonic()
        assert rig.node.stop(signal.SIGTERM) == 0
        assert time.monotonic() - start < 2.0
