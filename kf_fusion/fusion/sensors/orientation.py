"""Measured roll, pitch and yaw, and the `heading` sensor, whose yaw is true."""

import math

from kf_fusion.config import SensorConfig
from kf_fusion.fusion import layouts
from kf_fusion.fusion.algebra import (
    ZERO,
    compose,
    euler,
    inverse,
    log,
    norm,
    put_quaternion,
    put_vector,
    quaternion,
    wrap,
)
from kf_fusion.fusion.alignment import settle_heading
from kf_fusion.fusion.noise import add_density, raise_to_scatter
from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.fusion.regimes import TILT_PATIENCE, TILT_SIGMA, set_tilt
from kf_fusion.fusion.sensors.base import Model, Part, SensorType, State, put_slope
from kf_fusion.fusion.state import (
    ATTITUDE,
    NO_BLOCK,
    POSITION,
    YAW,
    after,
    attitude,
)
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.blocks import forget
from kf_fusion.kalman.compiled import kernel

# An IMU's orientation comes from its own filter, so its errors last for seconds.
TILT_DENSITY = 0.02  # rad √s
COMPASS_DENSITY = 0.3  # rad √s
OFFSET_NOISE = 1e-5  # rad²/s: drift of a yaw's origin
SHORTEST_GAP = SECOND // 11  # an IMU's yaw brings no news more often than this
UNCHANGED = 1e-12  # rad: a live orientation never repeats this closely

# Entries of channel.memory.
LAST_ORIENTATION = 0  # four entries
EPOCH = 4  # one more than the heading epoch that the offset belongs to
LAST_USED = 5  # stamp


@kernel
def measure_angles(channel: Record, m: Record) -> None:
    """Replace the sensor's quaternion with the base's roll, pitch and yaw."""
    base = compose(quaternion(m.value, 0), inverse(quaternion(channel.mount, 0)))
    put_vector(m.value, 0, euler(base))


@kernel
def is_frozen(channel: Record, m: Record) -> bool:
    """Whether the orientation repeats, as it does when a driver never fills it in."""
    now, before = quaternion(m.value, 0), quaternion(channel.memory, LAST_ORIENTATION)
    put_quaternion(channel.memory, LAST_ORIENTATION, now)
    return channel.seen == 1 or norm(log(compose(now, inverse(before)))) < UNCHANGED


@kernel
def prepare_tilt(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    # An accelerometer is where an IMU's tilt comes from: fusing both would count it twice.
    if belief.inertial or is_frozen(channel, m):
        return Verdict.UNUSED
    measure_angles(channel, m)
    roll, pitch = m.value[0], m.value[1]
    if belief.flat and abs(roll) + abs(pitch) < UNCHANGED:  # a planar source
        return Verdict.UNUSED
    if max(abs(roll), abs(pitch)) > 1.0:
        return Verdict.IMPLAUSIBLE
    add_density(channel, m, 0, TILT_DENSITY)
    add_density(channel, m, 1, TILT_DENSITY)
    belief.tilt_until = after(belief, TILT_PATIENCE)
    if belief.flat or channel.overdue:
        set_tilt(belief, x, P, roll, pitch, TILT_SIGMA)
    return Verdict.RESET if channel.overdue else Verdict.FUSED


@kernel
def prepare_relative_yaw(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    waited = belief.stamp - channel.memory[LAST_USED]
    if waited < SHORTEST_GAP or is_frozen(channel, m) or belief.parked:
        return Verdict.UNUSED
    channel.memory[LAST_USED] = belief.stamp
    measure_angles(channel, m)
    dt, offset = min(waited / SECOND, 5.0), channel.slot
    m.covariance[2, 2] += COMPASS_DENSITY**2 / dt
    P[offset, offset] += OFFSET_NOISE * dt
    if channel.overdue or channel.memory[EPOCH] != belief.heading_epoch + 1:
        channel.memory[EPOCH] = belief.heading_epoch + 1
        x[offset] += angle_residual(belief, x, channel, m)[2]
        forget(P, offset, 100.0)
    return Verdict.RESET if channel.overdue else Verdict.FUSED


@kernel
def prepare_true_yaw(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    measure_angles(channel, m)
    m.value[2] = channel.last_value[2] + wrap(m.value[2] - channel.last_value[2])
    raise_to_scatter(belief, channel, m)
    m.value[2] += belief.north_per_east * x[POSITION]
    if channel.overdue or not belief.oriented:
        settle_heading(belief, x, P, angle_residual(belief, x, channel, m)[2])
        forget(P, YAW, 100.0)
    return Verdict.RESET if channel.overdue else Verdict.FUSED


@kernel
def angle_residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = (roll, pitch, yaw + offset)"""
    roll, pitch, yaw = euler(attitude(x))
    if channel.slot != NO_BLOCK:
        yaw += x[channel.slot]
    return wrap(m.value[0] - roll), m.value[1] - pitch, wrap(m.value[2] - yaw)


@kernel
def angle_jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    _, pitch, yaw = euler(attitude(x))
    c, s = math.cos(yaw), math.sin(yaw)
    secant = 1.0 / max(math.cos(pitch), 0.05)
    tangent = math.sin(pitch) * secant
    by_attitude = (c * secant, s * secant, 0.0), (-s, c, 0.0), (c * tangent, s * tangent, 1.0)
    put_slope(H, ATTITUDE, by_attitude)
    if channel.slot != NO_BLOCK:
        put_slope(H, channel.slot, (ZERO, ZERO, (1.0, 0.0, 0.0)))


TILT = Model(prepare_tilt, angle_residual, angle_jacobian, unit="rad")
RELATIVE_YAW = Model(
    prepare_relative_yaw,
    angle_residual,
    angle_jacobian,
    unit="rad",
    calibration=(State("yaw_offset", "rad"),),
    patience=30.0,
)
TRUE_YAW = Model(prepare_true_yaw, angle_residual, angle_jacobian, unit="rad")

TILT_PART = Part("tilt", "orientation", TILT, ("roll", "pitch", ""), (0.02, 0.02, 0.0))
RELATIVE_YAW_PART = Part("yaw", "orientation", RELATIVE_YAW, ("", "", "yaw"), (0.0, 0.0, 0.03))
TRUE_YAW_PART = RELATIVE_YAW_PART._replace(model=TRUE_YAW)


def parts(sensor: SensorConfig) -> list[Part]:
    return [TRUE_YAW_PART]


HEADING = SensorType((layouts.IMU, layouts.QUATERNION), parts)
