"""Field stories about GPS and heading."""

import numpy as np
import pymap3d
import pytest
from driving import during, fuse
from scipy.spatial.transform import Rotation

from kf_fusion.fusion.records import Verdict
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import Motion, car, ramps, rover
from kf_fusion.sim.sensors import Gps, Heading, Imu, Wheels

pytestmark = pytest.mark.usefixtures("both_filters")

BIASED = Imu(gyro_bias=(0.002, -0.003, 0.004), accel_bias=(0.05, -0.05, 0.1))


@pytest.mark.parametrize("speed", [1.0, -1.0])
@pytest.mark.parametrize("parked_first", [True, False])
def test_heading_is_found_without_a_compass(speed, parked_first):
    for seed, heading in enumerate(np.radians(np.arange(0, 360, 30))):
        profile = ramps((2, 0), (4, speed)) if parked_first else speed
        sensors = (BIASED if parked_first else Imu(), Wheels(), Gps())
        run = fuse(simulate(Motion(profile, heading=heading), 20 + 3 * parked_first, sensors, seed))
        assert run.yaw_error[-1] < 5, seed
        assert run.yaw_sigma[run.at(2)] > 90
        assert np.all(run.yaw_error < 4 * run.yaw_sigma)


@pytest.mark.parametrize("yaw", ["from the spawn pose", "magnetic", "never filled in"])
def test_imu_yaw_is_not_taken_as_true(yaw):
    motion = Motion(ramps((2, 0), (4, 1)), ramps((8, 0), (10, 0.1), (14, 0)), heading=2.0)
    imu = Imu(orientation=0.25 if yaw == "magnetic" else -2.0)
    drive = simulate(motion, 23, (imu, Wheels(), Gps()))
    if yaw == "never filled in":
        drive.streams["/imu/data"].fields["orientation"] = (0, 0, 0, 1)
    assert fuse(drive).yaw_error[-1] < 5


def test_imu_yaw_holds_the_heading_once_its_offset_is_learned():
    drive = simulate(rover(), 400, (Imu(orientation=1.0), Wheels(drift=0.01), Gps()))
    drive.streams["/gps/fix"].keep(drive.streams["/gps/fix"].seconds < 100)
    run = fuse(drive, {"sensors.imu.fuse": ["yaw"]})
    assert run.calibration("imu.yaw_offset") == pytest.approx(1.0, abs=0.05)
    assert run.yaw_error[-1] < 5


@pytest.mark.parametrize("heading", [0.3, np.pi, -np.pi + 0.002, np.pi / 2])
def test_dual_antenna_aligns_a_parked_robot(heading):
    antennas = Heading(mount=(0, 0, 0, 0, 0, np.pi / 2))
    motion = Motion(turn_rate=ramps((4, 0), (6, 0.7)), heading=heading)
    run = fuse(simulate(motion, 30, (BIASED, Wheels(), Gps(), antennas)))
    assert run.yaw_error[run.at(2) :].max() < 1
    assert run.resets() == 0


@pytest.mark.parametrize(
    "datum", [(48.0, 11.9995, 0.0), (-0.0003, 30.0, 0.0), (-17.0, 179.9995, 0.0)]
)
def test_no_step_at_a_zone_edge_the_equator_or_the_date_line(datum):
    motion = Motion(ramps((1, 0), (4, 5)), heading=0.8)
    run = fuse(simulate(motion, 40, (Imu(), Wheels(), Gps(noise=0.02)), datum=datum))
    assert run.error[run.at(5) :].max() < 0.1


@pytest.mark.parametrize(
    "fault",
    [{"status": -1, "latitude": 10.0}, {"latitude": np.nan}, {"latitude": 0, "longitude": 0}],
)
def test_a_non_fix_is_ignored_and_never_the_datum(fault):
    drive = simulate(rover(), 30, (Imu(), Wheels(), Gps(noise=0.02)))
    for name, value in fault.items():
        drive.streams["/gps/fix"].fields[name][[0, 1, 60, 61]] = value
    run = fuse(drive, {"datum": None})
    assert np.linalg.norm(pymap3d.geodetic2enu(*run.pipeline.datum, *drive.datum)) < 0.2
    assert run.error[run.at(5) :].max() < 0.2


@pytest.mark.parametrize("motion", [rover, car])
@pytest.mark.parametrize(("jump", "seconds"), [(60, 8), (15, 10), (500, 3)])
def test_a_jump_in_the_fixes_is_ridden_out(motion, jump, seconds):
    drive = simulate(motion(), 100, (BIASED, Wheels(), Gps()))
    drive.shift_fixes(during(drive.streams["/gps/fix"], 70, 70 + seconds), 0.6 * jump, -0.8 * jump)
    run = fuse(drive)
    assert run.error[run.at(60) :].max() < 3
    assert run.resets() == 0


