"""The motion model: turn rate and acceleration in the base frame are random walks."""

import math
from typing import NamedTuple

from kf_fusion.fusion.algebra import (
    IDENTITY,
    ZERO,
    Quaternion,
    add,
    apply,
    compose,
    cross,
    exp,
    norm,
    product,
    put_quaternion,
    put_vector,
    quaternion,
    rotation,
    scale,
    scale_matrix,
    skew,
    transpose,
    vector,
)
from kf_fusion.fusion.alignment import course_matrix, course_slope
from kf_fusion.fusion.control import follow_command, is_commanded
from kf_fusion.fusion.records import SECOND
from kf_fusion.fusion.regimes import leave_stale_regimes
from kf_fusion.fusion.state import (
    ACCELERATION,
    ATTITUDE,
    COURSE,
    POSITION,
    RATE,
    VELOCITY,
    alive,
    attitude,
    ground_factor,
    ground_slope,
    has_wheel_scale,
    minus,
    put_attitude,
)
from kf_fusion.fusion.unscented import Points, adopt_moved_points, visit_point
from kf_fusion.kalman.arrays import Array, Mat3, Record, Vec3, copy_vector
from kf_fusion.kalman.blocks import propagate, put_block, scale_state, transform_states
from kf_fusion.kalman.compiled import kernel
from kf_fusion.kalman.sigma import place_points

LONGEST_STEP = SECOND // 4  # the midpoint rule holds to 0.3% at 1 rad/s
LONGEST_GAP = 120 * SECOND  # by then the robot has coasted to a halt, anywhere

# What nothing measures fades with these time constants, in s, and so stays bounded.
RATE_MEMORY = 1.5
ACCELERATION_MEMORY = 0.7
SPEED_MEMORY = 60.0

VELOCITY_NOISE = 1e-3  # m²/s³: an accelerometer's scale error and misalignment
SHOCK = 2.5  # m/s²: beyond this an accelerometer clips, filters or misses part of the motion
SHOCK_TIME = 0.3  # s
GYRO_SCALE_NOISE = 1e-5  # rad²/rad: a gyro's scale error, about 0.3% of each turn
SLOPE_NOISE = 0.05  # m²/m: the climb that level ground leaves out, 5% over 20 m
COURSE_NOISE = 0.01  # m²/s³: change of ground velocity while nothing else tells the speed
UNMEASURED_SHARE = (0.01, 0.01, 1.0)  # robots turn about z far more than about x and y


class Step(NamedTuple):
    half_turn: Quaternion  # base frame
    stride: Vec3  # m, in the base frame as it is halfway
    to_map: Mat3  # the attitude halfway
    unturn: Mat3  # F is I + `change`, followed by this on the velocity


@kernel
def predict(belief: Record, x: Array, P: Array, stamp: int, change: Record, points: Points) -> None:
    """Move the belief forward to a stamp. `change` is scratch space for F - I."""
    belief.stamp = max(belief.stamp, stamp - LONGEST_GAP)
    while belief.stamp < stamp:
        span = min(stamp - belief.stamp, LONGEST_STEP)
        belief.stamp += span
        leave_stale_regimes(belief, x, P)
        if not belief.parked:
            dt = span / SECOND
            follow_command(belief, x, P, 0.5 * dt)
            if len(points.offsets):
                copy_vector(points.start, x)
            step = move(belief, x, dt, change)
            if len(points.offsets):
                move_points(belief, x, P, dt, change, points)
            else:
                propagate(P, change, RATE)
                if belief.inertial:
                    transform_states(P, VELOCITY, step.unturn)
            reckon(belief, step)
            follow_command(belief, x, P, 0.5 * dt)
            fade_unmeasured(belief, x, P, dt)
            add_process_noise(belief, x, P, step.to_map, dt)


@kernel
def move(belief: Record, x: Array, dt: float, change: Record) -> Step:
    """Integrate x over dt by the midpoint rule, and write F - I into `change`.

    With an accelerometer, v' = a - ω × v, as in a strapdown filter. Without one, v' = a: the
    velocity turns with the robot.
    """
    half_turn = exp(scale(vector(x, RATE), 0.5 * dt))
    halfway = compose(attitude(x), half_turn)
    to_map = rotation(halfway)
    half_unturn = transpose(rotation(half_turn)) if belief.inertial else IDENTITY
    half_gain = scale(vector(x, ACCELERATION), 0.5 * dt)
    velocity = add(apply(half_unturn, vector(x, VELOCITY)), half_gain)
    stride = scale(velocity, dt)  # m, base frame
    factor = ground_factor(belief, x)
    local = apply(to_map, (dt, 0.0, 0.0) if belief.course_is_velocity else scale(stride, factor))
    course = course_matrix(belief, x)
    by_attitude = product(course, skew(scale(local, -1.0)))

    change.used = 0
    put_block(change, POSITION, ATTITUDE, by_attitude)
    if belief.course_is_velocity or not belief.inertial:
        put_block(change, POSITION, RATE, scale_matrix(product(by_attitude, to_map), 0.5 * dt))
    if not belief.course_is_velocity:
        by_velocity = scale_matrix(product(course, to_map), factor * dt)
        put_block(change, POSITION, VELOCITY, product(by_velocity, half_unturn))
        put_block(change, POSITION, ACCELERATION, scale_matrix(by_velocity, 0.5 * dt))
        if has_wheel_scale(belief):
            put_block(
                change, POSITION, belief.scale_slot, ground_slope(belief, x, apply(course, local))
            )
    if belief.aligning:
        put_block(change, POSITION, COURSE, course_slope(local))
    put_block(change, ATTITUDE, RATE, scale_matrix(to_map, dt))
    put_block(change, VELOCITY, ACCELERATION, scale_matrix(transpose(half_unturn), dt))
    if belief.inertial:
        put_block(change, VELOCITY, RATE, product(transpose(half_unturn), skew(stride)))

    put_vector(x, POSITION, add(vector(x, POSITION), apply(course, local)))
    put_vector(x, VELOCITY, apply(half_unturn, add(velocity, half_gain)))
    put_attitude(x, compose(halfway, half_turn))
    return Step(half_turn, stride, to_map, product(half_unturn, half_unturn))


