"""gazebo.launch.py with real Gazebo, headless."""

import contextlib
import math
import unittest

import numpy as np
import pytest

pytest.importorskip("launch_testing", reason="launch_testing comes only with a ROS 2 install")

import psutil
from geometry_msgs.msg import Twist
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription, SetEnvironmentVariable
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_testing import post_shutdown_test
from launch_testing.actions import ReadyToTest
from launch_testing.asserts import assertExitCodes
from ros.rig import CHECKOUT, LONGEST_START, SENSOR_TOPICS

from kf_fusion.errors import InputError
from kf_fusion.ros.player import Player
from kf_fusion.ros.sandbox import READY, private_domain
from kf_fusion.sim import cdr
from kf_fusion.sim.gazebo import programs

DISTANCE = 6.0  # m
PATIENCE = 120.0  # s

try:
    programs.find_gz()
    programs.bridge(CHECKOUT / "gazebo" / "bridge.yaml")
    MISSING = ""
except InputError as error:
    MISSING = str(error)


# Under launch_testing's plugin, a skip of the module would skip its whole folder.
@pytest.mark.skipif(bool(MISSING), reason=MISSING)
@pytest.mark.launch_test
def generate_test_description():
    reservation = contextlib.ExitStack()
    domain = reservation.enter_context(private_domain())
    # The launch file reads the environment as it starts, so these come first.
    variables = {"ROS_DOMAIN_ID": domain, "GZ_IP": "127.0.0.1", "GZ_PARTITION": f"test_{domain}"}
    actions = [SetEnvironmentVariable(name, str(value)) for name, value in variables.items()]
    gazebo = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(CHECKOUT / "launch" / "gazebo.launch.py")),
        launch_arguments=[("headless", "true")],
    )
    earlier = descendants()  # such as multiprocessing's resource tracker, left by another test
    shared = {"domain": domain, "reservation": reservation, "earlier": earlier, "started": []}
    return LaunchDescription([*actions, gazebo, ReadyToTest()]), shared


def descendants():
    return set(psutil.Process().children(recursive=True))


def place(odometry):
    return odometry.pose.pose.position.x, odometry.pose.pose.position.y


class TestRunning(unittest.TestCase):
    def test_the_node_follows_the_rover(self, proc_output, domain, earlier, started):
        proc_output.assertWaitFor(READY, timeout=LONGEST_START)
        with contextlib.closing(Player(domain)) as player:
            player.advertise({"/cmd_vel": "geometry_msgs/msg/Twist"})
            truth, estimate, odom = (
                player.record(topic, cdr.ODOMETRY)
                for topic in ("/truth", "/odometry/global", "/odometry/filtered")
            )
            imu, wheels, fixes = (player.record(*pair) for pair in SENSOR_TOPICS.items())
            player.wait_for(lambda: all((truth, estimate, odom, imu, wheels, fixes)), PATIENCE)
            player.connect()
            started += descendants() - earlier
            command = Twist()
            command.linear.x = 1.5
            player.publishers["/cmd_vel"].publish(command)
            player.wait_for(
                lambda: math.dist(place(truth[0]), place(truth[-1])) > DISTANCE, PATIENCE
            )
        assert math.dist(place(odom[0]), place(odom[-1])) == pytest.approx(DISTANCE, abs=0.6)
        assert math.dist(place(estimate[-1]), place(truth[-1])) < 3.0
        assert imu[0].header.frame_id == "imu_link"
        assert fixes[0].header.frame_id == "gps_link"
        assert wheels[0].child_frame_id == "base_link"
        assert np.mean([m.linear_acceleration.z for m in imu]) == pytest.approx(9.81, abs=0.3)


@post_shutdown_test()
class TestStopped(unittest.TestCase):
    def test_everything_ends(self, proc_info, reservation, started):
        reservation.close()
        assertExitCodes(proc_info)
        assert len(started) >= 3  # Gazebo, the bridge and the node
        assert not psutil.wait_procs(started, timeout=5.0)[1]
