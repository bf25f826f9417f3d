"""What the robot does: speeds and turn rate as functions of time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Curve = Callable[[np.ndarray], np.ndarray]  # of seconds since the start, vectorised
Profile = float | Curve

PARKED_SECONDS = 3.0  # how long the ready motions wait before they set off


@dataclass(frozen=True)
class Motion:
    """A drive of base_link over the ground.

    Profiles should be smooth (see `ramps`): a step in speed is an acceleration no IMU sample sees.
    """

    speed: Profile = 0.0  # m/s, forward
    turn_rate: Profile = 0.0  # rad/s, anticlockwise about the vertical
    side_speed: Profile = 0.0  # m/s, to the left
    heading: float = 0.0  # rad at the start, anticlockwise from the map's east
    start: tuple[float, float] = (0.0, 0.0)  # m east and north in the map
    hills: float = 0.0  # rad, peak pitch and roll
    hill_length: float = 100.0  # m driven from one crest to the next


def evaluate(profile: Profile, seconds: np.ndarray) -> np.ndarray:
    return np.zeros_like(seconds) + (profile(seconds) if callable(profile) else profile)


def ramps(*points: tuple[float, float]) -> Curve:
    """A smooth curve through (seconds, value) points, flat at each one and beyond the ends."""
    times, values = np.array(points, dtype=float).reshape(-1, 2).T
    if len(times) < 2 or np.any(np.diff(times) <= 0.0):
        raise ValueError("ramps needs two or more points, at increasing times")
    spans, rises = np.diff(times), np.diff(values)

    def curve(seconds: np.ndarray) -> np.ndarray:
        piece = np.clip(np.searchsorted(times, seconds, side="right") - 1, 0, len(spans) - 1)
        part = np.clip((seconds - times[piece]) / spans[piece], 0.0, 1.0)
        # The quintic step: its first two derivatives vanish at both ends.
        return values[piece] + rises[piece] * part**3 * (10.0 + part * (6.0 * part - 15.0))

    return curve


def _laps(times: tuple[float, ...], values: tuple[float, ...]) -> Curve:
    """Wait, then repeat the ramps through these points for ever."""
    lap = ramps(*zip(times, values, strict=True))
    return lambda seconds: lap(np.maximum(seconds - PARKED_SECONDS, 0.0) % times[-1])


# A lap of either motion turns by well under a full circle but far from none, so that the laps
# form a rosette and never wander off.


def rover(
    heading: float = 0.0, start: tuple[float, float] = (0.0, 0.0), hills: float = 0.0
) -> Motion:
    """About 1 m/s with turns both ways. Parked until 3 s, from 49 to 53 s, and so every 50 s."""
    return Motion(
        speed=_laps(
            (0, 2, 12, 16, 24, 28, 36, 43, 46, 50), (0, 1, 1, 1.4, 1.4, 0.7, 1.1, 1.1, 0, 0)
        ),
        turn_rate=_laps(
            (0, 8, 10, 14, 16, 21, 23, 26, 28, 32, 34, 39, 41, 50),
            (0, 0, 0.25, 0.25, 0, 0, -0.3, -0.3, 0, 0, 0.3, 0.3, 0, 0),
        ),
        heading=heading,
        start=start,
        hills=hills,
    )


def car(
    heading: float = 0.0, start: tuple[float, float] = (0.0, 0.0), hills: float = 0.0
) -> Motion:
    """About 15 m/s, bending both ways. Parked until 3 s, from 118 to 123 s, and so every 120 s."""
    return Motion(
        speed=_laps(
            (0, 10, 35, 45, 60, 70, 85, 103, 115, 120), (0, 15, 15, 20, 20, 11, 16, 16, 0, 0)
        ),
        turn_rate=_laps(
            (0, 16, 20, 30, 34, 46, 50, 58, 62, 67, 71, 79, 83, 120),
            (0, 0, 0.1, 0.1, 0, 0, -0.07, -0.07, 0, 0, 0.14, 0.14, 0, 0),
        ),
        heading=heading,
        start=start,
        hills=hills,
        hill_length=600.0,
    )