@kernel
def move_points(
    belief: Record, x: Array, P: Array, dt: float, change: Record, points: Points
) -> None:
    """The unscented prediction, once the mean has moved from `points.start` to x."""
    place_points(points.offsets, points.root, P, points.weights)
    for index in range(len(points.offsets)):
        visit_point(points, points.start, index)
        move(belief, points.state, dt, change)
        minus(points.moved[index], points.state, x)
    adopt_moved_points(points, P)


@kernel
def reckon(belief: Record, step: Step) -> None:
    reckoned = compose(quaternion(belief.reckoned_attitude, 0), step.half_turn)
    travel = apply(rotation(reckoned), step.stride)
    put_vector(belief.reckoned_position, 0, add(vector(belief.reckoned_position, 0), travel))
    put_quaternion(belief.reckoned_attitude, 0, compose(reckoned, step.half_turn))


@kernel
def fade(x: Array, P: Array, index: int, time_constants: float, usual: float) -> None:
    factor = math.exp(-time_constants)
    x[index] = usual + (x[index] - usual) * factor
    scale_state(P, index, factor)


@kernel
def fade_unmeasured(belief: Record, x: Array, P: Array, dt: float) -> None:
    """A measured state must not fade: the filter would blame the difference on a bias."""
    silent = not alive(belief, max(belief.speed_until, belief.position_until) + 5 * SECOND)
    for axis in range(3):
        if not alive(belief, belief.rate_until[axis]) and P[RATE + axis, RATE + axis] > 0.0:
            usual = belief.response[2] if axis == 2 and is_commanded(belief, 2) else 0.0
            fade(x, P, RATE + axis, dt / RATE_MEMORY, usual)
        if not belief.inertial:
            fade(x, P, ACCELERATION + axis, dt / ACCELERATION_MEMORY, 0.0)
            if silent and not is_commanded(belief, 0):
                fade(x, P, VELOCITY + axis, dt / SPEED_MEMORY, 0.0)


@kernel
def add_process_noise(belief: Record, x: Array, P: Array, to_map: Mat3, dt: float) -> None:
    """P += Q, with each noise density integrated over dt through the states that it drives."""
    shock = max(math.hypot(x[ACCELERATION], x[ACCELERATION + 1]) - SHOCK, 0.0)
    velocity_noise = VELOCITY_NOISE + SHOCK_TIME * shock * shock
    for axis in range(3):
        if not belief.flat or axis == 2:
            density = belief.rate_noise[axis]
            if not alive(belief, belief.rate_until[axis]):
                density = belief.usual_rate_noise * UNMEASURED_SHARE[axis]
            swerve = cross(vector(x, VELOCITY), IDENTITY[axis]) if belief.inertial else ZERO
            add_integrated_walk(P, RATE + axis, transpose(to_map)[axis], swerve, density, dt)
        if not belief.flat or axis != 2:
            jerk = belief.jerk_noise[axis]
            add_integrated_walk(P, ACCELERATION + axis, ZERO, IDENTITY[axis], jerk, dt)
            P[VELOCITY + axis, VELOCITY + axis] += velocity_noise * dt

    P[VELOCITY, VELOCITY] += belief.velocity_noise * dt

    distance = norm(vector(x, VELOCITY)) * dt
    for axis in range(3):
        within_step = belief.jerk_noise[0] * dt**5 / 20.0
        P[POSITION + axis, POSITION + axis] += belief.slip_noise * distance + within_step
        if not belief.flat or axis == 2:
            turned = abs(x[RATE + 2]) * dt
            unfelt = belief.heading_noise * dt + GYRO_SCALE_NOISE * turned
            P[ATTITUDE + axis, ATTITUDE + axis] += unfelt
    if belief.flat:
        P[POSITION + 2, POSITION + 2] += SLOPE_NOISE * distance
    if belief.course_is_velocity:
        felt = x[ACCELERATION] ** 2 * ACCELERATION_MEMORY if belief.inertial else 0.0
        P[COURSE, COURSE] += (COURSE_NOISE + felt) * dt
        P[COURSE + 1, COURSE + 1] += (COURSE_NOISE + felt) * dt
        P[POSITION + 2, POSITION + 2] += COURSE_NOISE * dt


@kernel
def add_integrated_walk(
    P: Array, walker: int, turns: Vec3, speeds: Vec3, density: float, dt: float
) -> None:
    """Add the noise of a random walk, and of its integral on the attitude and the velocity."""
    effect = turns + speeds
    variance = density * dt
    P[walker, walker] += variance
    for i in range(6):
        if effect[i] == 0.0:
            continue
        shared = variance * dt * 0.5 * effect[i]
        P[ATTITUDE + i, walker] += shared
        P[walker, ATTITUDE + i] += shared
        for j in range(6):
            P[ATTITUDE + i, ATTITUDE + j] += variance * dt * dt / 3.0 * (effect[i] * effect[j])
