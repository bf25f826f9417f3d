"""The reader that skips, against rosbags' own."""

import random
import struct
import zlib

import psutil
import pytest
from offline.bags import write
from rosbags import rosbag2

from kf_fusion.errors import InputError
from kf_fusion.offline.bags import mcap
from kf_fusion.offline.bags.bag import Bag

IMU, IMAGE = ("/imu", "sensor_msgs/msg/Imu"), ("/image", "sensor_msgs/msg/Image")


def shuffled_rows(seed, count=300):
    """Receive times are out of order and repeat, so chunks overlap."""
    rng = random.Random(seed)
    return [
        (*kind, 1000 + i + rng.randrange(100), rng.randbytes(rng.randrange(size)))
        for i in range(count)
        for kind, size in ((IMU, 400), (IMAGE, 50_000))
    ]


def read(library, path, topics):
    with library.Reader(path) as reader:
        wanted = [connection for connection in reader.connections if connection.topic in topics]
        return [(time, c.topic, bytes(data)) for c, time, data in reader.messages(wanted)]


@pytest.mark.parametrize("compression", ["NONE", "STORAGE"])
@pytest.mark.parametrize("topics", [["/imu"], ["/imu", "/image"]])
def test_it_reads_what_rosbags_reads(tmp_path, compression, topics):
    path = write(tmp_path / "bag", shuffled_rows(1), compression=compression)
    ours, theirs = (read(library, path, topics) for library in (mcap, rosbag2))
    assert len(ours) == 300 * len(topics)
    assert [row[0] for row in ours] == [row[0] for row in theirs]
    assert sorted(ours) == sorted(theirs)


def test_images_are_not_read(tmp_path):
    rows = [(*kind, t, bytes(n)) for t in range(1, 51) for kind, n in ((IMU, 300), (IMAGE, 10**6))]
    path, process = write(tmp_path / "bag", rows), psutil.Process()
    with Bag(path) as bag:
        before = process.io_counters().read_chars
        assert len(list(bag.messages(["/imu"]))) == 50
        assert process.io_counters().read_chars - before < 0.3 * 50 * 10**6


def test_a_chunk_s_checksum_is_checked(tmp_path):
    (file,) = write(tmp_path / "bag", [(*IMU, 1, b"message")]).glob("*.mcap")
    with rosbag2.Reader(file) as reader:
        (chunk,) = reader.storage.chunks
    data, records = bytearray(file.read_bytes()), chunk.chunk_start_offset + 49
    checksum = zlib.crc32(data[records : records + chunk.uncompressed_size])
    struct.pack_into("<I", data, chunk.chunk_start_offset + 33, checksum)
    file.write_bytes(data)
    assert read(mcap, file, ["/imu"]) == [(1, "/imu", b"message")]

    file.write_bytes(data.replace(b"message", b"massage"))
    with Bag(file) as bag, pytest.raises(InputError, match="checksum"):
        list(bag.messages(["/imu"]))
