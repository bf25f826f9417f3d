"""Rotations on whole arrays: quaternions are (..., 4) in ROS's xyzw order, vectors (..., 3)."""

import numpy as np
from numpy.typing import ArrayLike


def from_euler(roll: ArrayLike, pitch: ArrayLike, yaw: ArrayLike) -> np.ndarray:
    """Roll, then pitch, then yaw about fixed axes, in rad."""
    halves = [0.5 * np.asarray(angle) for angle in (roll, pitch, yaw)]
    cr, cp, cy = (np.cos(half) for half in halves)
    sr, sp, sy = (np.sin(half) for half in halves)
    return np.stack(
        [
            sr * cp * cy - cr * sp * sy,
            cr * sp * cy + sr * cp * sy,
            cr * cp * sy - sr * sp * cy,
            cr * cp * cy + sr * sp * sy,
        ],
        axis=-1,
    )


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    ax, ay, az, aw = np.moveaxis(left, -1, 0)
    bx, by, bz, bw = np.moveaxis(right, -1, 0)
    return np.stack(
        [
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by - ax * bz + ay * bw + az * bx,
            aw * bz + ax * by - ay * bx + az * bw,
            aw * bw - ax * bx - ay * by - az * bz,
        ],
        axis=-1,
    )


def inverse(quaternion: np.ndarray) -> np.ndarray:
    return quaternion * np.array([-1.0, -1.0, -1.0, 1.0])


def rotate(quaternion: np.ndarray, vector: np.ndarray) -> np.ndarray:
    axis = quaternion[..., :3]
    twice_cross = 2.0 * np.cross(axis, vector)
    return vector + quaternion[..., 3:] * twice_cross + np.cross(axis, twice_cross)


def yaw_of(quaternion: np.ndarray) -> np.ndarray:
    x, y, z, w = np.moveaxis(quaternion, -1, 0)
    return np.arctan2(2.0 * (w * z + x * y), 1.0 - 2.0 * (y * y + z * z))
