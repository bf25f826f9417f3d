import re
import textwrap

import numpy as np
import pytest
from offline.bags import rows_of, write

from kf_fusion import cli
from kf_fusion.config.loading import load
from kf_fusion.offline.allan import allan_deviation, analyse
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import Motion, rover
from kf_fusion.sim.sensors import Gps, Imu

RESTING = Motion()


def record(folder, duration, motion=RESTING, **imu):
    """With no /tf_static, and with two receivers that are no concern of `allan`."""
    sensors = (Imu(**imu), Gps(rate=0.1), Gps(rate=0.1, topic="/other/fix"))
    return write(folder / "bag", rows_of(simulate(motion, duration, sensors))[1:])


def test_the_deviation_follows_its_definition():
    values = np.random.default_rng(0).normal(9.8, 0.1, 300)
    for tau, deviation in zip(*allan_deviation(values, 0.5), strict=True):
        size = round(tau / 0.5)
        means = np.convolve(values, np.ones(size) / size, "valid")
        assert deviation == pytest.approx(np.sqrt(np.mean((means[size:] - means[:-size]) ** 2) / 2))


def test_the_config_lines_load_and_hold_the_simulated_noise(tmp_path, capsys):
    noise = {"gyro_noise": 0.004, "accel_noise": 0.05, "gyro_walk": 3e-4, "accel_walk": 4e-3}
    bag = record(tmp_path, 1800.0, rate=20.0, gyro_bias=(0.01, 0.0, -0.02), **noise)
    assert cli.main(["allan", str(bag)]) == 0
    printed = capsys.readouterr().out
    assert "--plot" in printed
    lines = re.findall(r"^    (\w+\..*)", printed, re.MULTILINE)
    lines += ["sensors.imu.type: imu", "sensors.imu.topic: imu/data"]
    file = tmp_path / "config.yaml"
    file.write_text("/**:\n  ros__parameters:\n" + textwrap.indent("\n".join(lines), "    "))
    config = load(file)
    truth = dict.fromkeys(("roll_rate", "pitch_rate", "yaw_rate"), 0.004)
    truth |= dict.fromkeys(("ax", "ay", "az"), 0.05)
    assert config.sensors["imu"].noise == pytest.approx(truth, rel=0.05)
    assert config.process_noise.gyro_bias == pytest.approx(3e-4, rel=0.3)
    assert config.process_noise.accel_bias == pytest.approx(4e-3, rel=0.3)


def test_a_bias_that_does_not_drift_gets_only_a_bound(tmp_path):
    for curve in analyse(record(tmp_path, 120.0), None):
        assert not curve.has_walk
        assert curve.white == pytest.approx(3e-4 if "rate" in curve.axis else 3e-3, rel=0.05)


def test_bias_instability_is_that_of_flicker_noise(tmp_path):
    drive = simulate(RESTING, 2000.0, [Imu(rate=10.0, gyro_noise=3e-4)])
    rates, instability = drive.streams["/imu/data"].fields["angular_velocity"], 2e-4
    # Its two-sided spectrum is B² / (2π f), by IEEE 952.
    spectrum = np.fft.rfft(np.random.default_rng(1).standard_normal(len(rates)))
    spectrum[1:] *= instability / np.sqrt(2 * np.pi * np.fft.rfftfreq(len(rates))[1:])
    rates[:, 0] += np.fft.irfft(spectrum * (np.arange(len(spectrum)) > 0))
    curve = analyse(write(tmp_path / "bag", rows_of(drive)), None)[0]
    assert curve.has_floor
    assert curve.instability == pytest.approx(instability, rel=0.15)


def test_the_plot_is_written_once(tmp_path, capsys):
    plot = tmp_path / "allan.png"
    arguments = ["allan", str(record(tmp_path, 60.0, rate=20.0)), "--plot", str(plot)]
    assert cli.main(arguments) == 0
    assert str(plot) in capsys.readouterr().out
    assert plot.read_bytes().startswith(b"\x89PNG")
    plot.write_text("mine")
    assert (cli.main(arguments), plot.read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("duration", "motion", "reason"),
    [(20.0, RESTING, "too short"), (70.0, rover(), "moving"), (70.0, Motion(0.0, 0.3), "moving")],
)
def test_refusals(tmp_path, capsys, duration, motion, reason):
    bag, plot = record(tmp_path, duration, motion, rate=50.0), tmp_path / "allan.png"
    assert cli.main(["allan", str(bag), "--plot", str(plot)]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n"), plot.exists()) == ("", 1, False)
    assert reason in printed.err
