"""Gather what the report shows while a replay runs. Times are seconds from the bag's start."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from kf_fusion.fusion.records import SECOND, UNMEASURED, Verdict
from kf_fusion.fusion.sensors.gps import HORIZONTAL_PART
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.offline.comparison import ellipse_radius
from kf_fusion.offline.feed.playback import play
from kf_fusion.offline.feed.recording import CHUNK, Chunk, Recording
from kf_fusion.offline.report.reduction import Bins, Thinned

CALIBRATION_PERIOD = 0.5  # s between looks at the biases and scales
MOST_POINTS = 3000  # of one kind on the map
MOST_EVENTS = 100  # of one kind for a sensor
SHORTEST_GAP = 1.0  # s
GAP_PERIODS = 4.5  # a sensor may drop three messages in a row
UNKNOWN_YAW = 1.0  # rad²
REJECTIONS = (Verdict.REJECTED, Verdict.STOPPED, Verdict.IMPLAUSIBLE)
NO_READING = (Verdict.NO_FIX, Verdict.INVALID, Verdict.MALFORMED)


class SensorTrace:
    def __init__(self) -> None:
        self.fates = Bins(3)  # whether each measurement was used, rejected or unusable
        self.resets: list[float] = []
        self._last_heard = np.empty(0)
        self._steps = Thinned(1, MOST_POINTS)
        self._silences = np.empty((0, 2))

    def add(self, seconds: Array, verdicts: Array) -> None:
        rejected = np.isin(verdicts, REJECTIONS)
        used = ~rejected & (verdicts <= Verdict.APPLIED)
        self.fates.add(seconds, np.column_stack([used, rejected, ~used & ~rejected]).astype(float))
        resets = np.unique(seconds[verdicts == Verdict.RESET]).tolist()
        self.resets += resets[: MOST_EVENTS - len(self.resets)]

        heard = np.union1d(self._last_heard, seconds[~np.isin(verdicts, NO_READING)])
        steps, self._last_heard = np.diff(heard), heard[-1:]
        self._steps.add(steps[:, None])
        spans = np.column_stack([heard[:-1], heard[1:]])
        spans = np.vstack([self._silences, spans[steps > SHORTEST_GAP]])
        self._silences = spans[np.argsort(spans[:, 0] - spans[:, 1])[:MOST_EVENTS]]

    def gaps(self, end: float) -> list[tuple[float, float]]:
        """The longest spans with no reading, after the first reading."""
        period = float(np.median(self._steps.rows)) if self._steps.seen else 0.0
        spans = [*self._silences.tolist(), *((last, end) for last in self._last_heard)]
        return sorted((a, b) for a, b in spans if b - a > max(SHORTEST_GAP, GAP_PERIODS * period))


class Traces:
    """`play` runs the causal pass. `write` takes the estimates, which may stem from another."""

    def __init__(self, pipeline: Pipeline, recording: Recording) -> None:
        self._pipeline, plan = pipeline, pipeline.estimator.plan
        self.sensors = {name: SensorTrace() for name in pipeline.config.sensors}
        # By axis: the innovations that were used, those that were not, and their deviation.
        self.innovations = [Bins(9) for _ in plan.channels]
        self.calibration = Bins(2 * len(plan.calibration))  # each value and its deviation
        self.track = Thinned(5, MOST_POINTS)  # x, y and their covariance
        self.fixes, self.rejected_fixes = Thinned(2, MOST_POINTS), Thinned(2, MOST_POINTS)
        self.spread = Bins(2)  # the 95% bounds of position (m) and heading (degrees)
        self.start, self.end = math.inf, 0.0
        self.restarts: list[float] = []
        self._last_stamp = -math.inf
        self._is_fix = np.array([channel.part == HORIZONTAL_PART for channel in plan.channels])
        self._awaited: dict[tuple[int, int], Array] = {}  # fixes with no outcome yet
        self._outcomes: list[Records] = []
        self._estimates: list[Records] = []
        self._looks: list[list[float]] = []
        self._outcome_watch, self._look_watch, self._estimate_watch = (
            recording.stopwatch() for _ in range(3)
        )

    def play(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Records, Records]]:
        """As `playback.play`, in steps short enough to follow the calibration."""
        pipeline = self._pipeline
        ticks = math.ceil(CALIBRATION_PERIOD * pipeline.config.frequency)
        waiting = 0
        for estimates, outcomes in play(pipeline, chunks, ticks, self._await_fixes):
            self._outcomes.append(outcomes)
            for time in self._look_watch.read(estimates["stamp"][-1:]):
                states = pipeline.estimator.calibration().values()
                self._looks.append([time / SECOND, *(number for s in states for number in s)])
            if (waiting := waiting + len(outcomes) + 1) > CHUNK:
                self._take_outcomes()
                waiting = 0
            yield estimates, outcomes
        self._take_outcomes()

    def write(self, estimates: Records) -> None:
        self._estimates.append(estimates)
        if len(self._estimates) * len(estimates) > CHUNK:
            self.flush()

    def flush(self) -> None:
        if not self._estimates:
            return
        estimates, self._estimates = np.concatenate(self._estimates), []
        stamps, covariance = estimates["stamp"], estimates["pose_covariance"]
        seconds = self._estimate_watch.read(stamps) / SECOND
        self.start, self.end = min(self.start, seconds[0]), seconds[-1]
        restarts = seconds[np.diff(stamps, prepend=self._last_stamp) < 0].tolist()
        self.restarts, self._last_stamp = (self.restarts + restarts)[:MOST_EVENTS], stamps[-1]
        spread, yaw = covariance[:, (0, 0, 1), (0, 1, 1)], covariance[:, 5, 5]
        is_placed = spread[:, 0] < UNMEASURED
        self.track.add(np.column_stack([estimates["position"][:, :2], spread])[is_placed])
        radius = np.where(is_placed, ellipse_radius(*spread.T), np.nan)
        heading = np.where(yaw < UNKNOWN_YAW, np.degrees(1.96 * np.sqrt(yaw)), np.nan)
        self.spread.add(seconds, np.column_stack([radius, heading]))

    def _await_fixes(self, records: Records) -> None:
        """An outcome does not hold the measured value, so that is kept until the outcome comes."""
        fixes = records[self._is_fix[records["channel"]] & (records["verdict"] == Verdict.FUSED)]
        self._awaited.update(zip(_keys(fixes), fixes["value"][:, :2], strict=True))

    def _take_outcomes(self) -> None:
        if self._looks:
            looks, self._looks = np.array(self._looks), []
            self.calibration.add(looks[:, 0], looks[:, 1:])
        if not self._outcomes:
            return
        outcomes, self._outcomes = np.concatenate(self._outcomes), []
        channels = self._pipeline.estimator.plan.channels
        outcomes = outcomes[np.array([bool(c.sensor) for c in channels])[outcomes["channel"]]]
        seconds = self._outcome_watch.read(outcomes["arrival"]) / SECOND
        for name, trace in self.sensors.items():
            own = np.array([channel.sensor == name for channel in channels])[outcomes["channel"]]
            trace.add(seconds[own], outcomes["verdict"][own])
        for index, bins in enumerate(self.innovations):
            own = (outcomes["channel"] == index) & (outcomes["axes"] > 0)
            bins.add(seconds[own], _innovation_columns(outcomes[own]))
        self._place_fixes(outcomes[self._is_fix[outcomes["channel"]]])

    def _place_fixes(self, outcomes: Records) -> None:
        used: list[Array] = []
        rejected: list[Array] = []
        for key, verdict in zip(_keys(outcomes), outcomes["verdict"].tolist(), strict=True):
            place = None if verdict == Verdict.DUPLICATE else self._awaited.pop(key, None)
            if place is not None and verdict <= Verdict.UNUSED:
                (rejected if verdict in REJECTIONS else used).append(place)
        self.fixes.add(np.reshape(used, (-1, 2)))
        self.rejected_fixes.add(np.reshape(rejected, (-1, 2)))


def _keys(records: Records) -> list[tuple[int, int]]:
    return records[["channel", "stamp"]].tolist()


def _innovation_columns(outcomes: Records) -> Array:
    variance = outcomes["variance"]
    is_tested, is_used = variance > 0, outcomes["verdict"][:, None] <= Verdict.RESET
    values = outcomes["innovation"], outcomes["innovation"], np.sqrt(np.abs(variance))
    shown = is_tested & is_used, is_tested & ~is_used, is_tested
    return np.where(np.hstack(shown), np.hstack(values), np.nan)
