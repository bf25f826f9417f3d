"""Each sensor against the truth, worked out again with scipy's rotations and pymap3d."""

import numpy as np
import pymap3d
import pytest
from scipy.spatial.transform import Rotation

from kf_fusion.sim.drive import DATUM, simulate
from kf_fusion.sim.motion import Motion, car, rover
from kf_fusion.sim.sensors import Gps, Heading, Imu, Pose, Twist, Wheels

MOUNT = (0.5, -0.2, 1.0, 0.3, -0.4, 2.0)
FAR_AND_HILLY = car(heading=1.0, start=(80e3, 60e3), hills=0.05)


def record(sensor, motion=FAR_AND_HILLY, duration=60.0):
    drive = simulate(motion, duration, [sensor])
    return drive, drive.streams[sensor.topic]


def mounted_pose(drive, stamps):
    truth = drive.truth(stamps)
    body = Rotation.from_quat(truth.quaternion)
    return truth.position + body.apply(MOUNT[:3]), body * Rotation.from_euler("xyz", MOUNT[3:])


def map_from_local(position):
    latitude, longitude, _ = pymap3d.enu2geodetic(*position.T, *DATUM)
    axes = [pymap3d.enu2uvw(*axis, latitude, longitude) for axis in np.eye(3)]
    columns = [np.column_stack(pymap3d.uvw2enu(*axis, *DATUM[:2])) for axis in axes]
    return Rotation.from_matrix(np.stack(columns, axis=-1))


def fix_positions(fields):
    return np.column_stack(
        pymap3d.geodetic2enu(fields["latitude"], fields["longitude"], fields["altitude"], *DATUM)
    )


def test_a_mounted_imu_feels_the_motion_of_its_own_point():
    drive, imu = record(
        Imu(mount=MOUNT, gyro_noise=0, accel_noise=0, orientation=0.5, orientation_noise=0)
    )
    nudge = 0.02
    (before, turn_from), (now, attitude), (after, turn_to) = (
        mounted_pose(drive, imu.stamps + round(shift * 1e9)) for shift in (-nudge, 0, nudge)
    )
    local = map_from_local(now)
    force = (after - 2 * now + before) / nudge**2 + local.apply([0.0, 0.0, 9.80665])
    rate = (turn_from.inv() * turn_to).as_rotvec() / (2 * nudge)
    np.testing.assert_allclose(
        imu.fields["linear_acceleration"], attitude.inv().apply(force), atol=1e-3
    )
    np.testing.assert_allclose(imu.fields["angular_velocity"], rate, atol=2e-5)
    expected = Rotation.from_euler("z", 0.5) * local.inv() * attitude
    assert (expected.inv() * Rotation.from_quat(imu.fields["orientation"])).magnitude().max() < 1e-6


def test_a_parked_imu_reads_gravity_bias_and_its_stated_noise():
    _, imu = record(Imu(gyro_bias=(0, 0, 0.01), accel_bias=(0.1, 0, 0)), Motion())
    for name, mean in (
        ("angular_velocity", (0, 0, 0.01)),
        ("linear_acceleration", (0.1, 0, 9.80665)),
    ):
        sigma = np.sqrt(imu.fields[f"{name}_covariance"][0, ::4])
        np.testing.assert_allclose(imu.fields[name].std(axis=0), sigma, rtol=0.05)
        np.testing.assert_allclose(imu.fields[name].mean(axis=0), mean, atol=0.05 * sigma[0])
    assert (imu.fields["orientation_covariance"][:, 0] == -1).all()


def test_perfect_wheels_retrace_the_path():
    drive, wheels = record(Wheels(speed_noise=0, turn_noise=0), rover())
    truth = drive.truth(wheels.stamps)
    np.testing.assert_allclose(wheels.fields["position"], truth.position, atol=1e-3)


def test_wheels_are_silent_when_parked_and_never_report_side_slip():
    _, wheels = record(Wheels(), rover())
    parked = (wheels.seconds <= 3.0) | ((wheels.seconds >= 49.0) & (wheels.seconds <= 53.0))
    assert not wheels.fields["linear"][parked].any()
    assert not wheels.fields["angular"][parked].any()
    assert wheels.fields["linear"][~parked, 0].all()
    assert not wheels.fields["linear"][:, 1].any()


