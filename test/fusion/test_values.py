"""Bad values and corrupt bytes: nothing may stop the filter or spoil its output."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
from driving import assert_sound, feed, fuse, make_pipeline
from hypothesis import given, settings
from hypothesis import strategies as st

from kf_fusion.fusion.records import SECOND
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import Motion, ramps, rover
from kf_fusion.sim.sensors import Gps, Heading, Imu, Pose, Twist, Wheels

EVERY_SENSOR = (Imu(rate=20, orientation=0.3), Wheels(rate=10), Gps(), Pose(), Twist(), Heading())
NASTY = [np.nan, np.inf, -np.inf, 0, -1, 1e-300, 1e-9, 30, -400, 9e5, 1.5e7, 1e12, 1.8e308 / 2]
seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(
    ("topic", "field", "value", "sensor", "named"),
    [
        ("/imu/data", "angular_velocity", np.nan, "imu", "angular_velocity is NaN"),
        ("/imu/data", "linear_acceleration", np.inf, "imu", "linear_acceleration is NaN"),
        ("/imu/data", "orientation", 0, "imu", "orientation is NaN, out of range or zero"),
        ("/imu/data", "angular_velocity_covariance", -2, "imu", "covariance of angular_velocity"),
        ("/wheel/odom", "linear", -np.inf, "wheels", "twist.linear is NaN"),
        ("/wheel/odom", "twist_covariance", np.nan, "wheels", "covariance of twist."),
        ("/gps/fix", "longitude", np.inf, "gps", "longitude"),
        ("/gps/fix", "position_covariance", -4, "gps", "covariance of"),
    ],
)
def test_a_bad_field_is_named_and_does_no_harm(topic, field, value, sensor, named):
    drive = simulate(rover(), 40, (Imu(orientation=0.0), Wheels(), Gps()))
    drive.streams[topic].fields[field][::7] = value
    run = fuse(drive)
    assert_sound(run.estimates)
    assert run.error[-1] < 1.5
    assert any(named in text for text in run.problems(sensor).values())


@pytest.mark.parametrize(
    ("field", "factor", "sensor", "remedy", "mend"),
    [
        ("linear_acceleration", 1 / 9.80665, "imu", "it is in g", "linear_scale"),
        ("linear_acceleration", -1.0, "imu", "signs with sensors.imu.linear_scale", "linear_scale"),
        ("angular_velocity", 180 / np.pi, "wheels", "deg/s", "angular_scale"),
        ("angular_velocity", -1.0, "wheels", "wrong sign", "angular_scale"),
    ],
)
def test_wrong_units_and_signs_are_reported_and_not_absorbed(field, factor, sensor, remedy, mend):
    drive = simulate(rover(), 48)
    drive.streams["/imu/data"].fields[field] *= factor
    run = fuse(drive)
    assert any(remedy in text for text in run.problems(sensor).values())
    assert abs(run.calibration("imu.accel_bias_z")) < 0.1
    assert abs(run.calibration("imu.gyro_bias_z")) < 0.003 * abs(factor) + 0.003
    mended = fuse(drive, {f"sensors.imu.{mend}": [1 / factor] * 3})
    assert mended.error[-1] < 1
    assert not mended.problems(sensor)


def some_sensors(rng):
    return [sensor for sensor in EVERY_SENSOR if rng.random() < 0.6] or [Gps()]


@pytest.mark.parametrize("kind", ["ekf", "ukf"])
@seeded
@given(seed=st.integers(0, 2**32), share=st.sampled_from([0.02, 0.3, 1.0]))
def test_any_values_leave_the_output_sound(kind, seed, share):
    rng = np.random.default_rng(seed)
    drive = simulate(rover(), 60, some_sensors(rng), seed)
    for stream in drive.streams.values():
        for name in stream.fields.dtype.names:
            values = stream.fields[name]
            if values.dtype.kind == "f" and rng.random() < 0.4:
                hit = rng.random(values.shape) < share
                values[hit] = rng.choice(rng.choice(NASTY, 2), hit.sum())
    with np.errstate(all="ignore"):
        pipeline = make_pipeline(drive, {"planar": bool(seed % 2), "filter": kind})
        ticks = drive.epoch + np.arange(600) * (SECOND // 10)
        assert_sound(feed(pipeline, drive.messages(), ticks)[0])


@seeded
@given(seed=st.integers(0, 2**32))
def test_any_bytes_leave_the_output_sound(seed):
    rng = np.random.default_rng(seed)
    drive = simulate(rover(), 40, some_sensors(rng), seed)

    def corrupt(raw):
        data = np.frombuffer(raw, np.uint8).copy()
        data[rng.integers(len(data), size=rng.integers(4))] = rng.integers(256)
        return data[: rng.integers(len(data))].tobytes() if rng.random() < 0.1 else data.tobytes()

    messages = [(topic, at, corrupt(raw)) for topic, at, raw in drive.messages()]
    mounts = {f"sensors.{name}.mount": [0.0] * 6 for name in make_pipeline(drive).config.sensors}
    ticks = drive.epoch + np.arange(400) * (SECOND // 10)
    estimates, _ = feed(make_pipeline(drive, mounts), messages, ticks)
    assert len(estimates) > 350
    assert_sound(estimates)


@settings(seeded, max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_arrival_order_within_the_history_does_not_change_the_map_estimate(seed):
    rng = np.random.default_rng(seed)
    drive = simulate(rover(), 20, some_sensors(rng), seed)
    ticks = drive.epoch + np.arange(230) * (SECOND // 10)
    in_order, _ = feed(make_pipeline(drive), drive.messages(), ticks)
    for stream in drive.streams.values():
        stream.arrivals += rng.integers(2 * SECOND, size=len(stream))
    shuffled, _ = feed(make_pipeline(drive), drive.messages(), ticks)
    for name in ("position", "orientation", "pose_covariance", "twist"):
        np.testing.assert_array_equal(shuffled[name][-1], in_order[name][-1])


@pytest.mark.parametrize("start", [(0, 0), (80e3, -60e3)], ids=["at the datum", "100 km away"])
def test_a_day_brings_no_growth_and_no_decay(start):
    imu = Imu(rate=10, gyro_bias=(0.002, 0.001, -0.004))
    sensors = (imu, Wheels(rate=5, scale=1.02), Gps(rate=1, noise=0.3))
    drive = simulate(rover(start=start, hills=0.03), 24 * 3600, sensors)
    pipeline = make_pipeline(drive)
    hourly, held = [], []
    for hour in range(24):
        piece = dataclasses.replace(drive, streams={})
        for topic, stream in drive.streams.items():
            piece.streams[topic] = dataclasses.replace(stream)
            piece.streams[topic].keep(stream.seconds // 3600 == hour)
        ticks = drive.epoch + (hour * 3600 + np.arange(60, 3600, 10)) * SECOND
        if hour == 21:
            tracemalloc.start()
        estimates, _ = feed(pipeline, piece.messages(), ticks)
        held.append(tracemalloc.get_traced_memory()[0])
        assert_sound(estimates)
        error = estimates["position"] - drive.truth(estimates["stamp"]).position
        hourly.append(np.sqrt(np.mean(error**2, axis=0)))
    tracemalloc.stop()
    assert held[-1] - held[-2] < 50_000
    assert np.max(hourly) < 0.3
    assert np.mean(hourly[-4:]) < 1.1 * np.mean(hourly[:4])
    biases = [pipeline.estimator.calibration()[f"imu.accel_bias_{axis}"][0] for axis in "xy"]
    assert np.abs(biases).max() < 0.03  # a vertical that is 0.9° off would put 0.15 here


@pytest.mark.parametrize("rate", [1, 1000])
def test_one_default_serves_slow_and_fast_sensors(rate):
    sensors = (Imu(rate=rate), Wheels(rate=min(rate, 200)), Gps(rate=min(rate, 10)))
    run = fuse(simulate(rover(heading=1), 100, sensors))
    assert run.rmse(30) < 1.0
    assert np.mean(run.nees[300:] < 5.991) > 0.9


def test_set_pose_and_reset_never_move_odom():
    drive = simulate(Motion(ramps((1, 0), (3, 1))), 30, (Imu(), Wheels()))
    messages, pipeline = drive.messages(), make_pipeline(drive)
    thirds = [[m for m in messages if (m[1] - drive.epoch) // (10 * SECOND) == k] for k in range(3)]
    ends = []
    for third, act in zip(thirds, ("none", "set_pose", "reset"), strict=True):
        if act == "set_pose":
            pipeline.estimator.set_pose((100, 50, 0), np.pi / 2, (1, 1, 1, 0.01))
        elif act == "reset":
            pipeline.estimator.reset()
        ends.append(feed(pipeline, third, np.unique([m[1] for m in third]))[0][-1])
    np.testing.assert_allclose(ends[1]["position"][:2], (100, 60), atol=0.2)
    np.testing.assert_allclose(ends[2]["position"][:2], (10, 0), atol=0.3)
    np.testing.assert_allclose(ends[2]["odom_position"][:2], (28, 0), atol=0.3)


def test_a_given_heading_is_kept_when_fixes_begin():
    run = fuse(simulate(rover(heading=0.7), 20), {"initial_pose.yaw": 0.7})
    assert run.yaw_sigma.max() < 7
    assert run.yaw_error.max() < 10
