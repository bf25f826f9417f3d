"""What each sensor says of the robot's motion, in forms that can be held against each other."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.offline.check.signals import BLOCK, Agreement, Signal, agreement, usual_scatter
from kf_fusion.offline.feed.readings import Sensor

WINDOW = 1.0  # s over which rates are averaged
SHORTEST_CHORD = 1.0  # m between two fixes that give a course,
CHORD_SIGMAS = 8.0  # and in units of their scatter
CHORD_TIMES = (1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0)  # s
SHARPEST_BEND = 2.0  # rad from one chord to the next; more is a reversal or a jump
LEAST_CORRELATION = 0.6
STEADY_TURN = 0.12  # rad/s: beyond any gyro's bias


class Turns(NamedTuple):
    """The mean heading from `middle` to `end`, less that from `start` to `middle`."""

    source: str  # as a finding names it
    start: Array
    middle: Array
    end: Array
    angle: Array  # rad


def of_type(sensors: list[Sensor], quantity: str, *types: str) -> list[Sensor]:
    return [s for s in sensors if s.config.type in types and quantity in s.series]


def wheels_of(sensors: list[Sensor], quantity: str) -> list[Sensor]:
    """The sensors that measure a linear or angular velocity in their own frame."""
    return [
        sensor
        for sensor in of_type(sensors, quantity, "odometry", "twist", "pose")
        if not sensor.series[quantity].channel.part.model.in_world
        and sensor.series[quantity].live_axes().any()
    ]


def along(sensor: Sensor, quantity: str, direction: Array) -> Signal:
    series = sensor.series[quantity]
    return Signal(series.t, series.value @ direction)


def yaw_rate(sensor: Sensor) -> Signal:
    return along(sensor, "angular", sensor.rotation[2])


def velocity(sensor: Sensor) -> Signal:
    """Forward + i left."""
    return along(sensor, "linear", sensor.rotation[0] + 1j * sensor.rotation[1])


def track(sensor: Sensor) -> Signal:
    """East + i north."""
    return along(sensor, "position", np.array([1.0, 1j, 0.0]))


def best_yaw_rate(sensors: list[Sensor]) -> Signal | None:
    turning = of_type(sensors, "angular", "imu") + wheels_of(sensors, "angular")
    return yaw_rate(turning[0]) if turning else None


def chords(fixes: Signal, stretch: float = 1.0) -> tuple[Records, Records]:
    """The fixes that start a chord, one a second; and for every fix, the end of its chord or -1."""
    length = stretch * max(SHORTEST_CHORD, CHORD_SIGMAS * usual_scatter(fixes.value.real))
    starts = np.unique(np.floor(fixes.t / WINDOW), return_index=True)[1]
    ends = np.full(len(fixes.t), -1)
    for span in stretch * np.flip(CHORD_TIMES):
        later = np.searchsorted(fixes.t, fixes.t + 0.95 * span).clip(max=len(ends) - 1)
        far = np.abs(fixes.value[later] - fixes.value) > length
        ends = np.where(far & (fixes.t[later] - fixes.t < span + 2 * WINDOW), later, ends)
    return starts[ends[starts] >= 0], ends


def course_turns(gps: Sensor, stretch: float) -> Turns:
    t, place = fixes = _each_second(track(gps))
    first, ends = chords(fixes, stretch)
    first = first[ends[ends[first]] >= 0]
    second, third = ends[first], ends[ends[first]]
    angle = np.angle((place[third] - place[second]) / (place[second] - place[first]))
    kept = np.abs(angle) < SHARPEST_BEND
    source = f"the course of {gps.config.topic}"
    return Turns(source, t[first[kept]], t[second[kept]], t[third[kept]], angle[kept])


def _each_second(fixes: Signal) -> Signal:
    """Means of fixes scatter less, and so give a course from shorter chords."""
    _, starts, counts = np.unique(np.floor(fixes.t / WINDOW), return_index=True, return_counts=True)
    if len(starts) < 2 * BLOCK:  # too few to show their scatter
        return fixes
    return Signal(*(np.add.reduceat(column, starts) / counts for column in fixes))


def rate_turns(source: str, rate: Signal) -> Turns:
    middle = rate.ticks(WINDOW)
    spans = middle - WINDOW, middle, middle + WINDOW
    return Turns(source, *spans, _turned(rate, *spans))


def orientation_rate(imu: Sensor) -> Signal:
    """The rate at which an orientation turns about the world's z axis, whatever the mount."""
    series = imu.series["orientation"]
    rows = np.unique(np.floor(series.t * 10), return_index=True)[1]  # 10 Hz is plenty
    t, attitude = series.t[rows], Rotation.from_quat(series.value[rows])
    steps = (attitude[1:] * attitude[:-1].inv()).as_rotvec()[:, 2]
    return Signal((t[1:] + t[:-1]) / 2, steps / np.diff(t))


def compare_turns(rate: Signal, turns: Turns) -> Agreement | None:
    """How a turn rate follows another sensor's turns, allowing for a bias."""
    own = _turned(rate, turns.start, turns.middle, turns.end)
    kept = np.isfinite(own + turns.angle)
    if not kept.any():
        return None
    own, other, span = own[kept], turns.angle[kept], (turns.end - turns.start)[kept] / 2
    independent = min(1.0, WINDOW / span.mean())
    own_rate, other_rate = (angle @ span / (span @ span) for angle in (own, other))
    found = agreement(
        own - own_rate * span, other - other_rate * span, independent, LEAST_CORRELATION
    )
    if abs(other_rate) > STEADY_TURN:  # in a steady circle, the mean is all there is
        return found or agreement(own, other, independent, LEAST_CORRELATION)
    return found


def _turned(rate: Signal, start: Array, middle: Array, end: Array) -> Array:
    heading = rate.integral()
    return heading.mean(middle, end) - heading.mean(start, middle)
