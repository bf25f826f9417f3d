"""The barometer of docs/new_sensor.md. Its kernels run as plain Python, so nothing recompiles."""

import re
from pathlib import Path

import numpy as np
import pytest
from messages.wire import serialise

from kf_fusion.config import Config, SensorConfig
from kf_fusion.fusion import estimator, plan, step
from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.fusion.sensors import MODELS, SENSOR_TYPES
from kf_fusion.fusion.state import POSITION
from kf_fusion.messages.pipeline import Pipeline

PAGE = Path(__file__).parents[2] / "docs" / "new_sensor.md"
PRESSURE_AT = {500: 95_461.0, 1000: 89_875.0}  # Pa by m, from the standard atmosphere's table
HEIGHT = POSITION + 2


@pytest.fixture
def pipeline(monkeypatch):
    module = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1], module)
    monkeypatch.setitem(SENSOR_TYPES, "barometer", module["BAROMETER"])
    for user in (plan, estimator):
        monkeypatch.setattr(user, "MODELS", (module["HEIGHT"], *MODELS))
    for name in ("prepare", "residual", "jacobian", "learn"):
        function = getattr(module["HEIGHT"], name)
        monkeypatch.setattr(step, name, lambda _, arguments, f=function: f(*arguments))
    return Pipeline(Config(sensors={"baro": SensorConfig("barometer", "pressure")}))


def fuse_pressure(pipeline, second, pressure):
    values = {"header.stamp.sec": second, "fluid_pressure": pressure, "variance": 4.0}
    message = serialise("sensor_msgs/msg/FluidPressure", values)
    own = pipeline.estimator
    scratch, channel = own.work.scratch.view(np.recarray)[0], own.channels.view(np.recarray)[0]
    (scratch["m"],) = pipeline.decode([message], [0], [second * SECOND])
    assert scratch.m.verdict == Verdict.FUSED
    step.fuse(own.belief, own.x, own.P, channel, scratch, own.work.cross, own.work.points)
    assert scratch.outcome.verdict == Verdict.FUSED


def test_the_barometer_learns_its_offset_and_then_gives_height(pipeline):
    own = pipeline.estimator
    fuse_pressure(pipeline, 1, PRESSURE_AT[500])
    offset, sigma = own.calibration()["baro.height_offset"]
    assert offset == pytest.approx(500.0, abs=0.5)
    assert sigma == pytest.approx(2.0 / (1.167 * 9.81), rel=0.02)  # 2 Pa over density times g

    own.P[HEIGHT, HEIGHT] = 500.0**2  # a climb that nothing else has felt
    fuse_pressure(pipeline, 2, PRESSURE_AT[1000])
    assert own.x[HEIGHT] == pytest.approx(500.0, abs=0.5)
