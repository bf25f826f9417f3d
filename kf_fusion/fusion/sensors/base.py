"""What a sensor module defines."""

from collections.abc import Callable
from typing import NamedTuple

from kf_fusion.config import SensorConfig
from kf_fusion.fusion.algebra import quaternion, rotation, transpose
from kf_fusion.fusion.layouts import Layout
from kf_fusion.fusion.records import Verdict
from kf_fusion.kalman.arrays import Array, Mat3, Record, Vec3
from kf_fusion.kalman.blocks import put_block
from kf_fusion.kalman.compiled import kernel


@kernel
def learn_nothing(belief: Record, x: Array, P: Array, channel: Record, m: Record) -> None:
    pass


class State(NamedTuple):
    """A calibration state. A model finds its own in x from `channel.slot` on."""

    name: str
    unit: str = ""


class Model(NamedTuple):
    """How one quantity of up to three axes is fused. `m` is a private copy of the measurement.

    prepare(belief, x, P, channel, m) sets the noise in `m`, lets the calibration drift, and
    starts or resets states. It returns FUSED to go on, RESET to go on and report a reset, or the
    reason to leave the measurement out.
    residual(belief, x, channel, m) returns z - h(x).
    jacobian(belief, x, channel, H) puts the blocks of dh/dx into H.
    learn(belief, x, P, channel, m) runs after the test, with its result in `m.verdict`.
    """

    prepare: Callable[[Record, Array, Array, Record, Record], Verdict]
    residual: Callable[[Record, Array, Record, Record], Vec3]
    jacobian: Callable[[Record, Array, Record, Record], None]
    learn: Callable[[Record, Array, Array, Record, Record], None] = learn_nothing
    unit: str = ""  # of the residual
    calibration: tuple[State, ...] = ()
    patience: float = 5.0  # s of rejection before `channel.overdue` asks for a reset
    limit: float = 500.0  # a larger value is invalid
    in_world: bool = False  # it measures along the world's axes, so it can do without a mount


class Part(NamedTuple):
    """One quantity that a sensor's messages carry."""

    name: str  # as users write it in `fuse` and `noise`
    field: str  # the quantity in the message's layout
    model: Model
    axes: tuple[str, str, str]  # "" for an axis that this part leaves to another
    default_noise: Vec3  # standard deviations where neither message nor config gives one


class SensorType(NamedTuple):
    layouts: tuple[Layout, ...]  # of the messages that it reads
    parts: Callable[[SensorConfig], list[Part]]
    is_command: bool = False  # it acts on the base when it arrives, and may well fall silent

    @property
    def message_types(self) -> tuple[str, ...]:
        return tuple(layout.message_type for layout in self.layouts)


@kernel
def put_slope(H: Record, block: int, slope: Mat3) -> None:
    """Record the derivative of h by the three states that start at `block`."""
    put_block(H, 0, block, slope)


@kernel
def to_sensor(channel: Record) -> Mat3:
    """The rotation from the base frame to the sensor's."""
    return transpose(rotation(quaternion(channel.mount, 0)))


@kernel
def was_used(m: Record) -> bool:
    return m.verdict <= Verdict.RESET.value
