"""The smoother's forward pass: the estimator itself, with a clone of its state beside it.

The clone is a copy of the state at the last knot. No model touches it, so by the next knot the
filter holds the two states' cross-covariance, whatever alignment, standstill or reset came between.
"""

import math
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from kf_fusion.fusion.estimator import Estimator
from kf_fusion.fusion.history import FUTURE_TOLERANCE, PRESENT
from kf_fusion.fusion.output import ODOM
from kf_fusion.fusion.records import MEASUREMENT, SECOND, Verdict
from kf_fusion.fusion.state import BELIEF
from kf_fusion.kalman.arrays import Records
from kf_fusion.offline.feed.playback import LONGEST_SILENCE
from kf_fusion.offline.smooth.hindsight import KNOT_RATE, Hindsight


def knot_type(size: int) -> np.dtype:
    return np.dtype(
        [
            ("belief", BELIEF),
            ("odom", ODOM),
            ("x", "f8", size + 4),
            ("P", "f8", (size, size)),
            # The knot before, given the data up to this one.
            ("clone_shift", "f8", size),
            ("clone_P", "f8", (size, size)),
            ("cross", "f8", (size, size)),
        ],
        align=True,
    )


def in_stamp_order(batches: Iterable[Records], history: float) -> Iterator[Records]:
    """The measurements that the causal filter admits, as if each had come at its stamp."""
    span, waiting = round(history * SECOND), np.empty(0, MEASUREMENT)
    for batch in filter(len, batches):
        delay = batch["arrival"] - batch["stamp"]
        admitted = (
            (batch["verdict"] == Verdict.FUSED) & (delay >= -FUTURE_TOLERANCE) & (delay <= span)
        )
        waiting = _sorted(waiting, batch[admitted])
        settled = np.searchsorted(waiting["stamp"], batch["arrival"][-1] - span)
        yield waiting[:settled]
        waiting = waiting[settled:]
    yield waiting


def _sorted(*parts: Records) -> Records:
    records = np.concatenate([part.view(f"V{MEASUREMENT.itemsize}") for part in parts])
    records = records[np.argsort(records.view(MEASUREMENT)["stamp"], kind="stable")].view(
        MEASUREMENT
    )
    records["arrival"] = records["stamp"]
    return records


class ForwardPass:
    """Writes a knot every `ticks_per_knot` ticks, and an estimate at every tick."""

    def __init__(
        self, estimator: Estimator, hindsight: Hindsight, knots: IO[bytes], estimates: IO[bytes]
    ) -> None:
        self.estimator, self.hindsight = estimator, hindsight
        self.knots, self.estimates = knots, estimates
        frequency = estimator.config.frequency
        self.ticks_per_row = math.ceil(KNOT_RATE / frequency)
        self.ticks_per_knot = max(math.floor(frequency / KNOT_RATE), 1)
        self.period = round(SECOND / frequency / self.ticks_per_row)
        self.size = estimator.plan.size
        self.knot = np.zeros(1, knot_type(self.size))
        self.realignments: set[int] = set()  # the knots before which the heading was given up
        self.last_stamp = 0  # of a measurement

    def run(self, batches: Iterable[Records]) -> None:
        for records, ticks in self._between_knots(batches):
            # The filter's own constraint, as the last measurement, brings the state to the knot.
            closing = np.zeros(1, MEASUREMENT)
            closing["stamp"], closing["channel"] = ticks[-1], len(self.estimator.channels) - 1
            self.estimator.P[:2, :2] += self.hindsight.jump_noise(ticks[0] - self.period, ticks[-1])
            estimates, _ = self.estimator.process(_sorted(records, closing), ticks)
            self.estimates.write(estimates.data)
            self._tie_knot()

    def _between_knots(self, batches: Iterable[Records]) -> Iterator[tuple[Records, Records]]:
        """The measurements and the ticks up to each knot."""
        steps = np.arange(1, self.ticks_per_knot + 1) * self.period
        waiting, ticks = np.empty(0, MEASUREMENT), None
        for batch in filter(len, batches):
            waiting, self.last_stamp = _sorted(waiting, batch), int(batch["stamp"][-1])
            stamps = waiting["stamp"].copy()
            while True:
                if ticks is None or stamps[0] - ticks[-1] > LONGEST_SILENCE:
                    ticks = stamps[:1]
                if ticks[-1] >= self.last_stamp:
                    break
                count = np.searchsorted(stamps, ticks[-1], side="right")
                yield waiting[:count], ticks
                waiting, stamps, ticks = waiting[count:], stamps[count:], ticks[-1] + steps
        if ticks is not None:
            yield waiting, ticks

    def _tie_knot(self) -> None:
        """Write the state and its clone out, and clone it anew."""
        n, x, P = self.size, self.estimator.x, self.estimator.P
        belief, state = self.estimator.store.beliefs[PRESENT], np.delete(x, np.s_[n : 2 * n])
        before = self.knot[0]["belief"]
        # Giving the heading up counts one epoch, and finding it another.
        if (
            before["oriented"]
            and belief["heading_epoch"] > before["heading_epoch"] + belief["oriented"]
        ):
            self.realignments.add(self.knots.tell() // self.knot.itemsize)
        odom = self.estimator.work.odom[0]
        self.knot[0] = belief, odom, state, P[:n, :n], x[n : 2 * n], P[n:, n:], P[:n, n:]
        self.knots.write(self.knot.data)
        x[n : 2 * n] = 0.0
        P[n:, n:] = P[n:, :n] = P[:n, n:] = P[:n, :n]
