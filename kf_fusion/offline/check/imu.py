"""An IMU's units, signs and mount.

Gravity says which of its axes is up. The turns say whether the gyro agrees. Speeding up and
cornering say which way is forward.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from transforms3d.euler import euler2mat, mat2euler

from kf_fusion.fusion.sensors.imu import GRAVITY
from kf_fusion.kalman.arrays import Array
from kf_fusion.messages.health import GRAVITY_TOLERANCE, is_in_g
from kf_fusion.messages.transforms import mount_matrix
from kf_fusion.offline.check import motion
from kf_fusion.offline.check.findings import Finding
from kf_fusion.offline.check.scales import check_turn_units, judge_turns, rescale
from kf_fusion.offline.check.signals import Signal, agreement
from kf_fusion.offline.check.values import leave_out
from kf_fusion.offline.config_lines import rounded
from kf_fusion.offline.feed.readings import Sensor

STEEPEST = np.radians(20.0)  # of the ground, on average over a bag
ASKEW = np.radians(35.0)  # a smaller error in a mount's yaw is lost in lever arms and slopes
NEARLY_LEVEL, NEARLY_SQUARE = np.radians(8.0), np.radians(15.0)  # are rounded to right angles
PUSH_TIME = 2.0  # s over which acceleration is averaged
INDEPENDENT = 0.25  # of those averages, which overlap and have two axes
LEAST_CORRELATION = 0.4  # bumps tilt a slow robot by more than it accelerates
SAME_PUSH = 2.5  # felt and expected acceleration agree within this factor


class Forward(NamedTuple):
    """How horizontal acceleration is felt in a level frame."""

    yaw: float  # rad from that frame to the base
    is_mirrored: bool
    correlation: float
    by_wheels: bool  # else the robot is taken to drive forwards


def check_imu(imu: Sensor, sensors: list[Sensor]) -> Iterator[Finding]:
    yield from _check_force(imu)
    force = _mean_force(imu)
    up = imu.rotation[2] if force is None else force / np.linalg.norm(force)
    turn_sign, witness = 0.0, ""  # of the gyro about `up`; 0 if nothing tells
    if "angular" in imu.series:
        yield from check_turn_units(imu, motion.along(imu, "angular", up), sensors)
        if judged := judge_turns(motion.along(imu, "angular", up), imu, sensors):
            turn_sign, witness = np.sign(judged[0].ratio), judged[1]

    # Upside down, a gyro turns the wrong way too. If it does not, only the signs are wrong.
    is_down = (imu.rotation @ up)[2] < -np.cos(STEEPEST)
    if is_down and (turn_sign < 0 or (not turn_sign and imu.mount is not None)):
        yield _accel_sign(imu, -up, sensors)
        up, turn_sign = -up, -turn_sign
    if turn_sign < 0 and not _outvotes_wheels(imu, up, witness, sensors):
        text = f"the gyro turns the opposite way to {witness}"
        flips = -1.0 if _tilts_backwards(imu, up) else np.where(np.abs(up) > 0.5, -1.0, 1.0)
        yield Finding(imu.config.topic, "gyro_sign", text, rescale(imu, "angular", flips))
    yield from _check_mount(imu, up, witness, sensors)


def _mean_force(imu: Sensor) -> Array | None:
    series = imu.series.get("linear")
    if not series or not np.isfinite(series.sigma).any(axis=0).all():
        return None
    return np.median(series.value, axis=0).astype(float)


def _check_force(imu: Sensor) -> Iterator[Finding]:
    force = _mean_force(imu)
    if force is None or abs((size := float(np.linalg.norm(force))) - GRAVITY) <= GRAVITY_TOLERANCE:
        return
    topic, text = imu.config.topic, f"acceleration averages {size:.2f} m/s², not 9.81"
    if is_in_g(size):
        yield Finding(topic, "accel_units", f"{text}: it is in g", rescale(imu, "linear", GRAVITY))
    elif size > 1.0:
        settings = rescale(imu, "linear", rounded(GRAVITY / size, 3))
        yield Finding(topic, "accel_units", f"{text}: its unit is wrong", settings)
    else:
        without = leave_out(imu, imu.series.pop("linear"))
        advice = "have the driver include gravity"
        yield Finding(topic, "no_gravity", f"{text}: it must include gravity", without, advice)


def _gravity_text(imu: Sensor) -> str:
    force = imu.rotation @ np.median(imu.series["linear"].value, axis=0)
    frame = "its own frame" if imu.mount is None else "the base frame"
    return "acceleration averages ({:.2f}, {:.2f}, {:.2f}) m/s² in ".format(*force) + frame


def _accel_sign(imu: Sensor, up: Array, sensors: list[Sensor]) -> Finding:
    text = f"{_gravity_text(imu)}: gravity points down, and the gyro does not show it upside down"
    forward, flips = _find_forward(imu, imu.rotation, up, sensors), np.full(3, -1.0)
    if forward:
        level = euler2mat(0.0, 0.0, forward.yaw) @ np.diag([1, 1 - 2 * forward.is_mirrored, -1])
        flips = np.where(np.diag(imu.rotation.T @ level @ imu.rotation) > 0.5, 1.0, -1.0)
    return Finding(imu.config.topic, "gravity_direction", text, rescale(imu, "linear", flips))


def _outvotes_wheels(imu: Sensor, up: Array, witness: str, sensors: list[Sensor]) -> bool:
    """Whether only wheels dispute the gyro, and the accelerometer corners the gyro's way."""
    topics = [wheels.config.topic for wheels in motion.wheels_of(sensors, "angular")]
    if witness.split()[0] not in topics or _mean_force(imu) is None:
        return False
    if_flipped = _find_forward(imu, _levelled(up), -up, sensors)
    return bool(if_flipped and if_flipped.is_mirrored)


