"""Units, signs and frames of turn rates and speeds."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from kf_fusion.fusion.records import Noise
from kf_fusion.messages.health import DEGREE, IN_DEGREES
from kf_fusion.offline.check import motion
from kf_fusion.offline.check.findings import Finding
from kf_fusion.offline.check.signals import Agreement, Signal
from kf_fusion.offline.config_lines import rounded
from kf_fusion.offline.feed.readings import Sensor

FASTEST_TURN = 10.0  # rad/s, for a whole second, of any ground robot
SAME_TURN = 2.5  # turns agree within this factor, skid-steer wheels included
CLOSE_FIT = 0.9  # correlation that tells a wrong scale from wheels that slip
SAME_SPEED = 1.25  # likewise; the estimator learns smaller errors
SPEED_UNITS = {"km/h": 3.6, "mph": 2.23694, "cm/s": 100.0, "mm/s": 1000.0}  # in 1 m/s
CHORD_STRETCHES = (1.0, 2.5, 6.0)  # long chords see past fixes that wander
HARDEST_CORNER = 30.0  # m/s²: no tyre grips like this
FEWEST_CHORDS = 10
SWING_TIME = 3.0  # s between two velocities whose directions are compared
SWUNG = 0.05  # m²/s²: least sum of squared velocity changes that are worth explaining


def rescale(sensor: Sensor, quantity: str, factor: ArrayLike) -> dict[str, list[float]]:
    """Scale the readings for the checks that follow, and return the setting that does so."""
    series, parameter = sensor.series[quantity], f"{quantity}_scale"
    series.value = series.value * np.asarray(factor, "f4")
    is_stated = (series.noise == Noise.STATED)[:, None] & [not n for n in series.channel.noise]
    series.sigma = np.where(is_stated, series.sigma * np.abs(factor), series.sigma)
    total = np.multiply(getattr(sensor.config, parameter), factor)
    sensor.config = dataclasses.replace(sensor.config, **{parameter: tuple(total)})  # type: ignore[arg-type]
    return {sensor.key(parameter): [rounded(value, 6) for value in total]}


def witnesses(sensor: Sensor, sensors: list[Sensor]) -> Iterator[motion.Turns]:
    """The turns that the others saw, the most trustworthy first."""
    for gps in motion.of_type(sensors, "position", "gps"):
        yield from (motion.course_turns(gps, stretch) for stretch in CHORD_STRETCHES)
    for imu in motion.of_type(sensors, "orientation", "imu"):
        if _has_upright_orientation(imu):
            source = f"the orientation of {imu.config.topic}"
            yield motion.rate_turns(source, motion.orientation_rate(imu))
    for other in motion.of_type(sensors, "angular", "imu") + motion.wheels_of(sensors, "angular"):
        if other is not sensor and (other.config.type != "imu" or sensor.config.type != "imu"):
            yield motion.rate_turns(other.config.topic, motion.yaw_rate(other))


def _has_upright_orientation(imu: Sensor) -> bool:
    """Whether its orientation puts gravity's reaction up, as one in east-north-up does."""
    orientation, force = imu.series["orientation"], imu.series.get("linear")
    if orientation.t[-1] - orientation.t[0] < motion.WINDOW:
        return False
    mean = force.value.mean(axis=0, dtype=float) if force else imu.rotation[2]
    sample = Rotation.from_quat(orientation.value[:: 1 + len(orientation.t) // 100])
    return bool(np.median(sample.apply(mean)[:, 2]) > 0.7 * np.linalg.norm(mean))


def judge_turns(
    rate: Signal, sensor: Sensor, sensors: list[Sensor]
) -> tuple[Agreement, str] | None:
    """How a rate follows the first witness that has anything to say, and that evidence."""
    for turns in witnesses(sensor, sensors):
        found = motion.compare_turns(rate, turns)
        # A far smaller ratio is a witness's noise, or its wrong unit.
        if found and abs(found.ratio) > 1 / SAME_TURN:
            return found, f"{turns.source} (correlation {abs(found.correlation):.2f})"
    return None


def check_turn_units(sensor: Sensor, rate: Signal, sensors: list[Sensor]) -> Iterator[Finding]:
    kind = "gyro_units" if sensor.config.type == "imu" else "turn_units"
    ticks = rate.ticks(motion.WINDOW)
    rates = np.nan_to_num(np.abs(rate.mean(ticks, ticks + motion.WINDOW)))
    wheels = motion.wheels_of(sensors, "linear")
    speeds = np.abs(motion.velocity(wheels[0]).at(ticks)) if wheels else 0.0
    is_impossible = rates.max() > FASTEST_TURN or np.median(rates * speeds) > HARDEST_CORNER
    judged = judge_turns(rate, sensor, sensors)
    if judged and (ratio := abs(judged[0].ratio)) > SAME_TURN:
        text, factor = f"it turns {ratio:.1f} times as far as {judged[1]}", rounded(1 / ratio, 3)
        if IN_DEGREES < ratio < SAME_TURN / DEGREE:
            text, factor = f"{text}: it is in deg/s", DEGREE
        elif abs(judged[0].correlation) < CLOSE_FIT:
            return
    elif not judged and is_impossible:
        text = f"it reads {rates.max():.1f} rad/s for a whole second, which no robot can: deg/s"
        factor = DEGREE
    else:
        return
    yield Finding(sensor.config.topic, kind, text, rescale(sensor, "angular", factor))


def check_wheel_turns(wheels: Sensor, sensors: list[Sensor]) -> Iterator[Finding]:
    yield from check_turn_units(wheels, motion.yaw_rate(wheels), sensors)
    judged = judge_turns(motion.yaw_rate(wheels), wheels, sensors)
    if judged and judged[0].ratio < 0:
        text = f"it turns the opposite way to {judged[1]}"
        yield Finding(wheels.config.topic, "turn_sign", text, rescale(wheels, "angular", -1.0))


def check_orientation(sensor: Sensor, sensors: list[Sensor]) -> Iterator[Finding]:
    series, rate = sensor.series["orientation"], motion.best_yaw_rate(sensors)
    if not rate or series.t[-1] - series.t[0] < motion.WINDOW:
        return
    found = motion.compare_turns(motion.orientation_rate(sensor), motion.rate_turns("", rate))
    if found and -SAME_TURN < found.ratio < -1 / SAME_TURN:
        world = "ned" if sensor.config.world == "enu" else "enu"
        text = (
            f"read as {sensor.config.world}, its orientation turns the opposite way to the robot "
            f"(correlation {-found.correlation:.2f})"
        )
        yield Finding(sensor.config.topic, "orientation_world", text, {sensor.key("world"): world})


def check_twist_frame(wheels: Sensor, sensors: list[Sensor]) -> Iterator[Finding]:
    """A velocity along the robot's axes does not swing round as the robot turns."""
    speed, series = motion.velocity(wheels), wheels.series["linear"]
    rates = [motion.yaw_rate(wheels)] if wheels in motion.wheels_of(sensors, "angular") else []
    rates += map(motion.yaw_rate, motion.of_type(sensors, "angular", "imu"))
    if not rates or not series.live_axes()[1] or wheels.config.twist_frame == "world":
        return
    ticks = speed.ticks(motion.WINDOW)
    in_body = [speed.value * np.exp(-1j * rate.integral().at(speed.t)) for rate in rates]

    def swing(signal: Signal) -> float:
        """Of the direction, with forwards and backwards taken as one."""
        now, then = (signal.mean(t, t + motion.WINDOW) for t in (ticks, ticks + SWING_TIME))
        return float(np.nansum((now * then.conj()).imag ** 2 / (np.abs(now * then) + 1e-9)))

    as_sent, turned_back = swing(speed), min(swing(Signal(speed.t, v)) for v in in_body)
    if as_sent > SWUNG and turned_back < as_sent / 4:
        text = (
            "its velocity swings round with the heading, so it is along the world's axes: turned "
            f"back by the heading, {1 - turned_back / as_sent:.0%} of the swing is gone"
        )
        settings = {wheels.key("twist_frame"): "world"}
        yield Finding(wheels.config.topic, "twist_frame", text, settings)
        del wheels.series["linear"]  # its direction on the robot is not known here


def check_speed(wheels: Sensor, sensors: list[Sensor]) -> Iterator[Finding]:
    receivers, rate = motion.of_type(sensors, "position", "gps"), motion.best_yaw_rate(sensors)
    if not receivers:
        return
    t, place = fixes = motion.track(receivers[0])
    first, ends = motion.chords(fixes)
    times, body = motion.velocity(wheels)
    reckoned = Signal(times, body * np.exp(1j * rate.integral().at(times)) if rate else body)
    start, end = t[first], t[ends[first]]
    ratios = np.abs(reckoned.mean(start, end) * (end - start) / (place[ends[first]] - place[first]))
    ratios = ratios[ratios > 0]
    if len(ratios) < FEWEST_CHORDS:
        return
    low, ratio, high = np.percentile(ratios, [25, 50, 75])
    # Fixes that jump give ratios that are all over the place.
    if high < SAME_SPEED**2 * low and (low > SAME_SPEED or high < 1 / SAME_SPEED):
        text = f"it covers {ratio:.3g} times the distance of {receivers[0].config.topic}"
        factor = rounded(1 / ratio, 3)
        for unit, size in SPEED_UNITS.items():
            if abs(ratio / size - 1) < 0.1:
                text, factor = f"{text}: it is in {unit}", 1 / size
        yield Finding(wheels.config.topic, "speed_units", text, rescale(wheels, "linear", factor))
