"""Two regimes in which some states are held at zero: level ground, and standing still."""

from kf_fusion.fusion.algebra import euler, from_euler
from kf_fusion.fusion.state import (
    ACCELERATION,
    ATTITUDE,
    RATE,
    VELOCITY,
    after,
    alive,
    attitude,
    put_attitude,
)
from kf_fusion.kalman.arrays import Array, Record
from kf_fusion.kalman.blocks import forget
from kf_fusion.kalman.compiled import kernel

OUT_OF_PLANE = (ATTITUDE, ATTITUDE + 1, VELOCITY + 2, RATE, RATE + 1, ACCELERATION + 2)
TILT_SIGMA = 0.1  # rad, of ground that nothing has measured; also the other states' start, in SI
TILT_PATIENCE = 5.0  # s without a measurement before tilt is given up
WAKE_SIGMA = 0.05  # SI: motion that may have begun before a sensor told of it
SETTLING = 0.5  # s after the last motion before the robot can count as parked


@kernel
def set_tilt(belief: Record, x: Array, P: Array, roll: float, pitch: float, sigma: float) -> None:
    """Set roll and pitch anew. A sigma of zero holds the robot flat."""
    put_attitude(x, from_euler((roll, pitch, euler(attitude(x))[2])))
    for index in OUT_OF_PLANE:
        x[index] = 0.0
        forget(P, index, 0.0 if belief.parked and index >= VELOCITY else sigma**2)
    belief.flat = sigma == 0.0
    belief.tilt_until = after(belief, TILT_PATIENCE)


@kernel
def park(belief: Record, x: Array, P: Array) -> None:
    """Hold all motion at zero, so that the pose cannot drift and a gyro reads its own bias."""
    if not belief.parked:
        belief.parked = True
        for index in range(VELOCITY, ACCELERATION + 3):
            x[index] = 0.0
            forget(P, index, 0.0)


@kernel
def wake(belief: Record, P: Array) -> None:
    belief.moving_until = after(belief, SETTLING)
    if belief.parked:
        belief.parked = False
        for index in range(VELOCITY, ACCELERATION + 3):
            if not (belief.flat and index in OUT_OF_PLANE):
                P[index, index] = WAKE_SIGMA**2


@kernel
def leave_stale_regimes(belief: Record, x: Array, P: Array) -> None:
    """Each regime lasts only while the sensor that it rests on is alive."""
    if belief.parked and not alive(belief, belief.speed_until):
        wake(belief, P)
    if belief.inertial and not alive(belief, belief.accel_until):
        belief.inertial = False
        x[ACCELERATION + 1] -= x[RATE + 2] * x[VELOCITY]
    if not belief.flat and not alive(belief, belief.tilt_until):
        set_tilt(belief, x, P, 0.0, 0.0, 0.0)
