import dataclasses
from pathlib import Path

import numpy as np
import pytest
from offline.bags import CONFIG, IMU, SENSORS, rows_of, short_drive, write
from recordings import SHARED, needs_recordings

from kf_fusion import cli
from kf_fusion.fusion.records import SECOND
from kf_fusion.offline.feed import recording
from kf_fusion.sim.sensors import Gps, Wheels

ROOT = Path(__file__).parents[2]
RECORDINGS = SHARED / "bags"


def in_namespace(namespace, rows):
    return [(namespace + topic, *rest) for topic, *rest in rows]


def test_rows_start_at_the_first_measurement_and_say_unknown_until_a_fix(replay):
    drive = short_drive()
    drive.streams["/gps/fix"].keep(drive.streams["/gps/fix"].seconds >= 4.0)
    result = replay(rows_of(drive))
    table = result.table
    seconds = table["t"] - drive.epoch / SECOND
    np.testing.assert_allclose(seconds, np.arange(len(table)) / 50, atol=1e-6)
    assert seconds[-1] > 9.95
    assert np.isfinite(table.tolist()).all()
    assert table["cov_xx"][seconds < 4.107].min() >= 1e6
    assert table["cov_xx"][seconds > 4.107].max() < 100
    poses = table[["t", "x", "y", "z", "qx", "qy", "qz", "qw"]].tolist()
    np.testing.assert_array_equal(np.loadtxt(result.folder / "trajectory.tum"), poses)


def test_every_column_is_documented(replay):
    page = (ROOT / "docs/replay.md").read_text(encoding="utf-8")
    columns = replay(rows_of(short_drive(1.0))).table.dtype.names
    assert [name for name in columns if f"`{name}`" not in page] == []


@pytest.mark.parametrize("pace", [1.0, 0.4])
def test_cutting_the_bag_short_leaves_earlier_rows_unchanged(replay, pace):
    drive = short_drive()
    drive.streams["/gps/fix"].fields["status"][:20] = -1  # one cut comes before the datum
    rows = [
        (topic, kind, drive.epoch + round((received - drive.epoch) / pace), data)
        for topic, kind, received, data in rows_of(drive)
    ]
    whole = replay(rows).lines
    for count in (200, 401, 602):
        part = replay(rows[:count]).lines[:-1]  # the last tick follows the last message
        assert len(part) > 100
        assert part == whole[: len(part)]


def test_estimates_do_not_depend_on_how_much_is_read_at_once(replay, monkeypatch):
    rows = rows_of(short_drive())
    whole = replay(rows).lines
    monkeypatch.setattr(recording, "CHUNK", 7)
    assert replay(rows).lines == whole


@pytest.mark.parametrize("datum", [("-33.9", "-70.6", "-12"), ("-3.39e1", "-70.6", "-12.")])
def test_a_negative_datum(replay, datum):
    drive = short_drive(datum=(-33.9, -70.6, -12.0))
    result = replay(rows_of(drive), "--datum", *datum)
    assert "datum: -33.90000000 -70.60000000 -12.000" in result.summary
    assert result.error(drive) < 1.5
    assert "from the datum" not in result.summary


@pytest.mark.parametrize("datum", [(33.9, -70.6, 0), (-70.6, -33.9, 0)])
def test_a_datum_with_a_lost_sign_or_in_the_wrong_order_is_named(replay, datum):
    summary = replay(
        rows_of(short_drive(3.0, datum=(-33.9, -70.6, 0.0))), "--datum", *datum
    ).summary
    assert "WARNING: the robot is over 1000 km from the datum" in summary


def test_sensors_are_found_by_type_and_the_outputs_of_a_fuser_are_passed_over(replay):
    outputs = (Wheels(topic="/odometry/filtered"), Gps(topic="/gps/filtered"))
    result = replay(rows_of(short_drive(3.0, SENSORS + outputs)))
    for line in ("imu on /imu/data", "wheels on /wheel/odom", "gps on /gps/fix"):
        assert line in result.summary
    assert result.lines == replay(rows_of(short_drive(3.0)), config=CONFIG).lines


