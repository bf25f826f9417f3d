"""Each fault is found, alone; its fix clears it and gives a sound replay."""

import json
import textwrap

import numpy as np
import pytest
from offline.bags import CONFIG, TF, rows_of, write
from recordings import SHARED, needs_recordings
from transforms3d.euler import euler2mat

from kf_fusion import cli
from kf_fusion.sim import cdr, quaternions
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import Motion, car, rover
from kf_fusion.sim.sensors import Gps, Imu, Wheels

IMU, WHEELS, GPS = "/imu/data", "/wheel/odom", "/gps/fix"
GYRO, FORCE = "angular_velocity", "linear_acceleration"
ROVER = rover(heading=1.0)


def drive_of(motion=ROVER, seed=0, duration=90.0, gps_noise=0.5, **imu):
    biases = {"gyro_bias": (0.002, -0.003, 0.005), "accel_bias": (0.05, -0.04, 0.08)}
    holonomic = bool(motion.side_speed)
    fitted = Imu(rate=25.0, **biases, **imu), Wheels(rate=10.0, scale=1.02, holonomic=holonomic)
    return simulate(motion, duration, (*fitted, Gps(noise=gps_noise, delay=0.1)), seed)


def with_fixes(config, findings):
    lines = dict.fromkeys(line for finding in findings for line in finding["fix"].splitlines())
    return config + textwrap.indent("\n".join(lines), "    ") + "\n"


@pytest.fixture
def check(tmp_path, capsys):
    def run(bag, config=None):
        options = []
        if config:
            (tmp_path / "checked.yaml").write_text(config)
            options = ["--config", str(tmp_path / "checked.yaml")]
        code = cli.main(["check", str(bag), "--json", *options])
        printed = capsys.readouterr()
        assert printed.err == ""
        findings = json.loads(printed.out)["findings"]
        assert code == bool(findings)
        return findings

    return run


def named(findings):
    return {(finding["topic"], finding["kind"]) for finding in findings}


def scaled(topic, field, factor):
    def inject(drive):
        drive.streams[topic].fields[field] *= factor

    return inject


def shifted(topic, seconds, late=False):
    def inject(drive):
        drive.streams[topic].stamps += round(seconds * 1e9)
        drive.streams[topic].arrivals += round(seconds * 1e9) * late

    return inject


def in_units(field, factor):
    return both(scaled(IMU, field, factor), scaled(IMU, f"{field}_covariance", factor**2))


def both(*faults):
    return lambda drive: [fault(drive) for fault in faults]


def zero_stamps(drive):
    drive.streams[IMU].stamps[:] = 0


def world_twist(drive):
    fields = drive.streams[WHEELS].fields
    fields["linear"] = quaternions.rotate(fields["orientation"], fields["linear"])


def late_fixes(drive):
    drive.streams[GPS].arrivals += 3 * 10**9


def mounted(*angles):
    def inject(drive):
        drive.transforms[0] = ("base_link", "imu_link", (0.0, 0.0, 0.0, *angles))

    return inject


