"""Read a ROS parameter file as ROS does, so that the node and the offline commands agree."""

import re
from pathlib import Path
from typing import Any

import yaml

from kf_fusion.errors import InputError

NODE_NAME = "kf_fusion"
LARGEST_FILE = 1 << 18  # bytes; a full config is a few thousand

# The spellings that rcl_yaml_param_parser takes as booleans.
TRUE = {"Y", "y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"}
FALSE = {"N", "n", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"}
INTEGER = re.compile(r"[-+]?\d{1,18}")
OCTAL = re.compile(r"[-+]?0[0-7]+")
FLOAT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def read_parameters(path: Path) -> dict[str, Any]:
    """The flat parameters that the file gives our node."""
    by_node = read_nodes(path)
    ours = [node for node in by_node if node.split("/")[-1] in (NODE_NAME, "*", "**")]
    named = [node for node in ours if node.endswith(NODE_NAME)]
    if not ours:
        raise InputError(
            f"no parameters for the node {NODE_NAME!r} (found: {', '.join(by_node) or 'none'}); "
            "start the file with `/**:` and, indented below it, `ros__parameters:`"
        )
    if len(named) > 1:
        raise InputError(f"it configures several robots ({', '.join(named)}); keep one")
    return {name: value for node in ours for name, value in by_node[node].items()}


def read_nodes(path: Path) -> dict[str, dict[str, Any]]:
    """The flat parameters of every node in the file."""
    by_node: dict[str, dict[str, Any]] = {}
    for keys, value in _leaves(_compose(path), (), set()):
        if "ros__parameters" not in keys[1:-1]:
            raise InputError(
                f"{'.'.join(keys)!r} is not a parameter of a node; start the file with `/**:` "
                "and, indented below it, `ros__parameters:`"
            )
        split = keys.index("ros__parameters", 1)
        parameters = by_node.setdefault("/".join(keys[:split]), {})
        name = ".".join(keys[split + 1 :])
        if name in parameters:
            raise InputError(f"{name} is set twice; keep one")
        parameters[name] = _value(name, value)
    return by_node


def _compose(path: Path) -> yaml.Node:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(f"over {LARGEST_FILE >> 10} kB is too large for a parameter file")
        document = yaml.compose(data, Loader=yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"line {line} is not valid YAML ({error.problem}); indent with spaces, and put one "
            "after each colon"
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError("it is not YAML text; save it as UTF-8") from None
    if document is None:
        raise InputError("it is empty; start from config/default.yaml")
    return document


def _leaves(
    node: yaml.Node, keys: tuple[str, ...], seen: set[int]
) -> list[tuple[tuple[str, ...], yaml.Node]]:
    if id(node) in seen:
        raise InputError(f"{'.'.join(keys)} uses a YAML alias, which ROS refuses; write it out")
    seen.add(id(node))
    if not isinstance(node, yaml.MappingNode):
        return [(keys, node)]
    if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
        raise InputError(f"line {node.start_mark.line + 1}: a key must be a plain name")
    return [leaf for key, child in node.value for leaf in _leaves(child, (*keys, key.value), seen)]


def _value(name: str, node: yaml.Node) -> Any:
    if not isinstance(node, yaml.SequenceNode):
        return _scalar(name, node)
    items = [_scalar(name, item) for item in node.value]
    if not items:
        raise InputError(f"{name} is an empty list, which ROS refuses; remove it")
    if len({type(item) for item in items}) > 1:
        raise InputError(
            f"{name} mixes types, which ROS refuses; write every number with a decimal point "
            "(500.0), and names in quotes"
        )
    return items


def _scalar(name: str, node: yaml.Node) -> Any:
    if not isinstance(node, yaml.ScalarNode):
        raise InputError(f"{name} must be a flat list of plain values")
    text = node.value
    if node.style:  # quoted
        return text
    if not text:
        raise InputError(f"{name} has no value; give it one or remove it")
    if text in TRUE or text in FALSE:
        return text in TRUE
    if INTEGER.fullmatch(text):
        return int(text, 8 if OCTAL.fullmatch(text) else 10)
    return float(text) if FLOAT.fullmatch(text) else text
