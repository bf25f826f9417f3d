"""The bag smoother against exact truth."""

from dataclasses import dataclass

import numpy as np
import pytest
from driving import Run, assert_sound, during, fuse, make_pipeline

from kf_fusion.fusion.records import ESTIMATE, SECOND
from kf_fusion.offline.feed.recording import Chunk
from kf_fusion.offline.smooth import smooth
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import car, rover
from kf_fusion.sim.sensors import Gps, Imu, Wheels

BIASED = Imu(gyro_bias=(0.002, -0.003, 0.005), accel_bias=(0.05, -0.04, 0.08))
SENSORS = (BIASED, Wheels(scale=1.03), Gps(delay=0.3))


@dataclass
class InMemory:
    """A drive as a recording."""

    drive: object
    settings: dict
    loops: int = 1

    def pipeline(self, config):
        return make_pipeline(self.drive, self.settings | {"frequency": config.frequency})

    def chunks(self, show_progress=False):
        topics, arrivals, messages = zip(*self.drive.messages(), strict=True)
        names = [sensor.topic for sensor in make_pipeline(self.drive).config.sensors.values()]
        sources, arrivals = np.array([*map(names.index, topics)]), np.array(arrivals)
        for loop in range(self.loops):
            for start in range(0, len(messages), 3000):
                part = slice(start, start + 3000)
                yield Chunk(messages[part], sources[part], arrivals[part], loop and not start)


@pytest.fixture
def smoothed(tmp_path):
    def run(drive, loops=1, **settings):
        settings = {"frequency": 10.0} | settings
        pipeline = make_pipeline(drive, settings)
        parts = list(smooth(InMemory(drive, settings, loops), pipeline.config, tmp_path))
        estimates = np.concatenate(parts, dtype=ESTIMATE)
        assert not list(tmp_path.iterdir())
        assert_sound(estimates)
        return Run(drive, pipeline, estimates, None)

    return run


@pytest.mark.parametrize("sensors", [SENSORS, SENSORS[1:], SENSORS[::2], SENSORS[2:]], ids=len)
@pytest.mark.parametrize("motion", [rover(heading=2.5), car(heading=-2.0, hills=0.03)])
def test_it_beats_the_filter_and_is_honest(smoothed, motion, sensors):
    drive = simulate(motion, 90, sensors)
    run = smoothed(drive)
    assert run.rmse(0) < 0.75 * fuse(drive).rmse()
    assert np.mean(run.nees < 5.991) > 0.9


@pytest.mark.parametrize("first_fix", [0, 30])
@pytest.mark.parametrize("heading", [0.3, 2.0, 3.1, -1.5])
def test_the_pose_is_right_from_the_first_metre(smoothed, heading, first_fix):
    drive = simulate(rover(heading=heading, start=(40, -70)), 100, SENSORS)
    drive.streams["/gps/fix"].keep(drive.streams["/gps/fix"].seconds >= first_fix)
    run = smoothed(drive)
    assert run.t[0] == 0
    assert run.yaw_error.max() < 2.5
    assert run.yaw_sigma.max() < 5
    assert run.error.max() < 1.0


def test_an_outage_is_bridged_from_both_ends(smoothed):
    drive = simulate(car(), 150, (Wheels(scale=1.03, drift=2e-4), Gps()))
    drive.streams["/gps/fix"].keep(~during(drive.streams["/gps/fix"], 50, 110))
    run, causal = smoothed(drive), fuse(drive)
    assert run.error.max() < 0.3 * causal.error.max()
    assert run.sigma[run.at(109.5)] < 0.3 * run.sigma.max()
    steps = np.linalg.norm(np.diff(run.offset, axis=0), axis=1)
    assert steps.max() < 0.2


def test_a_gap_in_all_sensors_has_rows_and_is_least_sure_in_the_middle(smoothed):
    drive = simulate(rover(), 80, SENSORS)
    for stream in drive.streams.values():
        stream.keep(~during(stream, 30, 40))
    run = smoothed(drive)
    assert np.allclose(np.diff(run.t), 0.1)
    assert 32 < run.t[run.yaw_sigma.argmax()] < 38
    assert run.error.max() < 0.5 * fuse(drive).error.max()
    assert np.mean(run.nees < 5.991) > 0.9


@pytest.mark.parametrize("span", [(0, 15), (60, 85)])
def test_false_fixes_that_captured_the_filter_are_left_out(smoothed, span):
    drive = simulate(rover(heading=1.0), 200, SENSORS)
    drive.shift_fixes(during(drive.streams["/gps/fix"], *span), 300.0, -200.0)
    assert fuse(drive).error.max() > 300
    assert smoothed(drive).error.max() < 2.0


def test_a_reset_is_dated_from_when_the_fixes_moved(smoothed):
    drive = simulate(rover(), 200, SENSORS)
    drive.shift_fixes(drive.streams["/gps/fix"].seconds >= 100, 30.0, 0.0)
    run = smoothed(drive)
    assert run.error[run.t < 99.5].max() < 1.5
    assert np.abs(run.offset[run.t > 100.5] - (30, 0)).max() < 1.5


def test_with_no_position_it_starts_at_the_origin(smoothed):
    run = smoothed(simulate(rover(), 40, (BIASED, Wheels())), planar=True)
    assert run.error[0] < 1e-6
    assert run.error.max() < 0.5
    assert np.abs(run.estimates["twist"][:, 0] - run.truth.velocity[:, 0]).max() < 0.05
    assert not run.estimates["twist"][:, 2:5].any()


@pytest.mark.parametrize("frequency", [0.5, 3.0, 50.0])
def test_rows_come_at_the_frequency_and_a_loop_is_smoothed_apart(smoothed, frequency):
    run = smoothed(simulate(rover(), 20, SENSORS), loops=2, frequency=frequency)
    first, second = np.split(run.estimates, 2)
    assert np.allclose(np.diff(first["stamp"]), SECOND / frequency, atol=10)
    assert len(first) == pytest.approx(20 * frequency, abs=1)
    np.testing.assert_allclose(first["position"], second["position"], atol=1e-6)


def test_the_unscented_filter_smooths_alike(smoothed):
    drive = simulate(rover(), 20, SENSORS)
    assert np.abs(smoothed(drive).position - smoothed(drive, filter="ukf").position).max() < 0.1
