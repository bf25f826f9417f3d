"""The `imu` sensor: a gyro, an accelerometer, and an orientation whose yaw has any origin."""

import math

from kf_fusion.config import SensorConfig
from kf_fusion.fusion import layouts
from kf_fusion.fusion.algebra import (
    IDENTITY,
    add,
    apply,
    clip,
    cross,
    norm,
    product,
    put_vector,
    rotation,
    scale,
    skew,
    subtract,
    transpose,
    vector,
)
from kf_fusion.fusion.noise import drop_axis, drop_placeholders, is_measured, raise_to_scatter
from kf_fusion.fusion.records import Verdict
from kf_fusion.fusion.regimes import TILT_PATIENCE, TILT_SIGMA, set_tilt, wake
from kf_fusion.fusion.sensors.base import (
    Model,
    Part,
    SensorType,
    State,
    put_slope,
    to_sensor,
    was_used,
)
from kf_fusion.fusion.sensors.orientation import RELATIVE_YAW_PART, TILT_PART
from kf_fusion.fusion.state import (
    ACCELERATION,
    ATTITUDE,
    RATE,
    after,
    alive,
    attitude,
    next_due,
    up,
)
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.blocks import forget
from kf_fusion.kalman.compiled import kernel

GRAVITY = 9.80665  # m/s²; the bias takes up the local difference
GYRO_BIAS_SIGMA = (0.005, 0.1)  # rad/s: a calibrated MEMS gyro, and the worst raw one
FULL_SCALE = 35.0  # rad/s, of a MEMS gyro
START_ACCELERATION = 1.0  # m/s², as a standard deviation
ACCEL_BIAS_SIGMA = 0.15  # m/s²
STEEPEST = math.cos(math.radians(50.0))  # a ground robot does not start on a steeper slope
OVERTURNED = math.cos(math.radians(75.0))  # nor drive on one steeper than this
SLOWEST_TURN = 0.003  # rad/s: a parked robot that seems to turn faster for a second is turning

# Entries of channel.memory.
MEAN_SURPRISE = 0  # gyro: about the base's z axis while parked
LAST_RATE = 0  # accelerometer: three entries
MEAN_FORCE = 3  # accelerometer: three entries, base frame


