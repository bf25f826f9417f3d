"""A real car's recording, played to the node with the default config."""

import os
import subprocess
import sys

import numpy as np
import pytest
import yaml
from recordings import SHARED, needs_recordings
from ros.rig import (
    DEFAULT_CONFIG,
    SIM_TIME,
    SIMULATED_INPUTS,
    arguments,
    positions,
    running,
    stamps,
)
from rosbags.highlevel import AnyReader

from kf_fusion.ros.player import SECOND, with_clock

DRIVE = SHARED / "drives" / "comma2k19_ublox"
AT_RECORDED_PACE = bool(os.environ.get("KF_FUSION_RECORDED_PACE"))  # takes the drive's minute
COMMAND = [sys.executable, "-c", "from kf_fusion.cli import main; raise SystemExit(main())"]

pytestmark = needs_recordings


def rms_distance(times, path, reference):
    """Horizontal, from the rows of t, x, y that lie within the path's time."""
    reference = reference[(reference[:, 0] >= times[0]) & (reference[:, 0] <= times[-1])]
    at_reference = np.transpose([np.interp(reference[:, 0], times, axis) for axis in path.T[:2]])
    return np.sqrt(np.mean(np.sum((at_reference - reference[:, 1:3]) ** 2, axis=1)))


def test_the_node_is_accurate_at_50_hz_and_agrees_with_replay(tmp_path):
    origin = yaml.safe_load((DRIVE / "info.yaml").read_text())["enu_origin"]
    datum = [origin["lat"], origin["lon"], origin["alt"]]
    with AnyReader([DRIVE / "bag"]) as bag:
        messages = [(c.topic, time, bytes(data)) for c, time, data in bag.messages()]
    messages = with_clock([message for message in messages if message[0] in SIMULATED_INPUTS])

    with running(arguments(SIM_TIME, f"datum:={datum}")) as rig:
        if AT_RECORDED_PACE:
            rig.player.play(messages)
        else:
            rig.player.play_in_step(messages, rig.output)
    times, path = stamps(rig.output) / SECOND, positions(rig.output)

    options = [
        "--output",
        tmp_path / "out",
        "--config",
        DEFAULT_CONFIG,
        "--datum",
        *map(str, datum),
    ]
    subprocess.run([*COMMAND, "replay", DRIVE / "bag", *options], check=True)
    table = np.genfromtxt(tmp_path / "out" / "estimates.csv", delimiter=",", names=True)

    rate = (len(times) - 1) / (times[-1] - times[0])
    rmse = rms_distance(times, path, np.loadtxt(DRIVE / "truth.tum"))
    difference = rms_distance(times, path, np.transpose([table["t"], table["x"], table["y"]]))
    print(f"RMSE {rmse:.3f} m at {rate:.2f} Hz; {difference:.4f} m RMS from replay")
    assert times[-1] - times[0] > 59.0
    assert rate == pytest.approx(50.0, rel=0.02)
    assert rmse < 2.5
    assert difference < 0.1
