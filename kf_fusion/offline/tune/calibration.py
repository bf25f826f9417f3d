"""Time offsets and scales: by least squares on the misses, or as the filter has learned them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from kf_fusion.config import Config, to_parameters
from kf_fusion.fusion.records import SECOND
from kf_fusion.fusion.sensors import imu, odometry
from kf_fusion.kalman.arrays import Array
from kf_fusion.messages.decoder import has_stamps
from kf_fusion.offline.tune.study import Changes, Proposal, Study, Trials, changed, robust_sigma

SIGNIFICANT = 3.0  # standard errors from the starting value
FEWEST_MISSES = 100  # axes of measurements
MOST_STEPS = 4  # of the optimiser; the misses are close to linear in these parameters
LINEAR = 4.0  # finite differences' steps over which their slopes still hold
FINEST = 20.0  # parts of such a step that are told apart
OUTLIER = 2.5  # times the usual miss
SLOWEST_CLOCKED = 0.11  # s between readings; slower ones cannot be matched in time
LONG_DELAYS = (-0.3, -0.8)  # s
WRONG_GYROS = (-0.2, -0.1, 0.15)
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

    def amount(self, start: Config, config: Config) -> float:
        """How far it has been turned."""
        old, new = to_parameters(start)[self.name], to_parameters(config)[self.name]
        return new[self.axes[0]] / (old[self.axes[0]] or 1.0) - 1.0 if self.axes else new - old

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
            knob = Knob(f"sensors.{name}.time_offset", (), (-0.5, 0.4), 0.03, 0.025, 0.03)
            yield from _fit(study, config, [knob], own)


def fit_to_positions(study: Study, config: Config, from_afar: bool = True) -> Iterator[Proposal]:
    """What fixes or the truth can tell and the filter has no state for."""
    knobs = [
        Knob(f"sensors.{name}.time_offset", (), (-1.5, 0.45), 0.05, 0.005, 0.1, LONG_DELAYS)
        for name in (study.plan.channels[index].sensor for index in study.fixes)
        if has_stamps(config.sensors[name])
    ]
    mounts = study.takes[0].pipeline(config).estimator.channels["mount"]
    for channel, mount in zip(study.plan.channels, mounts, strict=True):
        if channel.part.model == imu.GYRO:
            knob = scale_knob(f"sensors.{channel.sensor}.angular_scale", (_vertical(mount),))
            knobs.append(knob._replace(least=0.005, guesses=WRONG_GYROS))
        if channel.part.model == odometry.LINEAR_VELOCITY and not study.fixes:
            knobs.append(scale_knob(f"sensors.{channel.sensor}.linear_scale", (0, 1, 2)))
    if knobs and (study.fixes or study.has_truth):
        yield from _fit(
            study, config, knobs if from_afar else [k._replace(guesses=()) for k in knobs]
        )


def refit_to_positions(study: Study, config: Config) -> Iterator[Proposal]:
    """A better model of the fixes' error gives a sharper fit."""
    for name in (study.plan.channels[index].sensor for index in study.fixes):
        old, new = study.start.sensors[name], config.sensors[name]
        if (old.noise, old.correlation_time) != (new.noise, new.correlation_time):
            return fit_to_positions(study, config, from_afar=False)
    return iter(())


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
        excess, error = _learned(trials, study.splits, f"{channel.sensor}.{state}")
        knob = scale_knob(f"sensors.{channel.sensor}.{key}", tuple(axes))
        if abs(excess) > max(2.0 * error, knob.least) and error < knob.loosest:
            yield knob.proposal(config, 1.0 / (1.0 + excess) - 1.0, error)


def _vertical(mount: Array) -> int:
    """The sensor's axis that the robot turns about."""
    return int(np.argmax(np.abs(Rotation.from_quat(mount).as_matrix()[2])))


def _learned(trials: Trials, ends: list[int], state: str) -> tuple[float, float]:
    """A state's mean over time, weighted by how sure the filter was, and its standard error."""
    means, precisions = [], []
    for trial, end in zip(trials, ends, strict=True):
        readings = [states[state] for stamp, states in trial.calibration.items() if stamp <= end]
        values, sigmas = np.reshape(readings, (-1, 2)).T
        weights = np.where(sigmas > 0.0, sigmas, np.inf) ** -2  # zero before its first reading
        if weights.any():
            means.append(np.average(values, weights=weights))
            precisions.append(weights.max())
    if not means:
        return 0.0, np.inf
    return float(np.average(means, weights=precisions)), sum(precisions) ** -0.5


