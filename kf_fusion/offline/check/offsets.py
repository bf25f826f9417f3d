"""Clock offsets: from when messages arrive, and from when the sensors feel the same motion."""

from collections.abc import Callable, Iterator

import numpy as np

from kf_fusion.config import Config
from kf_fusion.kalman.arrays import Array
from kf_fusion.offline.check import motion
from kf_fusion.offline.check.findings import Finding
from kf_fusion.offline.check.signals import Signal
from kf_fusion.offline.check.stamps import busiest
from kf_fusion.offline.feed.readings import Sensor

AHEAD = 0.1  # s: no message arrives this long before its stamp
BEHIND = 1.0  # s: a longer delay is a wrong clock, unless the motion bears the stamps out
IMU_BEHIND = 0.4  # s, likewise, for a sensor that computes next to nothing
LEAST_OFFSET = 0.2  # s; smaller ones are common, and are for `tune`
SHIFTS = np.arange(-40, 41) * 0.05  # s
CLEAR_GAIN = 3.0  # times less misfit, for an offset that only the motion shows
LONGEST_DELAY = 29.0  # s that `history` can cover
STRETCH = np.arange(0.0, 15.0, 0.2)  # s: the samples of a stretch that is fitted as a whole
RESTING = 0.005  # m/s, at which a gyro mostly reads its bias
MOST_STRETCHES = 200

Misfit = Callable[[float], Array]  # by stretch, if this is added to a sensor's stamps


def check_delays(sensors: list[Sensor], config: Config) -> Iterator[Finding]:
    """Stamps that are far from the time of arrival."""
    for sensor in sensors:
        delay = _delay(sensor)
        if -AHEAD <= delay <= (IMU_BEHIND if sensor.config.type == "imu" else BEHIND):
            continue
        misfit = _misfit(sensor, sensors) if 0 < delay < LONGEST_DELAY else None
        if not (misfit and _is_better(misfit(0.0), misfit(delay))):
            side = "behind" if delay > 0 else "ahead of"
            yield _shift(sensor, delay, f"its stamps are {abs(delay):.3f} s {side} the clock")
        elif delay > config.history:
            text = f"its stamps are right, but it arrives {delay:.1f} s late and is dropped"
            yield Finding(sensor.config.topic, "late", text, {"history": round(delay + 1.0, 1)})


def check_lags(sensors: list[Sensor]) -> Iterator[Finding]:
    """Motion that one sensor shows later than the others. Call once units and signs are right."""
    # Of two that disagree, the one whose messages are stamped earlier than they arrive is suspect,
    # and failing that the one that is not an IMU.
    for sensor in sorted(sensors, key=_suspicion):
        misfit = _misfit(sensor, sensors) if sensor.config.stamp == "header" else None
        if not misfit:
            continue
        delay, now = _delay(sensor), misfit(0.0)
        totals = [misfit(shift).sum() for shift in SHIFTS]
        best = float(SHIFTS[np.argmin(totals)])
        if LEAST_OFFSET <= abs(best) < SHIFTS[-1] and CLEAR_GAIN * min(totals) < now.sum():
            side = "earlier" if best > 0 else "later"
            text = (
                f"its stamps put the motion {abs(best):.2f} s {side} than the other sensors do; "
                f"shifted, it fits them {np.sqrt(now.sum() / min(totals)):.1f} times better"
            )
            yield _shift(sensor, best, text)
        elif LEAST_OFFSET <= delay <= BEHIND and _is_better(misfit(delay), now):
            text = f"its stamps are {delay:.3f} s behind the clock, and behind the motion too"
            yield _shift(sensor, delay, text)


def _suspicion(sensor: Sensor) -> tuple[bool, bool, bool]:
    is_prompt = _delay(sensor) < LEAST_OFFSET
    return sensor.config.type == "gps", is_prompt, sensor.config.type == "imu"


def _delay(sensor: Sensor) -> float:
    return float(np.median(busiest(sensor).delay))


def _shift(sensor: Sensor, seconds: float, text: str) -> Finding:
    for series in sensor.series.values():
        series.t, series.delay = series.t + seconds, series.delay - seconds
    total = round(sensor.config.time_offset + seconds, 3)
    return Finding(sensor.config.topic, "clock_offset", text, {sensor.key("time_offset"): total})


def _is_better(this: Array, that: Array) -> bool:
    """Whether the stretches favour one misfit over another by more than chance."""
    gain = np.log(that / this)
    is_steady = len(gain) > 2 and gain.mean() > 3.0 * gain.std(ddof=1) / np.sqrt(len(gain))
    return bool(is_steady or CLEAR_GAIN * this.sum() < that.sum())


def _misfit(sensor: Sensor, sensors: list[Sensor]) -> Misfit | None:
    others = [other for other in sensors if other is not sensor]
    rate = motion.best_yaw_rate(others)
    if rate and "angular" in sensor.series and sensor.series["angular"].live_axes().any():
        return _stretch_misfit(motion.yaw_rate(sensor), rate)
    wheels = motion.wheels_of(others, "linear")
    if rate and wheels and sensor.config.type == "gps" and "position" in sensor.series:
        t, body = motion.velocity(wheels[0])
        resting = rate.at(t[np.abs(body) < RESTING])
        bias = np.median(resting) if len(resting) else 0.0
        forward = np.exp(1j * (rate.integral().at(t) - bias * t))
        lever = 0.0 if sensor.mount is None else complex(*sensor.mount[:2, 3])
        antenna = Signal(t, body * forward).integral().value + lever * forward
        return _stretch_misfit(motion.track(sensor), Signal(t, antenna))
    return None


def _stretch_misfit(own: Signal, other: Signal) -> Misfit | None:
    """What is left when each stretch of `own` is fitted by `other`, scaled, turned and moved."""
    starts = own.ticks(STRETCH[-1])
    ends = starts + STRETCH[-1]
    starts = starts[np.isfinite(own.mean(starts, ends) + other.mean(starts, ends))]
    if len(starts) < 2:
        return None
    times = starts[:: 1 + len(starts) // MOST_STRETCHES, None] + STRETCH
    rows = np.searchsorted(own.t, times).clip(max=len(own.t) - 1)
    times, values = own.t[rows], own.value[rows]
    values = values - values.mean(axis=1, keepdims=True)

    def misfit(shift: float) -> Array:
        model = other.at(times + shift)
        model = model - model.mean(axis=1, keepdims=True)
        explained = np.abs((values * model.conj()).sum(axis=1)) ** 2
        power = (np.abs(model) ** 2).sum(axis=1)
        left = (np.abs(values) ** 2).sum(axis=1) - explained / (power + 1e-12)
        return np.maximum(left, 1e-9)

    return misfit