@pytest.mark.parametrize("motion", [rover, car])
@pytest.mark.parametrize("noise", [0.02, 1.0, 2.0])
def test_a_confident_wrong_estimate_is_reset_once(motion, noise):
    drive = simulate(motion(), 110, (BIASED, Wheels(), Gps(noise=noise)))
    drive.shift_fixes(during(drive.streams["/gps/fix"], 0, 70), 30, 0)
    run = fuse(drive)
    assert run.error[run.at(69)] > 27
    assert run.error[run.at(90) :].max() < 3
    assert run.resets() == 1
    assert "reset" in run.problems("gps")
    assert run.largest_odom_step() < 0.03


@pytest.mark.parametrize("motion", [rover, car])
@pytest.mark.parametrize("false_for", [5, 20])
def test_false_fixes_after_a_long_outage_do_not_capture_it(motion, false_for):
    drive = simulate(motion(), 600, (BIASED, Wheels(scale=1.02), Gps()))
    fixes = drive.streams["/gps/fix"]
    drive.shift_fixes(during(fixes, 520, 520 + false_for), 700, 0)
    fixes.keep(~during(fixes, 60, 520))
    run = fuse(drive)
    assert run.error[run.at(550 + false_for) :].max() < 5


@pytest.mark.parametrize("motion", [rover, car])
@pytest.mark.parametrize("kind", ["offset", "frozen", "scattered"])
def test_false_fixes_at_start_up_do_not_capture_it(motion, kind):
    drive = simulate(motion(heading=2), 80, (BIASED, Wheels(), Gps()))
    fixes = drive.streams["/gps/fix"]
    false = during(fixes, 0, 20)
    if kind == "frozen":
        for name in ("latitude", "longitude"):
            fixes.fields[name][false] = fixes.fields[name][0]
    scatter = np.random.default_rng(0).normal(size=(2, false.sum())) * 50 * (kind == "scattered")
    drive.shift_fixes(false, 700 + scatter[0], scatter[1])
    run = fuse(drive)
    assert run.error[run.at(50) :].max() < 5


def test_a_wrong_initial_heading_is_given_up():
    run = fuse(
        simulate(rover(heading=2.5), 80), {"initial_pose.yaw": 0, "initial_pose.yaw_sigma": 0.01}
    )
    assert run.error[run.at(60) :].max() < 2
    assert run.yaw_error[-1] < 5


@pytest.mark.parametrize("motion", [rover, car])
@pytest.mark.parametrize("lasting", [False, True])
def test_weight_follows_the_stated_sigma(motion, lasting):
    drive = simulate(motion(), 180, (BIASED, Wheels(), Gps(noise=0.02)))
    fixes = drive.streams["/gps/fix"]
    floating = during(fixes, 60, 120)
    errors = np.random.default_rng(0).normal(size=(2, 1 if lasting else floating.sum())) * 0.5
    drive.shift_fixes(floating, *errors)
    fixes.fields["position_covariance"][floating] *= (0.5 / 0.02) ** 2
    run = fuse(drive)
    assert run.count("gps", "position", Verdict.REJECTED) < 0.02 * len(fixes)
    assert run.sigma[run.at(59)] < 0.05 < 0.1 < run.sigma[run.at(119)]
    assert run.sigma[run.at(122)] < 0.06
    assert run.error[run.at(122) :].max() < 0.1
    assert np.mean(run.nees[run.at(20) :] < 5.991) > 0.9


def test_a_ned_imu_declared_so_agrees_with_an_enu_one():
    def run(mount, world):
        imu = Imu(gyro_noise=0, accel_noise=0, orientation=0.0, orientation_noise=0, mount=mount)
        drive = simulate(rover(heading=1, hills=0.1), 40, (imu, Wheels()))
        fields = drive.streams["/imu/data"].fields
        if world == "ned":
            to_ned = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
            fields["orientation"] = (
                to_ned * Rotation.from_quat(fields["orientation"].copy())
            ).as_quat()
        true_yaw = {"type": "heading", "topic": "/imu/data", "world": world}
        pipeline_settings = {f"sensors.north.{key}": value for key, value in true_yaw.items()}
        return fuse(drive, pipeline_settings | {"sensors.imu.world": world})

    enu, ned = run((0,) * 6, "enu"), run((0, 0, 0, np.pi, 0, 0), "ned")
    turns = [Rotation.from_quat(r.estimates["orientation"].copy()) for r in (enu, ned)]
    assert np.degrees((turns[0].inv() * turns[1]).magnitude()).max() < 0.1
    assert ned.yaw_error.max() < 0.5
