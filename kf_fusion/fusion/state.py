"""What the filter knows: the layout of its state, and the records kept beside it.

The state vector x has one entry for each row of the covariance P, and then the attitude
quaternion. Its ATTITUDE entries stay zero: they stand for a small rotation about the map's axes,
true = exp(error) * estimate, so that an unknown heading is one state and touches no other.
"""

import math

import numpy as np

from kf_fusion.fusion.algebra import (
    ZERO,
    Quaternion,
    clip,
    compose,
    exp,
    inverse,
    log,
    put_quaternion,
    put_vector,
    quaternion,
    scale,
    transpose,
    vector,
)
from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Array, Mat3, Record, Vec3
from kf_fusion.kalman.compiled import kernel

POSITION = 0  # m, map frame
ATTITUDE = 3  # rad, map frame
YAW = ATTITUDE + 2
VELOCITY = 6  # m/s, base frame
RATE = 9  # rad/s, base frame
ACCELERATION = 12  # m/s², base frame; motion.py says how it drives VELOCITY
COURSE = 15  # two states that stand in for an unknown heading; see alignment.py
CALIBRATION = 17  # the sensors' own states start here
NO_BLOCK = -1
COMMANDED = (VELOCITY, VELOCITY + 1, RATE + 2)  # what a velocity command asks for

EARTH_RADIUS = 6_371_000.0  # m

# A field named `..._until` holds the stamp up to which that kind of measurement counts as alive.
BELIEF = np.dtype(
    [
        ("stamp", "i8"),
        ("anchored", "?"),  # the position in the map is known
        ("oriented", "?"),  # the heading in the map is known
        ("oriented_by_motion", "?"),  # rather than told by a sensor or the user
        ("aligning", "?"),
        ("course_is_velocity", "?"),
        ("flat", "?"),  # nothing measures tilt, so the ground is taken as level
        ("inertial", "?"),  # an accelerometer is alive
        ("parked", "?"),
        ("heading_epoch", "i8"),  # counts the times the heading was set anew
        ("rate_until", "i8", 3),
        ("gyro_until", "i8"),
        ("accel_until", "i8"),
        ("tilt_until", "i8"),
        ("speed_until", "i8"),
        ("position_until", "i8"),
        ("overturned_until", "i8"),  # gravity points the wrong way
        ("sliding_until", "i8"),  # sideways motion was measured
        ("moving_until", "i8"),  # a sensor felt motion, so the robot is not parked
        ("command_until", "i8", 3),
        ("command", "f8", 3),  # in the order of COMMANDED
        ("response", "f8", 3),  # how far the robot is expected to have followed it
        ("cruise", "f8"),  # m/s, the forward speed when it was last observed
        ("scale_slot", "i8"),  # the state of the first speed sensor's scale error, or NO_BLOCK
        ("wheel_factor", "f8"),  # one plus that error, as VELOCITY has it so far
        ("rate_noise", "f8", 3),  # rad²/s³, as adapted
        ("jerk_noise", "f8", 3),  # m²/s⁵, as adapted
        ("velocity_noise", "f8"),  # m²/s³: how far the wheels show the accelerometer to be off
        ("reckoned_position", "f8", 3),  # the integral of the twist, which `odom` follows
        ("reckoned_attitude", "f8", 4),
        # Settings. Noise is a density: variance per second, or per metre for slip.
        ("adaptive", "?"),
        ("holonomic", "?"),
        ("planar", "?"),
        ("north_per_east", "f8"),  # rad/m: how true north turns away from the map's y axis
        ("command_timeout", "f8"),  # s
        ("response_time", "f8"),  # s
        ("usual_rate_noise", "f8"),
        ("usual_jerk_noise", "f8"),
        ("slip_noise", "f8"),
        ("heading_noise", "f8"),
        ("gyro_bias_noise", "f8"),
        ("accel_bias_noise", "f8"),
    ],
    align=True,
)

