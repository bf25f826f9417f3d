"""The tf messages that we read, and the tree of static transforms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from transforms3d.affines import compose
from transforms3d.euler import euler2mat
from transforms3d.quaternions import mat2quat, quat2mat

from kf_fusion.fusion.layouts import Prefix
from kf_fusion.kalman.arrays import Array
from kf_fusion.messages import cdr

MOST_FRAMES = 10_000
FARTHEST = 1e8  # m


class Transform(NamedTuple):
    stamp: int
    parent: str
    child: str
    matrix: Array  # 4x4, from the child's frame to the parent's


def frame_name(frame_id: str) -> str:
    """ROS 1 frames may lead with a slash."""
    return frame_id.lstrip("/")


def pose_matrix(position: ArrayLike, quaternion: ArrayLike) -> Array:
    """The 4x4 matrix of a position and an x, y, z, w quaternion."""
    return compose(position, quat2mat(np.roll(quaternion, 1)), np.ones(3))


def mount_matrix(mount: tuple[float, ...]) -> Array:
    """The 4x4 matrix of x, y, z, roll, pitch, yaw."""
    return compose(mount[:3], euler2mat(*mount[3:]), np.ones(3))


def split_matrix(matrix: Array) -> tuple[Array, Array]:
    """The position and x, y, z, w quaternion of a 4x4 matrix."""
    return matrix[:3, 3], np.roll(mat2quat(matrix[:3, :3]), -1)


def read_transforms(message: bytes) -> Iterator[Transform]:
    """The sound transforms of a tf2_msgs/TFMessage, up to where it is malformed."""
    data = np.frombuffer(message, np.uint8)
    at = cdr.PREAMBLE + 4
    for _ in range(cdr.read_uint32(data, cdr.PREAMBLE)):
        header = cdr.read_header(data, at, Prefix.CHILD_FRAME, 7)
        if header.end > len(data):
            return
        values, at = cdr.floats_of(data, header, 7), header.end
        if (np.abs(values) < FARTHEST).all() and np.linalg.norm(values[3:]) > 0.1:
            parent = frame_name(cdr.read_string(data, header.frame_at))
            child = frame_name(cdr.read_string(data, header.child_at))
            yield Transform(int(header.stamp), parent, child, pose_matrix(values[:3], values[3:]))


class StaticTree:
    """What /tf_static has said so far."""

    def __init__(self) -> None:
        self.by_child: dict[str, Transform] = {}

    def add(self, message: bytes) -> None:
        for transform in read_transforms(message):
            if transform.child in self.by_child or len(self.by_child) < MOST_FRAMES:
                self.by_child[transform.child] = transform

    def frames(self) -> set[str]:
        return {name for link in self.by_child.values() for name in (link.parent, link.child)}

    def lookup(self, base: str, frame: str) -> Array | None:
        """The pose of a frame in the base frame, if a chain joins them."""
        above_base = self._ancestors(base)
        for ancestor, matrix in self._ancestors(frame).items():
            if ancestor in above_base:
                return np.linalg.inv(above_base[ancestor]) @ matrix
        return None

    def _ancestors(self, frame: str) -> dict[str, Array]:
        """The frame's pose in itself and in each frame above it."""
        poses = {frame: np.eye(4)}
        while (link := self.by_child.get(frame)) and link.parent not in poses:
            poses[link.parent] = link.matrix @ poses[frame]
            frame = link.parent
        return poses
