"""What a parameter is: its type, unit, range and description, and how a value is checked."""

import dataclasses
import math
from typing import Any

from kf_fusion.errors import InputError


@dataclasses.dataclass(frozen=True)
class Spec:
    """One parameter. With `length` it is a list of that many values; 0 means any number."""

    kind: type
    description: str
    unit: str = ""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    choices: tuple[str, ...] = ()
    length: int | None = None

    def check(self, name: str, value: Any) -> Any:
        """Return the value in its proper type, or say what is wrong with it."""
        if self.length is None:
            return self._check_item(name, value)
        if not isinstance(value, list | tuple) or self.length not in (0, len(value)):
            count = f"{self.length} numbers" if self.length else "names"
            raise InputError(f"{name} must be a list of {count} in [brackets], not {value!r}")
        return tuple(self._check_item(name, item) for item in value)

    def _check_item(self, name: str, value: Any) -> Any:
        if self.kind is float:
            return self._check_number(name, value)
        if not isinstance(value, self.kind):
            wanted = "true or false" if self.kind is bool else "text (put it in quotes)"
            raise InputError(f"{name} must be {wanted}, not {value!r}")
        if self.choices and value not in self.choices:
            raise InputError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}")
        return value

    def _check_number(self, name: str, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputError(f"{name} must be a number such as 1.5, without quotes, not {value!r}")
        low, high = self.bounds
        if not (abs(value) < 1e12 and low <= value <= high):
            allowed = f"between {low:g} and {high:g} {self.unit}" if high < math.inf else "finite"
            raise InputError(f"{name} must be {allowed.rstrip()}, not {value!r}")
        return float(value)


def parameter(default: Any, kind: type, description: str, **details: Any) -> Any:
    """Declare a dataclass field that is a parameter. A default of None means unset."""
    spec = Spec(kind, description, **details)
    return dataclasses.field(default=default, metadata={"spec": spec})


def specs(group: Any) -> dict[str, Spec]:
    """The parameters of a config class, by name."""
    return {f.name: f.metadata["spec"] for f in dataclasses.fields(group) if "spec" in f.metadata}
