"""Under the system clock, where messages wait with the middleware until a tick."""

import re
import struct
import time

import numpy as np
from ros.rig import SENSOR_TOPICS, arguments, running, stamps

from kf_fusion.fusion.records import SECOND
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.sensors import Imu

AT_BASE = "sensors.imu.mount:=[0.0, 0.0, 0.0, 0.0, 0.0, 0.0]"


def play_imu(rig, rate, seconds):
    def stamped_now(_, data):
        return data[:4] + struct.pack("<iI", *divmod(time.time_ns(), SECOND)) + data[12:]

    rig.player.play(
        simulate(duration=seconds, sensors=[Imu(rate=rate)]).messages(), edit=stamped_now
    )


def counted(rig):
    return sum(map(int, re.findall(r"\d+", rig.values("imu").get("angular_velocity", ""))))


def test_nothing_is_lost_until_the_node_is_swamped_and_then_it_says_so_and_stays_current():
    with running(arguments(AT_BASE, "filter:=ukf"), SENSOR_TOPICS) as rig:
        play_imu(rig, 500.0, 1.0)
        rig.player.wait_for(lambda: counted(rig) == 500)
        assert not rig.node.lines_with("dropped")

        play_imu(rig, 50_000.0, 2.0)
        assert "oldest were dropped" in rig.wait_for_line("more messages came")
        now = time.time_ns()
        rig.player.wait_for(lambda: rig.output.stamp(-1) > now, timeout=2.0)


def test_publish_on_follows_a_sensor_and_the_timer_fills_its_silence():
    with running(arguments(AT_BASE, "frequency:=5", "publish_on:=imu"), SENSOR_TOPICS) as rig:
        play_imu(rig, 40.0, 2.0)
        assert 60 <= len(rig.output) <= 82
        rig.player.wait(0.5)
        rig.output.clear()
        rig.player.wait_for(lambda: len(rig.output) >= 6)
        assert abs(np.median(np.diff(stamps(rig.output))) / SECOND - 0.2) < 0.03
