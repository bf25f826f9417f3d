"""Time offsets and scales: by least squares on the misses, or as the filter has learned them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from kf_fusion.config import Config, to_parameters
from kf_fusion.fusion.records import SECOND
from kf_fusion.fusion.sensors import imu, odometry
from kf_fusion.kalman.arrays import Array
from kf_fusion.messages.decoder import has_stamps
from kf_fusion.offline.tune.study import Changes, Proposal, Study, Trials, changed

SIGNIFICANT = 3.0  # standard errors from the starting value
FEWEST_MISSES = 100  # axes of measurements
MOST_STEPS = 4  # of the optimiser; the misses are close to linear in these parameters
OUTLIER = 2.5  # times the usual miss
SLOWEST_CLOCKED = 0.11  # s between readings; slower ones cannot be matched in time
LATENESS = 0.5  # s of history left for a sensor's delay, beyond its offset


class Knob(NamedTuple):
    """A shift of a time offset in s, or a relative change of a scale."""

    name: str
    axes: tuple[int, ...]  # of a scale; none for a time offset
    bounds: tuple[float, float]
    step: float  # of the finite difference: wide enough to outweigh the filter's switching
    least: float  # a smaller change is not worth a line
    loosest: float  # the largest standard error that still determines it
    guesses: tuple[float, ...] = ()  # far starting points, from which fixes are all rejected

    def turn(self, config: Config, amount: float) -> Changes:
        start = to_parameters(config)[self.name]
        if self.axes:
            factors = [1.0 + amount * (axis in self.axes) for axis in range(3)]
            return {self.name: np.round(np.multiply(start, factors), 6).tolist()}
        offset, needed = {self.name: round(start + amount, 6)}, round(LATENESS - 2 * amount, 1)
        return offset | {"history": needed} if needed > config.history else offset

    def proposal(self, config: Config, amount: float, error: float) -> Proposal:
        changes = self.turn(config, round(amount, 4 if self.axes else 3))
        reasons = dict.fromkeys(changes, "room for the time offset")
        reasons[self.name] = (
            f"read {1 / (1 + amount) - 1:+.2%} ± {error:.2%}"
            if self.axes
            else f"stamps were {1e3 * abs(amount):.0f} ± {1e3 * error:.0f} ms "
            + ("late" if amount < 0 else "early")
        )
        return Proposal(changes, reasons)


def scale_knob(name: str, axes: tuple[int, ...]) -> Knob:
    return Knob(name, axes, (-0.5, 1.0), step=0.01, least=0.001, loosest=0.03)


def fit_motion_offsets(study: Study, config: Config) -> Iterator[Proposal]:
    """The IMU's clock is the reference. Each other sensor of motion is matched to it."""
    readings, channels = study.readings(config)[0], study.plan.channels

    def is_quick(index: int) -> bool:
        stamps = readings["stamp"][readings["channel"] == index]
        return len(stamps) > 1 and np.median(np.diff(stamps)) < SLOWEST_CLOCKED * SECOND

    if not any(c.part.model == imu.GYRO and is_quick(i) for i, c in enumerate(channels)):
        return
    for name, sensor in config.sensors.items():
        own = [i for i, channel in enumerate(channels) if channel.sensor == name]
        is_motion = sensor.type != "imu" and not set(own) & set(study.fixes)
        if is_motion and has_stamps(sensor) and any(map(is_quick, own)):
            knob = Knob(f"sensors.{name}.time_offset", (), (-0.5, 0.4), 0.03, 0.015, 0.03)
            yield from _fit(study, config, [knob], own)


def fit_to_positions(study: Study, config: Config) -> Iterator[Proposal]:
    """What fixes or the truth can tell and the filter has no state for."""
    knobs = [
        Knob(f"sensors.{name}.time_offset", (), (-1.5, 0.45), 0.05, 0.005, 0.1, (-0.3, -0.8))
        for name in (study.plan.channels[index].sensor for index in study.fixes)
        if has_stamps(config.sensors[name])
    ]
    mounts = study.takes[0].pipeline(config).estimator.channels["mount"]
    for channel, mount in zip(study.plan.channels, mounts, strict=True):
        if channel.part.model == imu.GYRO:
            knob = scale_knob(f"sensors.{channel.sensor}.angular_scale", (_vertical(mount),))
            knobs.append(knob._replace(least=0.005))
        if channel.part.model == odometry.LINEAR_VELOCITY and not study.fixes:
            knobs.append(scale_knob(f"sensors.{channel.sensor}.linear_scale", (0, 1, 2)))
    if knobs and (study.fixes or study.has_truth):
        yield from _fit(study, config, knobs)


