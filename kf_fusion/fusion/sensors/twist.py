"""The `twist` sensor: velocity in the sensor's frame, or over the ground as a GPS gives it."""

from kf_fusion.config import SensorConfig
from kf_fusion.fusion import layouts
from kf_fusion.fusion.algebra import (
    add,
    apply,
    cross,
    product,
    rotation,
    scale,
    scale_matrix,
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
from kf_fusion.fusion.noise import add_density, drop_axis, raise_to_scatter
from kf_fusion.fusion.records import Verdict
from kf_fusion.fusion.regimes import wake
from kf_fusion.fusion.sensors import odometry
from kf_fusion.fusion.sensors.base import Model, Part, SensorType, put_slope, was_used
from kf_fusion.fusion.state import (
    ATTITUDE,
    COURSE,
    RATE,
    VELOCITY,
    attitude,
    ground_factor,
    ground_slope,
    has_wheel_scale,
    next_due,
)
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.compiled import kernel

DENSITY = 0.03  # m/s √s: receivers smooth their velocity


@kernel
def prepare(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    raise_to_scatter(belief, channel, m)
    for axis in range(3):
        add_density(channel, m, axis, DENSITY)
    if belief.flat or belief.aligning or not belief.oriented:
        drop_axis(m, 2)
    if belief.aligning:
        finish_alignment_if_sharp(belief, x, P)
    if channel.overdue:
        wake(belief, P)
    if channel.overdue or needs_alignment(belief, P):
        start_alignment(belief, x, P)
    if belief.course_is_velocity:
        channel.leads = COURSE
    return Verdict.RESET if channel.overdue else Verdict.FUSED


@kernel
def velocity_before_course(belief: Record, x: Array, channel: Record) -> Vec3:
    at_sensor = add(vector(x, VELOCITY), cross(vector(x, RATE), vector(channel.lever, 0)))
    at_sensor = scale(at_sensor, ground_factor(belief, x))
    return apply(rotation(attitude(x)), (1.0, 0.0, 0.0) if belief.course_is_velocity else at_sensor)


@kernel
def residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = R (v + ω × lever)"""
    expected = apply(course_matrix(belief, x), velocity_before_course(belief, x, channel))
    return subtract(vector(m.value, 0), expected)


@kernel
def jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    course, velocity = course_matrix(belief, x), velocity_before_course(belief, x, channel)
    put_slope(H, ATTITUDE, product(course, skew(scale(velocity, -1.0))))
    if belief.aligning:
        put_slope(H, COURSE, course_slope(velocity))
    if not belief.course_is_velocity:
        to_map = scale_matrix(product(course, rotation(attitude(x))), ground_factor(belief, x))
        put_slope(H, VELOCITY, to_map)
        put_slope(H, RATE, product(to_map, skew(scale(vector(channel.lever, 0), -1.0))))
        if has_wheel_scale(belief):
            put_slope(H, belief.scale_slot, ground_slope(belief, x, apply(course, velocity)))


@kernel
def learn(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    if was_used(m):
        belief.position_until = max(belief.position_until, next_due(belief, channel))


GROUND_VELOCITY = Model(prepare, residual, jacobian, learn, unit="m/s", in_world=True)


def parts(sensor: SensorConfig) -> list[Part]:
    if sensor.twist_frame == "world":
        return [Part("velocity", "linear", GROUND_VELOCITY, ("vx", "vy", "vz"), (0.1, 0.1, 0.2))]
    return odometry.parts(sensor)


TWIST = SensorType((layouts.TWIST_WITH_COVARIANCE, layouts.TWIST), parts)
