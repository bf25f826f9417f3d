"""Replay's clock: what the node's own would have read as each message came in.

A recorded /clock decides. Without one, the clock keeps in step with the sensors' stamps: it is
the receive time while they confirm that, and otherwise the newest stamp. The opening of the bag
says which sensors to believe; after it, a reading depends only on earlier messages.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from kf_fusion.fusion.records import NEVER, SECOND
from kf_fusion.kalman.arrays import Record, Records
from kf_fusion.kalman.compiled import entry_point, kernel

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


# What one sensor's stamps have shown.
WITNESS = np.dtype(
    [
        ("stamp", "i8"),
        ("period", "i8"),
        ("is_prompt", "?"),  # its last stamp matched the recorder's clock
        ("in_step", "?"),  # its last stamp matched ours
        ("has_been_in_step", "?"),
    ],
    align=True,
)
STATE = np.dtype(
    [
        ("now", "i8"),
        ("received", "i8"),  # of the message before
        ("agreed", "i8"),  # the reading at the last stamp in step
        ("agreed_at", "i8"),  # this and the next two are receive times
        ("prompt_at", "i8"),
        ("doubted_at", "i8"),
        ("recorded", "i8"),  # the last /clock, or 0
        ("next_recorded", "i8"),  # the one expected next
        ("trusts_recorder", "?"),
        ("has_witnesses", "?"),
    ],
    align=True,
)


class ReplayClock:
    def __init__(self, first: Sequence[Arrival], sensors: int) -> None:
        """`first` are the bag's first messages. Pass them to `read` as well."""
        start = first[0].received
        stamped = [a for a in first if a.stamp > 0]
        opening = [a for i, a in enumerate(stamped) if i < FEWEST or a.received < start + OPENING]
        believed, trusts_recorder = _majority(opening)
        delay, period = _start([a for a in opening if a.source in believed][:FEWEST])
        self._witnesses = np.zeros(sensors, WITNESS)
        self._witnesses["stamp"] = NEVER
        self._witnesses[list(believed - {CLOCK})] = (NEVER, period, False, True, True)
        self._state = state = np.zeros(1, STATE)
        state["now"] = state["agreed"] = start if trusts_recorder else start - delay
        state["received"] = state["agreed_at"] = start
        state["prompt_at"] = state["doubted_at"] = NEVER
        state["trusts_recorder"], state["has_witnesses"] = trusts_recorder, bool(believed - {CLOCK})

    def read(self, sources: Records, stamps: Records, received: Records) -> Records:
        readings = np.empty_like(received)
        _read(readings, self._state, self._witnesses, sources, stamps, received)
        return readings


@entry_point
def _read(
    readings: Records,
    states: Records,
    witnesses: Records,
    sources: Records,
    stamps: Records,
    times: Records,
) -> None:
    clock = states[0]
    for i in range(len(readings)):
        source, stamp, received = sources[i], stamps[i], times[i]
        if source == CLOCK and stamp > 0:
            step = stamp - clock.recorded if clock.recorded else SAME_CLOCK
            clock.now = clock.recorded = stamp
            clock.next_recorded = stamp + min(step, SAME_CLOCK)
        elif clock.recorded:
            # Stamps fill in a slow /clock, or rows would use data from up to a tick later.
            clock.now = stamp if clock.now < stamp <= clock.next_recorded else clock.now
        elif not (stamp > 0 and _follow(clock, witnesses, source, stamp, received)):
            # A long gap may be a paused simulation, so it counts in full only with no stamps.
            gap = received - clock.received
            clock.now += min(gap, SAME_CLOCK) if clock.has_witnesses else gap
        clock.received, readings[i] = received, clock.now


@kernel
def _follow(clock: Record, witnesses: Records, source: int, stamp: int, received: int) -> bool:
    """Move the clock by a stamp, unless it is out of step."""
    witness, clock.has_witnesses = witnesses[source], True
    step, witness.stamp = stamp - witness.stamp, stamp
    is_steady = 0 < step <= 3 * witness.period
    witness.period = step if 0 < step < stamp else witness.period
    witness.is_prompt = EARLIEST <= received - stamp <= LATEST
    lead, waited = stamp - clock.agreed, received - clock.agreed_at
    witness.in_step = abs(lead) < SAME_CLOCK or abs(lead - waited) < SAME_CLOCK
    if not witness.in_step:
        if clock.doubted_at == NEVER:
            clock.doubted_at = received
        if not (is_steady and _prevails(witness, witnesses, received - clock.doubted_at)):
            return False
        for other in range(len(witnesses)):
            witnesses[other].in_step = other == source
        clock.agreed, clock.prompt_at, clock.trusts_recorder = stamp, NEVER, witness.is_prompt
    if witness.is_prompt and clock.trusts_recorder:
        clock.prompt_at = received
    clock.now = received if received - clock.prompt_at <= LATEST else max(clock.agreed, stamp)
    clock.agreed, clock.agreed_at, clock.doubted_at = clock.now, received, NEVER
    witness.has_been_in_step = True
    return True


@kernel
def _prevails(witness: Record, witnesses: Records, waited: int) -> bool:
    """Whether a sensor that is steadily out of step is right, and the clock wrong."""
    against, prompt, proven = 0, 0, 0
    for i in range(len(witnesses)):
        against += witnesses[i].in_step
        prompt += witnesses[i].is_prompt
        proven += witnesses[i].has_been_in_step
    if witness.is_prompt and prompt >= against:
        return True
    return (witness.has_been_in_step or proven == 0) and (against == 0 or waited > PATIENCE)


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
