"""Read a file that was cut off, from its start up to the damage. Nothing is written to it.

The libraries' readers need the index at the end, or drop the whole last chunk.
"""

import bz2
import contextlib
import io
import mmap
import shutil
import sqlite3
import struct
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_uint32
from rosbags.typesys.msg import normalize_msgtype

from kf_fusion.offline.bags.mcap import CHANNEL, CHUNK, MESSAGE, MESSAGE_HEAD, RECORD, SCHEMA
from kf_fusion.offline.bags.sqlite_pages import message_rows

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MCAP_MAGIC, ROS1_MAGIC = b"\x89MCAP0\r\n", b"#ROSBAG V2.0\n"
LARGEST_RECORD = 1 << 30  # bytes; a larger length is damage
DAMAGE = (
    *(struct.error, LookupError, ValueError, EOFError),
    *(ReaderError, sqlite3.DatabaseError, zstd.ZstdError),
    *(RuntimeError, OSError),  # from lz4 and bz2
)
DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}

Row = tuple[tuple[str, str], int, bytes]  # topic and type, receive time, message


class Connection(NamedTuple):
    id: int
    topic: str
    msgtype: str
    msgcount: int


class Remains:
    """What a damaged file holds, with the interface of rosbags' readers."""

    def __init__(self, path: Path, suffix: str) -> None:
        self._path = path
        self._scan = {".mcap": _scan_mcap, ".db3": _scan_sqlite, ".bag": _scan_ros1}[suffix]
        counts = Counter(key for key, _, _ in self._rows())
        self.connections = [Connection(i, *key, counts[key]) for i, key in enumerate(counts)]

    def messages(self, wanted: Collection[Connection]) -> Iterator[tuple[Connection, int, bytes]]:
        by_key = {(connection.topic, connection.msgtype): connection for connection in wanted}
        return ((by_key[key], *rest) for key, *rest in self._rows() if key in by_key)  # type: ignore[misc]

    def _rows(self) -> Iterator[Row]:
        with self._path.open("rb") as file, contextlib.suppress(*DAMAGE):
            yield from self._scan(file)


def journal_of(path: Path) -> Path | None:
    """SQLite's write-ahead log, which holds the last messages if the recorder did not finish."""
    journal = path.with_name(path.name + "-wal")
    return journal if journal.is_file() and journal.stat().st_size else None


def unpack_file(file: Path, folder: Path) -> Path:
    """Decompress as much as there is of a file that rosbag2 compressed."""
    copy = folder / file.stem
    damage = contextlib.suppress(EOFError, zstd.ZstdError)
    with zstd.open(file) as packed, copy.open("wb") as plain, damage:
        while block := packed.read1():
            plain.write(block)
    return copy


def unpack_message(raw: bytes) -> bytes:
    """Only the metadata says that rosbag2 compressed each message, and that may be lost."""
    return zstd.ZstdDecompressor().decompress(raw) if raw[:4] == ZSTD_MAGIC else raw


def _scan_sqlite(file: BinaryIO) -> Iterator[Row]:
    path = Path(file.name).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        address = f"{path.as_uri()}?immutable=1"
        if journal := journal_of(path):  # reading it changes both files
            shutil.copyfile(journal, Path(scratch, journal.name))
            path = shutil.copyfile(path, Path(scratch, path.name))
            address = path.as_uri()
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("PRAGMA writable_schema = ON")  # or a short file is refused whole
            topics = {
                row[0]: row[1:] for row in database.execute("SELECT id,name,type FROM topics")
            }
        # Closing has moved the journal into the copy.
        with (
            path.open("rb") as whole,
            mmap.mmap(whole.fileno(), 0, access=mmap.ACCESS_READ) as pages,
        ):
            for _, topic, received, message in message_rows(pages):
                yield topics[topic], received, message


def _scan_mcap(file: BinaryIO) -> Iterator[Row]:
    if file.read(len(MCAP_MAGIC)) != MCAP_MAGIC:
        return
    types, channels = {0: ""}, {}
    for opcode, body in _mcap_records(file):
        if opcode == SCHEMA:
            types[struct.unpack_from("<H", body)[0]] = _string(body, 2)
        elif opcode == CHANNEL:
            channel, schema = struct.unpack_from("<HH", body)
            channels[channel] = _string(body, 4), types[schema]
        elif opcode == MESSAGE:
            channel, received = MESSAGE_HEAD.unpack_from(body)
            yield channels[channel], received, body[MESSAGE_HEAD.size :]


def _mcap_records(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    while head := file.read(RECORD.size):
        opcode, length = RECORD.unpack(head)
        if not opcode or length > LARGEST_RECORD:  # a file system may fill the end with zeros
            raise EOFError
        body = file.read(length)
        if opcode == CHUNK:
            compression = _string(body, 28)
            yield from _mcap_records(_unpacked(body[40 + len(compression) :], compression))
        elif len(body) == length:
            yield opcode, body


def _string(data: bytes, at: int) -> str:
    (length,) = struct.unpack_from("<I", data, at)
    return data[at + 4 : at + 4 + length].decode()


def _scan_ros1(file: BinaryIO) -> Iterator[Row]:
    if file.read(len(ROS1_MAGIC)) != ROS1_MAGIC:
        return
    connections = {}
    for header, body in _ros1_records(file):
        if header.get_uint8("op") == RecordType.CONNECTION:
            message_type = Header.read(io.BytesIO(struct.pack("<I", len(body)) + body))["type"]
            key = header.get_string("topic"), normalize_msgtype(message_type.decode())
            connections[header["conn"]] = key
        elif header.get_uint8("op") == RecordType.MSGDATA:
            yield connections[header["conn"]], header.get_time("time"), body


def _ros1_records(file: BinaryIO) -> Iterator[tuple[Header, bytes]]:
    while file.read(1):
        file.seek(-1, io.SEEK_CUR)
        header, length = Header.read(file), read_uint32(file)
        if header.get_uint8("op") == RecordType.CHUNK:
            body = file.read(length or -1)  # the length of an unfinished chunk is still zero
            yield from _ros1_records(_unpacked(body, header.get_string("compression")))
        elif len(body := file.read(length)) == length:
            yield header, body


def _unpacked(data: bytes, compression: str) -> BinaryIO:
    """As much of a chunk as there is."""
    is_plain = compression in ("", "none")
    return io.BytesIO(data if is_plain else DECOMPRESSORS[compression]().decompress(data))