def _tilts_backwards(imu: Sensor, up: Array) -> bool:
    """Whether the gyro's level axes run against the changes in gravity's direction."""
    if _mean_force(imu) is None:
        return False
    t = motion.along(imu, "linear", up).ticks(motion.WINDOW)
    felt, turned = [], []
    for axis in np.eye(3):
        force = motion.along(imu, "linear", axis)
        felt.append(force.mean(t, t + motion.WINDOW) - force.mean(t - motion.WINDOW, t))
        rate = motion.along(imu, "angular", np.cross(axis, up))  # d(up)/dt = up × ω
        turned.append(rate.mean(t - motion.WINDOW / 2, t + motion.WINDOW / 2) - rate.value.mean())
    products = np.sum(np.multiply(felt, turned), axis=0)
    products = products[np.isfinite(products)]
    return bool(products.sum() < -3.0 * np.sqrt(products @ products))


def _check_mount(imu: Sensor, up: Array, witness: str, sensors: list[Sensor]) -> Iterator[Finding]:
    topic, tilt = imu.config.topic, np.arccos(np.clip((imu.rotation @ up)[2], -1.0, 1.0))
    is_tilted = tilt > (STEEPEST if imu.mount is not None else NEARLY_LEVEL)
    level = _levelled(up) if is_tilted else imu.rotation
    forward = _find_forward(imu, level, up, sensors) if _mean_force(imu) is not None else None
    evidence = [f"{_gravity_text(imu)}, {np.degrees(tilt):.0f}° from up"] if is_tilted else []
    if forward and forward.is_mirrored:
        mirror = np.eye(3)[int(abs(forward.yaw) < np.pi / 2)] @ level
        text = f"one level axis feels speeding up or cornering backwards ({_fit_text(forward)})"
        flips = np.where(np.abs(mirror) > 0.7, -1.0, 1.0)
        yield Finding(topic, "accel_sign", text, rescale(imu, "linear", flips))
    elif forward and (is_tilted or imu.mount is None or abs(forward.yaw) > ASKEW):
        is_reversed = abs(forward.yaw) > np.pi - ASKEW and not is_tilted and imu.mount is not None
        if is_reversed and not forward.by_wheels:
            return  # the robot may just have reversed
        if is_reversed and (finding := _speed_sign(sensors, forward)):
            yield finding
            return
        level = euler2mat(0.0, 0.0, forward.yaw) @ level
        evidence.append(f"speeding up and cornering give its yaw ({_fit_text(forward)})")
    elif is_tilted or imu.mount is None:
        evidence.append("the motion does not show which way is forward, so check the yaw")
    if evidence or imu.mount is None:
        yield from _remount(imu, level, tilt > STEEPEST, "; ".join(evidence), witness)


def _fit_text(forward: Forward) -> str:
    return f"correlation {forward.correlation:.2f}"


