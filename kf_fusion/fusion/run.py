"""The compiled loop: file measurements as they arrive, and give an estimate at each tick."""

from typing import NamedTuple

from kf_fusion.fusion.history import (
    CAPACITY,
    FORECAST,
    PRESENT,
    SPACING,
    Store,
    checkpoint_before,
    copy_place,
    insert,
)
from kf_fusion.fusion.motion import predict
from kf_fusion.fusion.output import follow_reckoning, level_reckoning, write_estimate
from kf_fusion.fusion.records import NEVER, Noise, Verdict
from kf_fusion.fusion.sensors.constraint import INTERVAL
from kf_fusion.fusion.step import begin_outcome, fuse
from kf_fusion.fusion.unscented import Points
from kf_fusion.kalman.arrays import Array, Record, Records
from kf_fusion.kalman.compiled import entry_point, kernel

FOREVER = -NEVER
LONGEST_BACKLOG = CAPACITY // 4  # measurements that may wait for a tick


class Workspace(NamedTuple):
    """What lies outside the checkpoints. Arrays of one element hold single records."""

    history: Records
    cursor: Records
    odom: Records
    scratch: Records
    cross: Array  # H P
    points: Points


@entry_point
def run(
    store: Store,
    work: Workspace,
    measurements: Records,
    ticks: Array,
    estimates: Records,
    outcomes: Records,
) -> tuple[int, int]:
    """Return how many estimates and outcomes were written. A tick sees what arrived by then.

    Fusing waits for the tick, so that however many arrive late, there is one rewind.
    """
    cursor = work.cursor[0]
    taken, tick, written, reported = 0, 0, 0, 0
    while taken < len(measurements) or tick < len(ticks):
        now = ticks[tick] if tick < len(ticks) else FOREVER
        if taken < len(measurements) and measurements[taken].arrival <= now:
            m = measurements[taken]
            verdict = m.verdict or insert(cursor, work.history, measurements, taken).value
            if verdict != Verdict.FUSED.value:
                begin_outcome(outcomes[reported], m)
                outcomes[reported].verdict = verdict
                reported += 1
            taken += 1
            if cursor.stored - cursor.fused <= LONGEST_BACKLOG:
                continue
            now = FOREVER
        reported = catch_up(store, work, now, outcomes, reported)
        if now != FOREVER:
            written += forecast(store, work, now, estimates[written])
            tick += 1
    return written, reported


@kernel
def catch_up(store: Store, work: Workspace, now: int, outcomes: Records, reported: int) -> int:
    """Rewind if need be, and fuse all that is stamped up to now. Return the count of outcomes."""
    cursor, scratch, history = work.cursor[0], work.scratch[0], work.history
    belief, x, P = store.beliefs[PRESENT], store.states[PRESENT], store.covariances[PRESENT]
    channels = store.channels[PRESENT]
    constraint = len(channels) - 1
    if cursor.stale_from < cursor.fused:
        cursor.fused = cursor.stale_from - cursor.stale_from % SPACING
        copy_place(store, PRESENT, checkpoint_before(cursor.fused))
    while cursor.fused < cursor.stored and history[cursor.fused % CAPACITY].stamp <= now:
        if cursor.fused % SPACING == 0:
            copy_place(store, checkpoint_before(cursor.fused), PRESENT)
        m = history[cursor.fused % CAPACITY]
        if belief.stamp == NEVER:
            belief.stamp = channels[constraint].last_seen = m.stamp
        # The constraint goes in once all measurements of the stamp before have.
        is_due = belief.stamp - channels[constraint].last_seen >= INTERVAL
        for is_constraint in range(int(is_due and m.stamp > belief.stamp), -1, -1):
            scratch.m = m
            if is_constraint:
                scratch.m.stamp, scratch.m.channel = belief.stamp, constraint
                scratch.m.noise = Noise.STATED.value
                level_reckoning(belief, x)
            else:
                predict(belief, x, P, m.stamp, scratch.blocks, work.points)
            fuse(belief, x, P, channels[scratch.m.channel], scratch, work.cross, work.points)
            if not m.reported:
                outcomes[reported] = scratch.outcome
                reported += 1
        m.reported = True
        cursor.fused += 1
    cursor.stale_from = cursor.fused
    return reported


@kernel
def forecast(store: Store, work: Workspace, now: int, estimate: Record) -> bool:
    """Predict a copy of the belief to now. Return whether there is an estimate to publish."""
    odom = work.odom[0]
    if store.beliefs[PRESENT].stamp == NEVER or now <= odom.stamp:
        return False
    copy_place(store, FORECAST, PRESENT)
    belief, x, P = store.beliefs[FORECAST], store.states[FORECAST], store.covariances[FORECAST]
    predict(belief, x, P, now, work.scratch[0].blocks, work.points)
    belief.stamp = now
    follow_reckoning(odom, belief, x, P)
    write_estimate(estimate, odom, belief, x, P)
    return True
