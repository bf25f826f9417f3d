"""The `odometry` sensor: linear and angular velocity in the sensor's own frame.

Left to itself, a filter reads its own smoothness prior as news about a scale, and the scale runs
away. So a scale is a term of H only against a second, clearly moving measure of the same thing.
Otherwise it acts on the pose alone, and only fixes can correct it.
"""

import math

from kf_fusion.config import SensorConfig
from kf_fusion.fusion import layouts
from kf_fusion.fusion.algebra import (
    ZERO,
    add,
    apply,
    clip,
    cross,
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
from kf_fusion.fusion.records import NEVER, Verdict
from kf_fusion.fusion.regimes import park, wake
from kf_fusion.fusion.sensors.base import (
    Model,
    Part,
    SensorType,
    State,
    put_slope,
    to_sensor,
    was_used,
)
from kf_fusion.fusion.sensors.imu import FULL_SCALE, RATE_AXES, note_rates
from kf_fusion.fusion.state import (
    ACCELERATION,
    ATTITUDE,
    RATE,
    VELOCITY,
    YAW,
    after,
    alive,
    next_due,
)
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.blocks import add_state, forget, scale_state
from kf_fusion.kalman.compiled import kernel

# Wheel errors last, and grow with speed and turning, whatever covariance the driver states.
SPEED_DENSITY = (0.002, 0.004, 0.01)  # m/s √s: at rest, per m/s, per rad/s
TURN_DENSITY = (0.001, 0.002, 0.03)  # rad/s √s: at rest, per √(m/s), per rad/s
LASTING_TIME = 0.3  # s over which residuals are averaged, to leave what lasts
MISMATCH_MEMORY = 15.0  # s
MISMATCH_GAIN = 10.0  # 1/s: from mismatch with the wheels to noise on the inertial velocity
MISLED_TILT = 0.007  # rad
LATENCY = 0.05  # s by which wheel readings may trail the motion

SCALE_SIGMA = 0.05  # worn or soft tyres
SCALE_NOISE = 2e-8  # per metre
TURN_SCALE_SIGMA = 0.2  # a skid-steer's effective track is far from its drawn one
TURN_SCALE_NOISE = 1e-5  # per radian
DRIFT_SIGMA = 0.01  # rad/m: unequal wheels
FASTEST_DRIFT = 0.015  # rad/s, as a standard deviation: a fast vehicle must run truer
DRIFT_NOISE = 1e-9  # rad²/m² per metre
CLEAR_TURN = 0.08  # rad/s: slower turns are too close to noise to calibrate on
CLEAR_SPEED = 0.2  # m/s, likewise

STILL_SPEED = 0.007  # m/s, as a mean over a second
STILL_TURN = 0.005  # rad/s, likewise
REVERSING = 0.05  # m/s
REVERSAL_TIME = 1.5  # s from a halt in which the IMU must feel it
SLIDING_SPEED = 0.05  # m/s sideways, beyond its noise
SLIDING_MEMORY = 30.0  # s

# Entries of channel.memory.
MEAN = 0  # three entries: of the readings since they were last clearly not zero
QUIET_COUNT = 3
TURN_PRODUCT = 4  # fading sums of reading x gyro and of reading², which diagnostics compare
TURN_SQUARED = 5
LEARNS_SCALE = 6  # whether the scale is a term of H now
LEARNS_DRIFT = 7
HELD_SCALE = 8  # the values to use while they are not
HELD_DRIFT = 9
IS_SIGNED = 10
MAY_REVERSE_UNTIL = 11  # stamp
LASTING = 12
MISMATCH = 13
DISPUTED = 14  # m/s: the residual while the wheels are being rejected, else 0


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
def lasting_error(x: Array, densities: Vec3, pace: float) -> float:
    at_rest, per_pace, per_turn = densities
    return at_rest + per_pace * pace + per_turn * abs(x[RATE + 2])


@kernel
def restore_sign(belief: Record, x: Array, channel: Record, m: Record) -> None:
    """Some drivers report speed without its sign. Until one shows a sign, the IMU gives it."""
    memory = channel.memory
    if m.value[0] < -CLEAR_SPEED or to_sensor(channel)[0][0] < 0.9:
        memory[IS_SIGNED] = True
    backwards = belief.inertial and x[VELOCITY] < -REVERSING and not channel.overdue
    reversing = backwards and belief.stamp < memory[MAY_REVERSE_UNTIL] and not memory[IS_SIGNED]
    if reversing or m.value[0] < REVERSING:  # a robot can only reverse from a halt
        memory[MAY_REVERSE_UNTIL] = after(belief, REVERSAL_TIME)
    if reversing:
        m.value[0] = -abs(m.value[0])


@kernel
def track_mismatch(channel: Record, residual: float, rise_time: float) -> float:
    """The mean square of the part of a residual that lasts."""
    memory = channel.memory
    memory[LASTING] += (residual - memory[LASTING]) * min(channel.period / LASTING_TIME, 1.0)
    span = rise_time if memory[LASTING] ** 2 > 9.0 * memory[MISMATCH] else MISMATCH_MEMORY
    memory[MISMATCH] += (memory[LASTING] ** 2 - memory[MISMATCH]) * min(channel.period / span, 1.0)
    return memory[MISMATCH]


@kernel
def prepare_velocity(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    drop_placeholders(channel, m, 0)  # a constant zero sideways is left to the constraint
    if channel.seen > 1:
        restore_sign(belief, x, channel, m)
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
        add_density(channel, m, axis, lasting_error(x, SPEED_DENSITY, abs(x[VELOCITY])))
        m.covariance[axis, axis] += trailing**2

    wheel_scale = channel.slot
    if channel.seen == 1:
        P[wheel_scale, wheel_scale] = SCALE_SIGMA**2
    P[wheel_scale, wheel_scale] += SCALE_NOISE * abs(x[VELOCITY]) * channel.period
    # The first speed sensor's scale is in the motion model. The others' are relative to it.
    is_first = wheel_scale == belief.scale_slot
    x[wheel_scale] = clip(x[wheel_scale], -0.5, 1.0)
    channel.memory[HELD_SCALE] = 0.0 if is_first else x[wheel_scale]
    channel.memory[LEARNS_SCALE] = not is_first and abs(x[VELOCITY]) > CLEAR_SPEED
    if not belief.inertial:
        channel.leads = VELOCITY
    is_out = channel.rejected_since != NEVER
    channel.memory[DISPUTED] = velocity_residual(belief, x, channel, m)[0] if is_out else 0.0

    # Fixes that agree with the present velocity outvote the wheels; else the wheels know best.
    supported = belief.oriented and alive(belief, belief.position_until)
    resetting = channel.overdue and not supported
    if resetting or (channel.seen == 1 and not alive(belief, belief.speed_until)):
        x[VELOCITY] = at_base[0] / belief.wheel_factor
        forget(P, VELOCITY, 100.0)
        P[VELOCITY + 1, VELOCITY + 1] += at_base[1] ** 2
    return Verdict.RESET if resetting else Verdict.FUSED


@kernel
def sensor_velocity(belief: Record, x: Array, channel: Record) -> Vec3:
    turning = cross(vector(x, RATE), vector(channel.lever, 0))
    return scale(apply(to_sensor(channel), add(vector(x, VELOCITY), turning)), belief.wheel_factor)


@kernel
def scale_factor(x: Array, channel: Record) -> float:
    return 1.0 + (x[channel.slot] if channel.memory[LEARNS_SCALE] else channel.memory[HELD_SCALE])


@kernel
def velocity_residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = (1 + scale) Rₛᵀ (v + ω × lever)"""
    expected = scale(sensor_velocity(belief, x, channel), scale_factor(x, channel))
    return subtract(vector(m.value, 0), expected)


@kernel
def velocity_jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    by_velocity = scale_matrix(to_sensor(channel), belief.wheel_factor * scale_factor(x, channel))
    put_slope(H, VELOCITY, by_velocity)
    put_slope(H, RATE, product(by_velocity, skew(scale(vector(channel.lever, 0), -1.0))))
    if channel.memory[LEARNS_SCALE]:
        put_slope(H, channel.slot, transpose((sensor_velocity(belief, x, channel), ZERO, ZERO)))


@kernel
def learn_velocity(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    if was_used(m):
        belief.speed_until = max(belief.speed_until, next_due(belief, channel))
        if belief.adaptive and belief.inertial:
            residual = velocity_residual(belief, x, channel, m)[0]
            # If a dispute ends with the estimate giving way, the accelerometer missed that motion.
            channel.memory[MISMATCH] += channel.memory[DISPUTED] ** 2 / MISMATCH_GAIN
            mismatch = track_mismatch(channel, residual, MISMATCH_MEMORY)  # slowly: it may be slip
            belief.velocity_noise = MISMATCH_GAIN * mismatch
        still = x[VELOCITY] ** 2 < STILL_SPEED**2 + 9.0 * P[VELOCITY, VELOCITY]
        still &= x[RATE + 2] ** 2 < STILL_TURN**2 + 4.0 * P[RATE + 2, RATE + 2]
        if still and not alive(belief, belief.moving_until):
            park(belief, x, P)
    elif channel.rejected_since == belief.stamp and not belief.flat:
        # The fault began before it failed the test, and until then it was blamed on the tilt.
        P[ATTITUDE, ATTITUDE] += MISLED_TILT**2
        P[ATTITUDE + 1, ATTITUDE + 1] += MISLED_TILT**2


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
        add_density(channel, m, axis, lasting_error(x, TURN_DENSITY, math.sqrt(abs(x[VELOCITY]))))
        if has_gyro:
            m.covariance[axis, axis] += LATENCY * belief.rate_noise[2]
            add_density(channel, m, axis, math.sqrt(channel.memory[MISMATCH]))

    turn_scale, drift = channel.slot, channel.slot + 1
    if channel.seen == 1:
        P[turn_scale, turn_scale], P[drift, drift] = TURN_SCALE_SIGMA**2, DRIFT_SIGMA**2
    P[turn_scale, turn_scale] += TURN_SCALE_NOISE * abs(x[RATE + 2]) * channel.period
    P[drift, drift] += DRIFT_NOISE * abs(x[VELOCITY]) * channel.period
    excess = P[drift, drift] * (x[VELOCITY] / FASTEST_DRIFT) ** 2
    if excess > 1.0:
        x[drift] /= math.sqrt(excess)
        scale_state(P, drift, 1.0 / math.sqrt(excess))
    x[turn_scale] = clip(x[turn_scale], -0.6, 2.0)
    clear = CLEAR_TURN + 5.0 * math.sqrt(channel.scatter[2])
    channel.memory[LEARNS_SCALE] = has_gyro and abs(x[RATE + 2]) > clear
    channel.memory[LEARNS_DRIFT] = has_gyro and abs(x[VELOCITY]) > CLEAR_SPEED
    channel.memory[HELD_SCALE], channel.memory[HELD_DRIFT] = x[turn_scale], x[drift]
    if has_gyro:
        turn = apply(transpose(from_base), vector(m.value, 0))[2]
        if abs(turn) > CLEAR_TURN:
            compare_with_gyro(channel, turn, x[RATE + 2])
        return Verdict.FUSED

    channel.leads = RATE
    dt = min(channel.gap, 3.0 * channel.period) / (1.0 + x[turn_scale])
    add_state(P, YAW, -x[RATE + 2] * dt, turn_scale)
    add_state(P, YAW, -x[VELOCITY] * dt, drift)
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
def drift_of(x: Array, channel: Record) -> float:
    return x[channel.slot + 1] if channel.memory[LEARNS_DRIFT] else channel.memory[HELD_DRIFT]


@kernel
def turn_residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = Rₛᵀ (ωx, ωy, (1 + turn scale) ωz + drift vx)"""
    turn = scale_factor(x, channel) * x[RATE + 2] + drift_of(x, channel) * x[VELOCITY]
    return subtract(vector(m.value, 0), apply(to_sensor(channel), (x[RATE], x[RATE + 1], turn)))


@kernel
def turn_jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    from_base, memory = to_sensor(channel), channel.memory
    by_rate = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, scale_factor(x, channel))
    by_calibration = x[RATE + 2] * memory[LEARNS_SCALE], x[VELOCITY] * memory[LEARNS_DRIFT], 0.0
    put_slope(H, RATE, product(from_base, by_rate))
    put_slope(H, VELOCITY, product(from_base, (ZERO, ZERO, (drift_of(x, channel), 0.0, 0.0))))
    put_slope(H, channel.slot, product(from_base, (ZERO, ZERO, by_calibration)))


@kernel
def learn_turn(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    if belief.adaptive and alive(belief, belief.gyro_until):
        track_mismatch(channel, turn_residual(belief, x, channel, m)[2], LASTING_TIME)
    if was_used(m):
        note_rates(belief, channel, m)


LINEAR_VELOCITY = Model(
    prepare_velocity,
    velocity_residual,
    velocity_jacobian,
    learn_velocity,
    unit="m/s",
    calibration=(State("speed_scale"),),
)
ANGULAR_VELOCITY = Model(
    prepare_turn,
    turn_residual,
    turn_jacobian,
    learn_turn,
    unit="rad/s",
    calibration=(State("turn_scale"), State("turn_per_metre", "rad/m")),
    patience=1.0,
    limit=FULL_SCALE,
)

VELOCITY_PART = Part("velocity", "linear", LINEAR_VELOCITY, ("vx", "vy", "vz"), (0.03, 0.03, 0.03))
TURN_PART = Part("angular_velocity", "angular", ANGULAR_VELOCITY, RATE_AXES, (0.02, 0.02, 0.02))


def parts(sensor: SensorConfig) -> list[Part]:
    return [TURN_PART, VELOCITY_PART]


ODOMETRY = SensorType((layouts.ODOMETRY,), parts)
