"""The one policy that decides what becomes of a measurement; docs/filter.md states it in words."""

from kf_fusion.fusion.algebra import apply, clip, quaternion, rotation
from kf_fusion.fusion.noise import adapt_process_noise
from kf_fusion.fusion.records import NEVER, SECOND, Verdict
from kf_fusion.fusion.regimes import OUT_OF_PLANE, wake
from kf_fusion.fusion.state import ACCELERATION, COURSE, RATE, VELOCITY, seconds_since
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.compiled import kernel

GATES = (1.0, 10.83, 13.82, 16.27)  # chi-square at 99.9%, by the number of axes
DOWNWEIGHT_LIMIT = 3.0  # the test ratio up to which a measurement is still used, at less weight
FIRST_PERIOD = 0.1  # s, assumed until a channel has spoken twice
LONGEST_PERIOD = 5.0  # s; a longer gap is an outage

# The most that a ground robot's state can change at once, and then per second.
RATE_CHANGE = (1.5, 20.0)  # rad/s
ACCELERATION_CHANGE = (20.0, 100.0)  # m/s²
VELOCITY_CHANGE = (1.0, 10.0)  # m/s
COURSE_CHANGE = 5.0  # m/s in a second, of the ground velocity while aligning


@kernel
def note_arrival(channel: Record, stamp: int) -> None:
    channel.seen += 1
    channel.gap = (stamp - channel.last_seen) / SECOND if channel.seen > 1 else FIRST_PERIOD
    gap = clip(channel.gap, 1e-5, LONGEST_PERIOD)
    if channel.seen <= 2:
        channel.period = gap
    else:  # one outage says little about the rate
        channel.period += (min(gap, 3.0 * channel.period) - channel.period) / min(channel.seen, 10)
    if channel.rejected_since != NEVER and channel.gap > 3.0 * channel.period:
        channel.rejected_since += stamp - channel.last_seen  # silence is not disagreement
    channel.last_seen = stamp


@kernel
def allow_manoeuvre(belief: Record, P: Array, channel: Record, innovation: Vec3) -> None:
    """The best sensor of a state surprised us: the robot moved, as far as a robot can."""
    wake(belief, P)
    if channel.leads == COURSE:
        squared = min(innovation[0] ** 2 + innovation[1] ** 2, COURSE_CHANGE**2)
        for index in range(COURSE, COURSE + 2):
            P[index, index] += squared * min(channel.gap, LONGEST_PERIOD)
        return
    at_once, per_second = VELOCITY_CHANGE
    if channel.leads == RATE:
        at_once, per_second = RATE_CHANGE
    elif channel.leads == ACCELERATION:
        at_once, per_second = ACCELERATION_CHANGE
    most = at_once + per_second * min(channel.gap, LONGEST_PERIOD)
    surprise = apply(rotation(quaternion(channel.mount, 0)), innovation)
    for axis in range(3):
        index = channel.leads + axis
        if abs(surprise[axis]) < most and not (belief.flat and index in OUT_OF_PLANE):
            P[index, index] += surprise[axis] ** 2
            if channel.leads != VELOCITY:
                adapt_process_noise(belief, channel, axis, surprise[axis] ** 2)


@kernel
def judge(belief: Record, channel: Record, test_ratio: float) -> Verdict:
    """Fuse, down-weight or reject, and note when rejection has outlasted the model's patience."""
    rejecting = channel.rejected_since != NEVER
    # Once a sensor is out, it has to pass in full: else a fault would creep back in.
    if test_ratio <= (1.0 if rejecting else DOWNWEIGHT_LIMIT):
        channel.rejected_since, channel.overdue = NEVER, False
        return Verdict.FUSED if test_ratio <= 1.0 else Verdict.DOWNWEIGHTED
    if not rejecting:
        channel.rejected_since = belief.stamp
    if channel.overdue:  # the model has declined to reset
        return Verdict.STOPPED
    channel.overdue = seconds_since(belief, channel.rejected_since) >= channel.patience
    return Verdict.REJECTED
