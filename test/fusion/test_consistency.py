"""Monte Carlo runs: the published covariance must match the errors that are made."""

import numpy as np
import pytest
from driving import assert_sound, during, fuse

from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import car, rover
from kf_fusion.sim.sensors import Gps, Imu, Pose, Twist, Wheels

CHI2_95 = 5.991


def robot(seed, gps):
    rng = np.random.default_rng(seed)
    imu = Imu(rate=50, gyro_bias=rng.normal(size=3) * 0.005, accel_bias=rng.normal(size=3) * 0.1)
    wheels = Wheels(rate=20, scale=rng.normal(1, 0.03), turn_scale=rng.normal(1, 0.1))
    return imu, wheels, gps


@pytest.mark.parametrize("motion", [rover, car])
@pytest.mark.parametrize(
    ("gps", "least_nees"),
    [
        (Gps(noise=0.3, slow_noise=2.0, correlation_time=60), 1.3),
        # White noise cannot be told from white noise on top of a small constant error.
        (Gps(noise=1.0), 0.2),
        (Gps(noise=0.02), 0.4),
    ],
    ids=["slow", "white", "rtk"],
)
def test_covariance_matches_errors(motion, gps, least_nees):
    runs = [
        fuse(simulate(motion(heading=seed, hills=0.05), 120, robot(seed, gps), seed), rate=1)
        for seed in range(50 if gps.slow_noise else 10)
    ]
    nees = np.array([run.nees[30:] for run in runs])
    assert np.mean(nees < CHI2_95) >= 0.9
    assert least_nees < nees.mean() < 2.8  # 2 is exact
    yaw_nees = np.mean([(run.yaw_error / run.yaw_sigma)[60:] ** 2 for run in runs])
    assert 0.05 < yaw_nees < 1.5


@pytest.mark.parametrize("motion", [rover, car])
@pytest.mark.usefixtures("both_filters")
def test_covariance_holds_through_an_outage(motion):
    ends = []
    for seed in range(20):
        drive = simulate(motion(heading=seed), 105, robot(seed, Gps(noise=0.5)), seed)
        drive.streams["/gps/fix"].keep(~during(drive.streams["/gps/fix"], 60, 999))
        ends.append(fuse(drive, rate=1).nees[-1])
    assert 0.2 < np.mean(ends) < 2.8


SETS = {
    "gps": (Gps(),),
    "imu, gps": (Imu(), Gps()),
    "wheels, gps": (Wheels(), Gps()),
    "twist, gps": (Twist(), Gps()),
    "gps velocity, gps": (Twist(world=True), Gps()),
    "imu, gps velocity, gps": (Imu(), Twist(world=True), Gps()),
    "pose": (Pose(),),
    "imu, wheels, pose": (Imu(), Wheels(), Pose(mount=(0, 0, 0, 0, 0, 0))),
    "two of each": (
        *(Imu(), Wheels(), Gps()),
        Imu(topic="/imu2", frame="imu2", rate=30, mount=(0.3, 0.1, 0.2, 3.1, 0, 1)),
        Wheels(topic="/wheels2", scale=1.03),
        Gps(topic="/gps2", frame="gps2", mount=(-1, 0, 1, 0, 0, 0)),
    ),
}
EXTRA = {"/imu2": "imu", "/wheels2": "odometry", "/gps2": "gps"}


@pytest.mark.parametrize("motion", [rover, car])
@pytest.mark.parametrize("name", SETS)
def test_any_set_of_sensors_beats_raw_fixes(name, motion):
    drive = simulate(motion(heading=2.0, hills=0.03), 180, SETS[name], seed=3)
    settings = {f"sensors{t.replace('/', '.')}.type": EXTRA[t] for t in EXTRA if t in drive.streams}
    if "gps velocity" in name:
        settings["sensors.twist.twist_frame"] = "world"
    run = fuse(drive, settings)
    assert_sound(run.estimates)
    assert run.rmse() < (0.07 if "pose" in name else 1.41)
    assert np.mean(run.nees[100:] < CHI2_95) > 0.85
    assert np.median(run.yaw_error[300:]) < (20 if name == "gps" else 5)
    assert run.resets() == 0


@pytest.mark.parametrize("sensors", [(Wheels(),), (Imu(gyro_bias=(0, 0, 0.01)), Wheels())])
def test_dead_reckoning_starts_at_the_origin_and_keeps_its_scale(sensors):
    run = fuse(simulate(rover(), 300, sensors))
    assert run.error[0] < 0.01
    assert run.error.max() < 0.01 * 300
    assert abs(run.calibration("wheels.speed_scale")) < 0.01
    assert np.all(run.nees < CHI2_95)
    np.testing.assert_allclose(run.estimates["odom_position"][-1], run.position[-1], atol=2.0)


def test_calibration_is_learned():
    imu = Imu(gyro_bias=(0.01, -0.02, 0.015), accel_bias=(0.0, 0.0, 0.2))
    wheels = Wheels(scale=1.04, turn_scale=1.3)
    run = fuse(simulate(rover(heading=1, hills=0.05), 300, (imu, wheels, Gps())))
    for axis, bias in zip("xyz", imu.gyro_bias, strict=True):
        assert run.calibration(f"imu.gyro_bias_{axis}") == pytest.approx(bias, abs=3e-4)
    assert run.calibration("imu.accel_bias_z") == pytest.approx(0.2, abs=0.02)
    assert run.calibration("wheels.speed_scale") == pytest.approx(0.04, abs=0.01)
    assert run.calibration("wheels.turn_scale") == pytest.approx(0.3, abs=0.02)


def test_planar_mode_publishes_a_level_pose():
    run = fuse(simulate(rover(hills=0.1), 60), {"planar": True})
    assert_sound(run.estimates)
    assert not run.position[:, 2].any()
    assert not run.estimates["orientation"][:, :2].any()
    assert not run.estimates["twist"][:, 2:5].any()
    assert run.rmse() < 0.7


def test_initial_pose_and_process_noise_are_used():
    drive = simulate(rover(heading=2.0, start=(5.0, -7.0)), 30, (Imu(), Wheels()))
    start = {"initial_pose.position": [5.0, -7.0, 0.0], "initial_pose.yaw": 2.0}
    run = fuse(drive, start | {"initial_pose.position_sigma": 0.5, "initial_pose.yaw_sigma": 0.01})
    assert run.error.max() < 0.3
    assert run.sigma[0] == pytest.approx(0.5 * np.sqrt(2), rel=0.01)
    assert fuse(drive, start | {"process_noise.slip": 1.0}).sigma[-1] > 2 * run.sigma[-1]


def test_axes_are_chosen_by_name():
    drive = simulate(rover(), 30, (Imu(), Wheels()))
    drive.streams["/wheel/odom"].fields["angular"] *= -1
    assert fuse(drive, {"sensors.wheels.fuse": ["vx"]}).error.max() < 0.3
    assert fuse(drive, {"sensors.imu.fuse": ["ax", "ay"]}).error.max() > 5.0
