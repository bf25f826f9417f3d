"""A bag that a power loss cut off gives the messages that it holds, and is left as it is."""

import contextlib
import os
import shutil
import sqlite3

import pytest
from offline.bags import rows_of, short_drive, write, write_ros1

from kf_fusion.offline.bags.bag import Bag

ROWS = rows_of(short_drive(20.0))
MESSAGES = [(topic, received, data) for topic, _, received, data in ROWS]


def held(path):
    """The share of the drive that is read, after checking that it is the drive's start."""
    folder = path if path.is_dir() else path.parent
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with Bag(path) as bag:
        messages = list(bag.messages(bag.topics))
        assert sum(topic.count for topic in bag.topics.values()) == len(messages)
    assert bag.warnings
    assert messages[:-1] == MESSAGES[: len(messages) - 1]  # zeros may have got into the last
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    return len(messages) / len(MESSAGES)


def cut(file, share=0.6):
    os.truncate(file, int(share * file.stat().st_size))
    return file


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", "NONE"), ("MCAP", "STORAGE"), ("MCAP", "FILE"), ("SQLITE3", "NONE")],
)
def test_with_and_without_metadata(tmp_path, storage, compression):
    folder = write(tmp_path / "drive", ROWS, storage, compression)
    file = cut(next(folder.glob("drive*")))
    assert 0.35 < held(folder) == held(file) < 0.9
    (folder / "metadata.yaml").unlink()
    assert held(folder) == held(file)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_an_end_of_zeros(tmp_path, storage):
    file = next(write(tmp_path / "drive", ROWS, storage).glob("drive*"))
    size = file.stat().st_size
    os.truncate(cut(file), size)
    assert 0.5 < held(file) < 0.7


@pytest.mark.parametrize("share", [0.1, 0.3, 0.9])
def test_sqlite_without_its_inner_pages_and_with_long_rows(tmp_path, share):
    rows = [(*row[:3], row[3] + bytes([i % 256]) * (i % 50 * 200)) for i, row in enumerate(ROWS)]
    with Bag(cut(next(write(tmp_path / "drive", rows, "SQLITE3").glob("*.db3")), share)) as bag:
        found = [message for _, _, message in bag.messages(bag.topics)]
    assert found == [row[3] for row in rows[: len(found)]]
    assert len(found) / len(rows) == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("text", ["", "{", "rosbag2_bagfile_information: {version: 5}"])
def test_broken_metadata_of_compressed_messages(tmp_path, text):
    folder = write(tmp_path / "drive", ROWS, compression="MESSAGE")
    (folder / "metadata.yaml").write_text(text)
    assert held(folder) == 1.0


def test_messages_that_are_still_in_sqlites_journal(tmp_path):
    file = next(write(tmp_path / "live", ROWS[:100], "SQLITE3").glob("*.db3"))
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        topics = dict(database.execute("SELECT name, id FROM topics"))
        rows = [(topics[topic], *rest) for topic, *rest in MESSAGES[100:]]
        database.executemany("INSERT INTO messages(topic_id, timestamp, data) VALUES(?,?,?)", rows)
        database.commit()
        shutil.copytree(file.parent, tmp_path / "drive", ignore=shutil.ignore_patterns("*.yaml"))
    assert held(tmp_path / "drive") == 1.0


@pytest.mark.parametrize("compression", [None, "LZ4"])
def test_ros1_while_it_was_recording(tmp_path, compression):
    file = write_ros1(tmp_path / "drive.bag.active", ROWS, compression)
    data = bytearray(cut(file).read_bytes())
    # rosbag fills in these numbers when it ends the bag, and the chunk.
    for field, length in ((b"index_pos=", 8), (b"size=", 8)):
        at = data.index(field) + len(field)
        data[at : at + length] = bytes(length)
    file.write_bytes(data)
    assert 0.4 < held(file) == held(tmp_path) < 0.9


@pytest.mark.parametrize(("kept", "share"), [(0.0, 0.5), (0.5, 0.75)])
def test_a_split_bag_whose_last_part_is_cut(tmp_path, replay, kept, share):
    folder, half = tmp_path / "drive", len(ROWS) // 2
    folder.mkdir()
    for name, rows in (("drive_0", ROWS[:half]), ("drive_1", ROWS[half:])):
        shutil.move(write(tmp_path / name, rows) / f"{name}.mcap", folder)
    cut(folder / "drive_1.mcap", kept)
    assert held(folder) == pytest.approx(share, abs=0.03)
    result = replay(folder)
    assert len(result.table) == pytest.approx(1000 * share, abs=30)
    assert result.warnings.count("drive_1.mcap is cut off") == 1
