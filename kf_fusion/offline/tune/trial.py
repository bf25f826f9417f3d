"""Run one config over one take, and note how far its predictions missed."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from kf_fusion.config import Config
from kf_fusion.fusion.estimator import Estimator
from kf_fusion.fusion.history import PRESENT
from kf_fusion.fusion.plan import Plan
from kf_fusion.fusion.records import SECOND, UNMEASURED, Verdict
from kf_fusion.fusion.sensors.gps import POSITION_FIX
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.offline.tune.take import Take

STRIDE = 10 * SECOND  # at which calibration is read, and an outage may start
OUTAGE = 30 * SECOND  # for which fixes are withheld
UNTELLING = 10 * SECOND  # the start of an outage, in which any config does well
OVERLAP_BELOW = 50_000  # messages; a smaller take can afford outages that overlap
MARK_PERIOD = SECOND // 2  # between the places that an estimate is held against


class Misses(NamedTuple):
    """A row for each measurement, the same rows for every config. NaN where there was no test."""

    arrivals: Records
    errors: Array  # (n, 3)
    variances: Array  # (n, 3), as the filter expected them


class Trial(NamedTuple):
    innovations: dict[int, Misses]  # by channel
    track: Misses  # of the estimate from the truth, or else from the fixes
    outages: Misses  # the same, while fixes are withheld
    calibration: dict[int, dict[str, tuple[float, float]]]  # by the end of each stride


class Marks(NamedTuple):
    """Places that the robot is known to have passed."""

    arrivals: Records
    stamps: Records
    places: Array  # in the map
    levers: Array  # of the point on the robot that was there


def position_channels(plan: Plan) -> list[int]:
    return [
        index
        for index, channel in enumerate(plan.channels)
        if channel.part.model == POSITION_FIX and any(channel.fused[:2])
    ]


def run_trial(
    take: Take, config: Config, end: int, with_outages: bool, without_truth: bool
) -> Trial:
    """Use the messages that arrived before `end`."""
    pipeline, records = take.decode(config)
    estimator, spare = pipeline.estimator, take.pipeline(config).estimator
    records = records[: np.searchsorted(records["arrival"], end)]
    arrivals = np.ascontiguousarray(records["arrival"])
    marks = _marks(None if without_truth else take.truth, estimator, records, end)
    is_fix = np.array([channel.part.model == POSITION_FIX for channel in estimator.plan.channels])
    watched = [
        index
        for index, channel in enumerate(estimator.plan.channels)
        if channel.sensor and config.sensors[channel.sensor].type != "imu"
    ]
    every = 1 if len(take.batch.arrivals) < OVERLAP_BELOW else OUTAGE // STRIDE
    # Strides in which nothing arrived are skipped, so a leap of the clock costs nothing.
    starts = take.start + np.unique((arrivals - take.start) // STRIDE) * STRIDE
    ticks = np.unique(marks.stamps)

    estimates, outcomes, calibration, outages = [], [], {}, [_miss(_pick(marks, slice(0)), None)]
    for number, (start, stop) in enumerate(itertools.pairwise([*starts.tolist(), end])):
        first, last, blind_end = np.searchsorted(arrivals, [start, stop, start + OUTAGE])
        if with_outages and is_fix.any() and number and (number - 1) % every == 0:
            blind = records[first:blind_end]
            due = (marks.arrivals >= start + UNTELLING) & (marks.arrivals < start + OUTAGE)
            outages.append(
                _coast(estimator, spare, blind[~is_fix[blind["channel"]]], _pick(marks, due))
            )
        new, tested = estimator.process(
            records[first:last], ticks[(start <= ticks) & (ticks < stop)]
        )
        estimates.append(new)
        outcomes.append(tested[np.isin(tested["channel"], watched)])
        calibration[stop] = estimator.calibration()
    tested = np.concatenate(outcomes)
    return Trial(
        {channel: _innovations(records, tested, channel) for channel in watched},
        _miss(marks, np.concatenate(estimates)),
        join(outages),
        calibration,
    )


def join(misses: list[Misses]) -> Misses:
    return Misses(*map(np.concatenate, zip(*misses, strict=True)))


def _marks(truth: Array | None, estimator: Estimator, records: Records, end: int) -> Marks:
    if truth is not None:
        stamps = np.rint(truth[:, 0] * SECOND).astype(np.int64)
        marks = Marks(stamps, stamps, truth[:, 1:], np.zeros((len(stamps), 3)))
        marks = _pick(marks, stamps < end)
    else:
        fixes = records[np.isin(records["channel"], position_channels(estimator.plan))]
        fixes = fixes[fixes["verdict"] == Verdict.FUSED]
        levers = estimator.channels["lever"][fixes["channel"]]
        marks = Marks(fixes["arrival"], fixes["stamp"], fixes["value"][:, :3], levers)
        # A wild stamp must not become a tick, after which no earlier one would be answered.
        marks.stamps[np.abs(marks.stamps - marks.arrivals) > UNTELLING] = 0
    return _pick(marks, np.unique(marks.arrivals // MARK_PERIOD, return_index=True)[1])


def _pick(marks: Marks, rows: Records | slice) -> Marks:
    return Marks(*(column[rows] for column in marks))


def _coast(estimator: Estimator, spare: Estimator, records: Records, marks: Marks) -> Misses:
    """Go on from the present in a spare estimator, which leaves the real one as it is."""
    if not len(marks.stamps):
        return _miss(marks, None)
    spare.restart()
    for target, source in zip(spare.store, estimator.store, strict=True):
        target[PRESENT] = source[PRESENT]
    return _miss(marks, spare.process(records, np.unique(marks.stamps[marks.stamps > 0]))[0])


def _miss(marks: Marks, estimates: Records | None) -> Misses:
    """The horizontal distance of each mark from the estimate of its stamp."""
    errors, variances = np.full((2, len(marks.stamps), 3), np.nan)
    if estimates is not None and len(estimates):
        rows, found = _match(marks.stamps, estimates)
        arms = Rotation.from_quat(found["orientation"]).apply(marks.levers[rows])
        errors[rows, :2] = (marks.places[rows] - found["position"] - arms)[:, :2]
        variances[rows, :2] = found["pose_covariance"][:, (0, 1), (0, 1)]
        errors[variances >= UNMEASURED] = np.nan
    return Misses(marks.arrivals, errors, variances)


def _innovations(records: Records, outcomes: Records, channel: int) -> Misses:
    ours = records["channel"] == channel
    errors, variances = np.full((2, ours.sum(), 3), np.nan)
    tested = outcomes[(outcomes["channel"] == channel) & (outcomes["axes"] > 0)]
    if len(tested):
        rows, found = _match(records["stamp"][ours], tested[np.argsort(tested["stamp"])])
        errors[rows] = np.where(found["variance"] > 0.0, found["innovation"], np.nan)
        variances[rows] = np.where(found["variance"] > 0.0, found["variance"], np.nan)
    return Misses(records["arrival"][ours], errors, variances)


def _match(stamps: Records, table: Records) -> tuple[Records, Records]:
    """Which stamps a sorted table has, and its rows for them."""
    nearest = np.minimum(np.searchsorted(table["stamp"], stamps), len(table) - 1)
    is_there = table["stamp"][nearest] == stamps
    return is_there, table[nearest[is_there]]
