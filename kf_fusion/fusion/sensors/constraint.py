"""What wheels on the ground imply, as a measurement that the filter makes for itself.

The base moves neither sideways nor through the floor. And while nothing tells its speed, it keeps
roughly the last or the commanded one, so an accelerometer's errors cannot run away.
"""

import math

from kf_fusion.fusion.algebra import IDENTITY, put_vector, subtract, vector
from kf_fusion.fusion.control import is_commanded
from kf_fusion.fusion.noise import add_density, drop_axis
from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.fusion.sensors.base import Model, put_slope
from kf_fusion.fusion.state import COURSE, RATE, VELOCITY, after, alive
from kf_fusion.kalman.arrays import Array, Record, Vec3, fill
from kf_fusion.kalman.compiled import kernel

INTERVAL = SECOND // 11  # applied with the first measurement after this long
SIDE_DENSITY = (0.003, 0.004, 0.1)  # m/s √s: at rest, per m/s, per rad/s (a base off its axle)
CLIMB_DENSITY = (0.01, 0.01)  # m/s √s: at rest, per m/s
CRUISE_DENSITY = 5.0  # m/s √s
COMMAND_DENSITY = 0.3  # m/s √s
COURSE_SPEED_DENSITY = 0.3  # m/s √s
SUSPENSION = 10.0  # s for which the constraint is lifted when it keeps failing


@kernel
def prepare(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    if belief.parked:
        return Verdict.UNUSED
    speed, turn = abs(x[VELOCITY]), abs(x[RATE + 2])
    fill(m.covariance, 0.0)
    if channel.overdue:  # only fixes can vouch for a slide; else the accelerometer is to blame
        P[VELOCITY + 1, VELOCITY + 1] += x[VELOCITY + 1] ** 2
        if belief.oriented and alive(belief, belief.position_until):
            belief.sliding_until = after(belief, SUSPENSION)

    if belief.course_is_velocity:
        ground_speed = math.hypot(x[COURSE], x[COURSE + 1])
        doubt = P[COURSE, COURSE] + P[COURSE + 1, COURSE + 1]
        belief.cruise = ground_speed if ground_speed**2 > 4.0 * doubt else 0.0
        m.covariance[0, 0] = min(doubt, 100.0) + (belief.cruise - x[VELOCITY]) ** 2
        add_density(channel, m, 0, COURSE_SPEED_DENSITY)
    elif alive(belief, max(belief.speed_until, belief.position_until)):
        belief.cruise = x[VELOCITY]
        drop_axis(m, 0)
    elif is_commanded(belief, 0):
        belief.cruise = belief.response[0]
        add_density(channel, m, 0, COMMAND_DENSITY)
    else:
        add_density(channel, m, 0, CRUISE_DENSITY)
    put_vector(m.value, 0, (belief.cruise, 0.0, 0.0))

    at_rest, per_speed, per_turn = SIDE_DENSITY
    free = belief.holonomic or alive(belief, belief.sliding_until)
    side = CRUISE_DENSITY if free else at_rest + per_speed * speed + per_turn * turn
    if is_commanded(belief, 1) and not alive(belief, belief.speed_until):
        m.value[1], side = belief.response[1], COMMAND_DENSITY
    add_density(channel, m, 1, side)
    add_density(channel, m, 2, CLIMB_DENSITY[0] + CLIMB_DENSITY[1] * speed)
    if belief.flat:
        drop_axis(m, 2)
    elif channel.overdue:
        P[VELOCITY + 2, VELOCITY + 2] += x[VELOCITY + 2] ** 2
    return Verdict.FUSED


@kernel
def residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    """h = v"""
    return subtract(vector(m.value, 0), vector(x, VELOCITY))


@kernel
def jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    put_slope(H, VELOCITY, IDENTITY)


CONSTRAINT = Model(prepare, residual, jacobian, unit="m/s", patience=1.0)