CHANNEL = np.dtype(
    [
        ("model", "i8"),
        ("slot", "i8"),  # the first of its calibration states, or NO_BLOCK
        ("lever", "f8", 3),  # m, the sensor's position in the base frame
        ("mount", "f8", 4),  # the sensor's orientation in the base frame
        ("correlation_time", "f8"),  # s
        ("patience", "f8"),  # s of rejection before the model is asked to reset
        # Admission.
        ("seen", "i8"),  # measurements so far, the present one included
        ("last_seen", "i8"),
        ("gap", "f8"),  # s since the measurement before
        ("period", "f8"),  # s, the usual gap
        ("rejected_since", "i8"),
        ("overdue", "?"),
        # Set by the model for the update at hand.
        ("leads", "i8"),  # the block that a surprise is blamed on as a manoeuvre, or NO_BLOCK
        # Adaptation; see noise.py.
        ("ever_nonzero", "u1", 3),
        ("last_value", "f8", 4),
        ("last_step", "f8", 3),
        ("scatter", "f8", 3),  # white variance seen in the data
        ("memory", "f8", 25),  # the model's own; its module names the entries
    ],
    align=True,
)


@kernel
def attitude(x: Array) -> Quaternion:
    """The rotation from the base frame to the map frame."""
    return quaternion(x, len(x) - 4)


@kernel
def put_attitude(x: Array, q: Quaternion) -> None:
    put_quaternion(x, len(x) - 4, q)


@kernel
def absorb_attitude(x: Array) -> None:
    """Finish x ⊞ error, after the error has been added to x entry by entry."""
    put_attitude(x, compose(exp(vector(x, ATTITUDE)), attitude(x)))
    put_vector(x, ATTITUDE, ZERO)


@kernel
def minus(error: Array, x: Array, origin: Array) -> None:
    """error = x ⊟ origin"""
    for i in range(len(error)):
        error[i] = x[i] - origin[i]
    put_vector(error, ATTITUDE, log(compose(attitude(x), inverse(attitude(origin)))))


@kernel
def up(x: Array) -> Vec3:
    """The local vertical in the map frame: 100 km from the datum it leans by 0.9°."""
    east = clip(x[POSITION] / EARTH_RADIUS, -0.5, 0.5)
    north = clip(x[POSITION + 1] / EARTH_RADIUS, -0.5, 0.5)
    return east, north, math.sqrt(1.0 - east * east - north * north)


@kernel
def has_wheel_scale(belief: Record) -> bool:
    """Whether VELOCITY comes from a speed sensor, and so shares that sensor's scale error."""
    return belief.scale_slot != NO_BLOCK and belief.stamp <= belief.speed_until


@kernel
def ground_factor(belief: Record, x: Array) -> float:
    """True velocity over VELOCITY. It is 1 at the mean, and carries the scale's uncertainty."""
    return belief.wheel_factor / (1.0 + x[belief.scale_slot]) if has_wheel_scale(belief) else 1.0


@kernel
def ground_slope(belief: Record, x: Array, v: Vec3) -> Mat3:
    """The derivative by the scale state of a vector that ground_factor has multiplied."""
    return transpose((scale(v, -1.0 / (1.0 + x[belief.scale_slot])), ZERO, ZERO))


@kernel
def adopt_wheel_scale(belief: Record, x: Array) -> None:
    """Pass a correction of the scale on to the velocity."""
    if belief.scale_slot != NO_BLOCK:
        x[belief.scale_slot] = clip(x[belief.scale_slot], -0.5, 1.0)
        put_vector(x, VELOCITY, scale(vector(x, VELOCITY), ground_factor(belief, x)))
        belief.wheel_factor = 1.0 + x[belief.scale_slot]


@kernel
def alive(belief: Record, until: int) -> bool:
    return belief.stamp <= until


@kernel
def seconds_since(belief: Record, stamp: int) -> float:
    return (belief.stamp - stamp) / SECOND


@kernel
def after(belief: Record, seconds: float) -> int:
    """The stamp so many seconds from now."""
    return belief.stamp + int(seconds * SECOND)


@kernel
def next_due(belief: Record, channel: Record) -> int:
    """The stamp by which a live channel will have spoken again, allowing for a lost message."""
    return after(belief, 0.2 + 2.5 * channel.period)
