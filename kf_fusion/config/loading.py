"""Between a Config and flat ROS parameters, such as `sensors.gps.topic`."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kf_fusion.config.parameter_file import read_parameters
from kf_fusion.config.parameters import EVERY_AXIS, GROUPS, NOISE, Config, SensorConfig
from kf_fusion.config.spec import Spec, specs
from kf_fusion.errors import InputError

# ROS itself owns these.
ROS_PARAMETERS = ("use_sim_time", "qos_overrides", "start_type_description_service")


def load(path: Path) -> Config:
    """Read a ROS parameter file."""
    try:
        return from_parameters(read_parameters(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def from_parameters(parameters: Mapping[str, Any]) -> Config:
    """Check flat parameters and build the config."""
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    sensors: dict[str, dict[str, Any]] = defaultdict(lambda: {"noise": {}})
    for name, raw in parameters.items():
        if name.split(".")[0] in ROS_PARAMETERS:
            continue
        value = spec_of(name).check(name, raw)
        match name.split("."):
            case ["sensors", sensor, "noise", *axis]:
                sensors[sensor]["noise"][axis[0] if axis else EVERY_AXIS] = value
            case ["sensors", sensor, key]:
                sensors[sensor][key] = value
            case [group, key]:
                sections[group][key] = value
            case _:
                sections[""][name] = value
    groups = {name: group(**sections[name]) for name, group in GROUPS.items()}
    # Sorted, because ROS does not keep the file's order and the order breaks ties between stamps.
    named = {name: SensorConfig(**sensors[name]) for name in sorted(sensors)}
    config = Config(**sections[""], **groups, sensors=named)
    check_whole(config)
    return config


def to_parameters(config: Config) -> dict[str, Any]:
    """Every parameter that has a value, flat."""
    return {name: value for name, value in all_parameters(config).items() if value is not None}


def all_parameters(config: Config) -> dict[str, Any]:
    """Every parameter, flat; None where it is unset."""
    owners: dict[str, Any] = {"": config}
    owners |= {f"{name}.": getattr(config, name) for name in GROUPS}
    owners |= {f"sensors.{name}.": sensor for name, sensor in config.sensors.items()}
    flat: dict[str, Any] = {}
    for prefix, owner in owners.items():
        flat |= {prefix + key: getattr(owner, key) for key in specs(owner)}
        if isinstance(owner, SensorConfig):
            for axis, sigma in owner.noise.items() or [(EVERY_AXIS, None)]:
                flat[prefix + ("noise" if axis == EVERY_AXIS else f"noise.{axis}")] = sigma
    return {name: list(v) if isinstance(v, tuple) else v for name, v in flat.items()}


def spec_of(name: str) -> Spec:
    """The definition of a flat parameter."""
    known = specs(Config)
    for group, owner in GROUPS.items():
        known |= {f"{group}.{key}": spec for key, spec in specs(owner).items()}
    section, *rest = name.split(".")
    if rest and section not in GROUPS:
        prefix = f"sensors.{rest[0]}."
        known |= {prefix + key: spec for key, spec in specs(SensorConfig).items()}
        known[prefix + "noise"] = NOISE
        if name.rpartition(".")[0] == prefix + "noise":
            return NOISE
    if name not in known:
        raise InputError(f"unknown parameter {name!r}; {suggestion(name, known)}")
    return known[name]


def suggestion(word: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt name."""
    closest = difflib.get_close_matches(word, list(known), n=1)
    return f"did you mean {closest[0]!r}?" if closest else "see docs/parameters.md"


def check_whole(config: Config) -> None:
    """Check what no single parameter shows."""
    for name, sensor in config.sensors.items():
        for key in ("type", "topic"):
            if not getattr(sensor, key):
                raise InputError(f"sensor {name!r} has no {key}; set sensors.{name}.{key}")
    if config.publish_on and config.publish_on not in config.sensors:
        raise InputError(
            f"publish_on is {config.publish_on!r}, which is no sensor; give one of the names "
            f"under `sensors:` ({', '.join(config.sensors)})"
        )
    frames = {name.lstrip("/") for name in (config.map_frame, config.odom_frame, config.base_frame)}
    if len(frames - {""}) < 3:
        raise InputError("map_frame, odom_frame and base_frame must be three different names")
    if config.datum:
        check_on_earth(config.datum, f"datum {list(config.datum)}")


def check_on_earth(place: Iterable[float], subject: str) -> None:
    latitude, longitude, altitude = place
    if not (abs(latitude) <= 90 and abs(longitude) <= 180 and abs(altitude) <= 1e5):
        raise InputError(
            f"{subject} is not on Earth; give latitude (-90 to 90), longitude (-180 to 180) and "
            "altitude in metres, in that order"
        )
