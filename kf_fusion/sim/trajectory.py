"""A Motion integrated over the curved Earth: the truth from which every sensor is sampled."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from kf_fusion.sim import quaternions
from kf_fusion.sim.earth import GRAVITY, Earth, tilt
from kf_fusion.sim.motion import Motion, evaluate

STEP = 0.02  # s; Simpson's rule at this step errs by micrometres on smooth profiles
MARGIN = 10.0  # s of truth before and after the drive, for estimates that run over its ends
NUDGE = 1e-4  # s, half the span of a central difference
SETTLED = 1e-4  # m; the path is final once a pass over the curved ground moves it less
MAX_PASSES = 12  # 100 km takes 5
ROLL_WAVES = 1.618  # a pitch wave; far from a simple ratio, so that the ground does not repeat


class Truth(NamedTuple):
    """base_link at n instants."""

    position: np.ndarray  # (n, 3) m, map frame
    quaternion: np.ndarray  # (n, 4) xyzw, body to map
    yaw: np.ndarray  # (n,) rad in [-pi, pi], map frame
    velocity: np.ndarray  # (n, 3) m/s, body frame
    rate: np.ndarray  # (n, 3) rad/s, body frame


def _integrate(
    grid: np.ndarray, slope: np.ndarray, at_zero: np.ndarray | float
) -> CubicHermiteSpline:
    """The integral of `slope`, given at the ends and midpoints of steps, as a function of time."""
    ends = slope[::2]
    gains = STEP / 6.0 * (ends[:-1] + 4.0 * slope[1::2] + ends[1:])
    sums = np.concatenate([np.zeros_like(gains[:1]), np.cumsum(gains, axis=0)])
    return CubicHermiteSpline(grid[::2], sums - sums[round(MARGIN / STEP)] + at_zero, ends)


class Trajectory:
    """Attitude is yaw, pitch and roll on the local level, which tilts as the robot travels."""

    def __init__(self, motion: Motion, duration: float, earth: Earth) -> None:
        self.motion = motion
        self.duration = duration
        self.earth = earth
        steps = int(np.ceil((duration + 2.0 * MARGIN) / STEP))
        grid = np.arange(2 * steps + 1) * (STEP / 2.0) - MARGIN

        velocity = self._velocity(grid)
        self._distance = _integrate(grid, velocity[:, 0], 0.0)
        self._yaw = _integrate(grid, evaluate(motion.turn_rate, grid), motion.heading)
        roll, pitch, _, _ = self._slopes(grid)
        on_level = quaternions.rotate(
            quaternions.from_euler(roll, pitch, self._yaw(grid)), velocity
        )

        # The tilt depends on the position and the position on the tilt: iterate from flat ground.
        start = earth.ground(*motion.start)
        self._position = _integrate(grid, on_level, start)
        for _ in range(MAX_PASSES):
            path = self._position(grid)
            in_map = quaternions.rotate(tilt(earth.up(path)), on_level)
            self._position = _integrate(grid, in_map, start)
            if np.abs(self._position(grid[::100]) - path[::100]).max() < SETTLED:
                break

    def at(self, seconds: np.ndarray) -> Truth:
        if np.any((seconds < -MARGIN) | (seconds > self.duration + MARGIN)):
            raise ValueError(
                f"truth is known from {-MARGIN:g} to {self.duration + MARGIN:g} s after the epoch, "
                f"not from {seconds.min():g} to {seconds.max():g} s"
            )
        position, velocity = self._position(seconds), self._velocity(seconds)
        up = self.earth.up(position)
        roll, pitch, roll_rate, pitch_rate = self._slopes(seconds)
        quaternion = quaternions.multiply(
            tilt(up), quaternions.from_euler(roll, pitch, self._yaw(seconds))
        )

        yaw_rate = evaluate(self.motion.turn_rate, seconds)
        rate_on_level = np.stack(
            [
                roll_rate - yaw_rate * np.sin(pitch),
                pitch_rate * np.cos(roll) + yaw_rate * np.cos(pitch) * np.sin(roll),
                yaw_rate * np.cos(pitch) * np.cos(roll) - pitch_rate * np.sin(roll),
            ],
            axis=-1,
        )
        tilt_rate = self.earth.tilt_rate(up, quaternions.rotate(quaternion, velocity))
        rate = rate_on_level + quaternions.rotate(quaternions.inverse(quaternion), tilt_rate)
        return Truth(position, quaternion, quaternions.yaw_of(quaternion), velocity, rate)

    def specific_force(self, seconds: np.ndarray, truth: Truth, arm: np.ndarray) -> np.ndarray:
        """What an accelerometer at `arm` feels (m/s², body frame), where `truth = at(seconds)`.

        f = v' + w × v + w' × arm + w × (w × arm) + g up
        """
        before, after = seconds - NUDGE, seconds + NUDGE
        up = quaternions.rotate(
            quaternions.inverse(truth.quaternion), self.earth.up(truth.position)
        )
        force = (self._velocity(after) - self._velocity(before)) / (2.0 * NUDGE)
        force += np.cross(truth.rate, truth.velocity) + GRAVITY * up
        if arm.any():
            spin_up = (self.at(after).rate - self.at(before).rate) / (2.0 * NUDGE)
            force += np.cross(spin_up, arm) + np.cross(truth.rate, np.cross(truth.rate, arm))
        return force

    def _velocity(self, seconds: np.ndarray) -> np.ndarray:
        forward = evaluate(self.motion.speed, seconds)
        left = evaluate(self.motion.side_speed, seconds)
        return np.stack([forward, left, np.zeros_like(forward)], axis=-1)

    def _slopes(self, seconds: np.ndarray) -> tuple[np.ndarray, ...]:
        """Roll, pitch and their rates. They follow distance, so a parked robot does not rock."""
        if not self.motion.hills:
            return (np.zeros(()),) * 4
        peak, wavenumber = self.motion.hills, 2.0 * np.pi / self.motion.hill_length
        phase = wavenumber * self._distance(seconds)
        phase_rate = wavenumber * evaluate(self.motion.speed, seconds)
        return (
            peak * np.sin(ROLL_WAVES * phase),
            peak * np.sin(phase),
            peak * np.cos(ROLL_WAVES * phase) * ROLL_WAVES * phase_rate,
            peak * np.cos(phase) * phase_rate,
        )
