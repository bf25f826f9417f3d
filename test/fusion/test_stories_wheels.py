"""Field stories about mounts, wheels and sensors that stop."""

from dataclasses import replace

import numpy as np
import pytest
from driving import assert_sound, during, feed, fuse, make_pipeline, wrap
from scipy.spatial.transform import Rotation

from kf_fusion.fusion.records import Verdict
from kf_fusion.offline.replay.tables import yaw_of
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import Motion, car, ramps, rover
from kf_fusion.sim.sensors import Gps, Imu, Pose, Wheels

pytestmark = pytest.mark.usefixtures("both_filters")

EXACT_WHEELS = Wheels(speed_noise=0, turn_noise=0)
SPIN = Motion(turn_rate=ramps((2, 0), (4, 1.0)), heading=1.0)


@pytest.mark.filterwarnings("ignore:Gimbal lock")
def test_all_right_angle_imu_mounts_give_one_trajectory():
    def trajectory(turn):
        bracket = Rotation.from_euler("xyz", (0.3, -0.2, 1.0))
        mount = (0.2, 0.1, 0.3, *turn.as_euler("xyz"))
        imu = Imu(gyro_noise=0, accel_noise=0, orientation=0.4, orientation_noise=0, mount=mount)
        drive = simulate(rover(hills=0.05), 30, (imu, EXACT_WHEELS))
        rest = (*bracket.inv().apply((0.1, 0.1, 0.3)), *(bracket.inv() * turn).as_euler("xyz"))
        drive.transforms[:] = [
            ("bracket", "imu_link", rest),
            ("base_link", "bracket", (0.1, 0, 0, 0.3, -0.2, 1.0)),
        ]
        return fuse(drive)

    upright = trajectory(Rotation.identity())
    assert upright.error.max() < 0.1
    for turn in Rotation.create_group("O"):
        np.testing.assert_allclose(trajectory(turn).position, upright.position, atol=1e-3)


def test_the_base_stays_put_while_its_antenna_circles():
    gps = Gps(noise=0.02, mount=(0.5, 0.2, 1.0, 0, 0, 0))
    run = fuse(simulate(SPIN, 40, (Imu(), Wheels(), gps)))
    assert run.error[run.at(8) :].max() < 0.05  # once half a turn has shown where the base is
    assert np.all(run.error < 3 * run.sigma)


def test_odometry_from_a_turned_and_offset_sensor():
    sensor = replace(EXACT_WHEELS, frame="flow", mount=(0.3, 0, 0, 0, 0, np.pi / 2), holonomic=True)
    straight = Motion(ramps((1, 0), (2, 1), (11, 1), (12, 0)))
    np.testing.assert_allclose(
        fuse(simulate(straight, 14, (sensor,))).position[-1], (10, 0, 0), atol=0.01
    )
    spinning = fuse(simulate(SPIN, 20, (sensor,)))
    assert np.abs(spinning.estimates["twist"][50:, :2].mean(axis=0)).max() < 0.01
    assert spinning.error.max() < 0.1


def test_a_missing_mount_is_named_and_an_imu_is_not_fused_without_one():
    drive = simulate(rover(), 30)
    drive.transforms.clear()
    run = fuse(drive)
    assert run.count("imu", "angular_velocity", Verdict.FUSED) == 0
    assert "not fused; publish one, or set sensors.imu.mount" in run.problems("imu", 1)["no_mount"]
    assert "taken to be at base_link" in run.problems("gps", 1)["no_mount"]
    assert run.error[-1] < 1.5
    assert not fuse(drive, {"sensors.imu.mount": [0.0] * 6}).problems("imu")


def test_static_transforms_may_come_late():
    drive = simulate(rover(), 30, (Imu(mount=(0, 0, 0, np.pi, 0, 0)), Wheels(turn_scale=1.3)))
    transforms, messages = drive.static_transforms(), drive.messages()
    drive.transforms.clear()
    pipeline = make_pipeline(drive)
    feed(pipeline, messages[:150], [messages[149][1]])
    pipeline.add_static_transforms(transforms)
    (end,), _ = feed(pipeline, messages[150:], [messages[-1][1]])
    assert np.linalg.norm(end["position"] - drive.truth(np.array([end["stamp"]])).position) < 0.5


@pytest.mark.parametrize("wheels", [Wheels(drift=np.radians(20) / 50), Wheels(turn_scale=1.4)])
def test_the_gyro_wins_over_wheel_heading(wheels):
    run = fuse(simulate(rover(), 50, (Imu(gyro_bias=(0, 0, 0.003)), wheels)))
    assert run.yaw_error.max() < 2
    assert np.abs(run.estimates["twist"][:, 1]).max() < 0.03


@pytest.mark.parametrize("wheel_noise", [0.0, 0.01])
@pytest.mark.parametrize("axes", [None, ["vx"]])
def test_a_parked_robot_does_not_turn(wheel_noise, axes):
    drive = simulate(Motion(), 600, (Imu(gyro_bias=(0.01, 0.01, 0.01)), Wheels()))
    fields, rng = drive.streams["/wheel/odom"].fields, np.random.default_rng(0)
    fields["linear"][:, 0], fields["angular"][:, 2] = (
        rng.normal(size=(2, len(fields))) * wheel_noise
    )
    run = fuse(drive, {"sensors.wheels.fuse": axes})
    assert run.yaw_error.max() < 0.5
    assert np.degrees(np.abs(yaw_of(run.estimates["odom_orientation"]))).max() < 0.5
    assert run.error.max() < 0.05


