"""Simulated sensors. Each turns the truth into the fields of its ROS message.

Noise values are standard deviations of white noise on one sample, and the messages state them.
Headings and world velocities refer to true north where the robot is, as real ones do; away from
the datum that differs from the map's north, by about 1° in 100 km at middle latitudes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy.integrate import cumulative_trapezoid

from kf_fusion.sim import cdr, quaternions
from kf_fusion.sim.trajectory import Trajectory, Truth

BASE_FRAME = "base_link"
NO_MOUNT: cdr.Mount = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
UNMEASURED = 1e3  # a sigma whose square, 1e6, is how drivers mark an axis they do not measure
ABSENT = -1.0  # in the first element of an Imu covariance
SERVICE_GPS = 1
COVARIANCE_DIAGONAL_KNOWN = 2


def _covariance(*sigmas: float) -> np.ndarray:
    return np.diag(np.square(sigmas)).ravel()


def _noisy(values: np.ndarray, sigma: float, random: Generator) -> np.ndarray:
    return values + sigma * random.standard_normal(values.shape)


def _noisy_attitude(quaternion: np.ndarray, sigma: float, random: Generator) -> np.ndarray:
    error = quaternions.from_euler(*sigma * random.standard_normal((len(quaternion), 3)).T)
    return quaternions.multiply(error, quaternion)


@dataclass(frozen=True, kw_only=True)
class Sensor(ABC):
    msgtype: ClassVar[str]

    topic: str
    frame: str
    rate: float  # Hz
    delay: float = 0.0  # s from stamp to arrival
    mount: cdr.Mount = NO_MOUNT  # the sensor in base_link

    @abstractmethod
    def measure(
        self, fields: np.ndarray, trajectory: Trajectory, seconds: np.ndarray, random: Generator
    ) -> None:
        """Fill `fields`, which starts as zeros, with a message for each of `seconds`."""

    @property
    def _arm(self) -> np.ndarray:
        return np.array(self.mount[:3], dtype=float)

    @property
    def _body_from_sensor(self) -> np.ndarray:
        return quaternions.from_euler(*self.mount[3:])

    def _in_own_axes(self, body_vector: np.ndarray) -> np.ndarray:
        return quaternions.rotate(quaternions.inverse(self._body_from_sensor), body_vector)

    def _position(self, truth: Truth) -> np.ndarray:
        return truth.position + quaternions.rotate(truth.quaternion, self._arm)

    def _attitude(self, truth: Truth) -> np.ndarray:
        return quaternions.multiply(truth.quaternion, self._body_from_sensor)

    def _local_attitude(self, trajectory: Trajectory, truth: Truth) -> np.ndarray:
        local_from_map = trajectory.earth.local_from_map(truth.position)
        return quaternions.multiply(local_from_map, self._attitude(truth))

    def _twist(self, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
        velocity = truth.velocity + np.cross(truth.rate, self._arm)
        return self._in_own_axes(velocity), self._in_own_axes(truth.rate)


@dataclass(frozen=True, kw_only=True)
class Imu(Sensor):
    msgtype = cdr.IMU

    topic: str = "/imu/data"
    frame: str = "imu_link"
    rate: float = 100.0
    gyro_noise: float = 0.003  # rad/s
    accel_noise: float = 0.03  # m/s²
    gyro_bias: tuple[float, float, float] = (0.0, 0.0, 0.0)  # rad/s, sensor frame
    accel_bias: tuple[float, float, float] = (0.0, 0.0, 0.0)  # m/s², sensor frame
    gyro_walk: float = 0.0  # rad/s/√s: random walk of the bias
    accel_walk: float = 0.0  # m/s²/√s
    orientation: float | None = None  # rad added to true yaw; None reports no orientation
    orientation_noise: float = 0.01  # rad

    def measure(
        self, fields: np.ndarray, trajectory: Trajectory, seconds: np.ndarray, random: Generator
    ) -> None:
        truth = trajectory.at(seconds)
        rate = self._in_own_axes(truth.rate) + self.gyro_bias
        force = self._in_own_axes(trajectory.specific_force(seconds, truth, self._arm))
        fields["angular_velocity"] = _noisy(rate, self.gyro_noise, random)
        fields["angular_velocity_covariance"] = _covariance(*[self.gyro_noise] * 3)
        fields["linear_acceleration"] = _noisy(force + self.accel_bias, self.accel_noise, random)
        fields["linear_acceleration_covariance"] = _covariance(*[self.accel_noise] * 3)
        walks = {"angular_velocity": self.gyro_walk, "linear_acceleration": self.accel_walk}
        for name, walk in walks.items():
            if walk:
                steps = random.normal(0.0, walk / np.sqrt(self.rate), rate.shape)
                fields[name] += steps.cumsum(axis=0)
        if self.orientation is None:
            fields["orientation"][:, 3] = 1.0
            fields["orientation_covariance"][:, 0] = ABSENT
            return
        offset = quaternions.from_euler(0.0, 0.0, self.orientation)
        attitude = quaternions.multiply(offset, self._local_attitude(trajectory, truth))
        fields["orientation"] = _noisy_attitude(attitude, self.orientation_noise, random)
        fields["orientation_covariance"] = _covariance(*[self.orientation_noise] * 3)


@dataclass(frozen=True, kw_only=True)
class Wheels(Sensor):
    """Planar odometry. `frame` is the child frame; the pose is the reported twist, integrated."""

    msgtype = cdr.ODOMETRY

    topic: str = "/wheel/odom"
    frame: str = BASE_FRAME
    rate: float = 50.0
    speed_noise: float = 0.02  # m/s
    turn_noise: float = 0.02  # rad/s
    scale: float = 1.0  # reported speed over true speed
    turn_scale: float = 1.0
    drift: float = 0.0  # rad of false turn a metre, as from unequal tyres
    holonomic: bool = False  # whether vy is measured, or just reported as zero

    def measure(
        self, fields: np.ndarray, trajectory: Trajectory, seconds: np.ndarray, random: Generator
    ) -> None:
        truth = trajectory.at(seconds)
        velocity, rate = self._twist(truth)
        # Encoders that do not turn give no counts, and so no noise.
        moving = truth.velocity.any(axis=1) | truth.rate.any(axis=1)
        forward, left = moving * _noisy(self.scale * velocity[:, :2], self.speed_noise, random).T
        if not self.holonomic:
            left = np.zeros_like(left)
        turn = self.turn_scale * rate[:, 2] + self.drift * velocity[:, 0]
        turn = moving * _noisy(turn, self.turn_noise, random)

        yaw = cumulative_trapezoid(turn, seconds, initial=0)
        path = cumulative_trapezoid((forward + 1j * left) * np.exp(1j * yaw), seconds, initial=0)
        fields["position"][:, 0], fields["position"][:, 1] = path.real, path.imag
        fields["orientation"] = quaternions.from_euler(0.0, 0.0, yaw)
        fields["linear"][:, 0], fields["linear"][:, 1] = forward, left
        fields["angular"][:, 2] = turn

        sigmas = (self.speed_noise, self.speed_noise, *[UNMEASURED] * 3, self.turn_noise)
        fields["twist_covariance"] = fields["pose_covariance"] = _covariance(*sigmas)
        # Each pose axis states its own summed noise: as on real bases, far less than its drift.
        samples_summed = 1 + np.cumsum(moving)
        for axis in (0, 1, 5):
            fields["pose_covariance"][:, 7 * axis] *= samples_summed / self.rate**2


@dataclass(frozen=True, kw_only=True)
class Gps(Sensor):
    """Fixes with white and Gauss-Markov error on each axis. They state the total of the two."""

    msgtype = cdr.FIX

    topic: str = "/gps/fix"
    frame: str = "gps_link"
    rate: float = 5.0
    noise: float = 1.0  # m
    slow_noise: float = 0.0  # m
    correlation_time: float = 60.0  # s

    def measure(
        self, fields: np.ndarray, trajectory: Trajectory, seconds: np.ndarray, random: Generator
    ) -> None:
        antenna = _noisy(self._position(trajectory.at(seconds)), self.noise, random)
        if self.slow_noise:
            antenna += self._slow_error(len(seconds), random)
        fields["latitude"], fields["longitude"], fields["altitude"] = trajectory.earth.geodetic(
            antenna
        )
        fields["service"] = SERVICE_GPS
        fields["position_covariance"] = _covariance(*[np.hypot(self.noise, self.slow_noise)] * 3)
        fields["position_covariance_type"] = COVARIANCE_DIAGONAL_KNOWN

    def _slow_error(self, count: int, random: Generator) -> np.ndarray:
        kept = np.exp(-1.0 / (self.rate * self.correlation_time))
        error = self.slow_noise * random.standard_normal((count, 3))
        # The first sample keeps its full size, so the error is stationary from the start.
        error[1:] *= np.sqrt(1.0 - kept**2)
        for row in range(1, count):
            error[row] += kept * error[row - 1]
        return error


@dataclass(frozen=True, kw_only=True)
class Pose(Sensor):
    """The pose of the mount in the map. The message has no child frame to name the mount by."""

    msgtype = cdr.POSE

    topic: str = "/pose_in"
    frame: str = "map"
    rate: float = 10.0
    position_noise: float = 0.05  # m
    orientation_noise: float = 0.01  # rad

    def measure(
        self, fields: np.ndarray, trajectory: Trajectory, seconds: np.ndarray, random: Generator
    ) -> None:
        truth = trajectory.at(seconds)
        fields["position"] = _noisy(self._position(truth), self.position_noise, random)
        fields["orientation"] = _noisy_attitude(
            self._attitude(truth), self.orientation_noise, random
        )
        fields["pose_covariance"] = _covariance(
            *[self.position_noise] * 3, *[self.orientation_noise] * 3
        )


@dataclass(frozen=True, kw_only=True)
class Twist(Sensor):
    msgtype = cdr.TWIST

    topic: str = "/twist_in"
    frame: str = BASE_FRAME
    rate: float = 20.0
    speed_noise: float = 0.02  # m/s
    turn_noise: float = 0.02  # rad/s
    world: bool = False  # east-north-up axes under the same `frame`, as GPS drivers send velocity

    def measure(
        self, fields: np.ndarray, trajectory: Trajectory, seconds: np.ndarray, random: Generator
    ) -> None:
        truth = trajectory.at(seconds)
        velocity, rate = self._twist(truth)
        if self.world:
            attitude = self._local_attitude(trajectory, truth)
            velocity = quaternions.rotate(attitude, velocity)
            rate = quaternions.rotate(attitude, rate)
        fields["linear"] = _noisy(velocity, self.speed_noise, random)
        fields["angular"] = _noisy(rate, self.turn_noise, random)
        fields["twist_covariance"] = _covariance(*[self.speed_noise] * 3, *[self.turn_noise] * 3)


@dataclass(frozen=True, kw_only=True)
class Heading(Sensor):
    """The true yaw of the sensor's x axis and nothing else, as from a dual-antenna receiver."""

    msgtype = cdr.IMU

    topic: str = "/heading"
    frame: str = "heading_link"
    rate: float = 5.0
    noise: float = float(np.radians(0.5))  # rad

    def measure(
        self, fields: np.ndarray, trajectory: Trajectory, seconds: np.ndarray, random: Generator
    ) -> None:
        yaw = quaternions.yaw_of(self._local_attitude(trajectory, trajectory.at(seconds)))
        fields["orientation"] = quaternions.from_euler(0.0, 0.0, _noisy(yaw, self.noise, random))
        fields["orientation_covariance"] = _covariance(UNMEASURED, UNMEASURED, self.noise)
        fields["angular_velocity_covariance"][:, 0] = ABSENT
        fields["linear_acceleration_covariance"][:, 0] = ABSENT
