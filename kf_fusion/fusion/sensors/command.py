"""`cmd_vel`: no measurement, but a control input. control.py says how it moves the prediction."""

from kf_fusion.config import SensorConfig
from kf_fusion.fusion import layouts
from kf_fusion.fusion.algebra import ZERO, norm, vector
from kf_fusion.fusion.noise import is_measured
from kf_fusion.fusion.records import Verdict
from kf_fusion.fusion.regimes import wake
from kf_fusion.fusion.sensors.base import Model, Part, SensorType
from kf_fusion.fusion.state import COMMANDED, after, alive
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.compiled import kernel


@kernel
def take_command(belief: Record, x: Array, P: Array, m: Record, first: int, end: int) -> Verdict:
    """Keep the axes from `first` up to `end`, in the order of COMMANDED."""
    for axis in range(first, end):
        if is_measured(m, axis):
            if not alive(belief, belief.command_until[axis]):
                belief.response[axis] = x[COMMANDED[axis]]
            belief.command[axis] = m.value[axis]
            belief.command_until[axis] = after(belief, belief.command_timeout)
    if norm(vector(m.value, 0)) > 0.0:
        wake(belief, P)
    return Verdict.APPLIED


@kernel
def prepare_speed(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    return take_command(belief, x, P, m, 0, 2 if belief.holonomic else 1)


@kernel
def prepare_turn(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> Verdict:
    return take_command(belief, x, P, m, 2, 3)


@kernel
def no_residual(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    return ZERO


@kernel
def no_jacobian(belief: Record, x: Array, channel: Record, H: Record) -> None:
    pass


SPEED = Model(prepare_speed, no_residual, no_jacobian, limit=100.0)
TURN = Model(prepare_turn, no_residual, no_jacobian, limit=35.0)


def parts(sensor: SensorConfig) -> list[Part]:
    return [
        Part("velocity", "linear", SPEED, ("vx", "vy", ""), (1.0, 1.0, 0.0)),
        Part("angular_velocity", "angular", TURN, ("", "", "yaw_rate"), (0.0, 0.0, 1.0)),
    ]


CMD_VEL = SensorType((layouts.BARE_TWIST, layouts.TWIST), parts, is_command=True)
