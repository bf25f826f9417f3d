"""Read a topic table in the format of ros_gz_bridge's `config_file`."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from kf_fusion.errors import InputError
from kf_fusion.sim.gazebo.endpoint import TO_GAZEBO, TO_ROS

GZ_TO_ROS, ROS_TO_GZ, BIDIRECTIONAL = DIRECTIONS = "GZ_TO_ROS", "ROS_TO_GZ", "BIDIRECTIONAL"
NAMES = ("topic_name", "ros_topic_name", "gz_topic_name", "ros_type_name", "gz_type_name")


class Route(NamedTuple):
    ros_topic: str
    gz_topic: str
    ros_type: str
    gz_type: str
    direction: str

    @property
    def relayed_direction(self) -> str | None:
        """The relay carries each type one way, and so serves half of a BIDIRECTIONAL route."""
        types = self.ros_type, self.gz_type
        way = GZ_TO_ROS if types in TO_ROS else ROS_TO_GZ if types in TO_GAZEBO else None
        return way if self.direction in (way, BIDIRECTIONAL) else None


def read_table(path: Path) -> list[Route]:
    try:
        entries = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}); check the path") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: mend its YAML: {' '.join(str(error).split())}") from None
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path}: it is no list of topics; start from gazebo/bridge.yaml")
    return [_route(entry, f"{path}, entry {number}") for number, entry in enumerate(entries, 1)]


def _route(entry: Any, place: str) -> Route:
    if not isinstance(entry, dict):
        raise InputError(f"{place}: it is no mapping; start from gazebo/bridge.yaml")
    both, ros, gz, ros_type, gz_type = (str(entry.get(name) or "") for name in NAMES)
    if bool(both) == bool(ros or gz):
        raise InputError(f"{place}: give either topic_name, or ros_topic_name and gz_topic_name")
    if not ros_type or not gz_type:
        raise InputError(f"{place}: give both ros_type_name and gz_type_name")
    direction = entry.get("direction", BIDIRECTIONAL)
    if direction not in DIRECTIONS:
        raise InputError(f"{place}: direction is {direction!r}; use {' or '.join(DIRECTIONS)}")
    return Route(both or ros or gz, both or gz or ros, ros_type, gz_type, direction)
