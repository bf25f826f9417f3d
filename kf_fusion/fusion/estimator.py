"""The estimator as Python sees it: it owns the arrays that the compiled loop works on."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kf_fusion.config import Config
from kf_fusion.fusion.algebra import NO_ROTATION, Quaternion, compose, euler, rotation
from kf_fusion.fusion.alignment import settle_heading, start_alignment
from kf_fusion.fusion.history import CAPACITY, CURSOR, PLACES, PRESENT, Store
from kf_fusion.fusion.output import ODOM
from kf_fusion.fusion.plan import make_plan
from kf_fusion.fusion.records import ESTIMATE, MEASUREMENT, NEVER, OUTCOME, SECOND
from kf_fusion.fusion.run import Workspace, run
from kf_fusion.fusion.sensors import MODELS, gps, odometry, orientation, twist
from kf_fusion.fusion.state import (
    ATTITUDE,
    BELIEF,
    CHANNEL,
    EARTH_RADIUS,
    NO_BLOCK,
    POSITION,
    RATE,
    VELOCITY,
    YAW,
    attitude,
    put_attitude,
)
from kf_fusion.fusion.step import SCRATCH
from kf_fusion.fusion.unscented import make_points
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.kalman.blocks import forget, transform_states

START_SPEED_SIGMA = 3.0  # m/s
START_TURN_SIGMA = 1.0  # rad/s


class Estimator:
    """Measurement records in; estimates and outcomes out."""

    def __init__(self, config: Config, has_clone: bool = False) -> None:
        """`has_clone` doubles the state with entries that no model touches, for smoothing."""
        self.config = config
        self.plan = make_plan(config)
        size = self.plan.size * (2 if has_clone else 1)
        self.store = Store(
            np.zeros(PLACES, BELIEF),
            np.zeros((PLACES, size + 4)),
            _aligned_zeros((PLACES, size, size)),
            np.zeros((PLACES, len(self.plan.channels)), CHANNEL),
        )
        self.work = Workspace(
            np.zeros(CAPACITY, MEASUREMENT),
            np.zeros(1, CURSOR),
            np.zeros(1, ODOM),
            np.zeros(1, SCRATCH),
            _aligned_zeros((3, size)),
            make_points(size, config.filter == "ukf"),
        )
        # Views of the present, which stay valid for the estimator's life.
        self.belief: Any = self.store.beliefs.view(np.recarray)[PRESENT]
        self.x, self.P = self.store.states[PRESENT], self.store.covariances[PRESENT]
        self.channels = self.store.channels[PRESENT]
        self.channels["mount"] = NO_ROTATION
        self.restart()

    def process(self, measurements: Records, ticks: ArrayLike) -> tuple[Records, Records]:
        """Take measurements in order of arrival. Return an estimate a tick, and new outcomes.

        Ticks before the first measurement, or not after the last tick, give no estimate.
        """
        ticks = np.asarray(ticks, np.int64)
        stored, fused, *_ = self.work.cursor.item()
        estimates = np.empty(len(ticks), ESTIMATE)
        outcomes = np.empty(2 * (len(measurements) + stored - fused), OUTCOME)
        written, reported = run(self.store, self.work, measurements, ticks, estimates, outcomes)
        return estimates[:written], outcomes[:reported]

    def set_mount(self, sensor: str, lever: ArrayLike, quaternion: ArrayLike) -> None:
        """Place a sensor in the base frame, in every checkpoint too."""
        channels = self.store.channels
        for index, channel in enumerate(self.plan.channels):
            if channel.sensor == sensor:
                channels["lever"][:, index], channels["mount"][:, index] = lever, quaternion

    def set_latitude(self, degrees: float) -> None:
        """Say where the datum is, which sets how meridians converge across the map."""
        convergence = math.tan(math.radians(np.clip(degrees, -89.0, 89.0))) / EARTH_RADIUS
        self.store.beliefs["north_per_east"] = convergence

    def set_pose(self, position: ArrayLike, yaw: float, variances: ArrayLike) -> None:
        """Move the robot in the map, with variances of x, y, z and yaw. `odom` stays."""
        *position_variances, yaw_variance = np.asarray(variances, float)
        self._place(position, position_variances)
        self._turn_to(yaw, yaw_variance)
        self.channels["rejected_since"], self.channels["overdue"] = NEVER, False
        self.clear_history()

    def change_map(self, position: ArrayLike, turn: Quaternion) -> None:
        """Go on in another map, in which the robot is at `position`. `turn` leads into it."""
        self.x[POSITION : POSITION + 3] = position
        put_attitude(self.x, compose(turn, attitude(self.x)))
        for block in (POSITION, ATTITUDE):
            transform_states(self.P, block, rotation(turn))
        self.clear_history()

    def reset(self) -> None:
        """Forget all that was learned, and start again from the initial pose. `odom` stays."""
        odom = self.work.odom[0]
        now = self.belief.stamp
        self._start_belief()
        self.belief.reckoned_position = odom["position"]
        self.belief.reckoned_attitude = odom["attitude"]
        self.belief.stamp = now
        self.clear_history()

    def restart(self) -> None:
        """Start on a new timeline, as when a bag loops: `odom` starts again too."""
        self.work.odom[0] = (NEVER, 0.0, NO_ROTATION, 0.0)
        self.belief.stamp = NEVER
        self.reset()

    def calibration(self) -> dict[str, tuple[float, float]]:
        """Each calibration state's value and standard deviation."""
        return {
            name: (float(self.x[i]), math.sqrt(max(self.P[i, i], 0.0)))
            for name, i in self.plan.calibration.items()
        }

    def clear_history(self) -> None:
        """Drop the stored measurements, so that no rewind goes back before now."""
        span = round(self.config.history * SECOND)
        self.work.cursor[0] = (0, 0, 0, span, self.belief.stamp)

    def _start_belief(self) -> None:
        config, noise, belief = self.config, self.config.process_noise, self.belief
        north_per_east = belief.north_per_east
        self.store.beliefs[PRESENT] = np.zeros((), BELIEF)
        for name in BELIEF.names or ():
            if name.endswith("_until"):
                belief[name] = NEVER
        belief.flat, belief.north_per_east = True, north_per_east
        belief.adaptive, belief.holonomic = config.adaptive, config.holonomic
        belief.planar, belief.wheel_factor = config.planar, 1.0
        belief.command_timeout = config.control.timeout
        belief.response_time = config.control.response_time
        speeds = [c.slot for c in self.plan.channels if c.part.model == odometry.LINEAR_VELOCITY]
        belief.scale_slot = speeds[0] if speeds else NO_BLOCK
        belief.rate_noise = belief.usual_rate_noise = noise.angular_acceleration**2
        belief.jerk_noise = belief.usual_jerk_noise = noise.jerk**2
        belief.slip_noise, belief.heading_noise = noise.slip**2, noise.heading**2
        belief.gyro_bias_noise, belief.accel_bias_noise = noise.gyro_bias**2, noise.accel_bias**2

        self.x[:], self.P[:] = 0.0, 0.0
        self.x[-4:] = NO_ROTATION
        self.P[VELOCITY, VELOCITY] = START_SPEED_SIGMA**2
        self.P[RATE + 2, RATE + 2] = START_TURN_SIGMA**2
        self._start_channels()
        self._start_pose()

    def _start_channels(self) -> None:
        mounts = self.channels[["lever", "mount"]].copy()
        self.channels[:] = np.zeros((), CHANNEL)
        self.channels[["lever", "mount"]] = mounts
        self.channels["rejected_since"] = NEVER
        for record, channel in zip(self.channels, self.plan.channels, strict=True):
            record["model"], record["slot"] = MODELS.index(channel.part.model), channel.slot
            record["patience"] = channel.part.model.patience
            if channel.sensor:
                record["correlation_time"] = self.config.sensors[channel.sensor].correlation_time

    def _start_pose(self) -> None:
        """What no sensor can tell is the map's origin by definition."""
        initial = self.config.initial_pose
        models = {channel.part.model for channel in self.plan.channels}
        if initial.position:
            self._place(initial.position, [initial.position_sigma**2] * 3)
        elif gps.POSITION_FIX not in models:
            self._place((0.0, 0.0, 0.0), [0.0] * 3)
        if initial.yaw is not None:
            self._turn_to(initial.yaw, initial.yaw_sigma**2)
        elif not models & {gps.POSITION_FIX, orientation.TRUE_YAW, twist.GROUND_VELOCITY}:
            self._turn_to(0.0, 0.0)
        elif initial.position and odometry.LINEAR_VELOCITY in models:
            self.belief.speed_until = self.belief.stamp
            start_alignment(self.belief, self.x, self.P)
            self.belief.speed_until = NEVER

    def _place(self, position: ArrayLike, variances: list[float]) -> None:
        self.x[POSITION : POSITION + 3] = position
        for axis, variance in enumerate(variances):
            forget(self.P, POSITION + axis, variance)
        self.belief.anchored = True

    def _turn_to(self, yaw: float, variance: float) -> None:
        settle_heading(self.belief, self.x, self.P, yaw - euler(attitude(self.x))[2])
        forget(self.P, YAW, variance)


def _aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    count = math.prod(shape)
    padded = np.zeros(count + 8)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + count].reshape(shape)
