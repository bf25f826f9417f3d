"""Vectors, matrices and quaternions as tuples, which compiled code keeps in registers."""

import math

from kf_fusion.kalman.arrays import Array, Mat3, Vec3
from kf_fusion.kalman.compiled import kernel

Quaternion = tuple[float, float, float, float]  # x, y, z, w, as in ROS

ZERO = (0.0, 0.0, 0.0)
IDENTITY = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
NO_ROTATION = (0.0, 0.0, 0.0, 1.0)


@kernel
def vector(array: Array, at: int) -> Vec3:
    return array[at], array[at + 1], array[at + 2]


@kernel
def put_vector(array: Array, at: int, v: Vec3) -> None:
    array[at], array[at + 1], array[at + 2] = v


@kernel
def quaternion(array: Array, at: int) -> Quaternion:
    return array[at], array[at + 1], array[at + 2], array[at + 3]


@kernel
def put_quaternion(array: Array, at: int, q: Quaternion) -> None:
    array[at], array[at + 1], array[at + 2], array[at + 3] = q


@kernel
def add(a: Vec3, b: Vec3) -> Vec3:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@kernel
def subtract(a: Vec3, b: Vec3) -> Vec3:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def scale(v: Vec3, factor: float) -> Vec3:
    return v[0] * factor, v[1] * factor, v[2] * factor


@kernel
def dot(a: Vec3, b: Vec3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vec3, b: Vec3) -> Vec3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def norm(v: Vec3) -> float:
    return math.sqrt(dot(v, v))


@kernel
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def wrap(angle: float) -> float:
    """The same angle between -π and π."""
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@kernel
def apply(m: Mat3, v: Vec3) -> Vec3:
    return dot(m[0], v), dot(m[1], v), dot(m[2], v)


@kernel
def transpose(m: Mat3) -> Mat3:
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@kernel
def product(a: Mat3, b: Mat3) -> Mat3:
    columns = transpose(b)
    return apply(columns, a[0]), apply(columns, a[1]), apply(columns, a[2])


@kernel
def scale_matrix(m: Mat3, factor: float) -> Mat3:
    return scale(m[0], factor), scale(m[1], factor), scale(m[2], factor)


@kernel
def skew(v: Vec3) -> Mat3:
    """The matrix of the cross product: apply(skew(a), b) == cross(a, b)."""
    return (0.0, -v[2], v[1]), (v[2], 0.0, -v[0]), (-v[1], v[0], 0.0)


@kernel
def rotation(q: Quaternion) -> Mat3:
    x, y, z, w = q
    return (
        (1.0 - 2.0 * (y * y + z * z), 2.0 * (x * y - z * w), 2.0 * (x * z + y * w)),
        (2.0 * (x * y + z * w), 1.0 - 2.0 * (x * x + z * z), 2.0 * (y * z - x * w)),
        (2.0 * (x * z - y * w), 2.0 * (y * z + x * w), 1.0 - 2.0 * (x * x + y * y)),
    )


@kernel
def compose(a: Quaternion, b: Quaternion) -> Quaternion:
    """The rotation b followed by a, kept at unit length."""
    x = a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1]
    y = a[3] * b[1] - a[0] * b[2] + a[1] * b[3] + a[2] * b[0]
    z = a[3] * b[2] + a[0] * b[1] - a[1] * b[0] + a[2] * b[3]
    w = a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2]
    unit = 1.0 / math.sqrt(x * x + y * y + z * z + w * w)
    return x * unit, y * unit, z * unit, w * unit


@kernel
def inverse(q: Quaternion) -> Quaternion:
    return -q[0], -q[1], -q[2], q[3]


@kernel
def exp(v: Vec3) -> Quaternion:
    """The rotation by a rotation vector."""
    squared = dot(v, v)
    if squared < 1e-4:  # the series is exact to 1e-16 here, and spares the trigonometry
        factor = 0.5 - squared * (1.0 / 48.0 - squared / 3840.0)
        w = 1.0 - squared * (0.125 - squared / 384.0)
    else:
        angle = math.sqrt(squared)
        factor, w = math.sin(0.5 * angle) / angle, math.cos(0.5 * angle)
    return v[0] * factor, v[1] * factor, v[2] * factor, w


@kernel
def log(q: Quaternion) -> Vec3:
    """The shortest rotation vector of a rotation."""
    axis = q[0], q[1], q[2]
    sine = max(norm(axis), 1e-30)
    return scale(axis, math.copysign(2.0 * math.atan2(sine, abs(q[3])) / sine, q[3]))


@kernel
def euler(q: Quaternion) -> Vec3:
    """Roll, pitch and yaw about the fixed axes X, Y, Z."""
    m = rotation(q)
    pitch = -math.asin(clip(m[2][0], -1.0, 1.0))
    return math.atan2(m[2][1], m[2][2]), pitch, math.atan2(m[1][0], m[0][0])


@kernel
def about_z(yaw: float) -> Quaternion:
    return exp((0.0, 0.0, yaw))


@kernel
def from_euler(angles: Vec3) -> Quaternion:
    roll, pitch, yaw = angles
    return compose(about_z(yaw), compose(exp((0.0, pitch, 0.0)), exp((roll, 0.0, 0.0))))
