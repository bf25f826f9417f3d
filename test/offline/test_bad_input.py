"""Each refusal is one line and exit 2, and leaves every file as it was."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from offline.bags import CONFIG, rows_of, short_drive, write, write_ros1

from kf_fusion import cli
from kf_fusion.errors import InputError
from kf_fusion.offline.bags.bag import Bag
from kf_fusion.offline.replay.tables import Tables

ROWS = rows_of(short_drive(2.0))
COMMAND = [sys.executable, "-c", "from kf_fusion import cli; raise SystemExit(cli.main())"]


@pytest.fixture
def bag(tmp_path):
    return write(tmp_path / "bag", ROWS)


@pytest.mark.parametrize("name", ["missing", "missing.mcap", "two\nlines"])
def test_a_missing_bag(tmp_path, refusal, name):
    assert "there is no bag at" in refusal("replay", tmp_path / name)


def test_what_is_not_a_bag(tmp_path, refusal, bag):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("notes")
    assert "is not a bag" in refusal("replay", tmp_path / "empty")
    assert "is not a bag" in refusal("replay", tmp_path / "notes.txt")
    assert f"did you mean {bag}?" in refusal("replay", tmp_path)


def test_several_recordings_in_a_folder(tmp_path, refusal):
    for time in ("10-00-00", "11-00-00"):
        write_ros1(tmp_path / f"2024-05-01-{time}.bag", ROWS)
    assert "several recordings" in refusal("replay", tmp_path)


@pytest.mark.parametrize("kept", [0, 200])
@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3", "ROS1"])
def test_a_file_that_is_cut_before_its_first_message(tmp_path, refusal, storage, kept):
    if storage == "ROS1":
        file = write_ros1(tmp_path / "drive.bag", ROWS)
    else:
        file = next(write(tmp_path / "drive", ROWS, storage).glob("drive*"))
    os.truncate(file, kept)
    for path in (file, file.parent):
        assert "cannot read the bag" in refusal("replay", path)


def test_damage_inside_a_compressed_file(tmp_path, refusal):
    file = next(write(tmp_path / "drive", ROWS, compression="STORAGE").glob("*.mcap"))
    data = file.read_bytes()
    start = data.index(b"\x28\xb5\x2f\xfd")  # the first zstd frame
    file.write_bytes(data[: start + 4] + bytes(200) + data[start + 204 :])
    assert "cannot read the bag" in refusal("replay", file)


@pytest.mark.parametrize("count", [0, 1])
def test_a_bag_without_sensors(tmp_path, refusal, count):
    bag = write(tmp_path / "bag", ROWS[:count])
    assert "no Imu, NavSatFix or Odometry" in refusal("replay", bag)


def test_a_bag_with_nothing_usable(tmp_path, refusal):
    bag = write(tmp_path / "bag", [row for row in ROWS if row[0] == "/imu/data"])
    assert "nothing could be fused; imu: no static transform" in refusal("replay", bag)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (CONFIG, "", "it is empty"),
        ("}", "", "not valid YAML"),
        ("/**", "ekf_node", "`/**:`"),
        ("topic", "topc", "did you mean"),
        ("type: gps", "type: gnss", "sensors.gps.type must be one of"),
        ("gps/fix", "rtk", "set sensors.gps.topic to /gps/fix"),
        ("gps/fix", "imu/data", "carries sensor_msgs/msg/Imu"),
        ("wheel/odom", "wheel/odom, fuse: [vxx]", "did you mean 'vx'"),
    ],
)
def test_a_bad_config(tmp_path, refusal, bag, old, new, words):
    (tmp_path / "config.yaml").write_text(CONFIG.replace(old, new))
    assert words in refusal("replay", bag, "--config", tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--config", "missing.yaml"), "cannot read it"),
        (("--datum", 151, -33, 0), "not on Earth"),
        (("--datum", "nan", 0, 0), "--datum must be finite"),
        (("--datum", 48, 11), "expected 3 arguments"),
        (("--start", 5, "--end", 1), "is no span"),
        (("--start", "nan"), "is no span"),
        (("--start", 60), "leave no message of the 2."),
        (("--withhold", "gnss", 0, 1), "choose gps or imu or wheels"),
        (("--withhold", "gps", 0), "expected 3 arguments"),
        (("--withhold", "gps", "0s", 1), "a sensor and two times"),
        (("--truth", "missing.tum"), "cannot read it"),
        (("--fast",), "unrecognized arguments"),
    ],
)
def test_bad_options(refusal, bag, options, words):
    assert words in refusal("replay", bag, *options)


@pytest.mark.parametrize(
    "option", ["--duration=0", "--duration=nan", "--duration=1e9", "--seed=-1"]
)
def test_bad_options_to_simulate(refusal, option):
    assert "give a --duration" in refusal("simulate", option)


def test_an_output_that_is_in_use_or_cannot_be_made(tmp_path, refusal, bag):
    for command in (("replay", bag), ("simulate",)):
        assert "is in use" in refusal(*command, "--output", bag)
        assert "is in use" in refusal(*command, "--output", bag / "metadata.yaml")
        assert "cannot write" in refusal(*command, "--output", bag / "metadata.yaml/output")
        assert "cannot write" in refusal(*command, "--output", tmp_path / ("long" * 100))


def test_an_empty_output_folder_is_used(tmp_path, bag):
    output = tmp_path / "output"
    output.mkdir()
    assert cli.main(["replay", str(bag), "--output", str(output)]) == 0
    assert sorted(file.name for file in output.iterdir()) == ["estimates.csv", "trajectory.tum"]


def test_a_bag_that_may_not_be_read_is_not_called_damaged(bag, monkeypatch):
    def deny(path, *_, **__):  # since modes do not stop root
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr(Path, "open", deny)
    with pytest.raises(InputError, match="check its owner"), Bag(bag):
        pass


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_quietly_and_keeps_the_output(tmp_path, unbuffered):
    reading, writing = os.pipe()
    os.close(reading)
    ran = subprocess.run(
        [*COMMAND, "simulate", "--duration", "1", "--output", tmp_path],
        stdout=writing,
        stderr=subprocess.PIPE,
        env={**os.environ, "PYTHONUNBUFFERED": unbuffered},
        check=False,
    )
    os.close(writing)
    assert (ran.returncode, ran.stderr) == (141, b"")
    assert (tmp_path / "truth.tum").exists()


def test_a_terminal_that_lacks_a_character(tmp_path):
    printed = subprocess.check_output(
        [*COMMAND, "simulate", "--duration", "1", "--output", tmp_path / "m²"],
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    )
    assert printed.endswith(b"m\\xb2\n")


def test_a_full_disk(refusal, bag, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Tables, "write", fail)
    assert "No space left" in refusal("replay", bag)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(refusal, bag, monkeypatch, number):
    monkeypatch.setattr(Tables, "write", lambda *_: signal.raise_signal(number))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        assert "interrupted" in refusal("replay", bag, "--write-bag", "--report", code=130)
    finally:
        signal.signal(signal.SIGINT, before)
