"""`kf_fusion tune` finds what the simulator put in, and leaves the rest alone."""

import os
import signal
import subprocess
import sys
import time

import joblib
import numpy as np
import psutil
import pytest

from kf_fusion import cli
from kf_fusion.config import load
from kf_fusion.config.parameter_file import read_parameters
from kf_fusion.sim import motion
from kf_fusion.sim.bag import write_drive
from kf_fusion.sim.drive import DATUM, simulate
from kf_fusion.sim.sensors import Gps, Imu, Wheels

IMU = Imu(rate=25.0, gyro_noise=0.01, accel_noise=0.15)
WHEELS = Wheels(rate=25.0, speed_noise=0.06, turn_noise=0.008, scale=1.03, turn_scale=1.1)
CONFIG = """/**:
  ros__parameters:
    use_sim_time: true
    frequency: 50.0
    base_frame: base_link
    sensors:
      imu: {type: imu, topic: imu/data, noise: {yaw_rate: 0.5}}
      wheels: {type: odometry, topic: wheel/odom, noise: 0.3}
      gps: {type: gps, topic: gps/fix}
"""


def record(folder, path, duration, sensors, seed=0, delay=0.0, gyro_scale=1.0):
    """A drive whose drivers state no covariances."""
    drive = simulate(path, duration, sensors, seed)
    for topic, stream in drive.streams.items():
        if topic == Gps.topic:
            stream.stamps += round(delay * 1e9)
            stream.arrivals += round(delay * 1e9)
        if topic == Imu.topic:
            stream.fields["angular_velocity"][:, 2] *= gyro_scale
        for name in stream.fields.dtype.names:
            if name.endswith("covariance") and not name.startswith("orientation"):
                stream.fields[name] = 0.0
    folder.mkdir(exist_ok=True)
    write_drive(drive, folder)
    return folder


@pytest.fixture(autouse=True)
def in_this_process():
    with joblib.parallel_backend("sequential"):
        yield


@pytest.fixture
def tune(tmp_path, capsys):
    def run(*arguments, name="tuned.yaml"):
        code = cli.main(list(map(str, ["tune", *arguments, "--output", tmp_path / name])))
        assert (code, capsys.readouterr().err) == (0, "")
        return load(tmp_path / name)

    return run


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    sensors = IMU, WHEELS, Gps(noise=0.3)
    return record(tmp_path_factory.mktemp("short"), motion.car(), 40.0, sensors)


def test_two_bags_give_the_noise_the_delay_and_the_scales(tune, tmp_path):
    sensors = IMU, WHEELS, Gps(noise=0.3)
    bags = [
        record(tmp_path / f"{seed}", motion.car(seed), 170.0, sensors, seed, 0.15, 1.25) / "bag"
        for seed in (1, 2)
    ]
    config = tune(*bags)
    imu, wheels, gps = (config.sensors[name] for name in ("imu", "wheels", "gps"))
    assert imu.noise["acceleration"] == pytest.approx(0.15, rel=0.25)
    assert imu.noise["angular_velocity"] == pytest.approx(0.01, rel=0.25)
    assert wheels.noise == pytest.approx({"vx": 0.06, "yaw_rate": 0.008}, rel=0.25)
    assert gps.noise == pytest.approx({"position": 0.3}, rel=0.25)
    assert gps.time_offset == pytest.approx(-0.15, abs=0.02)
    assert wheels.linear_scale[0] == pytest.approx(1 / 1.03, rel=0.003)
    assert wheels.angular_scale[2] == pytest.approx(1 / 1.1, rel=0.03)
    assert imu.angular_scale[2] == pytest.approx(1 / 1.25, rel=0.01)
    assert (wheels.time_offset, config.datum) == (0.0, None)


def test_a_parked_robot_keeps_its_calibration_and_all_that_the_user_set(tune, tmp_path):
    folder = record(tmp_path / "drive", motion.Motion(), 60.0, (IMU, WHEELS, Gps()), delay=0.2)
    (tmp_path / "start.yaml").write_text(CONFIG)
    config = tune(folder / "bag", "--config", tmp_path / "start.yaml")
    for sensor in config.sensors.values():
        assert (sensor.time_offset, *sensor.linear_scale, *sensor.angular_scale) == (0, *[1] * 6)
    before, after = (read_parameters(tmp_path / name) for name in ("start.yaml", "tuned.yaml"))
    assert after["sensors.imu.noise.yaw_rate"] == pytest.approx(0.01, rel=0.25)
    del before["sensors.imu.noise.yaw_rate"]
    assert before.items() <= after.items()
    assert "before   after" in (tmp_path / "tuned.yaml").read_text()


def test_wandering_fixes_are_not_taken_for_good_ones(tune, tmp_path):
    sensors = IMU, WHEELS, Gps(noise=0.2, slow_noise=2.0)
    config = tune(record(tmp_path / "drive", motion.rover(), 120.0, sensors) / "bag")
    assert config.sensors["gps"].noise.get("position", 3.0) > 1.5


def test_truth_in_its_own_frame_gives_the_wheel_scale_without_gps(tune, tmp_path):
    folder = record(tmp_path / "drive", motion.rover(2.0, (300.0, -80.0)), 100.0, (IMU, WHEELS))
    config = tune(folder / "bag", "--truth", folder / "truth.tum")
    assert config.sensors["wheels"].linear_scale[0] == pytest.approx(1 / 1.03, rel=0.005)


def test_truth_shows_a_delay_that_a_steady_drive_hides(tune, tmp_path):
    sensors = IMU, Wheels(rate=25.0), Gps(noise=0.3)
    folder = record(tmp_path / "drive", motion.Motion(speed=10.0), 60.0, sensors, delay=0.1)
    config = tune(folder / "bag", "--truth", folder / "truth.tum", "--datum", *DATUM)
    assert config.sensors["gps"].time_offset == pytest.approx(-0.1, abs=0.02)
    assert config.datum is None
    assert tune(folder / "bag", name="blind.yaml").sensors["gps"].time_offset == 0.0


def test_bad_input_is_refused(short, refusal, tmp_path):
    bag, truth = short / "bag", short / "truth.tum"
    (tmp_path / "mine.yaml").write_text(CONFIG)
    assert "exists" in refusal("tune", bag, "--output", tmp_path / "mine.yaml")
    assert "nowhere" in refusal("tune", bag, tmp_path / "nowhere")
    assert "datum" in refusal("tune", bag, "--truth", truth, "--datum", 48.3, 11.6, 500)
    np.savetxt(tmp_path / "old.tum", np.loadtxt(truth) - 1000.0)
    assert "clock" in refusal("tune", bag, "--truth", tmp_path / "old.tum")
    brief = record(tmp_path / "brief", motion.rover(), 3.0, (IMU,))
    assert "under 10 s" in refusal("tune", brief / "bag")


def test_a_dask_cluster_gives_the_same_config(short, tune):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        config = tune(short / "bag", "--dask", cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count > 10
    assert config == tune(short / "bag", name="here.yaml")
    assert config.sensors["wheels"].noise


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core starts no workers")
def test_ctrl_c_leaves_no_file_and_no_worker(short, tmp_path):
    code = "import kf_fusion.cli as c; raise SystemExit(c.main())"
    process = psutil.Popen(
        [sys.executable, "-c", code, "tune", short / "bag", "--output", tmp_path / "tuned.yaml"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not any(c.cpu_times().user > 0.8 for c in process.children()):
        time.sleep(0.02)
    children = process.children()
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[1] == "kf_fusion: interrupted; nothing was written\n"
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])
    alive = psutil.wait_procs(children, timeout=1)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
