"""The launch file with a config that is not there."""

import unittest
from pathlib import Path

import pytest

pytest.importorskip("launch_testing", reason="launch_testing comes only with a ROS 2 install")

from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_testing import post_shutdown_test
from launch_testing.actions import ReadyToTest
from launch_testing.asserts import assertExitCodes
from launch_testing.markers import keep_alive

LAUNCH_FILE = Path(__file__).parents[2] / "launch" / "fusion.launch.py"


@pytest.mark.launch_test
@keep_alive
def generate_test_description():
    fusion = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(LAUNCH_FILE)),
        launch_arguments=[("config", "absent.yaml")],
    )
    return LaunchDescription([fusion, ReadyToTest()])


class TestRunning(unittest.TestCase):
    def test_the_node_stops_by_itself(self, proc_info):
        proc_info.assertWaitForShutdown("fusion_node", timeout=30)


@post_shutdown_test()
class TestStopped(unittest.TestCase):
    def test_it_says_one_line_and_exits_2(self, proc_info, proc_output):
        assertExitCodes(proc_info, allowable_exit_codes=[2])
        (line,) = b"".join(output.text for output in proc_output).decode().splitlines()
        assert "absent.yaml: cannot read it" in line
