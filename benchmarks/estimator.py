"""The estimator's cost for each message: 100 Hz IMU, 50 Hz odometry and 5 Hz GPS."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

from benchmarks.timing import DEFAULT_CONFIG, Row, fastest
from kf_fusion.config import load
from kf_fusion.fusion.records import SECOND
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import car
from kf_fusion.sim.sensors import Gps, Imu, Wheels


def rows(_: Namespace) -> Iterator[Row]:
    for what, duration, delay, tick_rate in (
        ("in order, 10 s", 10, 0.0, 0),
        ("in order, 10 min", 600, 0.0, 0),
        ("in order, 50 Hz output", 600, 0.0, 50),
        ("GPS 300 ms late, 50 Hz output", 600, 0.3, 50),
    ):
        cost = message_cost(duration, delay, tick_rate)
        baseline = f"statsmodels, 4 states: {statsmodels_step():.2f} µs"
        yield Row(f"Estimator: {what}", f"{cost:.2f} µs a message", baseline)
    cost = message_cost(60, 0.0, 50, "ukf")
    yield Row("Estimator: `filter: ukf`, 50 Hz output", f"{cost:.1f} µs a message")


def message_cost(duration: float, gps_delay: float, tick_rate: int, kind: str = "ekf") -> float:
    """In µs. No two sensors share a stamp, so each message needs a prediction of its own."""
    drive = simulate(
        car(heading=1.0, hills=0.03), duration, (Imu(), Wheels(), Gps(delay=gps_delay))
    )
    for lag, stream in enumerate(drive.streams.values()):
        stream.stamps += lag * 3_000_000
        stream.arrivals += lag * 3_000_000
    pipeline = Pipeline(replace(load(DEFAULT_CONFIG), filter=kind))
    pipeline.add_static_transforms(drive.static_transforms())
    sources = {"/" + s.topic: i for i, s in enumerate(pipeline.config.sensors.values())}
    topics, arrivals, messages = zip(*drive.messages(), strict=True)
    records = pipeline.decode(messages, [sources[topic] for topic in topics], arrivals)
    ticks = np.arange(arrivals[0], arrivals[-1], SECOND // tick_rate) if tick_rate else []
    ticks = np.append(np.array(ticks, np.int64), arrivals[-1])
    # In pieces, as replay does, so that the output stays in the cache.
    cuts = np.arange(arrivals[0], arrivals[-1], 10 * SECOND)[1:]
    batches = np.split(records, np.searchsorted(records["arrival"], cuts, side="right"))
    pieces = list(zip(batches, np.split(ticks, np.searchsorted(ticks, cuts)), strict=True))

    def run() -> None:
        for piece in pieces:
            pipeline.estimator.process(*piece)

    def once() -> float:
        pipeline.restart()
        return fastest(run, repeats=1)

    return 1e6 * min(once() for _ in range(7)) / len(messages)


def statsmodels_step(steps: int = 50_000) -> float:
    """In µs. Gaps keep it from switching to a steady-state gain."""
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(steps, 2))
    observations[rng.random(steps) < 0.05] = np.nan
    model = KalmanFilter(2, 4, design=np.eye(2, 4), obs_cov=np.eye(2), selection=np.eye(4))
    model["transition"], model["state_cov"] = np.eye(4) + np.eye(4, k=2), 0.01 * np.eye(4)
    model.bind(observations)
    model.initialize_known(np.zeros(4), np.eye(4))
    return 1e6 * fastest(model.filter) / steps
