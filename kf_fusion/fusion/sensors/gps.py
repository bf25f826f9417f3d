"""The `gps` sensor: a position in the map, whose error is part white and part slow.

The slow part is a Gauss-Markov state. It is why a thousand fixes are not thirty times better than
one, and so what keeps the covariance honest. The stated variance is shared between the two parts
by what the fixes show, and either may grow beyond it.
"""

import math

from kf_fusion.config import SensorConfig
from kf_fusion.fusion.algebra import (
    IDENTITY,
    add,
    apply,
    clip,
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
from kf_fusion.fusion.noise import MOST_SCATTER, OUTLIER, is_measured, learn_scatter
from kf_fusion.fusion.records import Verdict
from kf_fusion.fusion.regimes import wake
from kf_fusion.fusion.sensors.base import Model, Part, SensorType, put_slope, was_used
from kf_fusion.fusion.state import (
    ATTITUDE,
    COURSE,
    POSITION,
    VELOCITY,
    YAW,
    attitude,
    next_due,
    seconds_since,
)
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.blocks import forget, scale_state
from kf_fusion.kalman.compiled import kernel

LEAST_WHITE = 0.04  # shares of the stated variance that each part keeps
LEAST_SLOW = 0.1
EXCUSED_SIGMAS = 2.0
EXCUSED_SHARE = 0.1
WANDER_TIME = 2.0  # s over which the fixes' drift from dead reckoning is summed
WANDER_MEMORY = 60.0  # s over which its size is averaged
SUDDEN = 2.0  # a variance that changes by this factor is another kind of fix, not jitter
LOST_HEADING = 0.3  # rejected fixes that part from the track by this much per metre blame heading

# Entries of channel.memory.
MISS = 0  # three entries: the last fix less the estimated antenna position
WANDER = 3  # three entries
WANDER_VARIANCE = 6
SLOW_VARIANCE = 7
STATED_VARIANCE = 8
ANCHORED_AT = 9  # stamp
FIRST_MISS = 10  # three entries, at the start of a run of rejections
FIRST_PLACE = 13  # three entries: the estimated position then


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
    horizontal = is_measured(m, 0) or is_measured(m, 1)
    resetting = channel.overdue
    anchoring = resetting or (not belief.anchored if horizontal else channel.seen == 1)
    if horizontal:
        if belief.aligning:
            # The position so far stood for the antenna's, which lies a lever arm away.
            by_velocity = belief.course_is_velocity
            finish_alignment_if_sharp(belief, x, P)
            anchoring |= by_velocity and belief.oriented
        if needs_alignment(belief, P) or (resetting and heading_is_lost(belief, x, channel, m)):
            start_alignment(belief, x, P)
            anchoring = True
        belief.anchored = True

    stated = mean_variance(m)
    if belief.adaptive and not anchoring:
        watch_errors(belief, x, P, channel, m, stated)
    white, slow = split_variance(belief, channel, m, stated)
    let_error_drift(belief, x, P, channel, m, slow, stated)
    for i in range(3):
        for j in range(3):
            if is_measured(m, i) and is_measured(m, j):
                m.covariance[i, j] *= min(white / stated, 1e5 / stated)
    if belief.course_is_velocity and horizontal:
        channel.leads = COURSE
    if anchoring:
        anchor(belief, x, P, channel, m, slow)
    return Verdict.RESET if resetting else Verdict.FUSED


@kernel
def mean_variance(m: Record) -> float:
    total, count = 0.0, 0
    for axis in range(3):
        if is_measured(m, axis):
            total, count = total + m.covariance[axis, axis], count + 1
    return total / count


@kernel
def watch_errors(
    belief: Record, x: Array, P: Array, channel: Record, m: Record, stated: float
) -> None:
    """Learn from how fixes move against dead reckoning, which is sharp over seconds."""
    memory = channel.memory
    if not 1.0 / SUDDEN**2 < stated / max(memory[STATED_VARIANCE], 1e-12) < SUDDEN**2:
        shrink = min(stated / max(memory[STATED_VARIANCE], 1e-12), 1.0)
        memory[WANDER_VARIANCE] *= shrink
        put_vector(memory, WANDER, scale(vector(memory, WANDER), math.sqrt(shrink)))
        put_vector(channel.scatter, 0, scale(vector(channel.scatter, 0), shrink))
        put_vector(channel.last_step, 0, (0.0, 0.0, 0.0))
        return
    pace = 1.0 if belief.course_is_velocity else x[VELOCITY]
    reckoning = (pace * channel.gap) ** 2 * P[COURSE, COURSE]
    if channel.seen == 1 or channel.gap > 3.0 * channel.period or reckoning > stated:
        return
    steps = subtract(miss(belief, x, channel, m), vector(memory, MISS))
    kept = math.exp(-channel.gap / WANDER_TIME)
    squared, count = 0.0, 0
    for axis in range(3):
        if is_measured(m, axis):
            learn_scatter(channel, axis, steps[axis], stated)
            usual = max(stated, 2.0 * channel.scatter[axis], memory[WANDER_VARIANCE])
            most = math.sqrt(OUTLIER * usual)
            memory[WANDER + axis] = kept * memory[WANDER + axis] + clip(steps[axis], -most, most)
            squared, count = squared + memory[WANDER + axis] ** 2, count + 1
    # What dead reckoning may have got wrong is not held against the fixes.
    reach = pace * max(WANDER_TIME, channel.gap)
    excused = reach**2 * (EXCUSED_SIGMAS**2 * (P[YAW, YAW] + P[COURSE, COURSE]) + EXCUSED_SHARE**2)
    weight = clip(channel.gap / WANDER_MEMORY, 1.0 / channel.seen, 1.0)
    memory[WANDER_VARIANCE] += (max(squared / count - excused, 0.0) - memory[WANDER_VARIANCE]) * weight


@kernel
def split_variance(
    belief: Record, channel: Record, m: Record, stated: float
) -> tuple[float, float]:
    """The variances of the white and of the slow error."""
    if not belief.adaptive:
        return 0.5 * stated, stated
    scatter = max(channel.scatter[0], channel.scatter[1], channel.scatter[2])
    white = max(scatter, stated * max(LEAST_WHITE, 10.0 / (10.0 + channel.seen)))
    # A Gauss-Markov error of variance σ² wanders by σ² T / (T + τ) over a fading window T.
    share = WANDER_TIME / (WANDER_TIME + channel.correlation_time)
    seen = (channel.memory[WANDER_VARIANCE] - 1.5 * scatter) / share
    slow = clip(max(seen, stated - scatter), LEAST_SLOW * stated, MOST_SCATTER * stated)
    return white, min(slow, 1e5)


@kernel
def let_error_drift(
    belief: Record, x: Array, P: Array, channel: Record, m: Record, slow: float, stated: float
) -> None:
    """Predict the slow error up to this fix, towards a stationary variance of `slow`."""
    memory = channel.memory
    kept = math.exp(-channel.gap / channel.correlation_time)
    before, ratio = memory[SLOW_VARIANCE], stated / max(memory[STATED_VARIANCE], 1e-12)
    added = slow * (1.0 - kept * kept)
    past = 0.0
    if channel.seen == 1:
        added, before = slow, slow
    elif ratio < 1.0 / SUDDEN and slow < before:  # the fix lost most of its error
        kept *= slow / before
        added, before = slow - kept * kept * before, slow
    elif slow > SUDDEN * before or (ratio > SUDDEN and slow > before):
        # If the data rather than the receiver say so, the first fixes were this bad as well.
        if ratio <= SUDDEN:
            age = seconds_since(belief, int(memory[ANCHORED_AT]))
            past = (slow - before) * math.exp(-age / channel.correlation_time)
        added, before = added + slow - before, slow
    memory[SLOW_VARIANCE] = slow + kept * kept * (before - slow)
    memory[STATED_VARIANCE] = stated
    for axis in range(3):
        if is_measured(m, axis):
            error, position = channel.slot + axis, POSITION + axis
            x[error] *= kept
            scale_state(P, error, kept)
            P[error, error] += added
            P[position, position] += past
            P[position, error] -= past
            P[error, position] -= past


@kernel
def anchor(belief: Record, x: Array, P: Array, channel: Record, m: Record, slow: float) -> None:
    """Move the position to this fix and forget where it was."""
    offset = miss(belief, x, channel, m)
    channel.memory[ANCHORED_AT] = belief.stamp
    if channel.overdue:
        wake(belief, P)
    for axis in range(3):
        if is_measured(m, axis):
            x[POSITION + axis] += offset[axis]
            x[channel.slot + axis] = 0.0
            forget(P, POSITION + axis, 1e3 * (slow + m.covariance[axis, axis] + 1.0))
            forget(P, channel.slot + axis, slow)


@kernel
def heading_is_lost(belief: Record, x: Array, channel: Record, m: Record) -> bool:
    """Whether the rejected fixes took another direction, rather than lay at a steady offset."""
    parted = subtract(miss(belief, x, channel, m), vector(channel.memory, FIRST_MISS))
    travelled = norm(subtract(vector(x, POSITION), vector(channel.memory, FIRST_PLACE)))
    noise = 5.0 * math.sqrt(max(channel.scatter[0], channel.scatter[1], mean_variance(m)))
    return belief.aligning or math.hypot(parted[0], parted[1]) > LOST_HEADING * travelled + noise


@kernel
def learn(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    put_vector(channel.memory, MISS, miss(belief, x, channel, m))
    if channel.rejected_since == belief.stamp:
        put_vector(channel.memory, FIRST_MISS, vector(channel.memory, MISS))
        put_vector(channel.memory, FIRST_PLACE, vector(x, POSITION))
    if was_used(m) and is_measured(m, 0):
        belief.position_until = max(belief.position_until, next_due(belief, channel))


POSITION_FIX = Model(
    prepare,
    residual,
    jacobian,
    learn,
    calibration=("error_east", "error_north", "error_up"),
    patience=12.0,
    limit=2e7,  # m, beyond the Earth's diameter
    in_world=True,
)

# Height is tested apart, since it is often wild while the horizontal position is good.
HORIZONTAL_PART = Part("position", "position", POSITION_FIX, ("east", "north", ""), (2.0, 2.0, 0.0))
HEIGHT_PART = Part("height", "position", POSITION_FIX, ("", "", "up"), (0.0, 0.0, 5.0))


def parts(sensor: SensorConfig) -> list[Part]:
    return [HORIZONTAL_PART, HEIGHT_PART]


GPS = SensorType(("sensor_msgs/msg/NavSatFix",), parts)