def test_an_ambiguous_bag_lists_the_options(tmp_path, replay, refusal):
    bag = write(tmp_path / "bag", rows_of(short_drive(1.0, (*SENSORS, Gps(topic="/rtk")))))
    assert "gps could be /gps/fix or /rtk" in refusal("replay", bag)
    assert "gps on /rtk" in replay(bag, config=CONFIG.replace("gps/fix", "rtk")).summary


@pytest.mark.parametrize("config", [None, CONFIG])
def test_namespaced_topics(replay, config):
    rows = rows_of(short_drive(3.0))
    assert replay(in_namespace("/robot", rows), config=config).lines == replay(rows).lines


def test_of_two_robots_one_must_be_named_and_keeps_its_own_mounts(tmp_path, replay, refusal):
    ours = rows_of(short_drive(3.0))
    theirs = rows_of(short_drive(3.0, (dataclasses.replace(IMU, mount=(0, 0, 0, 3, 0, 0)),)))
    both = sorted(in_namespace("/a", ours) + in_namespace("/b", theirs), key=lambda row: row[2])
    bag = write(tmp_path / "both", both)
    assert "/a/imu/data or /b/imu/data" in refusal(
        "replay", bag, "--config", ROOT / "config/default.yaml"
    )
    assert replay(bag, config=CONFIG.replace("topic: ", "topic: /a/")).lines == replay(ours).lines


def test_the_base_frame_is_the_odometrys_where_there_is_no_base_link(replay):
    drive = short_drive(3.0)
    expected = replay(rows_of(drive)).lines
    drive.streams["/wheel/odom"].frame = "chassis"
    drive.transforms = [("chassis", *rest) for _, *rest in drive.transforms]
    result = replay(rows_of(drive))
    assert "base frame: chassis" in result.summary
    assert result.lines == expected


def test_a_second_imu_on_one_topic_is_left_out_with_a_warning(replay):
    second = dataclasses.replace(IMU, topic="/b", frame="b", mount=(0, 0, 0, 3, 0, 0), delay=1e-3)
    drive = short_drive(3.0, (*SENSORS, second))
    drive.streams["/b"].stamps += 1000
    result = replay([("/imu/data" if t == "/b" else t, *rest) for t, *rest in rows_of(drive)])
    assert "WARNING: /imu/data has messages in the frames 'imu_link' and 'b'" in result.summary
    alone = replay(rows_of(short_drive(3.0))).lines
    assert result.lines[: len(alone)] == alone


def test_malformed_messages_are_counted_and_skipped(replay):
    rows = rows_of(short_drive(3.0))
    expected = replay(rows).lines
    for at, data in ((150, b""), (100, b"\xff" * 400), (50, rows[1][3][:40]), (1, b"\0\1")):
        rows.insert(at, (*rows[1][:2], rows[at][2], data))
    result = replay(rows)
    assert "4 malformed" in result.summary
    assert result.lines == expected


def test_simulate_is_seeded_and_its_bag_replays(tmp_path, replay):
    def simulate(name, seed):
        folder = tmp_path / name
        assert (
            cli.main(["simulate", "--output", str(folder), "--duration", "20", "--seed", seed]) == 0
        )
        return {f.name: f.read_bytes() for f in folder.rglob("*") if f.is_file()}

    assert simulate("a", "1") == simulate("b", "1") != simulate("c", "2")
    last = replay(tmp_path / "a/bag", "--datum", 48.2, 11.6, 500).table[-1]
    truth = np.loadtxt(tmp_path / "a/truth.tum")[-1]
    assert np.hypot(last["x"] - truth[1], last["y"] - truth[2]) < 1.0


@needs_recordings
class TestRecordings:
    def test_an_imu_without_a_transform_is_named_with_the_remedy(self, replay):
        summary = replay(RECORDINGS / "rl_test1_husky").summary
        assert "'imu_link', so it is not fused; publish one, or set sensors.imu.mount" in summary

    def test_a_bag_without_gps_starts_at_the_origin(self, replay):
        table = replay(RECORDINGS / "rl_test2_jackal/test2.bag").table
        assert abs(table["x"][0]) + abs(table["y"][0]) < 1e-3
        assert len(table) == pytest.approx(61.2 * 50, abs=5)

    def test_doubled_topics_are_listed(self, refusal):
        line = refusal("replay", RECORDINGS / "unita_ros2_db3/bag")
        assert "gps could be /fix or /gps/fix; imu could be /imu/data or /imure/data" in line
