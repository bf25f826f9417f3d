"""Write a Config as a short, commented ROS parameter file."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from kf_fusion.config.loading import to_parameters
from kf_fusion.config.parameters import EVERY_AXIS, Config, SensorConfig

INDENT = "  "


def to_text(
    config: Config,
    comments: Mapping[str, str] | None = None,
    heading: str = "",
    ros_parameters: Mapping[str, Any] | None = None,
) -> str:
    """The parameters that differ from their defaults, and those named in `comments`.

    `comments` is by flat name, such as `sensors.gps.time_offset`. An empty one keeps a parameter
    in the file without a remark. `heading` is put at the top, as comment lines.
    `ros_parameters` are those that ROS itself owns, such as `use_sim_time`.
    """
    comments = comments or {}
    blank = Config(sensors=dict.fromkeys(config.sensors, SensorConfig()))
    defaults, parameters = to_parameters(blank), to_parameters(config)
    parameters = dict(ros_parameters or {}) | parameters
    tree: dict[str, Any] = {}
    for name, value in parameters.items():
        if name not in comments and value == defaults.get(name):
            continue
        keys = name.split(".")
        if any(other.startswith(f"{name}.") for other in parameters):
            keys.append(EVERY_AXIS)  # a bare `noise` cannot share its key with named axes
        branch = tree
        for key in keys[:-1]:
            branch = branch.setdefault(key, {})
        branch[keys[-1]] = _value(value) + _remark(comments.get(name, ""), "  ")
    lines = [_remark(line) or "#" for line in heading.splitlines()]
    return "\n".join([*lines, *_lines({"/**": {"ros__parameters": tree}}), ""])


def _lines(tree: dict[str, Any], depth: int = 0) -> Iterator[str]:
    for key, entry in tree.items():
        is_plain = key == "/**" or (key.isascii() and key.isidentifier())
        start = f"{INDENT * depth}{key if is_plain else _value(key)}:"
        if isinstance(entry, dict):
            yield start
            yield from _lines(entry, depth + 1)
        else:
            yield f"{start} {entry}"


def _value(value: bool | float | str | Iterable[Any]) -> str:
    """Names are quoted and floats have a point, since ROS guesses types and will not mix them."""
    if isinstance(value, str):
        return yaml.safe_dump(value, default_style='"', width=math.inf).strip()
    if isinstance(value, Iterable):
        return f"[{', '.join(map(_value, value))}]"
    plain = value if isinstance(value, int) else float(value)
    return yaml.safe_dump(plain).splitlines()[0]


def _remark(text: str, margin: str = "") -> str:
    """A comment that stays on its line, whatever the text holds."""
    return f"{margin}# {''.join(c if c.isprintable() else ' ' for c in text)}" if text else ""
