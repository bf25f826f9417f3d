"""However a drive is stored, it gives the same estimates."""

import shutil

import pytest
import yaml
from offline.bags import rows_of, short_drive, write, write_ros1

ROWS = rows_of(short_drive(3.0))
SUFFIXES = {"MCAP": "mcap", "SQLITE3": "db3"}


@pytest.fixture
def expected(replay):
    lines = replay(ROWS).lines
    assert len(lines) > 150
    return lines


def twelfths():
    size = len(ROWS) // 12 + 1
    return [ROWS[start : start + size] for start in range(0, len(ROWS), size)]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [(storage, mode) for storage in SUFFIXES for mode in ("NONE", "FILE", "MESSAGE")]
    + [("MCAP", "STORAGE")],
)
def test_a_folder_and_each_file_in_it(tmp_path, replay, expected, storage, compression):
    folder = write(tmp_path / "drive", ROWS, storage, compression)
    for path in (folder, *folder.iterdir()):
        result = replay(path)
        assert (result.lines, result.warnings) == (expected, "")


@pytest.mark.parametrize("storage", SUFFIXES)
def test_a_file_without_metadata(tmp_path, replay, expected, storage):
    folder = write(tmp_path / "drive", ROWS, storage)
    (folder / "metadata.yaml").unlink()
    assert replay(next(folder.iterdir())).lines == replay(folder).lines == expected


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_ros1(tmp_path, replay, expected, compression):
    assert replay(write_ros1(tmp_path / "drive.bag", ROWS, compression)).lines == expected


@pytest.mark.parametrize("storage", SUFFIXES)
def test_split_with_and_without_metadata(tmp_path, replay, expected, storage):
    folder = write(tmp_path / "drive", ROWS, storage)
    next(folder.glob("drive*")).unlink()
    names = [f"drive_{number}.{SUFFIXES[storage]}" for number in range(12)]
    for name, rows in zip(names, twelfths(), strict=True):
        shutil.move(next(write(tmp_path / name, rows, storage).glob("drive*")), folder / name)
    metadata = yaml.safe_load((folder / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["relative_file_paths"] = names
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert replay(folder).lines == expected
    (folder / "metadata.yaml").unlink()
    assert replay(folder).lines == expected


def test_split_ros1_whose_parts_are_dated(tmp_path, replay, expected):
    (tmp_path / "drive").mkdir()
    for number, rows in enumerate(twelfths()):
        write_ros1(tmp_path / f"drive/run_2024-05-01-10-{number:02}-00_{number}.bag", rows)
    assert replay(tmp_path / "drive").lines == expected
