"""Excerpts, the output bag, and the formats that other tools read."""

import numpy as np
import pymap3d
import pytest
from offline.bags import ROS2, rows_of, short_drive
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from kf_fusion.offline.replay.output_bag import TOPICS

ROWS = rows_of(short_drive(8.0))


def seconds(row):
    return (row[2] - ROWS[1][2]) / 1e9


def test_an_excerpt_is_the_bag_without_the_rest_but_with_its_mounts(replay):
    spans = ("--withhold", "gps", 3, 4, "--withhold", "wheels", 3.5, 5)
    kept = [
        row
        for row in ROWS
        if 2 <= seconds(row) < 6
        and not (row[0] == "/gps/fix" and 3 <= seconds(row) < 4)
        and not (row[0] == "/wheel/odom" and 3.5 <= seconds(row) < 5)
    ]
    result = replay(ROWS, "--start", 2, "--end", 6, *spans)
    assert result.lines == replay([ROWS[0], *kept]).lines
    assert "no static transform" not in result.summary


def test_a_span_past_the_end_is_named(replay):
    assert "gps was not withheld" in replay(ROWS, "--withhold", "gps", 60, 70).summary


@pytest.fixture
def written(replay):
    result = replay(ROWS, "--end", 3, "--write-bag")
    with AnyReader([result.folder / "bag"]) as reader:  # by the definitions in the file
        rows = [(c, raw, reader.deserialize(raw, c.msgtype)) for c, _, raw in reader.messages()]
    return result.table, rows


def test_the_bag_holds_the_table(written):
    table, rows = written
    of = {name: [m for c, _, m in rows if c.topic == name] for name in [*TOPICS, "/tf_static"]}
    for topic, column in (
        ("/odometry/global", "x"),
        ("/pose", "x"),
        ("/odometry/filtered", "odom_x"),
    ):
        assert [m.pose.pose.position.x for m in of[topic]] == pytest.approx(table[column], abs=1e-5)
    assert len(of["/gps/filtered"]) == (table["cov_xx"] < 1e6).sum()
    geodetic = np.array([(m.latitude, m.longitude, m.altitude) for m in of["/gps/filtered"]])
    east, north, _ = pymap3d.geodetic2enu(*geodetic.T, *geodetic[0])
    placed = table[table["cov_xx"] < 1e6]
    assert east == pytest.approx(placed["x"] - placed["x"][0], abs=1e-4)
    assert north == pytest.approx(placed["y"] - placed["y"][0], abs=1e-4)
    assert "imu_link" in [link.child_frame_id for link in of["/tf_static"][0].transforms]
    place = np.zeros(3)
    for link in of["/tf"][-1].transforms:  # from the base up to the map
        q, t = link.transform.rotation, link.transform.translation
        place = Rotation.from_quat([q.x, q.y, q.z, q.w]).apply(place) + np.array([t.x, t.y, t.z])
    assert place == pytest.approx(table[["x", "y", "z"]][-1].tolist(), abs=1e-4)


def test_ros_reads_the_bag_as_the_nodes_topics(written):
    serialization = pytest.importorskip("rclpy.serialization")
    from kf_fusion.ros import topics

    assert set(TOPICS) == {"/" + name.lstrip("/") for name in topics.OUTPUTS} - {"/diagnostics"}
    for connection, raw, _ in {row[0].topic: row for row in written[1]}.values():
        message = serialization.deserialize_message(raw, topics.message_class(connection.msgtype))
        again = ROS2.deserialize_cdr(serialization.serialize_message(message), connection.msgtype)
        assert bytes(ROS2.serialize_cdr(again, connection.msgtype)) == raw


def test_smoothed_rows_go_to_every_output(replay):
    causal, smoothed = replay(ROWS), replay(ROWS, "--smooth", "--write-bag")
    assert smoothed.table["cov_xx"][50] < causal.table["cov_xx"][50]
    assert smoothed.summary.split("base frame")[0] == causal.summary.split("base frame")[0]
    assert {file.name for file in smoothed.folder.iterdir()} == {
        "bag",
        "estimates.csv",
        "trajectory.tum",
    }
