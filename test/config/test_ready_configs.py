"""Each ready config, on a drive of the robot that it is for."""

from pathlib import Path

import numpy as np
import pymap3d
import pytest
from driving import during, fuse

from kf_fusion.config import load, to_parameters
from kf_fusion.sim import motion, quaternions
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.sensors import Gps, Heading, Imu, Wheels

CONFIGS = Path(__file__).parents[2] / "config"
IMU = Imu(
    gyro_bias=(0.002, -0.003, 0.005),
    accel_bias=(0.05, -0.04, 0.08),
    orientation=0.7,
    mount=(0.1, 0.0, 0.2, 0.0, 0.0, 1.57),
)
WHEELS = Wheels(scale=1.02, turn_scale=1.1, drift=0.005)
ANTENNA = (-0.3, 0.2, 0.8, 0.0, 0.0, 0.0)
INSIDE_95 = 5.99  # chi-square, two degrees of freedom


def run_with(name, drive):
    """The file alone says which topics are read; the test adds only the truth's datum."""
    parameters = to_parameters(load(CONFIGS / f"{name}.yaml"))
    topics = {key: f"/{value}" for key, value in parameters.items() if key.endswith(".topic")}
    assert set(topics.values()) == set(drive.streams)
    guessed = {f"sensors.gps/heading.{key}": None for key in ("type", "topic")}
    run = fuse(drive, guessed | parameters | topics)
    assert all(not run.problems(sensor) for sensor in run.pipeline.config.sensors)
    return run


def raw_gps_error(drive):
    fixes = drive.streams["/gps/fix"]
    place = (fixes.fields[name] for name in ("latitude", "longitude", "altitude"))
    east, north, _ = pymap3d.geodetic2enu(*place, *drive.datum)
    truth = drive.truth(fixes.stamps)
    antenna = truth.position + quaternions.rotate(truth.quaternion, np.array(ANTENNA[:3]))
    return np.sqrt(np.mean((east - antenna[:, 0]) ** 2 + (north - antenna[:, 1]) ** 2))


def lose_gps(drive, start, end):
    fixes = drive.streams["/gps/fix"]
    fixes.keep(~during(fixes, start, end))


def test_indoor_drifts_far_less_than_its_wheels():
    drive = simulate(motion.rover(), 150.0, (IMU, WHEELS))
    run = run_with("indoor", drive)
    wheels = drive.streams["/wheel/odom"]
    wheels_error = wheels.fields["position"] - drive.truth(wheels.stamps).position
    odom_error = run.estimates["odom_position"] - run.truth.position
    assert np.linalg.norm(odom_error, axis=1).max() < 0.1 * np.hypot(*wheels_error.T[:2]).max()
    assert run.yaw_error.max() < 2.0
    assert not run.position[:, 2].any()
    assert not run.pipeline.config.publish_map_tf


def test_outdoor_beats_its_gps_through_an_outage():
    gps = Gps(noise=1.0, slow_noise=0.5, delay=0.1, mount=ANTENNA)
    drive = simulate(motion.rover(heading=2.0, hills=0.08), 150.0, (IMU, WHEELS, gps))
    lose_gps(drive, 80.0, 110.0)
    run = run_with("outdoor", drive)
    assert run.rmse() < 0.6 * raw_gps_error(drive)
    assert run.yaw_error[run.at(30.0) :].max() < 4.0
    assert np.mean(run.nees < INSIDE_95) > 0.85
    assert run.largest_odom_step() < 0.02


def test_rtk_holds_centimetres_and_knows_its_heading_at_rest():
    gps = Gps(noise=0.015, rate=10.0, delay=0.1, mount=ANTENNA)
    heading = Heading(topic="/gps/heading", mount=(0.0, 0.0, 0.8, 0.0, 0.0, -1.57))
    drive = simulate(motion.rover(heading=2.0, hills=0.08), 100.0, (IMU, WHEELS, gps, heading))
    run = run_with("rtk", drive)
    assert run.yaw_error[run.at(motion.PARKED_SECONDS - 0.5) :].max() < 1.0
    assert run.rmse() < raw_gps_error(drive) < 0.03
    assert np.mean(run.nees < INSIDE_95) > 0.85


@pytest.mark.parametrize("turn_scale", [0.0, 1.3], ids=["no turn rate", "a wrong turn rate"])
def test_car_stays_within_two_metres_through_a_tunnel(turn_scale):
    wheels = Wheels(scale=1.02, speed_noise=0.05, turn_scale=turn_scale)
    gps = Gps(noise=1.0, slow_noise=0.5, rate=10.0, delay=0.1, mount=ANTENNA)
    drive = simulate(motion.car(heading=2.0, hills=0.04), 120.0, (IMU, wheels, gps))
    lose_gps(drive, 70.0, 85.0)
    run = run_with("car", drive)
    assert run.rmse() < 0.6 * raw_gps_error(drive)
    assert run.error[run.at(70.0) : run.at(85.0)].max() < 2.0
    assert np.mean(run.nees < INSIDE_95) > 0.85