@kernel
def prepare_gyro(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    if alive(belief, belief.overturned_until):
        return Verdict.UNUSED
    drop_placeholders(channel, m, 2)
    raise_to_scatter(belief, channel, m)
    from_base = to_sensor(channel)
    for axis in range(3):
        bias = channel.slot + axis
        if P[bias, bias] == 0.0:  # whatever it reads at first may be a turn, or may be its bias
            low, high = GYRO_BIAS_SIGMA
            P[bias, bias] = clip(abs(m.value[axis]), low, high) ** 2
        P[bias, bias] += belief.gyro_bias_noise * min(channel.gap, 100.0)
        if belief.flat and abs(from_base[axis][2]) < 0.5:
            drop_axis(m, axis)
    if belief.parked:
        surprise = apply(transpose(from_base), gyro_residual(belief, x, channel, m))[2]
        mean = channel.memory[MEAN_SURPRISE]
        channel.memory[MEAN_SURPRISE] = mean + (surprise - mean) * min(channel.period, 1.0)
        doubt = max(channel.scatter[0], channel.scatter[1], channel.scatter[2]) * channel.period
        doubt += P[channel.slot + 2, channel.slot + 2]
        if mean * mean > SLOWEST_TURN**2 + 16.0 * doubt:
            channel.memory[MEAN_SURPRISE] = 0.0
            wake(belief, P)
    channel.leads = RATE
    if channel.overdue:
        wake(belief, P)
        for axis in range(3):
            if axis == 2 or not belief.flat:
                forget(P, RATE + axis, FULL_SCALE**2)
        return Verdict.RESET
    return Verdict.FUSED


@kernel
def gyro_residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = Rₛᵀ ω + bias"""
    expected = add(apply(to_sensor(channel), vector(x, RATE)), vector(x, channel.slot))
    return subtract(vector(m.value, 0), expected)


@kernel
def gyro_jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    put_slope(H, RATE, to_sensor(channel))
    put_slope(H, channel.slot, IDENTITY)


@kernel
def learn_gyro(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    if was_used(m):
        note_rates(belief, channel, m)
        belief.gyro_until = max(belief.gyro_until, belief.rate_until[2])


@kernel
def note_rates(belief: Record, channel: Record, m: Record) -> None:
    """Mark the base's axes whose turn rate this measurement covers."""
    from_base = to_sensor(channel)
    for axis in range(3):
        for base_axis in range(3):
            if is_measured(m, axis) and abs(from_base[axis][base_axis]) > 0.5:
                due = next_due(belief, channel)
                belief.rate_until[base_axis] = max(belief.rate_until[base_axis], due)


@kernel
def prepare_accel(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    from_base = to_sensor(channel)
    # What turning adds at the lever arm is taken off the reading: α × l + ω × (ω × l).
    rate, lever = vector(x, RATE), vector(channel.lever, 0)
    spin_up = subtract(rate, vector(channel.memory, LAST_RATE))
    put_vector(channel.memory, LAST_RATE, rate)
    spin_up = scale(spin_up, 1.0 / channel.period if channel.seen > 2 else 0.0)
    pull = add(cross(spin_up, lever), cross(rate, cross(rate, lever)))
    put_vector(m.value, 0, subtract(vector(m.value, 0), apply(from_base, pull)))

    force = apply(transpose(from_base), vector(m.value, 0))
    if not (is_measured(m, 0) and is_measured(m, 1) and is_measured(m, 2)):
        force = (0.0, 0.0, GRAVITY)
    mean = vector(channel.memory, MEAN_FORCE)
    weight = clip(channel.period, 1.0 / channel.seen, 1.0)
    mean = add(mean, scale(subtract(force, mean), weight))
    put_vector(channel.memory, MEAN_FORCE, mean)
    size = norm(mean)
    starting = belief.flat or channel.overdue
    if size > 0.6 * GRAVITY and mean[2] < (STEEPEST if starting else OVERTURNED) * size:
        if not belief.inertial:  # the mount may be wrong, and then so are the gyro's axes
            belief.overturned_until = next_due(belief, channel)
        return Verdict.IMPLAUSIBLE
    if not 0.6 * GRAVITY < size < 1.6 * GRAVITY:
        return Verdict.IMPLAUSIBLE

    raise_to_scatter(belief, channel, m)
    for axis in range(3):
        bias = channel.slot + axis
        P[bias, bias] += belief.accel_bias_noise * min(channel.gap, 100.0)
        if starting or channel.seen == 1:
            x[bias] = 0.0
            forget(P, bias, ACCEL_BIAS_SIGMA**2)
    if starting:
        roll, pitch = math.atan2(mean[1], mean[2]), -math.asin(mean[0] / size)
        set_tilt(belief, x, P, roll, pitch, TILT_SIGMA)
    if not belief.inertial and not belief.parked:
        for axis in range(3):
            forget(P, ACCELERATION + axis, START_ACCELERATION**2)
    channel.leads = ACCELERATION
    return Verdict.RESET if channel.overdue else Verdict.FUSED


@kernel
def accel_residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = Rₛᵀ (a + Rᵀ g) + bias"""
    gravity = apply(transpose(rotation(attitude(x))), scale(up(x), GRAVITY))
    force = apply(to_sensor(channel), add(vector(x, ACCELERATION), gravity))
    return subtract(vector(m.value, 0), add(force, vector(x, channel.slot)))


@kernel
def accel_jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    from_base = to_sensor(channel)
    from_map = product(from_base, transpose(rotation(attitude(x))))
    put_slope(H, ATTITUDE, product(from_map, skew(scale(up(x), GRAVITY))))
    put_slope(H, ACCELERATION, from_base)
    put_slope(H, channel.slot, IDENTITY)


@kernel
def learn_accel(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    if was_used(m):
        belief.inertial = True
        belief.accel_until = max(belief.accel_until, next_due(belief, channel))
        belief.tilt_until = after(belief, TILT_PATIENCE)


GYRO = Model(
    prepare_gyro,
    gyro_residual,
    gyro_jacobian,
    learn_gyro,
    unit="rad/s",
    calibration=tuple(State(f"gyro_bias_{axis}", "rad/s") for axis in "xyz"),
    patience=0.5,
    limit=FULL_SCALE,
)
ACCELEROMETER = Model(
    prepare_accel,
    accel_residual,
    accel_jacobian,
    learn_accel,
    unit="m/s²",
    calibration=tuple(State(f"accel_bias_{axis}", "m/s²") for axis in "xyz"),
    patience=1.0,
)
RATE_AXES = ("roll_rate", "pitch_rate", "yaw_rate")


def parts(sensor: SensorConfig) -> list[Part]:
    return [
        Part("angular_velocity", "angular", GYRO, RATE_AXES, (0.003, 0.003, 0.003)),
        Part("acceleration", "linear", ACCELEROMETER, ("ax", "ay", "az"), (0.05, 0.05, 0.05)),
        TILT_PART,
        RELATIVE_YAW_PART,
    ]


IMU = SensorType((layouts.IMU,), parts)