def test_wheel_errors_scale_and_bend_the_twist():
    sensor = Wheels(
        speed_noise=0, turn_noise=0, scale=1.05, turn_scale=1.4, drift=0.01, holonomic=True
    )
    _, wheels = record(sensor, Motion(speed=2.0, side_speed=1.0, turn_rate=0.1), duration=1.0)
    assert wheels.fields["linear"][-1] == pytest.approx([2.1, 1.05, 0.0])
    assert wheels.fields["angular"][-1] == pytest.approx([0.0, 0.0, 0.16])


def test_fixes_and_poses_are_those_of_the_mount():
    sensors = (
        Gps(noise=0, mount=MOUNT),
        Pose(position_noise=0, orientation_noise=0, mount=MOUNT, rate=5),
    )
    drive = simulate(FAR_AND_HILLY, sensors=sensors)
    fixes, poses = drive.streams.values()
    position, attitude = mounted_pose(drive, fixes.stamps)
    np.testing.assert_allclose(fix_positions(fixes.fields), position, rtol=0, atol=1e-5)
    np.testing.assert_allclose(poses.fields["position"], position, rtol=0, atol=1e-9)
    np.testing.assert_allclose(poses.fields["orientation"], attitude.as_quat(), atol=1e-9)


def test_slow_gps_error_has_its_size_and_correlation_time():
    _, fixes = record(Gps(noise=1.0, slow_noise=2.0, correlation_time=1.0), Motion(), 1000.0)
    error = fix_positions(fixes.fields)
    assert fixes.fields["position_covariance"][0, 0] == pytest.approx(5.0)
    assert np.mean(error**2) == pytest.approx(5.0, rel=0.08)
    assert np.mean(error[5:] * error[:-5]) == pytest.approx(4.0 / np.e, rel=0.15)


@pytest.mark.parametrize("world", [False, True])
def test_twist_is_the_velocity_of_the_mount(world):
    drive, twist = record(Twist(frame="radar", mount=MOUNT, speed_noise=0, world=world))
    (before, _), (now, attitude), (after, _) = (
        mounted_pose(drive, twist.stamps + shift) for shift in (-1_000_000, 0, 1_000_000)
    )
    axes = map_from_local(now) if world else attitude
    np.testing.assert_allclose(
        twist.fields["linear"], axes.inv().apply((after - before) / 2e-3), atol=1e-4
    )


def test_heading_is_the_yaw_of_the_mount():
    _, heading = record(
        Heading(noise=0, mount=(0, 0, 0, 0, 0, np.pi / 2)), Motion(heading=2.0), 1.0
    )
    angles = Rotation.from_quat(heading.fields["orientation"][0]).as_euler("xyz")
    assert angles == pytest.approx([0.0, 0.0, 2.0 + np.pi / 2 - 2 * np.pi])


def test_shifted_fixes_move_by_metres():
    drive, fixes = record(Gps(noise=0), Motion(), 2.0)
    drive.shift_fixes(fixes.seconds >= 1.0, east=60.0, north=-8.0)
    expected = np.outer(fixes.seconds >= 1.0, [60.0, -8.0])
    np.testing.assert_allclose(fix_positions(fixes.fields)[:, :2], expected, atol=1e-4)


def test_noise_depends_on_the_seed_and_not_on_other_sensors():
    def fixes(**options):
        return simulate(duration=1.0, **options).streams["/gps/fix"].serialise()

    assert fixes() == fixes(sensors=[Gps()]) != fixes(seed=1)


@pytest.mark.parametrize(
    "sensors",
    [[Gps(), Gps()], [Wheels(mount=MOUNT)], [Imu(), Imu(topic="/second", mount=MOUNT)]],
)
def test_sensors_that_contradict_each_other_are_refused(sensors):
    with pytest.raises(ValueError, match="its own"):
        simulate(sensors=sensors)
