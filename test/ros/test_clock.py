"""What /clock does to a node: start late, loop, pause, tick slowly, jump ahead."""

import re
import signal
import time

import numpy as np
import pytest
from ros.rig import SIM_TIME, TRUE_DATUM, arguments, final_error, positions, running, stamps

from kf_fusion.ros.inputs import LONGEST_QUEUE
from kf_fusion.ros.player import SECOND, clock_message, with_clock
from kf_fusion.sim.drive import EPOCH_NS, simulate

RESTART = "the clock jumped back"
ARGUMENTS = arguments(SIM_TIME, TRUE_DATUM)


@pytest.fixture(scope="module")
def rig():
    with running(ARGUMENTS) as rig:
        yield rig


def test_a_clock_that_starts_late_is_waited_for_and_ctrl_c_works_in_a_pause():
    drive = simulate(duration=4.0)
    with running(ARGUMENTS) as rig:
        rig.player.play(drive.messages()[:100], speed=10.0)
        assert "use_sim_time" in rig.wait_for_problem("no_clock")
        assert len(rig.output) == 0
        rig.play(drive)
        assert final_error(rig.output, drive) < 2.0
        assert not rig.node.lines_with("stamps are")
        assert not rig.node.lines_with(RESTART)

        start = time.monotonic()
        assert rig.node.stop(signal.SIGINT) == 0
        assert time.monotonic() - start < 2.0


def test_a_looping_bag_restarts_once_a_loop_and_ends_at_the_same_pose(rig):
    drive, ends, restarts = simulate(duration=40.0), [], []
    for _ in range(3):
        rig.play(drive)
        ends.append(positions(rig.output)[-1])
        restarts.append(len(rig.node.lines_with(RESTART)))
    assert np.diff(restarts).tolist() == [1, 1]
    assert np.ptp(ends, axis=0).max() < 1e-3
    assert final_error(rig.output, drive) < 1.0


def test_stray_old_messages_restart_nothing(rig):
    drive = simulate(duration=6.0)
    messages = with_clock(drive.messages())
    rig.play(simulate(duration=1.0))
    rig.output.clear()
    rig.player.play_in_step(messages[:1000], rig.output)
    restarts = len(rig.node.lines_with(RESTART))
    for topic, _, data in (drive.messages()[0], clock_message(drive.epoch)):
        rig.publish(topic, data)
    rig.player.play_in_step(messages[1000:], rig.output)
    assert len(rig.node.lines_with(RESTART)) == restarts
    assert (np.diff(stamps(rig.output)) > 0).all()


def test_a_pause_leaves_no_trace(rig):
    drive = simulate(duration=8.0)
    rig.play(drive)
    unbroken = positions(rig.output)[-1]
    messages = with_clock(drive.messages())
    rig.player.play_in_step(messages[:1200], rig.output)
    published = len(rig.output)
    rig.diagnostics.clear()
    rig.wait_for_problem("paused")
    rig.player.wait(30.0)
    assert len(rig.output) == published
    rig.player.play_in_step(messages[1200:], rig.output)
    assert positions(rig.output)[-1] == pytest.approx(unbroken, abs=1e-3)


def test_the_queue_is_bounded_in_a_pause(rig):
    drive = simulate(duration=1.0)
    rig.play(drive)
    topic, _, data = drive.messages()[-1]
    rig.player.play([(topic, i * 50_000, data) for i in range(2 * LONGEST_QUEUE)])
    rig.publish("/clock", clock_message(rig.output.stamp(-1) + SECOND // 50)[2])
    assert "dropped" in rig.wait_for_line("more messages came")


def test_a_slow_clock_limits_the_rate_and_says_so(rig):
    drive = simulate(duration=12.0)
    rig.play(simulate(duration=1.0))
    rig.output.clear()
    rig.player.play(with_clock(drive.messages(), rate=10.0), speed=4.0)
    assert "ticks at 10 Hz" in rig.wait_for_line("limits the output rate")
    assert np.median(np.diff(stamps(rig.output))) == SECOND // 10
    assert final_error(rig.output, drive) < 1.5


def test_a_fast_clock_does_not_raise_the_rate(rig):
    rig.play(simulate(duration=1.0))
    rig.output.clear()
    rig.player.play(with_clock(simulate(duration=1.0).messages(), rate=1000.0))
    assert np.median(np.diff(stamps(rig.output))) == SECOND // 50


def test_a_clock_that_jumps_a_year_ahead_is_followed(rig):
    rig.play(simulate(duration=5.0))
    later = simulate(duration=15.0, epoch=EPOCH_NS + 365 * 86400 * SECOND)
    rig.play(later)
    assert np.isfinite(positions(rig.output)).all()
    assert final_error(rig.output, later) < 3.0


@pytest.mark.parametrize("fault", ["ahead", "zero"])
def test_a_sensor_s_wrong_clock_is_named_and_harms_no_other(rig, fault):
    drive = simulate(duration=15.0)
    imu = drive.streams["/imu/data"]
    imu.stamps[:] = imu.stamps + 3 * SECOND if fault == "ahead" else 0
    rig.play(simulate(duration=1.0))
    rig.play(drive)
    text = rig.wait_for_problem("in_future" if fault == "ahead" else "too_old", "imu")
    assert "sensors.imu.stamp: receive" in text
    offset = float(re.search(r"time_offset: (\S+)", text)[1])
    assert -3.05 < offset < -2.95 if fault == "ahead" else offset > drive.epoch / SECOND
    assert final_error(rig.output, drive) < 2.0


def test_receive_time_stands_in_for_zero_stamps():
    drive = simulate(duration=15.0)
    drive.streams["/wheel/odom"].stamps[:] = 0
    with running(arguments(SIM_TIME, TRUE_DATUM, "sensors.wheels.stamp:=receive")) as rig:
        rig.play(drive)
        assert rig.output[-1].twist.twist.linear.x == pytest.approx(
            drive.truth(rig.output.stamp(-1)).velocity[0, 0], abs=0.05
        )
        rig.player.wait_for(lambda: "fused" in rig.values("wheels").get("velocity", ""))
        assert "too_old" not in rig.values("wheels")
