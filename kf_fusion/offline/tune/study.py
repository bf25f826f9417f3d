"""The takes, each split into a part to fit and a part to validate on, and how a config scores."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import joblib
import numpy as np
from tqdm import tqdm

from kf_fusion.config import Config, from_parameters, to_parameters
from kf_fusion.fusion.plan import make_plan
from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.offline.tune.take import Take
from kf_fusion.offline.tune.trial import Misses, Trial, join, position_channels, run_trial

FIT_SHARE = 0.7  # of each take's fixes, or else of its messages
BLOCKS = 10  # stretches of a take, taken as independent although single measurements are not
FEWEST_BLOCKS = 2  # a gain in one alone may be luck
FREEDOM = 4.0  # of the Student's t that scores a miss, so that outliers do not decide
MEDIAN_SIGMAS = 0.6745  # the median size of a normal error
CLOSE_ENOUGH = 0.05  # m; a smaller miss in an outage is no better

Changes = dict[str, Any]  # flat parameters
Trials = list[Trial]  # of one config, a trial for each take


class Gain(NamedTuple):
    """How much better one config does than another, in nats a measurement."""

    mean: float
    error: float  # its standard error


class Proposal(NamedTuple):
    changes: Changes
    reasons: dict[str, str]  # by parameter
    must_gain: bool = False  # it was searched for, not measured, so doing no harm is not enough


class Sample(NamedTuple):
    """The misses of all takes, end to end."""

    blocks: Records
    errors: Array
    variances: Array


def changed(config: Config, changes: Changes) -> Config:
    return from_parameters(to_parameters(config) | changes)


class Study:
    def __init__(
        self, takes: Sequence[Take], config: Config, parallel: joblib.Parallel, progress: tqdm
    ) -> None:
        self.takes, self.parallel, self.progress = takes, parallel, progress
        self.start, self.plan = config, make_plan(config)
        self._kept: tuple[Config | None, Trials] = None, []
        self.fixes = position_channels(self.plan)
        self.has_truth = takes[0].truth is not None
        self.splits = [self._split(take, config) for take in takes]
        self.ends = [int(take.batch.arrivals[-1]) + 1 for take in takes]

    def run(
        self,
        configs: Sequence[Config],
        whole: bool = False,
        outages: bool = False,
        without_truth: bool = False,
    ) -> list[Trials]:
        """Unless `whole`, the trials stop short of the part to validate on."""
        spans = list(zip(self.takes, self.ends if whole else self.splits, strict=True))
        may_reuse = not (without_truth and self.has_truth)
        new = [config for config in configs if not (may_reuse and config == self._kept[0])]
        trials = iter(
            self.parallel(
                joblib.delayed(run_trial)(take, config, end, outages, without_truth)
                for config in new
                for take, end in spans
            )
        )
        self.progress.update(len(new))
        return [
            list(itertools.islice(trials, len(spans))) if config in new else self._kept[1]
            for config in configs
        ]

    def keep(self, config: Config, trials: Trials) -> None:
        """Remember a config's whole trials. The filter is causal, so they serve for fitting too."""
        self._kept = config, trials

    def readings(self, config: Config) -> list[Records]:
        """The usable measurements of the part to fit, by take."""
        decoded = (take.decode(config)[1] for take in self.takes)
        return [
            records[(records["arrival"] < split) & (records["verdict"] == Verdict.FUSED)]
            for records, split in zip(decoded, self.splits, strict=True)
        ]

    def tested(self, trials: Trials, held_out: bool, channels: Sequence[int] = ()) -> Sample:
        """The innovations of these channels. By default, the best evidence that there is."""
        if self.has_truth and not channels:
            return self.track(trials, held_out)
        channels = channels or self.fixes or list(trials[0].innovations)
        misses = [join([t.innovations[c] for c in channels] or [t.track]) for t in trials]
        return self._sample(misses, held_out)

    def track(self, trials: Trials, held_out: bool) -> Sample:
        return self._sample([trial.track for trial in trials], held_out)

    def outages(self, trials: Trials, held_out: bool) -> Sample:
        return self._sample([trial.outages for trial in trials], held_out)

    def gain(self, before: Trials, after: Trials, held_out: bool) -> Gain:
        """In the likelihood of what was tested, plus the closeness of what was withheld."""
        mean, scatter = 0.0, np.zeros(len(self.takes) * BLOCKS)
        for sample, cost in ((self.tested, surprise), (self.outages, log_miss)):
            old, new = sample(before, held_out), sample(after, held_out)
            known = np.isfinite(cost(old))
            count = len(np.unique(old.blocks[known]))
            if count < FEWEST_BLOCKS:
                continue
            # A measurement that is no longer tested counts against the change.
            gains = np.nan_to_num(cost(old) - cost(new), nan=-1.0)[known]
            mean += gains.mean()
            gains = (gains - gains.mean()) * np.sqrt(count / (count - 1))
            scatter += np.bincount(old.blocks[known], gains, len(scatter)) / len(gains)
        return Gain(mean, float(np.linalg.norm(scatter)))

    def _sample(self, misses: list[Misses], held_out: bool) -> Sample:
        parts = []
        for index, (arrivals, errors, variances) in enumerate(misses):
            edges = self.takes[index].start, self.splits[index], self.ends[index]
            start, end = edges[held_out:][:2]
            rows = (start <= arrivals) & (arrivals < end)
            blocks = ((arrivals[rows] - start) / (end - start) * BLOCKS).astype(int)
            parts.append((index * BLOCKS + blocks, errors[rows], variances[rows]))
        return Sample(*map(np.concatenate, zip(*parts, strict=True)))

    def _split(self, take: Take, config: Config) -> int:
        names = list(config.sensors)
        sources = [names.index(self.plan.channels[channel].sensor) for channel in self.fixes]
        arrivals = take.batch.arrivals[np.isin(take.batch.sources, sources)]
        if take.truth is not None:
            arrivals = take.truth[:, 0] * SECOND
        elif len(arrivals) < BLOCKS:
            arrivals = take.batch.arrivals
        return max(int(arrivals[int(FIT_SHARE * len(arrivals))]), take.start + 1)


def surprise(sample: Sample) -> Array:
    """The negative log-likelihood of each row, less a constant."""
    axes = np.isfinite(sample.errors).sum(axis=1)
    squared = np.nansum(sample.errors**2 / sample.variances, axis=1)
    spread = np.nansum(np.log(sample.variances), axis=1)
    return np.where(axes, 0.5 * (spread + (FREEDOM + axes) * np.log1p(squared / FREEDOM)), np.nan)


def robust_sigma(errors: Array) -> Any:
    """The standard deviation about zero of each column, untouched by outliers."""
    return np.median(np.abs(errors), axis=0) / MEDIAN_SIGMAS


def distance(sample: Sample) -> Array:
    return np.hypot(sample.errors[:, 0], sample.errors[:, 1])


def log_miss(sample: Sample) -> Array:
    return np.log(distance(sample) ** 2 + CLOSE_ENOUGH**2)
