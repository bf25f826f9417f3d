"""Read a ROS parameter file as ROS does, so that the node and the offline commands agree."""

import itertools
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from kf_fusion.errors import InputError

NODE_NAME = "kf_fusion"
LARGEST_FILE = 1 << 18  # bytes; a full config is a few thousand

# The spellings that rcl_yaml_param_parser takes as booleans.
TRUE = {"Y", "y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"}
FALSE = {"N", "n", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"}
# It hands the rest to C's strtoll and strtod, after YAML's own words for infinity and NaN.
INTEGER = re.compile(r"[-+]?(?:(0[xX][0-9a-fA-F]{1,16})|(0[0-7]{0,21})|[1-9][0-9]{0,18})")
DECIMAL = re.compile(r"[-+]?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
HEXADECIMAL = re.compile(
    r"[-+]?0x([0-9a-f]{1,64}(\.[0-9a-f]*)?|\.[0-9a-f]+)(p[-+]?[0-9]{1,2})?", re.I
)
INFINITY = re.compile(r"[-+]?(\.(inf|Inf|INF)|(?i:inf|infinity))")
NAN = re.compile(r"\.(nan|NaN|NAN)|(?i:[-+]?nan(\(\w*\))?)")
NODE_PATTERN = re.compile(r"/?((\*\*?|[A-Za-z_]\w*)/)*(\*\*?|[A-Za-z_]\w*)", re.ASCII)
STRING_TAG = "tag:yaml.org,2002:str"
DEEPEST = 32  # keys within keys

HOW_TO_START = "start the file with `/**:` and, indented below it, `ros__parameters:`"

Keys = tuple[str, ...]
Events = Iterator[yaml.Event]


def read_parameters(path: Path) -> dict[str, Any]:
    """The flat parameters that the file gives our node, in whatever namespace it runs."""
    by_node = read_nodes(path)
    if not by_node:
        raise InputError("it is empty; start from config/default.yaml")
    ours = list(filter(_is_ours, by_node))
    named = [node for node in ours if node.endswith(NODE_NAME)]
    if not ours:
        raise InputError(
            f"no parameters for the node {NODE_NAME!r} (found: {', '.join(by_node)}); "
            + HOW_TO_START
        )
    robots = {node.lstrip("/") for node in named if "*" not in node}
    if len(robots) > 1:
        raise InputError(f"it configures several robots ({', '.join(named)}); keep one")
    return {name: value for node in ours for name, value in by_node[node].items()}


def read_nodes(path: Path) -> dict[str, dict[str, Any]]:
    """The flat parameters of every node in the file.

    Beyond what ROS refuses, this refuses what ROS would silently misread: `{}`, a list or mapping
    in a list, and a parameter of ours that is set twice.
    """
    by_node: dict[str, dict[str, Any]] = {}
    events = iter(parse_events(path))
    for event in events:
        if not isinstance(event, yaml.NodeEvent):
            continue  # between documents, which ROS merges
        for keys, value in leaves(event, events, ()):
            node, name = _split(keys)
            parameters = by_node.setdefault(node, {})
            if name in parameters and _is_ours(node):
                raise InputError(f"{name} is set twice; keep one")
            parameters[name] = value
    return by_node


def _is_ours(node: str) -> bool:
    return node.split("/")[-1] in (NODE_NAME, "*", "**")


def parse_events(path: Path) -> list[yaml.Event]:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(f"over {LARGEST_FILE >> 10} kB is too large for a parameter file")
        # ROS uses libyaml too. PyYAML's own parser is stricter about tabs.
        return list(yaml.parse(data, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"line {line} is not valid YAML ({error.problem}); indent with spaces, and put one "
            "after each colon; tabs and no-break spaces will not do"
        ) from None
    except yaml.YAMLError:
        raise InputError("it is not YAML text; save it as UTF-8") from None


def _split(keys: Keys) -> tuple[str, str]:
    """The names of the node and of its parameter."""
    if "ros__parameters" not in keys[1:-1]:
        raise InputError(f"{'.'.join(keys)!r} is not a parameter of a node; {HOW_TO_START}")
    split = keys.index("ros__parameters", 1)
    node = "/".join(keys[:split])
    if not NODE_PATTERN.fullmatch(node):
        raise InputError(f"{node!r} is not a node's name; use letters, digits, _ and /, or `/**`")
    return node, ".".join(keys[split + 1 :])


def leaves(event: yaml.Event, events: Events, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    """The values in what starts at `event`."""
    if not isinstance(event, yaml.MappingStartEvent):
        is_list = isinstance(event, yaml.SequenceStartEvent)
        yield keys, _list(events, keys) if is_list else _scalar(event, keys)
        return
    key = next(events)
    if isinstance(key, yaml.MappingEndEvent):
        raise InputError(f"{_name(keys)} is {{}}, which ROS misreads; remove it")
    while not isinstance(key, yaml.MappingEndEvent):
        if not isinstance(key, yaml.ScalarEvent) or not key.value or len(keys) > DEEPEST:
            raise InputError(f"a key in {_name(keys)} is not a plain name; correct it")
        yield from leaves(next(events), events, (*keys, key.value))
        key = next(events)


def _list(events: Events, keys: Keys) -> list[Any] | None:
    """ROS reads an empty list as no value."""
    inside = itertools.takewhile(lambda event: not isinstance(event, yaml.SequenceEndEvent), events)
    items = [_scalar(event, keys) for event in inside]
    if len({type(item) for item in items}) > 1:
        raise InputError(
            f"{_name(keys)} mixes types, which ROS refuses; write every number with a decimal "
            "point (500.0), and names in quotes"
        )
    return items or None


def _scalar(event: yaml.Event, keys: Keys) -> Any:
    if isinstance(event, yaml.AliasEvent):
        raise InputError(f"{_name(keys)} uses a YAML alias, which ROS refuses; write it out")
    if not isinstance(event, yaml.ScalarEvent):
        raise InputError(f"{_name(keys)} must be a flat list of plain values")
    text = event.value
    if event.style in ("'", '"'):
        return text
    if not text:
        raise InputError(f"{_name(keys)} has no value; give it one or remove it")
    if event.tag == STRING_TAG:
        return text
    if text in TRUE or text in FALSE:
        return text in TRUE
    return _number_or_text(text)


def _number_or_text(text: str) -> int | float | str:
    if match := INTEGER.fullmatch(text):
        integer = int(text, 16 if match[1] else 8 if match[2] else 10)
        if -(1 << 63) <= integer < 1 << 63:
            return integer
    if match := DECIMAL.fullmatch(text):
        is_zero = not match[1].strip("0.")
        fits = is_zero or sys.float_info.min <= abs(float(text)) < math.inf
        return float(text) if fits else text
    if HEXADECIMAL.fullmatch(text):
        return float.fromhex(text)
    if INFINITY.fullmatch(text):
        return float(text.replace(".", ""))
    return math.nan if NAN.fullmatch(text) else text


def _name(keys: Keys) -> str:
    """As the user knows it: without the node's part."""
    return ".".join(keys).rpartition("ros__parameters.")[2] or "the file"
