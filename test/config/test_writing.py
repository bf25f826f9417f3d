"""What is written reads back the same."""

import pytest

from kf_fusion.config import from_parameters, load
from kf_fusion.config.writing import to_text

GPS = {"sensors.gps.type": "gps", "sensors.gps.topic": "gps/fix"}


@pytest.mark.parametrize(
    "parameters",
    [
        {"datum": [48, -11.123456789012, 500], "planar": True, "process_noise.gyro_bias": 1e-7},
        {"sensors.gps.noise": 2, "sensors.gps.noise.up": 9.5, "sensors.gps.fuse": ["y", "east"]},
        {"sensors.y.type": "imu", "sensors.y.topic": "1e3", "sensors.y.frame": "n"},
        {"sensors.a: #b.type": "imu", "sensors.a: #b.topic": 'é "q" \\ #\n: [' * 30},
    ],
)
def test_a_config_survives_writing(parameters, tmp_path):
    config, path = from_parameters(GPS | parameters), tmp_path / "config.yaml"
    remarks = {"sensors.gps.topic": "one\nfrequency: 1.0\x85\0 ±"}
    path.write_text(to_text(config, remarks, "two\n\nlines"), encoding="utf-8")
    assert load(path) == config


def test_defaults_are_left_out_unless_they_are_named():
    text = to_text(from_parameters(GPS), {"frequency": "", "history": "as it was"})
    assert text.splitlines() == [
        "/**:",
        "  ros__parameters:",
        "    frequency: 50.0",
        "    history: 2.0  # as it was",
        "    sensors:",
        "      gps:",
        '        type: "gps"',
        '        topic: "gps/fix"',
    ]
