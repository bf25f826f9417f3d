"""The launch file, under launch_testing."""

import contextlib
import unittest

import pytest

pytest.importorskip("launch_testing", reason="launch_testing comes only with a ROS 2 install")

from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription, SetEnvironmentVariable
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_testing import parametrize, post_shutdown_test
from launch_testing.actions import ReadyToTest
from launch_testing.asserts import assertExitCodes
from ros.rig import CHECKOUT, CLOCK, LONGEST_START, SENSOR_TOPICS, TF

from kf_fusion.ros.player import Player, with_clock
from kf_fusion.ros.sandbox import READY, private_domain
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import simulate

OUTPUTS = {
    "/robot/odometry/filtered": cdr.ODOMETRY,
    "/robot/odometry/global": cdr.ODOMETRY,
    "/robot/pose": cdr.POSE,
    "/robot/gps/filtered": cdr.FIX,
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}


@pytest.mark.launch_test
@parametrize("options, tf_space", [({}, ""), ({"namespace_tf": "true"}, "/robot")])
def generate_test_description(options, tf_space):
    reservation = contextlib.ExitStack()
    domain = reservation.enter_context(private_domain())
    fusion = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(CHECKOUT / "launch" / "fusion.launch.py")),
        launch_arguments=[("namespace", "robot"), ("use_sim_time", "true"), *options.items()],
    )
    actions = [SetEnvironmentVariable("ROS_DOMAIN_ID", str(domain)), fusion, ReadyToTest()]
    return LaunchDescription(actions), {"domain": domain, "reservation": reservation}


class TestRunning(unittest.TestCase):
    def test_every_output_follows_a_drive(self, proc_output, domain, tf_space):
        proc_output.assertWaitFor(READY, timeout=LONGEST_START)
        drive = simulate(duration=8.0)
        with contextlib.closing(Player(domain)) as player:
            player.advertise({f"/robot{topic}": kind for topic, kind in SENSOR_TOPICS.items()})
            player.advertise({"/clock": CLOCK, f"{tf_space}/tf_static": TF})
            player.publishers[f"{tf_space}/tf_static"].publish(drive.static_transforms())
            expected = OUTPUTS | {f"{tf_space}/tf": TF}
            outputs = {topic: player.record(topic, kind) for topic, kind in expected.items()}
            player.connect()
            messages = [(f"/robot{topic}", *rest) for topic, *rest in drive.messages()]
            odometry = outputs["/robot/odometry/filtered"]
            player.play_in_step(with_clock(messages), odometry)
            player.wait_for(lambda: all(map(len, outputs.values())))
        travelled = drive.truth(odometry.stamp(-1)).position[0, 0]
        assert odometry[-1].pose.pose.position.x == pytest.approx(travelled, abs=0.2)


@post_shutdown_test()
class TestStopped(unittest.TestCase):
    def test_it_exits_cleanly(self, proc_info, reservation):
        reservation.close()
        assertExitCodes(proc_info)
