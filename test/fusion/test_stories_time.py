"""Field stories about stamps and arrival."""

import numpy as np
import pytest
from driving import fuse

from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import Motion, ramps, rover
from kf_fusion.sim.sensors import Gps, Imu, Wheels

pytestmark = pytest.mark.usefixtures("both_filters")

FAST = Motion(speed=ramps((1, 0), (5, 5)), turn_rate=0.05, heading=1.0)


def late_gps(delay):
    drive = simulate(FAST, 30, (Imu(), Wheels(), Gps(delay=delay)))
    drive.streams["/gps/fix"].keep(drive.streams["/gps/fix"].seconds < 26)
    return fuse(drive)


@pytest.mark.parametrize("delay", [0.3, 1.5])
def test_late_fixes_give_the_same_final_state(delay):
    late, prompt = late_gps(delay), late_gps(0.0)
    np.testing.assert_array_equal(late.pipeline.estimator.x, prompt.pipeline.estimator.x)
    np.testing.assert_array_equal(late.pipeline.estimator.P, prompt.pipeline.estimator.P)
    assert late.largest_odom_step() < 0.05  # of the 0.5 m that it drives in a tick


def test_data_older_than_the_history_are_dropped_and_counted():
    run = late_gps(3.0)
    assert run.count("gps", "position", Verdict.TOO_OLD) == len(run.drive.streams["/gps/fix"])
    assert "3.000 s behind" in run.problems("gps")["too_old"]


def test_duplicates_are_fused_once():
    drive = simulate(rover(), 20)
    once = fuse(drive)
    for stream in drive.streams.values():
        stream.keep(np.repeat(np.arange(len(stream)), 2))
    twice = fuse(drive)
    np.testing.assert_array_equal(twice.position, once.position)
    assert twice.count("gps", "position", Verdict.DUPLICATE) == len(drive.streams["/gps/fix"]) / 2
    assert np.all(np.diff(twice.estimates["stamp"]) > 0)


@pytest.mark.parametrize("topic", ["/imu/data", "/wheel/odom", "/gps/fix"])
@pytest.mark.parametrize("index", [0, 50])
@pytest.mark.parametrize("fault", ["an hour ahead", "zero"])
def test_one_wild_stamp_is_dropped(topic, index, fault):
    drive = simulate(rover(), 30)
    stamps = drive.streams[topic].stamps
    stamps[index] = 0 if fault == "zero" else stamps[index] + 3600 * SECOND
    run = fuse(drive)
    assert run.count("gps", "position", Verdict.FUSED) >= 145
    assert run.error[-1] < 1.0


def test_a_clock_that_runs_ahead_is_named_and_can_be_mended():
    drive = simulate(rover(), 30)
    drive.streams["/imu/data"].stamps += 3 * SECOND
    run = fuse(drive)
    assert run.error[-1] < 1.5
    assert "sensors.imu.time_offset: -3.000" in run.problems("imu", until=5)["in_future"]
    mended = fuse(drive, {"sensors.imu.time_offset": -3})
    np.testing.assert_array_equal(mended.position, fuse(simulate(rover(), 30)).position)


def test_zero_stamps_are_named_and_receive_time_can_be_chosen():
    drive = simulate(rover(), 30)
    drive.streams["/wheel/odom"].stamps[:] = 0
    assert "sensors.wheels.stamp: receive" in fuse(drive).problems("wheels", until=5)["too_old"]
    mended = fuse(drive, {"sensors.wheels.stamp": "receive"})
    np.testing.assert_array_equal(mended.position, fuse(simulate(rover(), 30)).position)


@pytest.mark.parametrize("with_imu", [True, False])
@pytest.mark.parametrize("with_gps", [True, False])
def test_sigma_depends_on_noise_density_not_on_rate(with_imu, with_gps):
    def final_sigma(rate):
        root = np.sqrt(rate / 100)
        sensors = [Wheels(rate=rate, speed_noise=0.03 * root, turn_noise=0.03 * root)]
        sensors += [Imu(rate=rate, gyro_noise=0.01 * root, accel_noise=0.1 * root)] * with_imu
        return fuse(simulate(rover(), 95, sensors + [Gps()] * with_gps)).sigma[-1]

    assert final_sigma(10) == pytest.approx(final_sigma(100), rel=0.1)