def _remount(
    imu: Sensor, rotation: Array, is_tilted: bool, evidence: str, witness: str
) -> Iterator[Finding]:
    roll, pitch, yaw = mat2euler(rotation)
    angles = [
        _square(roll, NEARLY_LEVEL),
        _square(pitch, NEARLY_LEVEL),
        _square(yaw, NEARLY_SQUARE),
    ]
    place = [0.0] * 3 if imu.mount is None else [rounded(x, 4) for x in imu.mount[:3, 3]]
    topic, settings = imu.config.topic, {imu.key("mount"): place + angles}
    if imu.mount is None:
        text = f"no static transform leads to {imu.frame!r}, so it is not fused; measure x, y and z"
        text += "" if is_tilted or not evidence else f"; {evidence}"
        yield Finding(topic, "missing_transform", text, settings)
    if is_tilted or imu.mount is not None:
        yield Finding(
            topic, "gravity_direction" if is_tilted else "wrong_mount", evidence, settings
        )
    if witness and imu.rotation[2] @ rotation[2] < -np.cos(STEEPEST):
        text = f"the gyro turns the opposite way to {witness}: with gravity, that is upside down"
        yield Finding(topic, "gyro_sign", text, settings)
    imu.mount = mount_matrix(tuple(place + angles))


def _speed_sign(sensors: list[Sensor], forward: Forward) -> Finding | None:
    """An IMU that faces backwards and a speed of the wrong sign look alike; few robots reverse."""
    wheels = motion.wheels_of(sensors, "linear")[0]
    if motion.velocity(wheels).value.real.mean() > 0:
        return None
    text = f"it mostly reads backwards while the IMU feels forwards ({_fit_text(forward)})"
    return Finding(wheels.config.topic, "speed_sign", text, rescale(wheels, "linear", -1.0))


def _levelled(up: Array) -> Array:
    """The roll and pitch that turn `up` to z."""
    pitch = _square(-np.arcsin(np.clip(up[0], -1.0, 1.0)), NEARLY_LEVEL)
    roll = 0.0 if np.cos(pitch) < 0.01 else _square(np.arctan2(up[1], up[2]), NEARLY_LEVEL)
    return euler2mat(roll, pitch, 0.0)


def _square(angle: float, tolerance: float) -> float:
    nearest = round(angle / (np.pi / 2)) * np.pi / 2
    nearest_or_own = nearest if abs(angle - nearest) < tolerance else round(angle, 2)
    return round(float(abs(nearest) if abs(nearest_or_own) == np.pi else nearest_or_own), 7) + 0.0


def _find_forward(imu: Sensor, level: Array, up: Array, sensors: list[Sensor]) -> Forward | None:
    """Hold the acceleration felt in the frame `level` against dv/dt + ω × v."""
    wheels, receivers = (
        motion.wheels_of(sensors, "linear"),
        motion.of_type(sensors, "position", "gps"),
    )
    if "angular" not in imu.series or not (wheels or receivers):
        return None
    force = motion.along(imu, "linear", level[0] + 1j * level[1])
    rate, t = motion.along(imu, "angular", up), force.ticks(PUSH_TIME / 2)
    if wheels:
        speed = motion.velocity(wheels[0])
    else:
        fixes, half = motion.track(receivers[0]), motion.WINDOW / 2
        speed = Signal(
            fixes.t, np.abs(fixes.at(fixes.t + half) - fixes.at(fixes.t - half)) / half / 2
        )
    cornering = Signal(rate.t, 1j * rate.value * speed.at(rate.t))
    edges = [speed.mean(edge - 0.25, edge + 0.25) for edge in (t, t + PUSH_TIME)]
    expected = (edges[1] - edges[0]) / PUSH_TIME + cornering.mean(t, t + PUSH_TIME)
    # Differences leave out biases and slopes.
    pairs = np.array([force.mean(t, t + PUSH_TIME), expected])
    pairs = pairs[:, 2:] - pairs[:, :-2]
    felt, expected = pairs[:, np.isfinite(pairs).all(axis=0)]
    fits = []
    for is_mirrored, seen in ((False, felt), (True, felt.conj())):
        yaw = float(np.angle(np.vdot(seen, expected)))
        turned, wanted = (np.append(z.real, z.imag) for z in (seen * np.exp(1j * yaw), expected))
        found = agreement(turned, wanted, INDEPENDENT, LEAST_CORRELATION)
        if found and 1 / SAME_PUSH < found.ratio * found.correlation < SAME_PUSH:
            fits.append(Forward(yaw, is_mirrored, found.correlation, bool(wheels)))
    # A mirror must leave under half as much unexplained, since on a straight road both fit.
    return min(fits, key=lambda fit: (1 - fit.correlation**2) * (1 + fit.is_mirrored), default=None)
