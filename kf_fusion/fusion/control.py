"""The control input: the robot is expected to follow a command with a first-order lag.

Only changes of that response are added to the state, x += B u, so a sensor that says otherwise is
not fought: a robot that is commanded against a wall stays where it is.
"""

import math

from kf_fusion.fusion.state import COMMANDED, RATE, alive
from kf_fusion.kalman.arrays import Array, Record
from kf_fusion.kalman.compiled import kernel

DOUBT = 0.5  # the standard deviation of a commanded change, as a share of it


@kernel
def is_commanded(belief: Record, axis: int) -> bool:
    return alive(belief, belief.command_until[axis])


@kernel
def follow_command(belief: Record, x: Array, P: Array, dt: float) -> None:
    for axis in range(3):
        if is_commanded(belief, axis):
            index, before = COMMANDED[axis], belief.command[axis] - belief.response[axis]
            remaining = before * math.exp(-dt / belief.response_time)
            belief.response[axis] += before - remaining
            # An IMU feels the change itself.
            if not (alive(belief, belief.gyro_until) if index == RATE + 2 else belief.inertial):
                x[index] += before - remaining
                P[index, index] += DOUBT**2 * (before**2 - remaining**2)
