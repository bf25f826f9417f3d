"""The `odometry` sensor: linear and angular velocity in the sensor's own frame."""

import math

from kf_fusion.config import SensorConfig
from kf_fusion.fusion.algebra import (
    ZERO,
    add,
    apply,
    clip,
    cross,
    norm,
    product,
    scale,
    scale_matrix,
    skew,
    subtract,
    transpose,
    vector,
)
from kf_fusion.fusion.noise import (
    add_density,
    drop_axis,
    drop_placeholders,
    is_measured,
    raise_to_scatter,
)
from kf_fusion.fusion.records import Verdict
from kf_fusion.fusion.regimes import park, wake
from kf_fusion.fusion.sensors.base import Model, Part, SensorType, put_slope, to_sensor, was_used
from kf_fusion.fusion.sensors.imu import FULL_SCALE, RATE_AXES, note_rates
from kf_fusion.fusion.state import ACCELERATION, RATE, VELOCITY, after, alive, next_due
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.blocks import add_state, forget
from kf_fusion.kalman.compiled import kernel

# Wheel errors last, and grow with speed and turning, whatever covariance the driver states.
SPEED_DENSITY = (0.002, 0.004, 0.01)  # m/s √s: at rest, per m/s, per rad/s
TURN_DENSITY = (0.001, 0.002, 0.03)  # rad/s √s: at rest, per m/s, per rad/s
LATENCY = 0.05  # s by which wheel readings may trail the motion

SCALE_SIGMA = 0.05  # worn or soft tyres
SCALE_NOISE = 2e-8  # per metre
TURN_SCALE_SIGMA = 0.2  # a skid-steer's effective track is far from its drawn one
TURN_SCALE_NOISE = 1e-5  # per radian
DRIFT_SIGMA = 0.01  # rad/m: unequal wheels
DRIFT_NOISE = 1e-9  # rad²/m² per metre
CLEAR_TURN = 0.08  # rad/s: slower turns are too close to noise to calibrate on

STILL_SPEED = 0.007  # m/s, as a mean over a second
STILL_TURN = 0.005  # rad/s, likewise
SLIDING_SPEED = 0.05  # m/s sideways, beyond its noise
SLIDING_MEMORY = 30.0  # s

# Entries of channel.memory.
MEAN = 0  # three entries: of the readings since they were last clearly not zero
QUIET_COUNT = 3
TURN_PRODUCT = 4  # fading sums of reading x gyro and of reading², which diagnostics compare
TURN_SQUARED = 5
PRIOR = 6  # the state that it leads, and that state's rate, before the update
IS_STRAIGHT = 8


@kernel
def wake_unless_still(belief: Record, P: Array, channel: Record, m: Record, limit: float) -> None:
    """Call before noise is added. A mean tells a crawl from standstill where one reading cannot."""
    count = channel.memory[QUIET_COUNT] + 1.0
    moving = False
    for axis in range(3):
        if is_measured(m, axis):
            mean = channel.memory[MEAN + axis]
            mean += (m.value[axis] - mean) * clip(channel.period, 1.0 / count, 1.0)
            channel.memory[MEAN + axis] = mean
            moving |= abs(mean) > limit
            if m.value[axis] ** 2 > limit**2 + 16.0 * channel.scatter[axis]:
                moving, count = True, 0.0
    channel.memory[QUIET_COUNT] = count
    if moving:
        wake(belief, P)
        belief.moving_until = max(belief.moving_until, after(belief, 1.5 * channel.period))


@kernel
def lasting_error(x: Array, densities: Vec3) -> float:
    at_rest, per_speed, per_turn = densities
    return at_rest + per_speed * norm(vector(x, VELOCITY)) + per_turn * abs(x[RATE + 2])


