"""A filter's odomN, imuN, poseN and twistN: the topic of each, and the axes that it selects."""

import itertools
import re
from dataclasses import dataclass

from kf_fusion.fusion.plan import MOST_SENSORS
from kf_fusion.offline.migration.draft import Draft
from kf_fusion.offline.migration.nodes import INPUT_KEY, Node

# The 15 places of a `_config`, by our names. Both count them in the sensor's frame.
POSITION, ANGLES = ("east", "north", "up"), ("roll", "pitch", "yaw")
VELOCITY, RATES = ("vx", "vy", "vz"), ("roll_rate", "pitch_rate", "yaw_rate")
ACCELERATION = ("ax", "ay", "az")
POSE, TWIST = POSITION + ANGLES, VELOCITY + RATES
STATE = POSE + TWIST + ACCELERATION
IN_MESSAGE = {
    "odom": POSE + TWIST,
    "pose": POSE,
    "twist": TWIST,
    "imu": ANGLES + RATES + ACCELERATION,
}

# A file does not say what publishes a topic, so its name must. Each guess is listed as a check.
NAVSAT_OUTPUT = re.compile(r"odometry/gps")
SATELLITES = re.compile(r"gps|gnss|navsat|rtk|utm", re.I)
WHEELS = re.compile(r"wheel|encoder|controller|drive|^/?odom$", re.I)
HEADING = re.compile(r"heading|compass", re.I)
ODOM_FILTER_OUTPUT = re.compile(r"odometry/(filtered|local)(?!.*(map|global))")


@dataclass
class Input:
    node: Node
    key: str
    topic: str
    axes: set[str]

    @property
    def kind(self) -> str:
        return self.key.rstrip("0123456789")

    @property
    def name(self) -> str:
        """What tells it from other inputs. Each of two filters may list it."""
        return self.topic.lstrip("/")

    @property
    def mode_keys(self) -> tuple[str, str]:
        return f"{self.key}_differential", f"{self.key}_relative"

    @property
    def has_own_origin(self) -> bool:
        return any(map(self.node.flag, self.mode_keys))

    def drop(self, reason: str) -> None:
        keys = [key for key in self.node.settings if key.partition("_")[0] == self.key]
        self.node.drop(reason, *keys)


def read_inputs(node: Node) -> list[Input]:
    keys = [key for key in node.settings if INPUT_KEY.fullmatch(key)]
    if len(keys) > MOST_SENSORS:
        node.refuse(keys[MOST_SENSORS], f"absent, since {MOST_SENSORS} inputs are the most")
    inputs = []
    for kind, in_message in IN_MESSAGE.items():
        numbered = (f"{kind}{number}" for number in itertools.count())
        for key in itertools.takewhile(node.settings.__contains__, numbered):
            axes = node.flags(f"{key}_config", STATE).intersection(in_message)
            source = Input(node, key, node.topic(key) if axes else "", axes)
            if axes:
                inputs.append(source)
            else:
                source.drop(f"{key}_config selects nothing that the message holds")
            keys.remove(key)
    for key in keys:
        Input(node, key, "", set()).drop("robot_localization stops at a gap in the numbering")
    return inputs


def navsat_outputs(inputs: list[Input], draft: Draft) -> list[str]:
    """The topics that navsat_transform makes of fixes, by the best clue that finds any."""
    placed = [i for i in inputs if i.kind == "odom" and not i.axes.isdisjoint(POSITION[:2])]
    found = [i for i in placed if NAVSAT_OUTPUT.search(i.topic)]
    if draft.navsats:
        found = found or [i for i in placed if SATELLITES.search(i.topic)]
        bare = [i for i in placed if i.axes <= set(POSITION) and not WHEELS.search(i.topic)]
        found = found or bare[: len(draft.navsats)]
    return list(dict.fromkeys(source.name for source in found))