def read_scales(study: Study, config: Config) -> Iterator[Proposal]:
    """The wheels' scales are states. Written down, they are right from the first metre."""
    (trials,) = study.run([config])
    mounts = study.takes[0].pipeline(config).estimator.channels["mount"]
    speeds = [c for c in study.plan.channels if c.part.model == odometry.LINEAR_VELOCITY]
    for channel, mount in zip(study.plan.channels, mounts, strict=True):
        if channel in speeds[:1]:  # the others' scales are relative to the first's
            state, key, axes = "speed_scale", "linear_scale", [0, 1, 2]
        elif channel.part.model == odometry.ANGULAR_VELOCITY:
            state, key, axes = "turn_scale", "angular_scale", [_vertical(mount)]
        else:
            continue
        excess, error = _learned(trials, f"{channel.sensor}.{state}")
        knob = scale_knob(f"sensors.{channel.sensor}.{key}", tuple(axes))
        if abs(excess) > max(2.0 * error, knob.least) and error < knob.loosest:
            yield knob.proposal(config, 1.0 / (1.0 + excess) - 1.0, error)


def _vertical(mount: Array) -> int:
    """The sensor's axis that the robot turns about."""
    return int(np.argmax(np.abs(Rotation.from_quat(mount).as_matrix()[2])))


def _learned(trials: Trials, state: str) -> tuple[float, float]:
    """A state's mean over time, weighted by how sure the filter was, and its standard error."""
    means, precisions = [], []
    for trial in trials:
        values, sigmas = np.array([reading[state] for reading in trial.calibration]).T
        weights = np.where(sigmas > 0.0, sigmas, np.inf) ** -2  # zero before its first reading
        if weights.any():
            means.append(np.average(values, weights=weights))
            precisions.append(weights.max())
    if not means:
        return 0.0, np.inf
    return float(np.average(means, weights=precisions)), sum(precisions) ** -0.5


def _fit(
    study: Study, config: Config, knobs: list[Knob], channels: Sequence[int] = ()
) -> Iterator[Proposal]:
    """Propose each knob that the misses of these channels determine."""
    steps, zero = np.array([knob.step for knob in knobs]), np.zeros(len(knobs))
    seen: dict[bytes, Array] = {}

    def run(points: Sequence[Array]) -> Iterator[Trials]:
        for trials in study.run([_turned(config, knobs, point) for point in points]):
            yield trials

    start = study.tested(next(run([zero])), False, channels)
    known = np.isfinite(start.errors)
    if known.sum() < FEWEST_MISSES:
        return
    # The weights are held still, or the fit would gain by making the filter unsure.
    weights = start.variances[known] ** -0.5
    weights /= max(1.48 * np.median(np.abs(start.errors[known] * weights)), 1e-3)
    seen[zero.tobytes()] = first = start.errors[known] * weights

    def misses(points: Sequence[Array]) -> list[Array]:
        new = [point for point in points if point.tobytes() not in seen]
        for point, trials in zip(new, run(new), strict=True):
            found = study.tested(trials, False, channels).errors[known] * weights
            seen[point.tobytes()] = np.where(np.isfinite(found), found, first)
        return [seen[point.tobytes()] for point in points]

    def slopes(point: Array) -> Array:
        here, *beside = misses([point, *(point + np.diag(steps))])
        return (np.array(beside) - here).T / steps

    units = np.eye(len(knobs))
    guesses = [zero, *(g * unit for k, unit in zip(knobs, units, strict=True) for g in k.guesses)]
    costs = [np.log1p((found / OUTLIER) ** 2).sum() for found in misses(guesses)]
    # The unknowns are shifted by one, since the first step may be no longer than the start.
    low, high = np.transpose([knob.bounds for knob in knobs]) + 1.0
    result = least_squares(
        lambda shifted: misses([shifted - 1.0])[0].copy(),
        guesses[np.argmin(costs)] + 1.0,
        lambda shifted: slopes(shifted - 1.0),
        (low, high),
        loss="soft_l1",
        f_scale=OUTLIER,
        max_nfev=MOST_STEPS,
        xtol=1e-3,
        ftol=1e-4,
    )
    amounts = result.x - 1.0
    errors = _standard_errors(slopes(amounts), result.fun, start.blocks[np.nonzero(known)[0]])
    for knob, amount, error in zip(knobs, amounts.tolist(), errors.tolist(), strict=True):
        is_inside = knob.bounds[0] + knob.least < amount < knob.bounds[1] - knob.least
        if is_inside and abs(amount) > max(SIGNIFICANT * error, knob.least) and error < knob.loosest:
            yield knob.proposal(config, amount, error)


def _turned(config: Config, knobs: list[Knob], amounts: Array) -> Config:
    for knob, amount in zip(knobs, amounts.tolist(), strict=True):
        config = changed(config, knob.turn(config, amount))
    return config


def _standard_errors(slopes: Array, misses: Array, blocks: Array) -> Array:
    """The larger of the textbook figure and that from how the stretches of the drive disagree."""
    weighted = slopes / np.hypot(1.0, misses / OUTLIER)[:, None]
    inverse = np.linalg.inv(weighted.T @ slopes + np.eye(slopes.shape[1]))  # finite if none tell
    pulls = np.array([np.bincount(blocks, column * misses) for column in weighted.T])
    usual = (1.48 * np.median(np.abs(misses))) ** 2
    return np.sqrt(np.maximum(np.diag(inverse) * usual, np.sum((inverse @ pulls) ** 2, axis=1)))
