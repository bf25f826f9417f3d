"""One robot's robot_localization nodes, and the config that is being made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kf_fusion.errors import InputError
from kf_fusion.offline.migration.nodes import Node


@dataclass
class Draft:
    odom_filter: Node | None  # whose world_frame is its odom_frame
    map_filter: Node | None
    navsats: list[Node]
    remaps: Mapping[str, str]  # those of the launch file, from a name without its leading slash
    parameters: dict[str, Any] = field(default_factory=dict)  # ours, flat
    comments: dict[str, str] = field(default_factory=dict)  # by parameter
    checks: list[str] = field(default_factory=list)  # what the files cannot tell
    used_remaps: set[str] = field(default_factory=set)
    fuses_gps: bool = False  # whether a filter read navsat_transform's output

    @property
    def filters(self) -> list[Node]:
        return [node for node in (self.odom_filter, self.map_filter) if node]

    def put(self, name: str, value: Any, node: Node, *keys: str) -> None:
        """Set one of our parameters from these keys of a node."""
        self.parameters[name] = value
        node.carry(f"{name}: {str(value).lower() if isinstance(value, bool) else value}", *keys)

    def check(self, text: str) -> None:
        if text not in self.checks:
            self.checks.append(text)

    def remapped(self, topic: str) -> str | None:
        name = topic.lstrip("/")
        self.used_remaps.add(name)
        return self.remaps.get(name)

    def has_sensor(self, kind: str) -> bool:
        return any(k.endswith(".type") and v == kind for k, v in self.parameters.items())


def start_draft(filters: Sequence[Node], navsats: list[Node], remaps: Mapping[str, str]) -> Draft:
    if not any(node.has_inputs for node in filters):
        raise InputError(
            "no robot_localization filter with an input such as odom0 or imu0 was found; give the "
            "YAML of ekf_node or ukf_node, together with navsat_transform's if there is one"
        )
    in_odom = [node for node in filters if _is_in_odom(node)]
    in_map = [node for node in filters if not _is_in_odom(node)]
    for world, nodes in (("odom", in_odom), ("map", in_map)):
        if len(nodes) > 1:
            raise InputError(
                f"{' and '.join(node.label for node in nodes)} each estimate a pose in {world}, "
                "and one node makes one; keep one of them, or import each robot by itself"
            )
    return Draft(next(iter(in_odom), None), next(iter(in_map), None), navsats, remaps)


def _is_in_odom(node: Node) -> bool:
    odom, map_ = node.frame("odom_frame", "odom"), node.frame("map_frame", "map")
    world = node.frame("world_frame", odom)
    if world not in (odom, map_):
        node.refuse("world_frame", f"the odom_frame or the map_frame ({odom} or {map_})")
    return world == odom
