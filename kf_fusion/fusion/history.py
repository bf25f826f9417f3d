"""Recent measurements in stamp order, and sparse checkpoints to run them again from."""

from typing import NamedTuple

import numpy as np

from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.kalman.arrays import Array, Record, Records, copy_matrix, copy_vector
from kf_fusion.kalman.compiled import kernel

CAPACITY = 1 << 15  # measurements: a second of an IMU at 10 kHz
SPACING = 64  # measurements between checkpoints
FUTURE_TOLERANCE = SECOND // 2  # a stamp may lead the clock by this much; it then waits its turn

# The places in a Store.
PRESENT = 0
FORECAST = 1
FIRST_CHECKPOINT = 2
PLACES = FIRST_CHECKPOINT + CAPACITY // SPACING

# Measurements are numbered from the start; number i lies at i % CAPACITY.
CURSOR = np.dtype(
    [
        ("stored", "i8"),
        ("fused", "i8"),  # how many of them the present belief holds
        ("stale_from", "i8"),  # the first that it lacks; below `fused` after a late arrival
        ("span", "i8"),  # ns by which a measurement may be late
        ("barrier", "i8"),  # stamp of the last change by hand, which no rewind may undo
    ]
)


class Store(NamedTuple):
    """Everything that the filter concludes, once for each place."""

    beliefs: Records
    states: Array
    covariances: Array
    channels: Records


@kernel
def copy_place(store: Store, target: int, source: int) -> None:
    store.beliefs[target] = store.beliefs[source]
    copy_vector(store.states[target], store.states[source])
    copy_matrix(store.covariances[target], store.covariances[source])
    if target != FORECAST:
        for channel in range(store.channels.shape[1]):
            store.channels[target, channel] = store.channels[source, channel]


@kernel
def checkpoint_before(number: int) -> int:
    return FIRST_CHECKPOINT + number % CAPACITY // SPACING


@kernel
def insert(cursor: Record, history: Records, measurements: Records, index: int) -> Verdict:
    """File a measurement by stamp, then by channel. Return FUSED, or why it has no place."""
    m = measurements[index]
    if m.stamp > m.arrival + FUTURE_TOLERANCE:
        return Verdict.IN_FUTURE
    if m.stamp < max(m.arrival - cursor.span, cursor.barrier):
        return Verdict.TOO_OLD
    place = cursor.stored
    while place > 0:
        if place < cursor.stored - CAPACITY + 2 * SPACING:
            return Verdict.TOO_OLD
        before = history[(place - 1) % CAPACITY]
        if before.stamp == m.stamp and before.channel == m.channel:
            return Verdict.DUPLICATE
        if before.stamp < m.stamp or (before.stamp == m.stamp and before.channel < m.channel):
            break
        place -= 1
    for number in range(cursor.stored, place, -1):
        history[number % CAPACITY] = history[(number - 1) % CAPACITY]
    history[place % CAPACITY] = measurements[index]
    cursor.stored += 1
    cursor.stale_from = min(cursor.stale_from, place)
    return Verdict.FUSED
