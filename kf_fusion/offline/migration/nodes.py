"""robot_localization's nodes as its files give them, and what became of each key."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NoReturn

import yaml

from kf_fusion.config.parameter_file import FALSE, TRUE, leaves, parse_events
from kf_fusion.errors import InputError

INPUT_KEY = re.compile(r"(odom|imu|pose|twist)(0|[1-9][0-9]{0,3})")
FILTER_KEYS = {"world_frame", "two_d_mode"}
NAVSAT_KEYS = {
    *("magnetic_declination_radians", "yaw_offset", "zero_altitude", "publish_filtered_gps"),
    *("use_odometry_yaw", "wait_for_datum", "use_local_cartesian", "datum"),
    *("broadcast_utm_transform", "broadcast_cartesian_transform"),
}
MOST_SECTIONS = 200  # each is compared with each
TOPIC = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
FRAME = re.compile(r"/?\w[\w./-]*")


@dataclass
class Setting:
    path: Path
    section: str  # the node's name as written; "" in a flat ROS 1 file
    key: str
    value: Any  # text, or a list of texts
    carried: str = ""  # what it became
    dropped: str = ""  # why not; `carried` overrules it, as two nodes may share a key


@dataclass
class Node:
    name: str
    settings: dict[str, Setting]

    @property
    def label(self) -> str:
        return self.name or str(next(iter(self.settings.values())).path)

    @property
    def has_inputs(self) -> bool:
        return any(map(INPUT_KEY.fullmatch, self.settings))

    @property
    def is_filter(self) -> bool:
        return self.has_inputs or not FILTER_KEYS.isdisjoint(self.settings)

    @property
    def is_navsat(self) -> bool:
        is_named_so = "navsat_transform" in self.name.rpartition("/")[2] and not self.is_filter
        return is_named_so or not NAVSAT_KEYS.isdisjoint(self.settings)

    @property
    def is_wildcard(self) -> bool:
        return self.name.endswith("*")

    def carry(self, result: str, *keys: str) -> None:
        for key in self.settings.keys() & keys:
            self.settings[key].carried = result

    def drop(self, reason: str, *keys: str) -> None:
        for key in self.settings.keys() & keys:
            self.settings[key].dropped = self.settings[key].dropped or reason

    def refuse(self, key: str, wanted: str) -> NoReturn:
        setting = self.settings[key]
        raise InputError(f"{setting.path}: {key} must be {wanted}, not {setting.value!r:.60}")

    def flag(self, key: str, default: bool = False) -> bool:
        if key not in self.settings:
            return default
        return self._flag(key, self.settings[key].value, "true or false")

    def flags(self, key: str, names: Sequence[str]) -> set[str]:
        """The names whose place in the list is true."""
        if key not in self.settings:
            return set()
        wanted = f"a list of {len(names)} times true or false"
        texts = self._list(key, len(names), len(names), wanted)
        return {n for n, text in zip(names, texts, strict=True) if self._flag(key, text, wanted)}

    def number(self, key: str, default: float = 0.0) -> float:
        if key not in self.settings:
            return default
        return self._number(key, self.settings[key].value, "a number such as 0.5")

    def numbers(self, key: str, count: int, ignored: int = 0) -> list[float]:
        """Zeros if the key is absent. Up to `ignored` more entries may follow."""
        if key not in self.settings:
            return [0.0] * count
        wanted = f"a list of {count} numbers"
        texts = self._list(key, count, count + ignored, wanted)
        return [self._number(key, text, wanted) for text in texts[:count]]

    def topic(self, key: str) -> str:
        return self._name(key, TOPIC, "a topic")

    def frame(self, key: str, default: str) -> str:
        return self._name(key, FRAME, "a frame").lstrip("/") if key in self.settings else default

    def _name(self, key: str, pattern: re.Pattern[str], kind: str) -> str:
        value = self.settings[key].value
        if not (isinstance(value, str) and pattern.fullmatch(value)):
            self.refuse(key, f"{kind}'s name, with any launch substitution written out")
        return value

    def _list(self, key: str, fewest: int, most: int, wanted: str) -> list[str]:
        value = self.settings[key].value
        if not (isinstance(value, list) and fewest <= len(value) <= most):
            self.refuse(key, wanted)
        return value

    def _flag(self, key: str, text: Any, wanted: str) -> bool:
        if str(text) not in TRUE | FALSE:
            self.refuse(key, wanted)
        return text in TRUE

    def _number(self, key: str, text: Any, wanted: str) -> float:
        try:
            number = float(text)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            self.refuse(key, wanted)
        return number


def read_settings(path: Path) -> list[Setting]:
    """Of a ROS 2 or a ROS 1 file."""
    try:
        return list(_settings(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _settings(path: Path) -> Iterator[Setting]:
    parsed = parse_events(path)
    for event in parsed:
        if isinstance(event, yaml.ScalarEvent):
            event.style = '"'  # all stays text, since ROS 1 lets a list mix 0 with 0.5
    events = iter(parsed)
    for event in events:
        if isinstance(event, yaml.NodeEvent):
            for keys, value in leaves(event, events, ()):
                if not keys:
                    raise InputError("it holds no `name: value` lines; give a parameter file")
                end = keys.index("ros__parameters") if "ros__parameters" in keys[:-1] else -1
                key = ".".join(keys[end + 1 :]) if end >= 0 else keys[-1]
                yield Setting(path, "/".join(k.strip("/") for k in keys[:end]), key, value)


def find_nodes(settings: Sequence[Setting]) -> tuple[list[Node], list[Node]]:
    """The filters and the navsat_transforms, with what wildcards give them."""
    sections = _merge_files(settings)
    wildcards = [section for section in sections if section.is_wildcard]
    named = [s for s in sections if not s.is_wildcard and (s.is_filter or s.is_navsat)]
    for section in sections:
        if not (section.is_wildcard or section.is_filter or section.is_navsat):
            section.drop("not a filter's or navsat_transform's", *section.settings)
    filters = [node for node in named if node.is_filter]
    navsats = [node for node in named if node.is_navsat]
    # A wildcard is a node itself, unless its file names the nodes that it is meant for.
    filters += [w for w in wildcards if w.has_inputs and not _shares_a_file(w, filters)]
    navsats += [w for w in wildcards if w.is_navsat and not _shares_a_file(w, navsats)]
    for node in filters + navsats:
        for wildcard in wildcards:
            is_shared = not (wildcard.has_inputs or wildcard.is_navsat)
            matches = fnmatchcase(node.name, wildcard.name)
            if matches and (is_shared or _shares_a_file(wildcard, [node])):
                _override(node, wildcard.settings, node.settings)
    return filters, navsats


def _merge_files(settings: Sequence[Setting]) -> list[Node]:
    """A later file overrides a section of the same name, unless that is plainly another node."""
    by_file: dict[tuple[Path, str], Node] = {}
    for setting in settings:
        section = by_file.setdefault((setting.path, setting.section), Node(setting.section, {}))
        if setting.key in section.settings:
            section.drop("set again further down", setting.key)
        section.settings[setting.key] = setting
    if len(by_file) > MOST_SECTIONS:
        raise InputError(f"over {MOST_SECTIONS} nodes are configured; keep robot_localization's")
    merged: list[Node] = []
    for section in by_file.values():
        same = next((node for node in merged if _is_same_node(node, section)), None)
        if same:
            _override(same, same.settings, section.settings)
        else:
            merged.append(section)
    return merged


def _is_same_node(first: Node, second: Node) -> bool:
    both = first, second
    worlds = {node.frame("world_frame", "") for node in both} - {""}
    kinds = {(node.is_filter, node.is_navsat) for node in both} - {(False, False)}
    return first.name == second.name and len(worlds) < 2 and len(kinds) < 2


def _override(node: Node, weaker: dict[str, Setting], stronger: dict[str, Setting]) -> None:
    for key in weaker.keys() & stronger.keys():
        if weaker[key] is not stronger[key]:
            weaker[key].dropped = f"overridden in {stronger[key].path}"
    node.settings = weaker | stronger


def _shares_a_file(wildcard: Node, nodes: Sequence[Node]) -> bool:
    paths = {setting.path for setting in wildcard.settings.values()}
    return any(s.path in paths for node in nodes for s in node.settings.values())
