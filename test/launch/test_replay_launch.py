"""replay.launch.py with the real node, and `bag_player.py` as `ros2`."""

import contextlib
import os
import re
import shlex
import sys
import tempfile
import unittest
from pathlib import Path

import pytest

pytest.importorskip("launch_testing", reason="launch_testing comes only with a ROS 2 install")

from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription, SetEnvironmentVariable
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_testing import post_shutdown_test
from launch_testing.actions import ReadyToTest
from launch_testing.asserts import assertExitCodes
from ros.rig import CHECKOUT, LONGEST_START

from kf_fusion.ros.sandbox import private_domain
from kf_fusion.sim.bag import write_bag
from kf_fusion.sim.drive import simulate

DRIVE = simulate(duration=2.0)
LAST_STAMP = "the node's last stamp: "


@pytest.mark.launch_test
def generate_test_description():
    resources = contextlib.ExitStack()
    domain = resources.enter_context(private_domain())
    folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
    write_bag(DRIVE, folder / "a drive")
    player = shlex.join([sys.executable, str(CHECKOUT / "test" / "launch" / "bag_player.py")])
    (folder / "ros2").write_text(f'#!/bin/sh\nexec {player} "$@"\n')
    (folder / "ros2").chmod(0o755)
    actions = [
        SetEnvironmentVariable("ROS_DOMAIN_ID", str(domain)),
        SetEnvironmentVariable("PATH", f"{folder}:{os.environ['PATH']}"),
        IncludeLaunchDescription(
            PythonLaunchDescriptionSource(str(CHECKOUT / "launch" / "replay.launch.py")),
            launch_arguments=[("bag", str(folder / "a drive"))],
        ),
        ReadyToTest(),
    ]
    return LaunchDescription(actions), {"resources": resources}


class TestRunning(unittest.TestCase):
    def test_the_bag_is_played(self, proc_output):
        proc_output.assertWaitFor(LAST_STAMP, timeout=LONGEST_START, stream="stdout")


@post_shutdown_test()
class TestStopped(unittest.TestCase):
    def test_the_node_followed_the_bags_clock(self, proc_info, proc_output, resources):
        resources.close()
        assertExitCodes(proc_info, process="fusion_node")
        text = b"".join(output.text for output in proc_output).decode()
        assert 0 < int(re.search(LAST_STAMP + r"(\d+)", text)[1]) - DRIVE.epoch < 2.2e9
