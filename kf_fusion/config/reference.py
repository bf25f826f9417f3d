"""Render the reference page: `python -m kf_fusion.config.reference > docs/parameters.md`."""

import json
import math
from typing import Any

from kf_fusion.config.parameters import GROUPS, NOISE, Config, SensorConfig
from kf_fusion.config.spec import Spec, specs

INTRODUCTION = """\
# Parameters

<!-- Generated: python -m kf_fusion.config.reference > docs/parameters.md -->

The node and the offline commands read the same ROS parameter file:

```yaml
/**:
  ros__parameters:
    datum: [48.2, 11.6, 500.0]
    process_noise: {slip: 0.05}
    sensors:
      imu:    {type: imu, topic: imu/data, mount: [0.0, 0.0, 0.3, 0.0, 0.0, 1.5708]}
      wheels: {type: odometry, topic: wheel/odom, fuse: [vx, vy], noise: {vx: 0.05}}
      gps:    {type: gps, topic: gps/fix}
```

- `30` is as good as `30.0`, but ROS refuses a list that mixes the two.
- ROS reads a bare `y`, `n`, `yes`, `no`, `on` or `off` as a boolean. Quote such a name.
- An unknown name is an error that suggests the nearest known one.
"""
HEADER = ["| Name | Default | Values | Unit | Description |", "|---|---|---|---|---|"]
KINDS = {float: "number", str: "text", bool: "`true`, `false`"}


def render() -> str:
    lines = [INTRODUCTION, "## General", "", *_table(Config)]
    lines += ["", "## Sensors", "", str(SensorConfig.__doc__), "", *_table(SensorConfig)]
    lines.append(_row("noise", None, NOISE))
    for name, group in GROUPS.items():
        title = name.replace("_", " ").capitalize()
        lines += ["", f"## {title}", "", str(group.__doc__), "", *_table(group)]
    return "\n".join(lines) + "\n"


def _table(group: type) -> list[str]:
    return HEADER + [_row(name, getattr(group, name), spec) for name, spec in specs(group).items()]


def _row(name: str, default: Any, spec: Spec) -> str:
    shown = "unset" if default in (None, "") else f"`{json.dumps(default)}`".replace('"', "")
    return f"| `{name}` | {shown} | {_values(spec)} | {spec.unit} | {spec.description} |"


def _values(spec: Spec) -> str:
    if spec.choices:
        return ", ".join(f"`{choice}`" for choice in spec.choices)
    if spec.length == 0:
        return "list of names"
    kind = f"{spec.length} numbers" if spec.length else KINDS[spec.kind]
    low, high = spec.bounds
    return f"{kind}, {low:g} to {high:g}" if high < math.inf else kind


if __name__ == "__main__":
    print(render(), end="")
