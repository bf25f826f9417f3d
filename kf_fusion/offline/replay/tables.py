"""Write estimates as `estimates.csv` and `trajectory.tum`."""

from pathlib import Path

import numpy as np
import orjson

from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Array, Records

POSE_COLUMNS = ("t", "x", "y", "z", "qx", "qy", "qz", "qw")
MORE_COLUMNS = (
    *("cov_xx", "cov_xy", "cov_yy", "cov_zz", "yaw", "cov_yaw"),
    *("odom_x", "odom_y", "odom_yaw", "vx", "vy", "yaw_rate"),
)


def yaw_of(quaternions: Array) -> Array:
    x, y, z, w = quaternions.T
    return np.arctan2(2 * (x * y + z * w), 1 - 2 * (y * y + z * z))


class Tables:
    def __init__(self, folder: Path) -> None:
        self.csv = (folder / "estimates.csv").open("wb")
        self.tum = (folder / "trajectory.tum").open("wb")
        self.csv.write(",".join(POSE_COLUMNS + MORE_COLUMNS).encode() + b"\n")

    def write(self, estimates: Records) -> None:
        covariance = estimates["pose_covariance"]
        seconds, nanoseconds = (part.tolist() for part in np.divmod(estimates["stamp"], SECOND))
        pose = _rows(estimates["position"].round(5), estimates["orientation"].round(8))
        poses = [b"%d.%09d,%b" % row for row in zip(seconds, nanoseconds, pose, strict=True)]
        spreads = _rows(
            covariance[:, (0, 0, 1, 2), (0, 1, 1, 2)],
            yaw_of(estimates["orientation"]),
            covariance[:, 5, 5],
            dtype=np.float32,  # for seven digits
        )
        odometry = _rows(
            estimates["odom_position"][:, :2].round(5),
            yaw_of(estimates["odom_orientation"]).round(6),
            estimates["twist"][:, (0, 1, 5)].round(6),
        )
        self.tum.write(b"\n".join(poses).replace(b",", b" ") + b"\n")
        self.csv.write(b"\n".join(map(b",".join, zip(poses, spreads, odometry, strict=True))))
        self.csv.write(b"\n")

    def close(self) -> None:
        self.csv.close()
        self.tum.close()


def _rows(*columns: Array, dtype: type = np.float64) -> list[bytes]:
    """Numbers between commas. orjson prints them several times as fast as Python does."""
    table: Array = np.ascontiguousarray(np.column_stack(columns), dtype)
    return orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].split(b"],[")
