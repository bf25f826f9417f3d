"""Noise that adapts to the data, within fixed bounds."""

from kf_fusion.fusion.algebra import clip, quaternion, rotation
from kf_fusion.fusion.records import UNMEASURED
from kf_fusion.fusion.state import ACCELERATION, RATE, alive
from kf_fusion.kalman.arrays import Record
from kf_fusion.kalman.compiled import kernel

SCATTER_SAMPLES = 100  # the scatter is a mean over about this many
OUTLIER = 16.0  # one sample counts for at most this many variances, so a glitch teaches little
CALM = 0.005  # two steps this far below the scatter show that a rough spell is over
MOST_SCATTER = 1e4  # times the stated variance
PROCESS_MEMORY = 2.0  # s over which process noise adapts, or 10 measurements if that is longer
PROCESS_RANGE = (1e-3, 1e3)  # times the configured density
PLACEHOLDER = 1e-9  # an axis that never read more than this is filled with zeros, not measured


@kernel
def is_measured(m: Record, axis: int) -> bool:
    return m.covariance[axis, axis] < UNMEASURED


@kernel
def drop_axis(m: Record, axis: int) -> None:
    m.covariance[axis, axis] = UNMEASURED


@kernel
def drop_placeholders(channel: Record, m: Record, kept: int) -> None:
    """Drop axes that have only ever read zero, except those along the base's axis `kept`."""
    along = rotation(quaternion(channel.mount, 0))[kept]
    for axis in range(3):
        channel.ever_nonzero[axis] |= abs(m.value[axis]) > PLACEHOLDER
        if not channel.ever_nonzero[axis] and abs(along[axis]) < 0.5:
            drop_axis(m, axis)


@kernel
def learn_scatter(channel: Record, axis: int, step: float, stated: float) -> None:
    """Estimate white noise from second differences, whose variance is six times its own.

    Smooth motion adds next to nothing to them, so this needs no help from the filter. Motion too
    quick for the sensor's rate does count, and rightly: it is lost between the samples.
    """
    scatter = channel.scatter[axis]
    if channel.seen > 2:
        sample = min((step - channel.last_step[axis]) ** 2 / 6.0, OUTLIER * max(scatter, stated))
        scatter += (sample - scatter) / min(channel.seen, SCATTER_SAMPLES)
        if max(step**2, channel.last_step[axis] ** 2) < CALM * scatter:
            scatter *= 0.8
        channel.scatter[axis] = min(scatter, MOST_SCATTER * stated)
    channel.last_step[axis] = step


@kernel
def raise_to_scatter(belief: Record, channel: Record, m: Record) -> None:
    """Never believe a stated variance below the scatter of the readings themselves."""
    for axis in range(3):
        if belief.adaptive and is_measured(m, axis):
            stated = m.covariance[axis, axis]
            if channel.seen > 1:
                learn_scatter(channel, axis, m.value[axis] - channel.last_value[axis], stated)
            channel.last_value[axis] = m.value[axis]
            m.covariance[axis, axis] = max(stated, channel.scatter[axis])


@kernel
def add_density(channel: Record, m: Record, axis: int, density: float) -> None:
    """Add error that lasts longer than a sample: more samples a second must not shrink it."""
    m.covariance[axis, axis] += density * density / channel.period


@kernel
def adapt_process_noise(belief: Record, channel: Record, axis: int, excess: float) -> None:
    """Move a density by the excess of a squared correction over what the filter expected."""
    if not belief.adaptive or belief.parked:
        return
    has_gyro = alive(belief, belief.gyro_until)
    change = excess / max(PROCESS_MEMORY, 10.0 * channel.period)
    low, high = PROCESS_RANGE
    if channel.leads != ACCELERATION and not (channel.leads == RATE and has_gyro):
        low = 0.3  # wheels are too coarse to vouch for a smooth ride
    if channel.leads == RATE:
        usual = belief.usual_rate_noise
        belief.rate_noise[axis] = clip(belief.rate_noise[axis] + change, low * usual, high * usual)
    else:
        usual = belief.usual_jerk_noise
        belief.jerk_noise[axis] = clip(belief.jerk_noise[axis] + change, low * usual, high * usual)