FAULTS = {
    "g": (in_units(FORCE, 1 / 9.80665), IMU, "accel_units"),
    "milli-g": (in_units(FORCE, 1000 / 9.80665), IMU, "accel_units"),
    "deg/s": (in_units(GYRO, 57.29578), IMU, "gyro_units"),
    "flipped gyro": (scaled(IMU, GYRO, [1, 1, -1]), IMU, "gyro_sign"),
    "both": (in_units(GYRO, -57.29578), IMU, "gyro_units gyro_sign"),
    "gravity down": (scaled(IMU, FORCE, -1), IMU, "gravity_direction"),
    "only z down": (scaled(IMU, FORCE, [1, 1, -1]), IMU, "gravity_direction"),
    "mirrored": (scaled(IMU, FORCE, [1, -1, 1]), IMU, "accel_sign"),
    "no gravity": (scaled(IMU, FORCE, [1, 1, 0]), IMU, "no_gravity"),
    "upside down": (mounted(np.pi, 0, 0), IMU, "gravity_direction gyro_sign"),
    "yawed": (mounted(0, 0, np.pi / 2), IMU, "wrong_mount"),
    "no mount": (lambda drive: drive.transforms.pop(0), IMU, "missing_transform"),
    "world twist": (world_twist, WHEELS, "twist_frame"),
    "km/h": (scaled(WHEELS, "linear", 3.6), WHEELS, "speed_units"),
    "backwards": (scaled(WHEELS, "linear", -1), WHEELS, "speed_sign"),
    "swapped wheels": (scaled(WHEELS, "angular", -1), WHEELS, "turn_sign"),
    "imu ahead": (shifted(IMU, 3.0), IMU, "clock_offset"),
    "imu behind": (shifted(IMU, -0.5), IMU, "clock_offset"),
    "gps behind": (shifted(GPS, -18.0), GPS, "clock_offset"),
    "gps ahead": (shifted(GPS, 0.6), GPS, "clock_offset"),
    "wheels stamped late": (shifted(WHEELS, 0.4, late=True), WHEELS, "clock_offset"),
    "zero stamps": (zero_stamps, IMU, "clock_offset"),
    "late": (late_fixes, GPS, "late"),
    "no covariance": (scaled(WHEELS, "twist_covariance", 0), WHEELS, "zero_covariance"),
    "boastful": (scaled(GPS, "position_covariance", 0.01), GPS, "small_covariance"),
    "timid": (scaled(IMU, f"{GYRO}_covariance", 1e6), IMU, "large_covariance"),
    "NaN": (scaled(GPS, "position_covariance", np.nan), GPS, "invalid_covariance"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_its_fix_mends_it(fault, tmp_path, check, replay):
    inject, topic, kinds = FAULTS[fault]
    inject(drive := drive_of())
    bag = write(tmp_path / "bag", rows_of(drive))
    findings = check(bag)
    assert named(findings) == {(topic, kind) for kind in kinds.split()}
    config = with_fixes(CONFIG, findings)
    assert check(bag, config) == []
    replayed = replay(bag, "--datum", *drive.datum, config=config + "    frequency: 2.0\n")
    assert replayed.error(drive) < 1.0
    assert "not fused" not in replayed.summary


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "motion",
    [ROVER, car(hills=0.05), rover(hills=0.1), Motion(), Motion(-1.0, 0.2), Motion(0.5, 0.2, 0.7)],
)
def test_a_healthy_bag_has_no_findings(motion, seed, tmp_path, check):
    options = [{}, {"orientation": 2.0, "gps_noise": 0.02}, {"mount": (0.3, 0, 0.2, 1.57, 0, 2.0)}]
    drive = drive_of(motion, seed, **options[seed])
    drive.streams[WHEELS].fields["pose_covariance"] = 0.0  # not fused, so no finding
    assert check(write(tmp_path / "bag", rows_of(drive))) == []


@pytest.mark.parametrize("angles", [(1, 0, -1), (0, 1, 2), (2, 0, 1), (0, 0, 2), (-1, 0, 0)])
def test_a_missing_mount_is_found_from_the_motion(angles, tmp_path, check):
    angles = np.multiply(angles, np.pi / 2)
    drive = drive_of(mount=(0.0, 0.0, 0.0, *angles))
    drive.transforms.pop(0)
    (fix,) = {finding["fix"] for finding in check(write(tmp_path / "bag", rows_of(drive)))}
    mount = json.loads(fix.removeprefix("sensors.imu.mount:"))
    np.testing.assert_allclose(euler2mat(*mount[3:]), euler2mat(*angles), atol=1e-5)


def test_fixes_that_are_slow_but_rightly_stamped_are_no_fault(tmp_path, check):
    drive = drive_of(duration=50.0, gps_noise=0.02)
    drive.streams[GPS].arrivals += 1_400_000_000
    assert check(write(tmp_path / "bag", rows_of(drive))) == []


@pytest.mark.parametrize(("fault", "absent"), [("flipped gyro", WHEELS), ("swapped wheels", GPS)])
def test_two_sensors_are_enough_to_place_a_wrong_sign(fault, absent, tmp_path, check):
    inject, topic, kind = FAULTS[fault]
    inject(drive := drive_of(duration=60.0, gps_noise=1.0))
    del drive.streams[absent]
    assert named(check(write(tmp_path / "bag", rows_of(drive)))) == {(topic, kind)}


def test_faults_that_no_parameter_mends(tmp_path, check):
    drive = drive_of()
    imu, wheels, fixes = (drive.streams[topic] for topic in (IMU, WHEELS, GPS))
    imu.keep((imu.seconds < 30.0) | (imu.seconds > 33.0))
    imu.fields[GYRO][100] = np.nan
    wheels.keep(np.repeat(np.arange(len(wheels)), 2))
    for axis in ("latitude", "longitude"):  # Gazebo adds its noise to the degrees
        fixes.fields[axis] += np.random.default_rng(len(axis)).normal(0.0, 0.5, len(fixes))
    findings = check(write(tmp_path / "bag", rows_of(drive)))
    faults = {
        (IMU, "gap"),
        (IMU, "invalid_values"),
        (WHEELS, "duplicates"),
        (GPS, "gps_noise_units"),
    }
    assert named(findings) == faults
    (fix,) = (finding["fix"] for finding in findings if finding["topic"] == GPS)
    assert float(fix.split("<stddev> to ")[1].split()[0]) == pytest.approx(0.5 / 111e3, rel=0.2)


@pytest.mark.parametrize("publishers", [1, 2])
def test_other_publishers_of_our_transform(publishers, tmp_path, check):
    drive = drive_of(duration=10.0)
    rows = rows_of(drive)
    for step in range(100):
        stamp, pose = drive.epoch + step * 10**8, (0.01 * step, step % publishers, 0, 0, 0, 0)
        rows.append(
            ("/tf", TF, stamp, cdr.serialise_transforms(stamp, [("odom", "base_link", pose)]))
        )
    bag = write(tmp_path / "bag", sorted(rows, key=lambda row: row[2]))
    findings = check(bag)
    assert [(f["kind"], f["fix"]) for f in findings] == [
        ("two_publishers", "publish_odom_tf: false")
    ]
    assert len(check(bag, with_fixes(CONFIG, findings))) == publishers - 1


@needs_recordings
def test_the_sideways_imu_of_the_husky(tmp_path, check, capsys):
    bag = SHARED / "bags/rl_test1_husky"
    (finding,) = [f for f in check(bag) if f["kind"] == "gravity_direction"]
    mount = json.loads(finding["fix"].removeprefix("sensors.imu.mount:"))
    assert mount[3:] == pytest.approx([np.pi / 2, 0.0, -np.pi / 2])  # as in its launch file
    cli.main(["check", str(bag)])
    printed = capsys.readouterr().out
    assert check(bag, printed[printed.index("/**:") : printed.rindex("findings:")]) == []


@needs_recordings
def test_the_upside_down_imu_of_unita(check, replay, capsys):
    bag = SHARED / "bags/unita_ros2_db3/bag"
    assert cli.main(["check", str(bag)]) == 2
    assert "/imu/data or /imure/data" in capsys.readouterr().err
    config = CONFIG.replace("      wheels: {type: odometry, topic: wheel/odom}\n", "")
    findings = check(bag, config)
    kinds = {kind for topic, kind in named(findings) if topic == IMU}
    assert kinds == {"missing_transform", "gravity_direction", "gyro_sign"}
    config = with_fixes(config, findings)
    assert check(bag, config) == []
    assert "WARNING" not in replay(bag, config=config).summary
    twins = "    sensors.twin: {type: imu, topic: imure/data}\n"
    assert ("/imure/data", "duplicate_sensor") in named(check(bag, config + twins))


@needs_recordings
def test_the_real_drives_lack_only_covariances(check):
    for bag in SHARED.glob("drives/*/bag"):
        assert {finding["kind"] for finding in check(bag)} == {"zero_covariance"}
