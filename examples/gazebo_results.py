"""Score, plot and save what `gazebo_course.py` has heard."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kf_fusion.config import Config
from kf_fusion.fusion import records
from kf_fusion.messages.geodesy import to_map
from kf_fusion.offline.comparison import Comparison, rms
from kf_fusion.offline.feed.excerpt import Stopwatch
from kf_fusion.offline.report import plots
from kf_fusion.ros.player import SECOND, Recording
from kf_fusion.sim import cdr, quaternions
from kf_fusion.sim.bag import write_messages
from kf_fusion.sim.bag_writer import TF_MESSAGE, TF_STATIC

IMU, WHEELS, FIX = "/imu/data", "/wheel/odom", "/gps/fix"
SENSORS = {IMU: cdr.IMU, WHEELS: cdr.ODOMETRY, FIX: cdr.FIX}
TRUTH, ESTIMATE = "/truth", "/odometry/global"

MOST_ERROR = 0.5  # of raw GPS's RMSE
LEAST_COVERAGE = 0.85  # of the time with the truth in the 95% ellipse
LEAST_COMPARED = 0.9  # of the true poses: a silent node must not pass
LEAST_DISTANCE = 50.0  # m: nor must a robot that never left
SLOWEST_OUTPUT = 5.0  # Hz; a node on a busy machine skips ticks


@dataclass
class Run:
    heard: dict[str, Recording]  # by topic
    config: Config
    start: int  # ns of simulated time
    outage: tuple[float, float]  # s from the start

    @cached_property
    def truth(self) -> np.ndarray:
        """Rows of t, x, y, z, qx, qy, qz, qw."""
        poses = (message.pose.pose for message in self.heard[TRUTH])
        pairs = ((pose.position, pose.orientation) for pose in poses)
        rows = [(p.x, p.y, p.z, q.x, q.y, q.z, q.w) for p, q in pairs]
        return np.column_stack([self.stamps(TRUTH) / SECOND, rows])

    @cached_property
    def errors(self) -> np.ndarray:
        """The node's errors at the truth's times, as `comparison.ERROR` records."""
        poses = [message.pose for message in self.heard[ESTIMATE]]
        estimates = np.zeros(len(poses), records.ESTIMATE)
        estimates["stamp"] = self.stamps(ESTIMATE)
        estimates["position"] = [(p.x, p.y, p.z) for p in (pose.pose.position for pose in poses)]
        estimates["pose_covariance"] = [pose.covariance.reshape(6, 6) for pose in poses]
        stopwatch = Stopwatch(lambda first: first - self.start)
        comparison = Comparison(self.truth[:, :4], SLOWEST_OUTPUT, stopwatch)
        comparison.write(estimates)
        return comparison.score(is_origin_guessed=False).errors

    @cached_property
    def fixes(self) -> np.ndarray:
        """Rows of east and north."""
        geodetic = [(fix.latitude, fix.longitude, fix.altitude) for fix in self.heard[FIX]]
        return to_map(geodetic, self.config.datum)[:, :2]

    @cached_property
    def fix_errors(self) -> np.ndarray:
        """Distances from the antenna's true place, so that its lever arm is not held against it."""
        lever = np.array(self.config.sensors["gps"].mount[:3])
        antenna = self.truth[:, 1:4] + quaternions.rotate(self.truth[:, 4:], lever)
        times = self.stamps(FIX) / SECOND
        places = [np.interp(times, self.truth[:, 0], antenna[:, axis]) for axis in (0, 1)]
        return np.hypot(*(self.fixes.T - places))

    def stamps(self, topic: str) -> np.ndarray:
        return np.array([self.heard[topic].stamp(index) for index in range(len(self.heard[topic]))])


