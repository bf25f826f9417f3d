"""From a config to channels and states: what is fused, in what order, and where it is kept."""

from typing import NamedTuple

from kf_fusion.config import Config, SensorConfig
from kf_fusion.config.loading import suggestion
from kf_fusion.config.parameters import EVERY_AXIS
from kf_fusion.errors import InputError
from kf_fusion.fusion.sensors import MODELS, SENSOR_TYPES
from kf_fusion.fusion.sensors.base import Part
from kf_fusion.fusion.sensors.constraint import CONSTRAINT
from kf_fusion.fusion.state import CALIBRATION, NO_BLOCK

MOST_SENSORS = 32  # the cost of a message grows with the square of their number
ROW_MULTIPLE = 8  # rows of this length fill whole vector registers
CONSTRAINT_PART = Part("constraint", "", CONSTRAINT, ("vx", "vy", "vz"), (0.0, 0.0, 0.0))


class Channel(NamedTuple):
    """One quantity of one sensor."""

    sensor: str  # "" for the filter's own constraint
    part: Part
    fused: tuple[bool, ...]  # by axis
    noise: tuple[float | None, ...]  # by axis: the configured standard deviation
    slot: int = NO_BLOCK


class Plan(NamedTuple):
    channels: list[Channel]
    calibration: dict[str, int]  # `sensor.state` to its index
    size: int  # of the covariance


def make_plan(config: Config) -> Plan:
    if not 0 < len(config.sensors) <= MOST_SENSORS:
        raise InputError(
            f"{len(config.sensors)} sensors are configured; list 1 to {MOST_SENSORS} under "
            "`sensors:`, as config/default.yaml does"
        )
    channels = [c for name, s in config.sensors.items() for c in channels_of(name, s)]
    if config.planar:
        channels = [c for c in channels if c.part.name != "height"]
        if idle := sorted(config.sensors.keys() - {c.sensor for c in channels}):
            raise InputError(
                f"sensors.{idle[0]} fuses only height, which `planar` leaves out; remove the "
                "sensor, or set planar: false"
            )
    channels.append(Channel("", CONSTRAINT_PART, (True,) * 3, (None,) * 3))
    channels.sort(key=lambda channel: MODELS.index(channel.part.model))

    calibration: dict[str, int] = {}
    last_block = CALIBRATION
    for index, channel in enumerate(channels):
        names = [f"{channel.sensor}.{state.name}" for state in channel.part.model.calibration]
        for name in names:
            calibration.setdefault(name, CALIBRATION + len(calibration))
        if names:
            channels[index] = channel._replace(slot=calibration[names[0]])
            last_block = max(last_block, calibration[names[0]])
    size = max(CALIBRATION + len(calibration), last_block + 3)  # Jacobian blocks are three wide
    return Plan(channels, calibration, size + -size % ROW_MULTIPLE)


def channels_of(name: str, sensor: SensorConfig) -> list[Channel]:
    if sensor.type not in SENSOR_TYPES:
        raise InputError(
            f"sensors.{name}.type must be one of {', '.join(SENSOR_TYPES)}, not {sensor.type!r}"
        )
    parts = SENSOR_TYPES[sensor.type].parts(sensor)
    known = list(dict.fromkeys(word for part in parts for word in (part.name, *part.axes) if word))
    for key, words in (("fuse", sensor.fuse or ()), ("noise", set(sensor.noise) - {EVERY_AXIS})):
        for word in words:
            if word not in known:
                raise InputError(
                    f"sensors.{name}.{key} names {word!r}, but this sensor has "
                    f"{', '.join(known)}; {suggestion(word, known)}"
                )
    channels = []
    for part in parts:
        chosen = sensor.fuse or (part.name,)
        fused = tuple(bool(axis) and (axis in chosen or part.name in chosen) for axis in part.axes)
        shared = sensor.noise.get(part.name, sensor.noise.get(EVERY_AXIS))
        noise = tuple(sensor.noise.get(axis, shared) for axis in part.axes)
        if any(fused):
            channels.append(Channel(name, part, fused, noise))
    return channels
