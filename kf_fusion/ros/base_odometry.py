"""`map -> odom` for a base that publishes its own `odom -> base_link`."""

import bisect
import re
from collections import deque
from operator import itemgetter

from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from kf_fusion.fusion.output import Pose, odom_in_map
from kf_fusion.fusion.records import NEVER, SECOND
from kf_fusion.kalman.arrays import Record
from kf_fusion.messages.health import ERROR, Problem
from kf_fusion.messages.poses import interpolate, map_pose
from kf_fusion.messages.transforms import StaticTree, Transform, read_transforms, split_matrix
from kf_fusion.ros import topics

LONGEST_DELAY = 2 * SECOND  # of the base's transform
MOST_WAITING = 256  # transforms that are dated ahead of the estimate


class BaseOdometry:
    def __init__(self, node: Node, tree: StaticTree, odom: str, base: str) -> None:
        self._tree, self._odom, self._base = tree, odom, base
        # A parent's name is followed by padding, a length and the child's name.
        pattern = re.escape(odom.encode()) + rb"\0.{4,7}[\w/]+\0"
        self._may_name_odom = re.compile(pattern, re.DOTALL).search
        self._messages: deque[bytes] = deque(maxlen=MOST_WAITING)
        self._waiting: deque[Transform] = deque(maxlen=MOST_WAITING)
        self._map_poses: deque[tuple[int, Pose]] = deque()
        self.restart()
        node.create_subscription(
            TFMessage, topics.TF, self._on_message, topics.SENSOR_QOS, raw=True
        )

    def restart(self) -> None:
        self._messages.clear()
        self._waiting.clear()
        self._map_poses.clear()
        self._first_estimate = self._last_used = NEVER

    def correct(self, estimate: Record) -> tuple[int, Pose] | None:
        """The stamp of the base's newest transform, and `map -> odom` then; None if none is new."""
        now, poses = int(estimate["stamp"]), self._map_poses
        if not poses:
            self._first_estimate = now
        poses.append((now, map_pose(estimate)))
        while len(poses) > 2 and poses[1][0] < now - LONGEST_DELAY:
            poses.popleft()
        for transform in self._due_transforms(now):
            if transform.stamp <= max(self._last_used, poses[0][0]):
                break
            base_in_child = self._tree.lookup(transform.child, self._base)
            if base_in_child is not None:
                position, orientation = split_matrix(transform.matrix @ base_in_child)
                base_in_odom = Pose(position.tolist(), orientation.tolist())
                self._last_used = stamp = transform.stamp
                return stamp, odom_in_map(self._map_pose_at(stamp), base_in_odom)
        return None

    def problems(self) -> list[Problem]:
        now = self._map_poses[-1][0] if self._map_poses else NEVER
        if now - max(self._last_used, self._first_estimate) <= LONGEST_DELAY:
            return []
        text = (
            f"publish_odom_tf is false, but no current {self._odom} -> {self._base} comes on /tf, "
            "so the map transform is not sent; check the base's frames and clock, or set "
            "publish_odom_tf: true"
        )
        return [Problem("no_base_odometry", text, ERROR)]

    def _on_message(self, message: bytes) -> None:
        if self._may_name_odom(message):
            self._messages.append(message)

    def _due_transforms(self, now: int) -> list[Transform]:
        """Those that the estimates have caught up with, newest first."""
        transforms = list(self._waiting)
        for message in self._messages:
            transforms += [t for t in read_transforms(message) if t.parent == self._odom]
        self._messages.clear()
        self._waiting.clear()
        self._waiting.extend(t for t in transforms if now < t.stamp < now + LONGEST_DELAY)
        return sorted((t for t in transforms if t.stamp <= now), key=lambda t: -t.stamp)

    def _map_pose_at(self, stamp: int) -> Pose:
        after = bisect.bisect_left(self._map_poses, stamp, key=itemgetter(0))
        (start, first), (end, second) = self._map_poses[after - 1], self._map_poses[after]
        return interpolate(first, second, (stamp - start) / (end - start))
