"""What a check reports."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import yaml


class Finding(NamedTuple):
    topic: str
    kind: str
    message: str  # the evidence
    settings: Mapping[str, Any] = {}  # flat parameters that mend it
    advice: str = ""  # for a fault that no parameter mends

    @property
    def fix(self) -> str:
        return as_yaml(self.settings) if self.settings else self.advice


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