@kernel
def prepare_velocity(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    drop_placeholders(channel, m, 0)  # a constant zero sideways is left to the constraint
    raise_to_scatter(belief, channel, m)
    wake_unless_still(belief, P, channel, m, STILL_SPEED)
    from_base = to_sensor(channel)
    at_sensor = apply(transpose(from_base), vector(m.value, 0))
    at_base = subtract(at_sensor, cross(vector(x, RATE), vector(channel.lever, 0)))
    trailing = LATENCY * x[ACCELERATION]
    for axis in range(3):
        sideways = is_measured(m, axis) and abs(from_base[axis][1]) > 0.5
        if sideways and at_base[1] ** 2 > SLIDING_SPEED**2 + 9.0 * channel.scatter[axis]:
            belief.sliding_until = after(belief, SLIDING_MEMORY)
        if belief.flat and abs(from_base[axis][2]) > 0.9:
            drop_axis(m, axis)
        add_density(channel, m, axis, lasting_error(x, SPEED_DENSITY))
        m.covariance[axis, axis] += trailing**2

    wheel_scale = channel.slot
    if channel.seen == 1:
        P[wheel_scale, wheel_scale] = SCALE_SIGMA**2
    P[wheel_scale, wheel_scale] += SCALE_NOISE * abs(x[VELOCITY]) * channel.period
    x[wheel_scale] = clip(x[wheel_scale], -0.5, 1.0)
    if not belief.inertial:
        channel.leads = VELOCITY

    # Fixes that agree with the present velocity outvote the wheels; else the wheels know best.
    supported = belief.oriented and alive(belief, belief.position_until)
    resetting = channel.overdue and not supported
    if resetting or (channel.seen == 1 and not alive(belief, belief.speed_until)):
        x[VELOCITY] = at_base[0]
        forget(P, VELOCITY, 100.0)
        P[VELOCITY + 1, VELOCITY + 1] += at_base[1] ** 2
    channel.memory[PRIOR], channel.memory[PRIOR + 1] = x[VELOCITY], x[ACCELERATION]
    return Verdict.RESET if resetting else Verdict.FUSED


@kernel
def sensor_velocity(x: Array, channel: Record) -> Vec3:
    turning = cross(vector(x, RATE), vector(channel.lever, 0))
    return apply(to_sensor(channel), add(vector(x, VELOCITY), turning))


@kernel
def velocity_residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = (1 + scale) Rₛᵀ (v + ω × lever)"""
    return subtract(vector(m.value, 0), scale(sensor_velocity(x, channel), 1.0 + x[channel.slot]))


@kernel
def velocity_jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    by_velocity = scale_matrix(to_sensor(channel), 1.0 + x[channel.slot])
    put_slope(H, VELOCITY, by_velocity)
    put_slope(H, RATE, product(by_velocity, skew(scale(vector(channel.lever, 0), -1.0))))
    put_slope(H, channel.slot, transpose((sensor_velocity(x, channel), ZERO, ZERO)))


@kernel
def keep_scale_unobservable(x: Array, P: Array, index: int, prior: float, scale_at: int) -> None:
    """A change that only the wheels saw is as uncertain in scale as the wheels are.

    Without this the filter would read its own smoothness prior as news about the scale.
    """
    add_state(P, index, (prior - x[index]) / (1.0 + x[scale_at]), scale_at)


@kernel
def learn_velocity(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    if was_used(m):
        if channel.leads == VELOCITY:
            keep_scale_unobservable(x, P, VELOCITY, channel.memory[PRIOR], channel.slot)
            keep_scale_unobservable(x, P, ACCELERATION, channel.memory[PRIOR + 1], channel.slot)
        belief.speed_until = max(belief.speed_until, next_due(belief, channel))
        still = x[VELOCITY] ** 2 < STILL_SPEED**2 + 9.0 * P[VELOCITY, VELOCITY]
        still &= x[RATE + 2] ** 2 < STILL_TURN**2 + 4.0 * P[RATE + 2, RATE + 2]
        if still and not alive(belief, belief.moving_until):
            park(belief, x, P)


@kernel
def prepare_turn(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    drop_placeholders(channel, m, 2)
    raise_to_scatter(belief, channel, m)
    wake_unless_still(belief, P, channel, m, STILL_TURN)
    has_gyro = alive(belief, belief.gyro_until)
    from_base = to_sensor(channel)
    for axis in range(3):
        if has_gyro and not channel.ever_nonzero[axis]:
            drop_axis(m, axis)
        if belief.flat and abs(from_base[axis][2]) < 0.5:
            drop_axis(m, axis)
        add_density(channel, m, axis, lasting_error(x, TURN_DENSITY))
        if has_gyro:
            m.covariance[axis, axis] += LATENCY * belief.rate_noise[2]

    turn_scale, drift = channel.slot, channel.slot + 1
    if channel.seen == 1:
        P[turn_scale, turn_scale], P[drift, drift] = TURN_SCALE_SIGMA**2, DRIFT_SIGMA**2
    P[turn_scale, turn_scale] += TURN_SCALE_NOISE * abs(x[RATE + 2]) * channel.period
    P[drift, drift] += DRIFT_NOISE * abs(x[VELOCITY]) * channel.period
    x[turn_scale] = clip(x[turn_scale], -0.6, 2.0)
    clear = CLEAR_TURN + 5.0 * math.sqrt(channel.scatter[2])
    channel.memory[IS_STRAIGHT] = has_gyro and abs(x[RATE + 2]) < clear
    if has_gyro:
        turn = apply(transpose(from_base), vector(m.value, 0))[2]
        if abs(turn) > CLEAR_TURN:
            compare_with_gyro(channel, turn, x[RATE + 2])
        return Verdict.FUSED
    channel.leads, channel.memory[PRIOR] = RATE, x[RATE + 2]
    if channel.overdue:
        forget(P, RATE + 2, FULL_SCALE**2)
    return Verdict.RESET if channel.overdue else Verdict.FUSED


@kernel
def compare_with_gyro(channel: Record, turn: float, gyro_turn: float) -> None:
    dt = min(channel.period, 1.0)
    kept = 1.0 - dt / 30.0
    channel.memory[TURN_PRODUCT] = kept * channel.memory[TURN_PRODUCT] + turn * gyro_turn * dt
    channel.memory[TURN_SQUARED] = kept * channel.memory[TURN_SQUARED] + turn * turn * dt


@kernel
def turn_residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = Rₛᵀ (ωx, ωy, (1 + turn scale) ωz + drift vx)"""
    turn = (1.0 + x[channel.slot]) * x[RATE + 2] + x[channel.slot + 1] * x[VELOCITY]
    return subtract(vector(m.value, 0), apply(to_sensor(channel), (x[RATE], x[RATE + 1], turn)))


@kernel
def turn_jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    from_base = to_sensor(channel)
    by_rate = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0 + x[channel.slot])
    put_slope(H, RATE, product(from_base, by_rate))
    put_slope(H, VELOCITY, product(from_base, (ZERO, ZERO, (x[channel.slot + 1], 0.0, 0.0))))
    turn = 0.0 if channel.memory[IS_STRAIGHT] else x[RATE + 2]
    put_slope(H, channel.slot, product(from_base, (ZERO, ZERO, (turn, x[VELOCITY], 0.0))))


@kernel
def learn_turn(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    if was_used(m):
        note_rates(belief, channel, m)
        if channel.leads == RATE:
            keep_scale_unobservable(x, P, RATE + 2, channel.memory[PRIOR], channel.slot)


LINEAR_VELOCITY = Model(
    prepare_velocity,
    velocity_residual,
    velocity_jacobian,
    learn_velocity,
    calibration=("speed_scale",),
)
ANGULAR_VELOCITY = Model(
    prepare_turn,
    turn_residual,
    turn_jacobian,
    learn_turn,
    calibration=("turn_scale", "turn_per_metre"),
    patience=1.0,
    limit=FULL_SCALE,
)

VELOCITY_PART = Part("velocity", "linear", LINEAR_VELOCITY, ("vx", "vy", "vz"), (0.03, 0.03, 0.03))
TURN_PART = Part("angular_velocity", "angular", ANGULAR_VELOCITY, RATE_AXES, (0.02, 0.02, 0.02))


def parts(sensor: SensorConfig) -> list[Part]:
    return [TURN_PART, VELOCITY_PART]


ODOMETRY = SensorType(("nav_msgs/msg/Odometry",), parts)
