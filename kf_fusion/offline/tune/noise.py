"""Measure each sensor's white noise from second differences, to which smooth motion adds little."""

from collections.abc import Iterator

import numpy as np

from kf_fusion.config import Config
from kf_fusion.fusion.plan import Channel
from kf_fusion.fusion.records import UNMEASURED
from kf_fusion.fusion.sensors.odometry import LINEAR_VELOCITY
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.offline.config_lines import rounded
from kf_fusion.offline.tune.study import Proposal, Study, changed, distance, robust_sigma

RUN = 200  # samples that give one estimate, good to 7%
QUIET = 0.3  # the quantile of those that is the sensor's own noise, without the road's
WHITE = -0.58  # second differences of white noise correlate by -2/3; filtered noise by less
ALIKE = 1.3  # axes within this ratio share one figure
STEADY = 2.0  # a stated variance that moves by more than this ratio says more than we could
LAG = 3  # fixes, of two a second at most: white noise shows no more over these than over one
FLAT = 1.4  # the most that it may, by chance and by the track's own error
FEWEST_FIXES = 50
MOSTLY_WHITE = 0.75  # of the fixes' variance about the track
LEAST_NOISE = 1e-5  # below this the readings are exact or rounded, in any of our units


def measure_noise(study: Study, config: Config) -> Iterator[Proposal]:
    """Of rates, speeds and accelerations, in one proposal."""
    changes: dict[str, float] = {}
    readings = study.readings(config)
    for index, channel in enumerate(study.plan.channels):
        if channel.part.field not in ("linear", "angular"):
            continue
        series = [records[records["channel"] == index] for records in readings]
        sigmas = {
            name: sigma
            for axis, name in enumerate(channel.part.axes)
            if _is_steady(series, axis)
            and (sigma := _white_noise([records["value"][:, axis] for records in series]))
        }
        changes |= _settings(config, channel, sigmas)
    if changes:
        yield Proposal(changes, dict.fromkeys(changes, "the scatter of its readings"))


def measure_fix_noise(study: Study, config: Config) -> Iterator[Proposal]:
    """Only where the error is mostly white: fixes cannot show an error that they all share."""
    has_speed = any(channel.part.model == LINEAR_VELOCITY for channel in study.plan.channels)
    if len(study.fixes) != 1 or not has_speed:  # without it the track follows a slow error
        return
    (index,), channel = study.fixes, study.plan.channels[study.fixes[0]]
    innovations, misses = _fix_misses(study, config, index)
    if len(misses) < FEWEST_FIXES or not usual_noise(study.readings(config), index, 0):
        return
    quick = robust_sigma(np.diff(innovations, 2, axis=0)) / np.sqrt(6.0)
    slower = robust_sigma(
        misses[: -2 * LAG] - 2.0 * misses[LAG:-LAG] + misses[2 * LAG :]
    ) / np.sqrt(6.0)
    if quick.min() < LEAST_NOISE or max(quick.max(), slower.mean()) > FLAT * quick.min():
        return
    # Held to that noise, the track comes close to the truth, and what remains is the fixes' error.
    names, white = noise_names(config, channel), float(quick.mean())
    misses = _fix_misses(study, changed(config, dict.fromkeys(names, white)), index)[1]
    total = max(float(robust_sigma(misses).mean()), white)
    if white**2 > MOSTLY_WHITE * total**2:
        changes = dict.fromkeys(names, rounded(total))
        yield Proposal(changes, dict.fromkeys(changes, "the scatter of the fixes"))


def _fix_misses(study: Study, config: Config, channel: int) -> list[Array]:
    """East and north: the innovations, and the fixes' distances from the track."""
    (trials,) = study.run([config], without_truth=True)
    samples = study.tested(trials, False, [channel]), study.track(trials, False)
    return [sample.errors[np.isfinite(distance(sample)), :2] for sample in samples]


def usual_noise(readings: list[Records], channel: int, axis: int) -> float | None:
    """The standard deviation in force, unless the sensor varies it."""
    series = [records[records["channel"] == channel] for records in readings]
    if not _is_steady(series, axis):
        return None
    return float(np.sqrt(np.median(_variances(series, axis))))


def noise_names(config: Config, channel: Channel) -> list[str]:
    """The parameters that set all of a channel's axes. An axis by name outranks its quantity."""
    axes = [axis for axis in channel.part.axes if axis]
    by_axis = any(axis in config.sensors[channel.sensor].noise for axis in axes)
    return [
        f"sensors.{channel.sensor}.noise.{n}" for n in (axes if by_axis else [channel.part.name])
    ]


def _settings(config: Config, channel: Channel, sigmas: dict[str, float]) -> dict[str, float]:
    """Only measured axes are named, since `noise` would switch on the others."""
    values = list(sigmas.values())
    if len(values) == sum(map(bool, channel.part.axes)) and max(values) < ALIKE * min(values):
        return dict.fromkeys(noise_names(config, channel), rounded(float(np.mean(values))))
    return {f"sensors.{channel.sensor}.noise.{n}": rounded(s) for n, s in sigmas.items()}


def _variances(series: list[Records], axis: int) -> Array:
    return np.concatenate([records["covariance"][:, axis, axis] for records in series])


def _is_steady(series: list[Records], axis: int) -> bool:
    variances = _variances(series, axis)
    if not len(variances):
        return False
    low, high = np.quantile(variances, [0.05, 0.95])
    return bool(high < min(STEADY * low, UNMEASURED))


def _white_noise(series: list[Array]) -> float | None:
    """None if there is too little of it, or if it is not white."""
    bends = np.concatenate([np.diff(values, 2) for values in series])
    bends = bends[bends != 0.0] if np.mean(bends != 0.0) > QUIET else bends[:0]  # wheels at rest
    runs = bends[: len(bends) // RUN * RUN].reshape(-1, RUN)
    if len(runs) < 2:
        return None
    powers = np.mean(runs**2, axis=1)
    correlation = np.median(np.mean(runs[:, 1:] * runs[:, :-1], axis=1) / powers)
    sigma = float(np.sqrt(np.quantile(powers, QUIET) / 6.0))
    return sigma if correlation < WHITE and sigma > LEAST_NOISE else None
