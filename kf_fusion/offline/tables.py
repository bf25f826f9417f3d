"""Write estimates as `estimates.csv` and `trajectory.tum`."""

from pathlib import Path

import numpy as np

from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Array, Records

POSE_COLUMNS = ("t", "x", "y", "z", "qx", "qy", "qz", "qw")
MORE_COLUMNS = (
    *("cov_xx", "cov_xy", "cov_yy", "cov_zz", "yaw", "cov_yaw"),
    *("odom_x", "odom_y", "odom_yaw", "vx", "vy", "yaw_rate"),
)
POSE_FORMAT = "%d.%09d %.5f %.5f %.5f %.8f %.8f %.8f %.8f\n"
MORE_FORMAT = ",%.8g,%.8g,%.8g,%.6g,%.6f,%.6g,%.5f,%.5f,%.6f,%.5f,%.5f,%.6f\n"


def yaw_of(quaternions: Array) -> Array:
    x, y, z, w = quaternions.T
    return np.arctan2(2 * (x * y + z * w), 1 - 2 * (y * y + z * z))


class Tables:
    def __init__(self, folder: Path) -> None:
        self.csv = (folder / "estimates.csv").open("w")
        self.tum = (folder / "trajectory.tum").open("w")
        self.csv.write(",".join(POSE_COLUMNS + MORE_COLUMNS) + "\n")

    def write(self, estimates: Records) -> None:
        stamps, covariance = np.divmod(estimates["stamp"], SECOND), estimates["pose_covariance"]
        poses = _lines(POSE_FORMAT, *stamps, estimates["position"], estimates["orientation"])
        more = _lines(
            MORE_FORMAT,
            covariance[:, (0, 0, 1, 2), (0, 1, 1, 2)],
            yaw_of(estimates["orientation"]),
            covariance[:, 5, 5],
            estimates["odom_position"][:, :2],
            yaw_of(estimates["odom_orientation"]),
            estimates["twist"][:, (0, 1, 5)],
        )
        self.tum.write(poses)
        rows = zip(poses.replace(" ", ",").splitlines(), more.splitlines(True), strict=True)
        self.csv.writelines(pose + rest for pose, rest in rows)

    def close(self) -> None:
        self.csv.close()
        self.tum.close()


def _lines(line_format: str, *columns: Array) -> str:
    table = np.column_stack(columns)
    return (line_format * len(table)) % tuple(table.ravel().tolist())
