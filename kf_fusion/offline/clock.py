"""Replay's clock: what the node's own would have read as each message came in.

A recorded /clock decides. Without one, the clock keeps in step with the sensors' stamps: it is
the receive time while they confirm that, and otherwise the newest stamp. The opening of the bag
says which sensors to believe; after it, a reading depends only on earlier messages.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from kf_fusion.fusion.records import NEVER, SECOND

CLOCK = -1  # in place of a sensor's index
SAME_CLOCK = SECOND  # stamps that agree within this share a clock
EARLIEST, LATEST = -SECOND // 20, SECOND // 4  # delays of a sensor on the recorder's clock
OPENING = 2 * SECOND
FEWEST = 5  # stamps among which a stray one stands out
PATIENCE = 3 * SECOND  # for a silent sensor, before the others may move the clock without it


class Arrival(NamedTuple):
    source: int
    stamp: int  # 0 says nothing
    received: int


@dataclass
class Witness:
    """What one sensor's stamps have shown."""

    stamp: int = NEVER
    period: int = 0
    is_prompt: bool = False  # its last stamp matched the recorder's clock
    in_step: bool = False  # its last stamp matched ours
    has_been_in_step: bool = False


class ReplayClock:
    def __init__(self, first: Sequence[Arrival]) -> None:
        """`first` are the bag's first messages. Pass them to `read` as well."""
        start = first[0].received
        stamped = [a for a in first if a.stamp > 0]
        opening = [a for i, a in enumerate(stamped) if i < FEWEST or a.received < start + OPENING]
        believed, self._trusts_recorder = _majority(opening)
        delay, period = _start([a for a in opening if a.source in believed][:FEWEST])
        delay = 0 if self._trusts_recorder else delay
        self._witnesses: dict[int, Witness] = defaultdict(Witness)
        for source in believed - {CLOCK}:
            self._witnesses[source] = Witness(period=period, in_step=True, has_been_in_step=True)
        self._now, self._received = start - delay, start
        self._agreed = self._now, start  # the reading and receive time at the last stamp in step
        self._prompt_at = NEVER
        self._doubted_at: int | None = None
        self._recorded: tuple[int, int] | None = None  # the last /clock, and the next expected

    def read(self, source: int, stamp: int, received: int) -> int:
        if source == CLOCK and stamp > 0:
            step = stamp - self._recorded[0] if self._recorded else SAME_CLOCK
            self._now, self._recorded = stamp, (stamp, stamp + min(step, SAME_CLOCK))
        elif self._recorded:
            # Stamps fill in a slow /clock, or rows would use data from up to a tick later.
            self._now = stamp if self._now < stamp <= self._recorded[1] else self._now
        elif not (stamp > 0 and self._follow(source, stamp, received)):
            # A long gap may be a paused simulation, so it counts in full only with no stamps.
            gap = received - self._received
            self._now += min(gap, SAME_CLOCK) if self._witnesses else gap
        self._received = received
        return self._now

    def _follow(self, source: int, stamp: int, received: int) -> bool:
        """Move the clock by a stamp, unless it is out of step."""
        witness, (then, heard) = self._witnesses[source], self._agreed
        step, witness.stamp = stamp - witness.stamp, stamp
        is_steady = 0 < step <= 3 * witness.period
        witness.period = step if 0 < step < stamp else witness.period
        witness.is_prompt = EARLIEST <= received - stamp <= LATEST
        lead = stamp - then
        witness.in_step = abs(lead) < SAME_CLOCK or abs(lead - (received - heard)) < SAME_CLOCK
        if not witness.in_step:
            self._doubted_at = self._doubted_at or received
            if not (is_steady and self._prevails(witness, received - self._doubted_at)):
                return False
            for other in self._witnesses.values():
                other.in_step = other is witness
            then, self._prompt_at, self._trusts_recorder = stamp, NEVER, witness.is_prompt
        if witness.is_prompt and self._trusts_recorder:
            self._prompt_at = received
        self._now = received if received - self._prompt_at <= LATEST else max(then, stamp)
        self._agreed, self._doubted_at = (self._now, received), None
        witness.has_been_in_step = True
        return True

    def _prevails(self, witness: Witness, waited: int) -> bool:
        """Whether a sensor that is steadily out of step is right, and the clock wrong."""
        everyone = self._witnesses.values()
        against = sum(other.in_step for other in everyone)
        if witness.is_prompt and sum(other.is_prompt for other in everyone) >= against:
            return True
        may_lead = witness.has_been_in_step or not any(w.has_been_in_step for w in everyone)
        return may_lead and (not against or waited > PATIENCE)


def _majority(opening: list[Arrival]) -> tuple[set[int], bool]:
    """The most sensors on one clock, and if that is the recorder's, which wins a tie."""
    delays = defaultdict(list)
    for source, stamp, received in opening:
        delays[source].append(received - stamp)
    if CLOCK in delays:
        return {CLOCK}, False
    usual = {source: median_low(delays[source]) for source in sorted(delays)}
    groups = [{s for s in usual if abs(usual[s] - delay) < SAME_CLOCK} for delay in usual.values()]

    def support(group: set[int]) -> tuple[int, bool, int]:
        is_prompt = any(EARLIEST <= usual[source] <= LATEST for source in group)
        return len(group), is_prompt, sum(len(delays[source]) for source in group)

    believed = max(groups, key=support, default=set())
    return believed, support(believed)[1]


def _start(first: list[Arrival]) -> tuple[int, int]:
    """The delay of the first stamp that is no stray, and the least step between stamps."""
    steps = [after.stamp - before.stamp for before, after in pairwise(first)]
    period = min(map(abs, steps), default=0)
    for (_, stamp, received), step in zip(first, [*steps, 0], strict=False):
        if -SAME_CLOCK < step < SAME_CLOCK + 3 * period:
            return received - stamp, period
    return 0, 0
