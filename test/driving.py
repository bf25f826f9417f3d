"""Run a simulated drive through the pipeline, and hold the result against its truth."""

from dataclasses import dataclass

import numpy as np

from kf_fusion.config import from_parameters
from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.messages.health import Health
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.offline.replay.tables import yaw_of

SENSORS = {
    "/imu/data": ("imu", "imu"),
    "/wheel/odom": ("wheels", "odometry"),
    "/gps/fix": ("gps", "gps"),
    "/pose_in": ("pose", "pose"),
    "/twist_in": ("twist", "twist"),
    "/heading": ("heading", "heading"),
}


DEFAULTS = {}  # for every run; the `both_filters` fixture sets the filter here


def make_pipeline(drive, settings=None):
    parameters = DEFAULTS | {"datum": list(drive.datum)}
    for topic in drive.streams:
        name, kind = SENSORS.get(topic, (topic.strip("/"), None))
        parameters |= {f"sensors.{name}.topic": topic, f"sensors.{name}.type": kind}
    parameters = {k: v for k, v in (parameters | (settings or {})).items() if v is not None}
    pipeline = Pipeline(from_parameters(parameters))
    pipeline.add_static_transforms(drive.static_transforms())
    return pipeline


def feed(pipeline, messages, ticks):
    topics = list(enumerate(sensor.topic for sensor in pipeline.config.sensors.values()))
    rows = [(raw, i, at) for topic, at, raw in messages for i, read in topics if read == topic]
    return pipeline.process(*zip(*rows, strict=True), ticks)


def fuse(drive, settings=None, messages=None, rate=10):
    pipeline = make_pipeline(drive, settings)
    ticks = drive.epoch + np.arange(1, round(drive.duration * rate) + 1) * (SECOND // rate)
    estimates, outcomes = feed(pipeline, messages or drive.messages(), ticks)
    return Run(drive, pipeline, estimates, outcomes)


def wrap(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


@dataclass
class Run:
    drive: object
    pipeline: Pipeline
    estimates: np.ndarray
    outcomes: np.ndarray

    def __post_init__(self):
        estimates = self.estimates
        self.t = (estimates["stamp"] - self.drive.epoch) / SECOND
        self.truth = self.drive.truth(estimates["stamp"])
        self.position = estimates["position"]
        self.offset = (self.position - self.truth.position)[:, :2]
        self.error = np.hypot(*self.offset.T)
        self.yaw = yaw_of(estimates["orientation"])
        self.yaw_error = np.degrees(np.abs(wrap(self.yaw - self.truth.yaw)))
        self.yaw_sigma = np.degrees(np.sqrt(estimates["pose_covariance"][:, 5, 5]))
        covariance = estimates["pose_covariance"][:, :2, :2]
        self.sigma = np.sqrt(np.trace(covariance, axis1=1, axis2=2))
        scaled = np.linalg.solve(covariance, self.offset[..., None])[..., 0]
        self.nees = (self.offset * scaled).sum(axis=1)

    def at(self, seconds):
        return np.searchsorted(self.t, seconds - 1e-6)

    def rmse(self, start=10.0):
        return np.sqrt(np.mean(self.error[self.t >= start] ** 2))

    def count(self, sensor, part, verdict):
        channels = self.pipeline.estimator.plan.channels
        index = [(c.sensor, c.part.name) for c in channels].index((sensor, part))
        return np.sum((self.outcomes["channel"] == index) & (self.outcomes["verdict"] == verdict))

    def resets(self):
        return np.sum(self.outcomes["verdict"] == Verdict.RESET)

    def calibration(self, name):
        return self.pipeline.estimator.calibration()[name][0]

    def largest_odom_step(self):
        """How far `odom` ever moves in a tick beyond what the robot did, in m."""
        steps = np.linalg.norm(np.diff(self.estimates["odom_position"], axis=0), axis=1)
        return np.max(steps - np.linalg.norm(np.diff(self.truth.position, axis=0), axis=1))

    def problems(self, sensor, until=None):
        """What diagnostics say of a sensor, by kind, from the outcomes up to a time."""
        now = self.drive.epoch + round((until or self.drive.duration) * SECOND)
        health = Health(self.pipeline)
        health.record(self.outcomes[self.outcomes["arrival"] <= now])
        report = next(report for report in health.reports(now) if report.name == sensor)
        return {problem.kind: problem.text for problem in report.problems}


def during(stream, start, end):
    return (stream.seconds >= start) & (stream.seconds < end)


def assert_sound(estimates):
    for name in estimates.dtype.names:
        assert np.isfinite(estimates[name]).all(), name
    for name in ("pose_covariance", "odom_covariance", "twist_covariance"):
        sigmas = np.sqrt(np.diagonal(estimates[name], axis1=1, axis2=2))
        correlation = estimates[name] / sigmas[:, :, None] / sigmas[:, None, :]
        np.testing.assert_allclose(correlation, correlation.transpose(0, 2, 1), atol=1e-6)
        assert np.all(np.linalg.eigvalsh(correlation) > -1e-6), name
