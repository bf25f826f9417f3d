"""Each example runs, plots, and shows what it says it shows. So does the manual's code."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())
    yield lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    plt.close("all")


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_two_readings(run):
    example = run("1_two_readings")
    assert example["position"].x == pytest.approx([(10 / 4 + 13) / (1 / 4 + 1)])
    assert example["position"].P[0] == pytest.approx([1 / (1 / 4 + 1)])
    assert example["constant"].means[:, 0] == pytest.approx(example["running_mean"], rel=1e-10)


def test_control_input(run):
    example = run("2_control_input")
    truth, uninformed = example["truth"], example["robot"].filter(example["z"])
    assert rms(example["estimates"].means - truth) < 0.5 * rms(uninformed.means - truth)


def test_water_tank(run):
    example = run("3_water_tank")
    depth, estimates = example["depth"], example["estimates"]
    assert rms(estimates[:, 0] - depth) < 0.6 * rms(example["moving_average"] - depth)
    assert estimates[130:, 1].mean() == pytest.approx(-0.02, abs=0.003)


def test_adaptive_weights(run):
    example = run("4_adaptive_weights")
    assert example["learned"][-1] == pytest.approx([0.6, -0.3], abs=0.05)
    fixed, adaptive = (rms((example[k] - example["varying"])[:, 0]) for k in ("fixed", "adaptive"))
    assert adaptive < 0.4 * fixed


def test_range_and_bearing(run):
    errors = run("5_range_and_bearing")["errors"]
    for name in ("extended", "unscented"):
        assert errors[name, "smoothed"] < 0.8 * errors[name, "filtered"] < 4.0


def test_the_code_in_the_manual_runs():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S):
        exec(block, names)
    assert names["fitted"].R[0, 0] == pytest.approx(4.0, rel=0.3)


def test_the_library_is_imported_only_when_used():
    script = """
import sys, kf_fusion
assert "numpy" not in sys.modules
import kf_fusion.kalman.update
assert "kf_fusion.kalman.base" not in sys.modules
from kf_fusion import *
assert KalmanFilter().n_states == 1 and "rclpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
