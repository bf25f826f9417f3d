"""The estimator on real robots, with nothing tuned."""

import json
import subprocess
import sys

import numpy as np
import pytest
from recordings import SHARED, needs_recordings

from kf_fusion.config import from_parameters
from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.offline.bags.bag import Bag
from kf_fusion.offline.feed.playback import play
from kf_fusion.offline.feed.recording import Recording

pytestmark = needs_recordings

HUSKY = {"imu": "/imu/data", "odometry": "/husky_velocity_controller/odom", "gps": "/fix"}
HUSKY_MOUNT = [0, -0.3, 0.52, np.pi / 2, 0, -np.pi / 2]
JACKAL = {"imu": "/imu/data", "odometry": "/jackal_velocity_controller/odom"}
UNITA = {"imu": "/imu/data", "gps": "/fix"}
WVU = {"imu": "/imu/data", "odometry": "/wheel/odom", "gps": "/gps/fix"}


def load(path, topics, mount=None, settings=None):
    """A pipeline, and the recording's measurements."""
    parameters = {f"sensors.{kind}.type": kind for kind in topics}
    parameters |= {f"sensors.{kind}.topic": topic for kind, topic in topics.items()}
    parameters |= {"sensors.imu.mount": mount} if mount else {}
    parameters |= settings or {}
    with Bag(SHARED / "bags" / path) as bag:
        recording = Recording(bag, from_parameters(parameters))
        pipeline = recording.pipeline()
        records = [pipeline.decode(*chunk[:3]) for chunk in recording.chunks()]
        estimates, outcomes = zip(*play(recording.pipeline(), recording.chunks()), strict=True)
    joined = [
        np.concatenate(parts, dtype=parts[0].dtype) for parts in (records, estimates, outcomes)
    ]
    return pipeline.estimator, *joined


def channel(estimator, part):
    return [c.part.name for c in estimator.plan.channels].index(part)


def test_the_drives_score_within_the_limits_in_the_docs():
    command = f"{sys.executable} -c 'import kf_fusion.cli as c; raise SystemExit(c.main())'"
    scorer = [sys.executable, SHARED / "tools" / "score_drives.py", "--command", command]
    score = json.loads(subprocess.check_output(scorer, text=True).splitlines()[-1])
    assert score["rmse_ratio"] <= 0.8
    assert score["outage_ratio"] <= 0.3
    assert score["worst_rmse_ratio"] <= 1.1
    assert score["coverage"] >= 0.85
    assert score["sigma_over_rmse"] <= 2.5


@pytest.mark.parametrize(
    ("path", "topics", "mount", "blind_limit"),
    [
        ("rl_test1_husky/test1.bag", HUSKY, HUSKY_MOUNT, 6.0),
        ("unita_ros2_db3/bag", UNITA, [0, 0, 0, np.pi, 0, 0], 10.0),
        ("wvu_pathfinder_notruth/bag", WVU, None, 3.0),
    ],
)
def test_the_track_follows_the_fixes_and_bridges_30_s_without_them(
    path, topics, mount, blind_limit
):
    estimator, records, estimates, _ = load(path, topics, mount)
    fixes = records[records["channel"] == channel(estimator, "position")]
    at_fixes = estimates[np.searchsorted(estimates["stamp"][:-1], fixes["stamp"])]
    assert np.median(np.hypot(*(at_fixes["position"] - fixes["value"][:, :3])[:, :2].T)) < 2.0

    is_gps = np.isin(records["channel"], [channel(estimator, p) for p in ("position", "height")])
    misses = []
    for cut in range(
        fixes["stamp"][0] + 50 * SECOND, fixes["stamp"][-1] - 30 * SECOND, 20 * SECOND
    ):
        fix = fixes[np.searchsorted(fixes["stamp"], cut + 30 * SECOND)]
        kept = ~(is_gps & (records["stamp"] > cut)) & (records["arrival"] <= fix["stamp"])
        estimator.restart()
        (end,), _ = estimator.process(records[kept], [fix["stamp"]])
        misses.append(np.hypot(*(end["position"][:2] - fix["value"][:2])))
    rms = np.sqrt(np.mean(np.square(misses)))
    print(f"{path}: {rms:.1f} m RMS over {len(misses)} gaps")
    assert rms < blind_limit


def test_a_skid_steer_s_jolts_are_not_taken_for_wheel_slip():
    estimator, _, estimates, outcomes = load("rl_test2_jackal/test2.bag", JACKAL)
    speeds = outcomes[outcomes["channel"] == channel(estimator, "velocity")]
    assert np.mean(speeds["verdict"] >= Verdict.RESET) < 0.01
    assert estimates["twist"][:, 0].min() > -0.3  # it never reverses
    assert np.linalg.norm(estimates["position"][-1]) < 6.0  # a loop of some 85 m


def test_an_imu_that_is_upside_down_and_not_declared_so_is_left_out():
    estimator, records, estimates, outcomes = load("unita_ros2_db3/bag", UNITA, [0.0] * 6)
    accelerations = outcomes[outcomes["channel"] == channel(estimator, "acceleration")]
    assert np.all(accelerations["verdict"] == Verdict.IMPLAUSIBLE)
    assert np.abs(estimates["position"]).max() < np.abs(records["value"][:, :2]).max() + 2


def test_the_husky_ends_where_robot_localization_does_when_given_its_inputs():
    topics = {"imu": "/imu/data", "heading": "/imu/data", "odometry": HUSKY["odometry"]}
    settings = {
        "sensors.imu.fuse": ["tilt"],
        "sensors.heading.mount": HUSKY_MOUNT,
        "sensors.odometry.fuse": ["velocity"],
    }
    _, _, estimates, _ = load("rl_test1_husky/test1.bag", topics, HUSKY_MOUNT, settings)
    assert np.linalg.norm(estimates["position"][-1] - (-40.0454, -76.9988, -2.6974)) < 1.0452


def test_the_jackal_ends_where_robot_localization_does_when_given_its_inputs():
    settings = {"sensors.imu.fuse": ["tilt", "angular_velocity"]}
    topics = JACKAL | {"heading": "/imu/data"}
    _, _, estimates, _ = load("rl_test2_jackal/test2.bag", topics, settings=settings)
    assert np.linalg.norm(estimates["position"][-1] - (1.0206, 3.4292, 0.7419)) < 0.1383
