"""Finding the heading from motion.

An unknown heading is far too wide for a linearised filter. So while aligning, the attitude keeps
an arbitrary yaw, and two COURSE states (c, s) turn each step into the map frame:

    map step = [[c, -s], [s, c]] @ step

Position is linear in (c, s), so fixes estimate them exactly from a prior of zero. Once their
direction is sharp it moves into the attitude. With no speed sensor the step is one metre a second
forward, which makes (c, s) the ground velocity.
"""

import math

from kf_fusion.fusion.algebra import IDENTITY, about_z, compose, rotation
from kf_fusion.fusion.state import (
    ACCELERATION,
    ATTITUDE,
    COURSE,
    VELOCITY,
    YAW,
    alive,
    attitude,
    put_attitude,
)
from kf_fusion.kalman.arrays import Array, Mat3, Record, Vec3
from kf_fusion.kalman.blocks import add_state, forget, transform_states
from kf_fusion.kalman.compiled import kernel

UNKNOWN_YAW_VARIANCE = math.pi**2 / 3  # of an angle spread evenly round the circle
ALIGNED_SIGMA = 0.2  # rad: sharp enough to linearise about
LOST_SIGMA = 0.6  # rad: too wide to linearise about
SPEED_LAG = 1.0  # s by which a velocity from fixes trails the truth
UNKNOWN_SPEED = 15.0  # m/s


@kernel
def course_matrix(belief: Record, x: Array) -> Mat3:
    if not belief.aligning:
        return IDENTITY
    c, s = x[COURSE], x[COURSE + 1]
    return (c, -s, 0.0), (s, c, 0.0), (0.0, 0.0, 1.0)


@kernel
def course_slope(v: Vec3) -> Mat3:
    """The derivative of course_matrix @ v by the COURSE states."""
    return (v[0], -v[1], 0.0), (v[1], v[0], 0.0), (0.0, 0.0, 0.0)


@kernel
def course_angle(belief: Record, x: Array) -> float:
    """The best guess of what the attitude's yaw lacks."""
    return math.atan2(x[COURSE + 1], x[COURSE]) if belief.aligning else 0.0


@kernel
def needs_alignment(belief: Record, P: Array) -> bool:
    """Whether a fix must start the search, or restart it because a speed sensor came or went."""
    if belief.aligning and belief.course_is_velocity == alive(belief, belief.speed_until):
        return True
    return P[YAW, YAW] > LOST_SIGMA**2 or not (belief.oriented or belief.aligning)


@kernel
def start_alignment(belief: Record, x: Array, P: Array) -> None:
    belief.oriented, belief.aligning = False, True
    belief.course_is_velocity = not alive(belief, belief.speed_until)
    belief.heading_epoch += 1
    forget(P, YAW, 0.0)
    for i in range(COURSE, COURSE + 2):
        x[i] = 0.0
        forget(P, i, UNKNOWN_SPEED**2 if belief.course_is_velocity else 0.5)


@kernel
def doubt_alignment(belief: Record, P: Array, factor: float) -> None:
    """The fixes that the heading came from were worse than they claimed, by this variance ratio."""
    if belief.aligning:
        for i in range(COURSE, COURSE + 2):
            P[i, i] = max(P[i, i], min(factor * P[i, i], 0.5))
    elif belief.oriented_by_motion:
        P[YAW, YAW] *= factor


@kernel
def finish_alignment_if_sharp(belief: Record, x: Array, P: Array) -> None:
    c, s = x[COURSE], x[COURSE + 1]
    squared = c * c + s * s
    across = s * s * P[COURSE, COURSE] + c * c * P[COURSE + 1, COURSE + 1]
    across -= 2.0 * c * s * P[COURSE, COURSE + 1]
    if across >= (ALIGNED_SIGMA * squared) ** 2:
        return
    add_state(P, YAW, -s / squared, COURSE)
    add_state(P, YAW, c / squared, COURSE + 1)
    if belief.course_is_velocity:  # the robot is taken to drive forwards
        x[VELOCITY] = math.sqrt(squared)
        forget(P, VELOCITY, (x[ACCELERATION] * SPEED_LAG) ** 2)
        add_state(P, VELOCITY, c / x[VELOCITY], COURSE)
        add_state(P, VELOCITY, s / x[VELOCITY], COURSE + 1)
    settle_heading(belief, x, P, math.atan2(s, c))
    belief.oriented_by_motion = True


@kernel
def settle_heading(belief: Record, x: Array, P: Array, turn: float) -> None:
    """Turn the attitude about the map's z axis, and call the heading known."""
    put_attitude(x, compose(about_z(turn), attitude(x)))
    transform_states(P, ATTITUDE, rotation(about_z(turn)))  # the tilt errors turn with it
    belief.oriented, belief.aligning, belief.course_is_velocity = True, False, False
    belief.oriented_by_motion = False
    belief.heading_epoch += 1
    forget(P, COURSE, 0.0)
    forget(P, COURSE + 1, 0.0)
