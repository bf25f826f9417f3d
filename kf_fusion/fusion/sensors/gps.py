"""The `gps` sensor: the position of an antenna in the map. fix_errors.py models its error."""

import math

from kf_fusion.config import SensorConfig
from kf_fusion.fusion.algebra import (
    IDENTITY,
    add,
    apply,
    norm,
    product,
    put_vector,
    rotation,
    scale,
    skew,
    subtract,
    vector,
)
from kf_fusion.fusion.alignment import (
    course_matrix,
    course_slope,
    finish_alignment_if_sharp,
    needs_alignment,
    start_alignment,
)
from kf_fusion.fusion.noise import is_measured
from kf_fusion.fusion.records import Verdict
from kf_fusion.fusion.sensors.base import Model, Part, SensorType, put_slope, was_used
from kf_fusion.fusion.sensors.fix_errors import (
    FREE_MEMORY,
    MISS,
    let_error_drift,
    mean_variance,
    split_variance,
    watch_errors,
    white_scatter,
)
from kf_fusion.fusion.state import (
    ATTITUDE,
    COURSE,
    POSITION,
    attitude,
    next_due,
    seconds_since,
)
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.blocks import forget
from kf_fusion.kalman.compiled import kernel

STEADY_TIME = 12.0  # s for which rejected fixes must follow the track before we move to them
LOST_TIME = 25.0  # s of rejection after which the heading is searched again too
PARTING = 0.3  # m for each metre travelled, by which steady fixes may part from the track
YOUNG = 60.0  # s after anchoring in which all that we know rests on the first fixes
OVERRATED = 4.0  # the variance of those proved this many times too small: start again

# Entries of channel.memory.
ANCHORED_AT = FREE_MEMORY  # stamp
ANCHOR_VARIANCE = FREE_MEMORY + 1
STEADY_SINCE = FREE_MEMORY + 2  # stamp from which the rejected fixes have kept one offset
STEADY_MISS = FREE_MEMORY + 3  # three entries: that offset
STEADY_PLACE = FREE_MEMORY + 6  # three entries: the estimated position then


@kernel
def lever_in_map(belief: Record, x: Array, channel: Record) -> Vec3:
    """The antenna's offset before the course is applied; unknown while that is a velocity."""
    lever = apply(rotation(attitude(x)), vector(channel.lever, 0))
    return (0.0, 0.0, lever[2]) if belief.course_is_velocity else lever


@kernel
def miss(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """The fix less the estimated position of the antenna."""
    lever = apply(course_matrix(belief, x), lever_in_map(belief, x, channel))
    return subtract(vector(m.value, 0), add(vector(x, POSITION), lever))


@kernel
def residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = p + R lever + slow error"""
    return subtract(miss(belief, x, channel, m), vector(x, channel.slot))


@kernel
def jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    lever = lever_in_map(belief, x, channel)
    put_slope(H, POSITION, IDENTITY)
    put_slope(H, ATTITUDE, product(course_matrix(belief, x), skew(scale(lever, -1.0))))
    put_slope(H, channel.slot, IDENTITY)
    if belief.aligning:
        put_slope(H, COURSE, course_slope(lever))


@kernel
def prepare(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    memory, stated = channel.memory, mean_variance(m)
    if belief.adaptive and channel.seen > 1:
        watch_errors(belief, x, P, channel, m, miss(belief, x, channel, m))
    white, slow = split_variance(belief, channel, stated)

    steady = channel.overdue and seconds_since(belief, int(memory[STEADY_SINCE])) >= STEADY_TIME
    lost = channel.overdue and seconds_since(belief, channel.rejected_since) >= LOST_TIME
    anchoring = steady or lost
    if is_measured(m, 0) or is_measured(m, 1):
        if belief.aligning:
            # Without a speed sensor the position so far was the antenna's, a lever arm away.
            by_velocity = belief.course_is_velocity
            finish_alignment_if_sharp(belief, x, P)
            anchoring |= by_velocity and belief.oriented
        young = belief.anchored and seconds_since(belief, int(memory[ANCHORED_AT])) < YOUNG
        overrated = young and slow / stated > OVERRATED * max(memory[ANCHOR_VARIANCE], 1.0)
        astray = (lost and not steady) or (belief.aligning and (lost or steady))
        if needs_alignment(belief, P) or overrated or astray:
            start_alignment(belief, x, P)
            anchoring = True
        anchoring |= not belief.anchored
        belief.anchored = True
        if belief.course_is_velocity:
            channel.leads = COURSE
    else:
        anchoring |= channel.seen == 1

    let_error_drift(x, P, channel, m, slow)
    for i in range(3):
        for j in range(3):
            if is_measured(m, i) and is_measured(m, j):
                m.covariance[i, j] *= white / stated
    if anchoring:
        memory[ANCHORED_AT], memory[ANCHOR_VARIANCE] = belief.stamp, slow / stated
        anchor(belief, x, P, channel, m, slow)
    return Verdict.RESET if steady or lost else Verdict.FUSED


@kernel
def anchor(belief: Record, x: Array, P: Array, channel: Record, m: Record, slow: float) -> None:
    """Move the position to this fix and forget where it was."""
    offset = miss(belief, x, channel, m)
    for axis in range(3):
        if is_measured(m, axis):
            x[POSITION + axis] += offset[axis]
            x[channel.slot + axis] = 0.0
            forget(P, POSITION + axis, 1e3 * (slow + m.covariance[axis, axis] + 1.0))
            forget(P, channel.slot + axis, slow)


@kernel
def learn(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    memory, offset = channel.memory, miss(belief, x, channel, m)
    put_vector(memory, MISS, offset)
    if was_used(m):
        if is_measured(m, 0):
            belief.position_until = max(belief.position_until, next_due(belief, channel))
        return
    parted = subtract(offset, vector(memory, STEADY_MISS))
    distance = math.hypot(parted[0], parted[1]) if is_measured(m, 0) else abs(parted[2])
    travelled = norm(subtract(vector(x, POSITION), vector(memory, STEADY_PLACE)))
    noise = 6.0 * math.sqrt(max(white_scatter(channel), mean_variance(m)))
    if channel.rejected_since == belief.stamp or distance > PARTING * travelled + noise:
        memory[STEADY_SINCE] = belief.stamp
        put_vector(memory, STEADY_MISS, offset)
        put_vector(memory, STEADY_PLACE, vector(x, POSITION))


POSITION_FIX = Model(
    prepare,
    residual,
    jacobian,
    learn,
    calibration=("error_east", "error_north", "error_up"),
    patience=STEADY_TIME,
    limit=2e7,  # m, beyond the Earth's diameter
    in_world=True,
)

# Height is tested apart, since it is often wild while the horizontal position is good.
HORIZONTAL_PART = Part("position", "position", POSITION_FIX, ("east", "north", ""), (3.0, 3.0, 0.0))
HEIGHT_PART = Part("height", "position", POSITION_FIX, ("", "", "up"), (0.0, 0.0, 5.0))


def parts(sensor: SensorConfig) -> list[Part]:
    return [HORIZONTAL_PART, HEIGHT_PART]


GPS = SensorType(("sensor_msgs/msg/NavSatFix",), parts)
