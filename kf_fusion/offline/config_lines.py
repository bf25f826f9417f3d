"""Values as the commands offer them for a config."""

from collections.abc import Mapping
from typing import Any

import yaml


def as_yaml(settings: Mapping[str, Any]) -> str:
    """A line for each flat parameter, as a ROS parameter file takes it."""
    lines = (
        yaml.safe_dump({key: value}, default_flow_style=None if type(value) is list else False)
        for key, value in settings.items()
    )
    return "".join(lines).rstrip()


def rounded(value: float, digits: int = 2) -> float:
    """To significant digits, and never a negative zero."""
    return float(f"{value:.{digits}g}") + 0.0