def judge(run: Run) -> tuple[list[str], list[str]]:
    """A table of the errors, and the reasons why the run fails."""
    compared = len(run.errors) / len(run.truth)
    if compared < LEAST_COMPARED:
        return [], [
            f"the node gave a position for only {compared:.0%} of the drive; read node.log, or on "
            "a busy machine lower --speed"
        ]
    distances, seconds = np.hypot(*run.errors["offset"][:, :2].T), run.errors["seconds"]
    in_outage = distances[(run.outage[0] <= seconds) & (seconds < run.outage[1])]
    ratio, coverage = rms(distances) / rms(run.fix_errors), run.errors["is_inside"].mean()
    travelled = np.hypot(*np.diff(run.truth[:, 1:3], axis=0).T).sum()

    lines = [f"{f'Horizontal error over {travelled:.0f} m':<32}{'RMSE':>8}{'largest':>10}"]
    for name, errors in (
        ("raw GPS", run.fix_errors),
        ("kf_fusion", distances),
        ("kf_fusion, in the outage", in_outage),
    ):
        lines.append(f"{name:<32}{rms(errors):6.2f} m{errors.max(initial=0):8.2f} m")
    lines += [
        f"\nThe node's error is {ratio:.2f} of raw GPS's (at most {MOST_ERROR:.2f} passes).",
        f"Its 95% ellipse holds the truth {coverage:.1%} of the time "
        f"(at least {LEAST_COVERAGE:.0%} passes).",
    ]
    checks = {
        f"the robot drove only {travelled:.0f} m; read gazebo.log": travelled >= LEAST_DISTANCE,
        "the node does not halve raw GPS's error": ratio <= MOST_ERROR,
        "the node's ellipse holds the truth too seldom": coverage >= LEAST_COVERAGE,
    }
    return lines, [failure for failure, is_met in checks.items() if not is_met]


def save(run: Run, folder: Path) -> None:
    """Write bag/, truth.tum and plot.png. The bag holds what the node heard, and its answer."""
    types = SENSORS | {ESTIMATE: cdr.ODOMETRY}
    messages = [
        (topic, int(stamp), data)
        for topic in types
        for stamp, data in zip(run.stamps(topic), run.heard[topic].raw, strict=True)
    ]
    messages.sort(key=lambda message: message[1])
    # With the mounts in it, the bag needs no config.
    mounts = [
        (run.config.base_frame, run.heard[f"/{sensor.topic}"][0].header.frame_id, sensor.mount)
        for sensor in run.config.sensors.values()
        if sensor.mount
    ]
    first = messages[0][1]
    messages.insert(0, (TF_STATIC, first, cdr.serialise_transforms(first, mounts)))
    write_messages(messages, types | {TF_STATIC: TF_MESSAGE}, folder / "bag")
    np.savetxt(folder / "truth.tum", run.truth, fmt="%.6f")
    with plots.styled():
        _plot(run).savefig(folder / "plot.png", dpi=90)


def _plot(run: Run) -> Figure:
    figure, errors = Figure(figsize=(10, 3.8), layout="constrained"), run.errors
    track, course = figure.subplots(1, 2, width_ratios=(2, 3))
    dots = {"color": plots.FIX, "marker": ".", "markersize": 3, "linestyle": "", "label": "raw GPS"}
    track.plot(*run.fixes.T, **dots)
    track.plot(*(errors["truth"] + errors["offset"][:, :2]).T, color=plots.ESTIMATE)
    (truth,) = track.plot(*run.truth[:, 1:3].T, "--", color=plots.INK, lw=0.8, label="truth")
    track.annotate("start", run.truth[0, 1:3], xytext=(18, -3), textcoords="offset points")
    track.set(xlabel="east (m)", ylabel="north (m)")
    track.axis("equal")

    seconds, distances = errors["seconds"], np.hypot(*errors["offset"][:, :2].T)
    course.plot((run.stamps(FIX) - run.start) / SECOND, run.fix_errors, **dots)
    course.plot(seconds, distances, color=plots.ESTIMATE, label="kf_fusion")
    course.plot(
        seconds, errors["radius"], color=plots.INK, alpha=0.5, label="95% ellipse, long half-axis"
    )
    course.axvspan(*run.outage, color=plots.UNUSABLE, alpha=0.15, lw=0, label="no GPS")
    course.set(xlabel="time (s)", ylabel="horizontal error (m)", ylim=(0, None))
    handles = [truth, *course.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside upper center", ncols=5, frameon=False)
    return figure