class Residuals:
    """The weighted misses of some channels, as a function of the knobs' amounts."""

    def __init__(
        self, study: Study, config: Config, knobs: list[Knob], channels: Sequence[int]
    ) -> None:
        self.study, self.config, self.knobs, self.channels = study, config, knobs, channels
        self.now = np.array([knob.amount(study.start, config) for knob in knobs])
        self.steps = np.array([knob.step for knob in knobs])
        sample = study.tested(study.run([config])[0], False, channels)
        self.known = np.isfinite(sample.errors)
        self.blocks = sample.blocks[np.nonzero(self.known)[0]]
        # The weights are held still, or the fit would gain by making the filter unsure.
        self.weights = sample.variances[self.known] ** -0.5
        if self.known.any():
            self.weights /= max(robust_sigma(sample.errors[self.known] * self.weights), 1e-3)
        self.first = sample.errors[self.known] * self.weights
        self._seen = {self._key(self.now): self.first}
        self._slopes: tuple[Array, Array] | None = None

    def at(self, points: Sequence[Array]) -> list[Array]:
        new = [point for point in points if self._key(point) not in self._seen]
        for point, trials in zip(new, self.study.run(list(map(self._turned, new))), strict=True):
            found = self.study.tested(trials, False, self.channels).errors[self.known]
            self._seen[self._key(point)] = np.where(
                np.isnan(found), self.first, found * self.weights
            )
        return [self._seen[self._key(point)].copy() for point in points]

    def slopes(self, point: Array) -> Array:
        if not self._slopes or np.any(np.abs(point - self._slopes[0]) > LINEAR * self.steps):
            here, *beside = self.at([point, *(point + np.diag(self.steps))])
            self._slopes = point, (np.array(beside) - here).T / self.steps
        return self._slopes[1].copy()

    def _key(self, point: Array) -> tuple[float, ...]:
        """Points too close to tell apart share a trial."""
        return tuple(np.rint(FINEST * point / self.steps))

    def _turned(self, point: Array) -> Config:
        config = self.config
        for knob, amount in zip(self.knobs, point.tolist(), strict=True):
            config = changed(config, knob.turn(self.study.start, amount))
        return config


def _fit(
    study: Study, config: Config, knobs: list[Knob], channels: Sequence[int] = ()
) -> Iterator[Proposal]:
    """Propose each knob that the misses of these channels determine."""
    residuals = Residuals(study, config, knobs, channels)
    if len(residuals.first) < FEWEST_MISSES:
        return
    now, units = residuals.now, np.eye(len(knobs))
    guesses = [now, *(g * unit for k, unit in zip(knobs, units, strict=True) for g in k.guesses)]
    costs = [np.log1p((misses / OUTLIER) ** 2).sum() for misses in residuals.at(guesses)]
    # The unknowns are shifted by one, since the first step may be no longer than the start.
    low, high = np.transpose([knob.bounds for knob in knobs]) + 1.0
    result = least_squares(
        lambda shifted: residuals.at([shifted - 1.0])[0],
        guesses[np.argmin(costs)] + 1.0,
        lambda shifted: residuals.slopes(shifted - 1.0),
        (low, high),
        loss="soft_l1",
        f_scale=OUTLIER,
        max_nfev=MOST_STEPS,
    )
    amounts = result.x - 1.0
    errors = _standard_errors(residuals.slopes(amounts), result.fun, residuals.blocks)
    for knob, was, amount, error in zip(knobs, now, amounts.tolist(), errors.tolist(), strict=True):
        is_inside = knob.bounds[0] + knob.least < amount < knob.bounds[1] - knob.least
        is_clear = was or abs(amount) > SIGNIFICANT * error
        if is_inside and is_clear and abs(amount - was) > knob.least and error < knob.loosest:
            yield knob.proposal(study.start, amount, error)


def _standard_errors(slopes: Array, misses: Array, blocks: NDArray[np.int_]) -> Array:
    """The larger of the textbook figure and that from how the stretches of the drive disagree."""
    weighted = slopes / np.hypot(1.0, misses / OUTLIER)[:, None]
    inverse = np.linalg.inv(weighted.T @ slopes + np.eye(slopes.shape[1]))  # finite if none tell
    pulls = np.array([np.bincount(blocks, column * misses) for column in weighted.T])
    usual = robust_sigma(misses) ** 2
    return np.sqrt(np.maximum(np.diag(inverse) * usual, np.sum((inverse @ pulls) ** 2, axis=1)))