@pytest.mark.parametrize("noise", [0.002, 0.02])
def test_a_crawl_is_not_frozen(noise):
    crawl = Motion(ramps((5, 0), (6, 0.02)))
    run = fuse(simulate(crawl, 105.5, (Imu(), Wheels(speed_noise=noise))))
    assert run.position[-1, 0] == pytest.approx(2.0, rel=0.05)


def test_turning_on_the_spot_is_not_taken_for_gyro_bias():
    slow = Motion(turn_rate=ramps((5, 0), (6, 0.03)))
    run = fuse(simulate(slow, 60, (Imu(), Wheels())), {"sensors.wheels.fuse": ["vx"]})
    assert run.yaw_error.max() < 3


@pytest.mark.parametrize("motion", [rover, car])
@pytest.mark.parametrize("scale", [0.95, 1.05])
def test_tyre_size_is_learned_before_an_outage(motion, scale):
    drive = simulate(motion(), 240, (Imu(gyro_bias=(0, 0, 0.005)), Wheels(scale=scale), Gps()))
    drive.streams["/gps/fix"].keep(drive.streams["/gps/fix"].seconds < 180)
    run = fuse(drive)
    blind = np.linalg.norm(np.diff(run.truth.position[run.at(180) :], axis=0), axis=1).sum()
    assert run.error[-1] < 0.02 * blind


@pytest.mark.parametrize("gps", [(), (Gps(),)], ids=["imu", "imu and gps"])
@pytest.mark.parametrize("spin_up", [0.02, 0.5])
def test_spinning_wheels_are_outvoted(gps, spin_up):
    drive = simulate(rover(), 90, (Imu(), Wheels(), *gps))
    wheels = drive.streams["/wheel/odom"]
    spin = ramps((70, 0), (70 + spin_up, 2), (73, 2), (73 + spin_up, 0))
    wheels.fields["linear"][:, 0] += spin(wheels.seconds)
    run = fuse(drive)
    assert run.error[run.at(65) :].max() < 1.0  # of the 6 m that the wheels claim
    assert run.count("wheels", "velocity", Verdict.REJECTED) < 4 * 50


@pytest.mark.parametrize("seconds", [2, 30])
def test_unsigned_speed_in_reverse_is_outvoted(seconds):
    back = 43 + seconds
    motion = Motion(
        ramps((2, 0), (4, 1), (38, 1), (40, 0), (41, 0), (43, -1), (back, -1), (back + 3, 1))
    )
    drive = simulate(motion, 100)
    fields = drive.streams["/wheel/odom"].fields
    fields["linear"] = np.abs(fields["linear"])
    run = fuse(drive)
    assert run.error[run.at(30) :].max() < 2
    assert run.yaw_error[run.at(30) :].max() < 10


def test_wheels_that_stay_wrong_are_stopped_and_let_back_in():
    drive = simulate(rover(), 140)
    wheels = drive.streams["/wheel/odom"]
    wheels.fields["linear"][during(wheels, 60, 90), 0] = 4.0
    run = fuse(drive)
    assert run.error[run.at(30) :].max() < 2
    assert "stopped" in run.problems("wheels", until=80)
    assert run.count("wheels", "velocity", Verdict.FUSED) > 108 * 50


def test_a_holonomic_base_is_followed_sideways():
    crab = Motion(
        side_speed=ramps((2, 0), (4, 0.5), (20, 0.5), (22, 0)), speed=ramps((8, 0), (9, 0.3))
    )
    run = fuse(simulate(crab, 30, (Imu(), Wheels(holonomic=True))))
    assert run.error.max() < 0.2


@pytest.mark.parametrize("sensor", ["imu", "wheels"])
def test_fusion_goes_on_when_a_sensor_stops(sensor):
    def run(stop):
        drive = simulate(rover(hills=0.03), 200, (Imu(), Wheels(turn_scale=1.1), Gps()))
        stream = drive.streams["/imu/data" if sensor == "imu" else "/wheel/odom"]
        stream.keep(during(stream, 0, stop))
        return fuse(drive)

    stopped, whole = run(70), run(999)
    assert_sound(stopped.estimates)
    assert stopped.rmse(70) < 1.0
    assert np.mean(stopped.nees[700:] < 5.991) > 0.9
    assert stopped.sigma[700:].mean() > whole.sigma[700:].mean()
    assert "going on without it" in stopped.problems(sensor, until=75)["silent"]


def test_odometry_that_fills_only_its_pose():
    drive = simulate(rover(), 60, (Imu(), Wheels()))
    fields = drive.streams["/wheel/odom"].fields
    fields["linear"] = fields["angular"] = fields["twist_covariance"] = 0
    assert fuse(drive).error.max() < 0.5


def test_poses_with_their_own_origin_are_fused_as_steps():
    slam = Pose(position_noise=0.002, orientation_noise=0.001)
    run = fuse(
        simulate(rover(heading=2, start=(30, 40)), 45, (Imu(), slam)),
        {"sensors.pose.differential": True},
    )
    expected = Rotation.from_euler("z", -2).apply(run.truth.position - (30, 40, 0))
    assert np.linalg.norm((run.position - expected)[:, :2], axis=1).max() < 0.5
    assert np.degrees(np.abs(wrap(run.yaw - run.truth.yaw + 2))).max() < 2
