"""The error of a position fix, as a white part and a slow part.

The slow part is a Gauss-Markov state. It is why a thousand fixes are not thirty times better than
one, and so what keeps the covariance honest. The stated variance is shared between the two parts
by what the fixes show, and either may grow beyond it.
"""

import math

from kf_fusion.fusion.algebra import ZERO, clip, cross, norm, put_vector, scale, subtract, vector
from kf_fusion.fusion.noise import MOST_SCATTER, OUTLIER, is_measured, learn_scatter
from kf_fusion.fusion.records import UNMEASURED
from kf_fusion.fusion.state import COURSE, RATE, VELOCITY, YAW, alive
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.blocks import scale_state
from kf_fusion.kalman.compiled import kernel

LEAST_WHITE = 0.04  # shares of the stated variance that each part keeps
LEAST_SLOW = 0.1
FIRST_FIXES = 10.0  # until about this many are in, both parts are taken at the stated variance
SUDDEN = 2.0  # a variance that changes by this factor is another kind of fix, not jitter
RECOVERED = 100.0  # and so is a slow variance that the data show to have fallen this far

# Wander is how far the fixes drift from dead reckoning within a few seconds. Errors that we can
# see over seconds go with larger ones over minutes, which we cannot.
WANDER_TIME = 3.0  # s
WANDER_MEMORY = 12.0  # s over which its variance is averaged
CALM_SHARE = 0.03  # of that variance: a rough spell is over, and is forgotten
CALM_MEMORY = 2.0  # in this many s
SLOW_PER_WANDER = 6.0
WANDER_AS_WHITE = 2.0  # s: the quick part of wander counts as white noise that lasts this long
EXCUSED_SIGMAS = 1.5  # of heading error, and
EXCUSED_SHARE = 0.05  # of the distance: dead reckoning's own error is not held against the fixes

# Entries of channel.memory.
MISS = 0  # three entries: the last fix less the estimated position of the antenna
WANDER = 3  # three entries
WANDER_VARIANCE = 6
SLOW_VARIANCE = 7
STATED_VARIANCE = 8
FREE_MEMORY = 9


@kernel
def mean_variance(m: Record) -> float:
    total, count = 0.0, 0
    for axis in range(3):
        if is_measured(m, axis):
            total, count = total + m.covariance[axis, axis], count + 1
    return total / count


@kernel
def white_scatter(channel: Record) -> float:
    return max(channel.scatter[0], channel.scatter[1], channel.scatter[2])


@kernel
def least_white(channel: Record, stated: float) -> float:
    return stated * max(LEAST_WHITE, FIRST_FIXES / (FIRST_FIXES + channel.seen))


@kernel
def watch_errors(
    belief: Record, x: Array, P: Array, channel: Record, m: Record, miss: Vec3
) -> None:
    """Learn from how the fixes move against dead reckoning, which is sharp over seconds."""
    memory, stated = channel.memory, mean_variance(m)
    change = stated / memory[STATED_VARIANCE]
    if not 1.0 / SUDDEN**2 < change < SUDDEN**2:
        shrink = min(change, 1.0)
        memory[WANDER_VARIANCE] *= shrink
        put_vector(memory, WANDER, scale(vector(memory, WANDER), math.sqrt(shrink)))
        put_vector(channel.scatter, 0, scale(vector(channel.scatter, 0), shrink))
        put_vector(channel.last_step, 0, ZERO)
        return
    pace = 1.0 if belief.course_is_velocity else x[VELOCITY]
    unsure = (pace * channel.gap) ** 2 * P[COURSE, COURSE] > stated
    if unsure or channel.gap > 3.0 * channel.period:
        return
    steps = subtract(miss, vector(memory, MISS))
    kept = math.exp(-channel.gap / WANDER_TIME)
    squared, count = 0.0, 0
    for axis in range(3):
        if is_measured(m, axis):
            usual = max(stated, 2.0 * channel.scatter[axis], memory[WANDER_VARIANCE])
            learn_scatter(channel, axis, steps[axis], stated)
            is_jump = steps[axis] ** 2 > OUTLIER * usual  # a matter for the admission policy
            memory[WANDER + axis] = kept * memory[WANDER + axis] + (0.0 if is_jump else steps[axis])
            squared, count = squared + memory[WANDER + axis] ** 2, count + 1
    pace = abs(pace) + norm(cross(vector(x, RATE), vector(channel.lever, 0)))
    reach = pace * max(WANDER_TIME, channel.gap)
    excused = reach**2 * (EXCUSED_SIGMAS**2 * (P[YAW, YAW] + P[COURSE, COURSE]) + EXCUSED_SHARE**2)
    # White noise shows in the sum too, and the first fix's stays in it for a while.
    white = max(white_scatter(channel), least_white(channel, stated))
    sample = squared / count - excused - white * (2.0 + 4.0 * kept ** (2.0 * channel.seen))
    if not alive(belief, belief.speed_until):  # dead reckoning is no judge without a speed
        sample = 0.0
    mean = memory[WANDER_VARIANCE]
    span = CALM_MEMORY if squared / count < CALM_SHARE * mean else WANDER_MEMORY
    weight = clip(channel.gap / span, 1.0 / channel.seen, 1.0)
    memory[WANDER_VARIANCE] = max(mean + (max(sample, -mean - stated) - mean) * weight, 0.0)


@kernel
def split_variance(belief: Record, channel: Record, stated: float) -> tuple[float, float]:
    """The variances of the white and of the slow error."""
    if not belief.adaptive:
        return 0.5 * stated, stated
    scatter, wander = white_scatter(channel), channel.memory[WANDER_VARIANCE]
    white = max(scatter, least_white(channel, stated)) + wander * WANDER_AS_WHITE / channel.period
    slow = max(SLOW_PER_WANDER * wander, stated - scatter, LEAST_SLOW * stated)
    most = min(MOST_SCATTER * stated, 0.1 * UNMEASURED)
    return min(white, most), min(slow, most)


@kernel
def let_error_drift(x: Array, P: Array, channel: Record, m: Record, slow: float) -> None:
    """Predict the slow error up to this fix, towards a stationary variance of `slow`."""
    memory, stated = channel.memory, mean_variance(m)
    kept = math.exp(-channel.gap / channel.correlation_time)
    before, added = memory[SLOW_VARIANCE], slow * (1.0 - kept * kept)
    told = stated * SUDDEN < memory[STATED_VARIANCE]
    if slow * (1.0 if told else RECOVERED) < before:  # most of the error is gone
        kept *= slow / before
        added, before = slow - kept * kept * before, slow
    elif slow > SUDDEN * before:  # a new error has joined the old
        added, before = added + kept * kept * (slow - before), slow
    memory[SLOW_VARIANCE] = slow + kept * kept * (before - slow)
    memory[STATED_VARIANCE] = stated
    for axis in range(3):
        if is_measured(m, axis):
            error = channel.slot + axis
            x[error] *= kept
            scale_state(P, error, kept)
            P[error, error] += added
