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
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.kalman.compiled import entry_point

LONGEST_BACKLOG = CAPACITY // 4  # measurements that may wait for a tick


class Workspace(NamedTuple):
    """What lies outside the checkpoints. Arrays of one element hold single records."""

    history: Records
    cursor: Records
    odom: Records
    scratch: Records
    cross: Array  # H P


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
    cursor, scratch, history = work.cursor[0], work.scratch[0], work.history
    belief, x, P = store.beliefs[PRESENT], store.states[PRESENT], store.covariances[PRESENT]
    channels = store.channels[PRESENT]
    constraint = len(channels) - 1
    taken, tick, written, reported = 0, 0, 0, 0
    while taken < len(measurements) or tick < len(ticks):
        now = ticks[tick] if tick < len(ticks) else -NEVER
        is_tick = tick < len(ticks)
        while taken < len(measurements) and measurements[taken].arrival <= now:
            m = measurements[taken]
            verdict = m.verdict or insert(cursor, history, measurements, taken).value
            if verdict != Verdict.FUSED.value:
                begin_outcome(outcomes[reported], m)
                outcomes[reported].verdict = verdict
                reported += 1
            taken += 1
            if cursor.stored - cursor.fused > LONGEST_BACKLOG:
                now, is_tick = -NEVER, False
                break
        if not is_tick and cursor.stored - cursor.fused <= LONGEST_BACKLOG:
            break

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
                    predict(belief, x, P, m.stamp, scratch.blocks)
                fuse(belief, x, P, channels[scratch.m.channel], scratch, work.cross)
                if not m.reported:
                    outcomes[reported] = scratch.outcome
                    reported += 1
            m.reported = True
            cursor.fused += 1
        cursor.stale_from = cursor.fused

        if is_tick:
            tick += 1
            if belief.stamp != NEVER and now > work.odom[0].stamp:
                copy_place(store, FORECAST, PRESENT)
                ahead, x_ahead = store.beliefs[FORECAST], store.states[FORECAST]
                P_ahead = store.covariances[FORECAST]
                predict(ahead, x_ahead, P_ahead, now, scratch.blocks)
                ahead.stamp = now
                follow_reckoning(work.odom[0], ahead, x_ahead, P_ahead)
                write_estimate(estimates[written], work.odom[0], ahead, x_ahead, P_ahead)
                written += 1
    return written, reported
