"""Finds another publisher of one of the node's transforms."""

import re
import time
from collections import deque
from typing import NamedTuple

from rclpy.node import Node
from rclpy.subscription import Subscription
from tf2_msgs.msg import TFMessage

from kf_fusion.messages.health import ERROR, Problem
from kf_fusion.messages.transforms import StaticTree, read_transforms
from kf_fusion.ros import topics

LISTENING_TIME = 3.5  # s; /tf is a busy topic, and costs too much to read for good
MOST_SUSPECTS = 20  # messages that are parsed at each check


class Link(NamedTuple):
    parent: str
    child: str
    switch: str  # the parameter that turns it off
    child_parameter: str


class RivalWatch:
    """Listens to /tf at the start, and again when its publishers change or the clock starts."""

    def __init__(self, node: Node, tree: StaticTree, links: list[Link]) -> None:
        self._node, self._tree = node, tree
        self._links = {link.child: link for link in links}
        self._topic = node.resolve_topic_name(topics.TF)
        # A child's name follows the parent's, its zero byte, padding and a length.
        children = b"|".join(re.escape(child.encode()) for child in self._links)
        self._may_name_child = re.compile(rb"\w\0.{4,7}/?(?:%b)\0" % children, re.DOTALL).search
        self._own: deque[bytes] = deque(maxlen=topics.SENSOR_QOS.depth)
        self._suspects: deque[bytes] = deque(maxlen=MOST_SUSPECTS)
        self._parents: dict[str, str] = {}  # that rivals give to our children
        self._situation: tuple[int, bool] | None = None
        self._subscription: Subscription | None = None
        self._listen()

    def note_own(self, message: bytes) -> None:
        """rclpy does not say who sent a message, so ours are known by their bytes."""
        if self._subscription:
            self._own.appendleft(message)

    def problems(self, has_clock: bool) -> list[Problem]:
        situation = self._node.count_publishers(self._topic), has_clock
        if self._situation not in (None, situation):
            self._listen()
        elif self._subscription and time.monotonic() > self._deadline:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
            self._own.clear()
        self._situation = situation
        while self._suspects:
            for transform in read_transforms(self._suspects.pop()):
                if transform.child in self._links:
                    self._parents[transform.child] = transform.parent
        static = {c: self._tree.by_child[c].parent for c in self._links if c in self._tree.by_child}
        return [
            _rival_problem(self._links[child], parent)
            for child, parent in (static | self._parents).items()
        ]

    def _listen(self) -> None:
        self._deadline = time.monotonic() + LISTENING_TIME
        self._parents.clear()
        if not self._subscription:
            self._subscription = self._node.create_subscription(
                TFMessage, topics.TF, self._on_message, topics.SENSOR_QOS, raw=True
            )

    def _on_message(self, message: bytes) -> None:
        # The executor delivers what it had queued even after the subscription is destroyed.
        if self._subscription and self._may_name_child(message) and message not in self._own:
            self._suspects.append(message)


def _rival_problem(link: Link, parent: str) -> Problem:
    if parent == link.parent:
        text = f"another node also publishes {link.parent} -> {link.child}; stop it, or set "
    else:
        text = (
            f"another node publishes {parent} -> {link.child}, and a frame can have only one "
            f"parent; stop it, set {link.child_parameter}: {parent} if that is part of the robot, "
            "or set "
        )
    return Problem(f"rival_{link.switch}", f"{text}{link.switch}: false", ERROR)
