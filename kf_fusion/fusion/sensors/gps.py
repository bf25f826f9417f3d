"""The `gps` sensor: the position of an antenna in the map. fix_errors.py models its error."""

import math

from kf_fusion.config import SensorConfig
from kf_fusion.fusion import layouts
from kf_fusion.fusion.algebra import (
    IDENTITY,
    ZERO,
    add,
    apply,
    cross,
    dot,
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
    doubt_alignment,
    finish_alignment_if_sharp,
    needs_alignment,
    start_alignment,
)
from kf_fusion.fusion.noise import is_measured
from kf_fusion.fusion.records import Verdict
from kf_fusion.fusion.sensors.base import Model, Part, SensorType, State, put_slope, was_used
from kf_fusion.fusion.sensors.fix_errors import (
    FREE_MEMORY,
    MISS,
    WANDER,
    WANDER_TIME,
    WANDER_VARIANCE,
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
    VELOCITY,
    alive,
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
ASKEW_ANGLE = 0.45  # rad between the fixes' direction of travel and ours,
ASKEW_MEMORY = 6.0  # averaged over this many s,
ASKEW_TIME = 25.0  # for this many s: the heading is wrong
STUCK = 0.005  # of the distance driven
YOUNG = 60.0  # s after anchoring in which all that we know rests on the first fixes
OVERRATED = 3.0  # times too small: if their variance proves so, what they taught is doubted

# Entries of channel.memory.
ANCHORED_AT = FREE_MEMORY  # stamp
ANCHOR_VARIANCE = FREE_MEMORY + 1
STEADY_SINCE = FREE_MEMORY + 2  # stamp from which the rejected fixes have kept one offset
STEADY_MISS = FREE_MEMORY + 3  # three entries: that offset
STEADY_PLACE = FREE_MEMORY + 6  # three entries: the estimated position then
RECKONED = FREE_MEMORY + 9  # three entries: recent travel, summed as WANDER is
PRODUCTS = FREE_MEMORY + 12  # three entries: the fixes' travel along and across it; its square
ASKEW_FOR = FREE_MEMORY + 15  # s


@kernel
def lever_in_map(belief: Record, x: Array, channel: Record) -> Vec3:
    """The antenna's offset before the course is applied; unknown while that is a velocity."""
    if belief.course_is_velocity:
        return 0.0, 0.0, channel.lever[2]
    return apply(rotation(attitude(x)), vector(channel.lever, 0))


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
    if not belief.course_is_velocity:
        put_slope(H, ATTITUDE, product(course_matrix(belief, x), skew(scale(lever, -1.0))))
    put_slope(H, channel.slot, IDENTITY)
    if belief.aligning:
        put_slope(H, COURSE, course_slope(lever))


@kernel
def prepare(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    memory, stated = channel.memory, mean_variance(m)
    horizontal = is_measured(m, 0) or is_measured(m, 1)
    if horizontal and is_stuck(belief, x, channel, m):
        return Verdict.UNUSED
    if belief.adaptive and channel.seen > 1:
        watch_errors(belief, x, P, channel, m, miss(belief, x, channel, m))

    steady = channel.overdue and seconds_since(belief, int(memory[STEADY_SINCE])) >= STEADY_TIME
    lost = channel.overdue and seconds_since(belief, channel.rejected_since) >= LOST_TIME
    askew = horizontal and runs_askew(belief, x, channel)
    resetting = steady or lost or askew
    if resetting:  # the fixes were judged against an estimate that was wrong
        memory[WANDER_VARIANCE] = 0.0
        put_vector(memory, WANDER, ZERO)
    white, slow = split_variance(belief, channel, stated)

    if horizontal:
        astray = askew or (resetting and (belief.aligning or not steady))
        anchoring = review_heading(belief, x, P, channel, slow / stated, astray)
        belief.anchored = True
    else:
        anchoring = channel.seen == 1
    let_error_drift(x, P, channel, m, slow)
    for i in range(3):
        for j in range(3):
            if is_measured(m, i) and is_measured(m, j):
                m.covariance[i, j] *= white / stated
    if anchoring or resetting:
        memory[ANCHORED_AT], memory[ANCHOR_VARIANCE] = belief.stamp, slow / stated
        anchor(belief, x, P, channel, m, slow)
    return Verdict.RESET if resetting else Verdict.FUSED


@kernel
def is_stuck(belief: Record, x: Array, channel: Record, m: Record) -> bool:
    """Whether the fix repeats the last although we move: the receiver has lost its lock."""
    moved = math.hypot(m.value[0] - channel.last_value[0], m.value[1] - channel.last_value[1])
    put_vector(channel.last_value, 0, vector(m.value, 0))
    driven = abs(x[VELOCITY]) * channel.gap if alive(belief, belief.speed_until) else 0.0
    return channel.seen > 1 and moved < STUCK * driven


@kernel
def review_heading(
    belief: Record, x: Array, P: Array, channel: Record, roughness: float, astray: bool
) -> bool:
    """Finish, doubt or start the search for the heading. Return whether to anchor at this fix."""
    # Without a speed sensor the position so far was the antenna's, a lever arm away.
    by_velocity = belief.course_is_velocity
    if belief.aligning:
        finish_alignment_if_sharp(belief, x, P)
    anchoring = not belief.anchored or (by_velocity and belief.oriented)

    young = seconds_since(belief, int(channel.memory[ANCHORED_AT])) < YOUNG
    overrating = roughness / max(channel.memory[ANCHOR_VARIANCE], 1.0)
    if belief.anchored and young and overrating > OVERRATED:
        doubt_alignment(belief, P, overrating)
        anchoring = True
    if astray or needs_alignment(belief, P):
        start_alignment(belief, x, P)
        anchoring = True
    if belief.course_is_velocity:
        channel.leads = COURSE
    return anchoring


@kernel
def runs_askew(belief: Record, x: Array, channel: Record) -> bool:
    """Whether the fixes have long moved at our speed in another direction.

    A wrong heading need not fail the test, since the slow error can take it up for a while.
    """
    memory = channel.memory
    dt = min(channel.gap, WANDER_TIME)
    velocity = apply(rotation(attitude(x)), vector(x, VELOCITY))
    kept = math.exp(-dt / WANDER_TIME)
    reckoned = add(scale(vector(memory, RECKONED), kept), scale(velocity, dt))
    put_vector(memory, RECKONED, reckoned)
    east, north, _ = add(reckoned, vector(memory, WANDER))
    moved = east, north, 0.0
    products = dot(reckoned, moved), cross(reckoned, moved)[2], dot(reckoned, reckoned)
    sums = add(scale(vector(memory, PRODUCTS), 1.0 - dt / ASKEW_MEMORY), products)
    put_vector(memory, PRODUCTS, sums)
    along, across, total = sums
    same_speed = abs(math.hypot(along, across) - total) < 0.25 * total
    askew = same_speed and abs(math.atan2(across, along)) > ASKEW_ANGLE and belief.oriented
    memory[ASKEW_FOR] = memory[ASKEW_FOR] + dt * (not belief.parked) if askew else 0.0
    return memory[ASKEW_FOR] > ASKEW_TIME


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
    unit="m",
    calibration=tuple(State(f"error_{axis}", "m") for axis in ("east", "north", "up")),
    patience=STEADY_TIME,
    limit=2e7,  # m, beyond the Earth's diameter
    in_world=True,
)

# Height is tested apart, since it is often wild while the horizontal position is good.
HORIZONTAL_PART = Part("position", "position", POSITION_FIX, ("east", "north", ""), (3.0, 3.0, 0.0))
HEIGHT_PART = Part("height", "position", POSITION_FIX, ("", "", "up"), (0.0, 0.0, 5.0))


def parts(sensor: SensorConfig) -> list[Part]:
    return [HORIZONTAL_PART, HEIGHT_PART]


GPS = SensorType((layouts.NAV_SAT_FIX,), parts)
