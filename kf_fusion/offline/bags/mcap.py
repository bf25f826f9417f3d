"""A reader for rosbags that steps over the messages of other topics, such as a camera's.

rosbags' own loads every chunk that holds a wanted message, and so nearly all of a bag's images.
"""

import bisect
import io
import math
import struct
from collections.abc import Collection, Iterator
from operator import attrgetter, itemgetter
from typing import Any, BinaryIO

from rosbags import rosbag2
from rosbags.interfaces import Connection
from rosbags.rosbag2.reader import DirectoryReader
from rosbags.rosbag2.storage_mcap import ChunkInfo, McapReader, decompress

SCHEMA, CHANNEL, MESSAGE, CHUNK = 3, 4, 5, 6  # MCAP's opcodes
RECORD = struct.Struct("<BQ")  # opcode, length
MESSAGE_HEAD = struct.Struct("<H4xq8x")  # channel, receive time
CHUNK_HEAD = struct.Struct("<33xI12x")  # from the opcode: the checksum, or 0 for none

Row = tuple[Connection, int, bytes]


class SkippingReader(McapReader):
    def messages(self, connections: Collection[Connection], *_: Any) -> Any:  # type: ignore[override]
        return self._indexed(connections) if self.chunks else super().messages(connections)

    def _indexed(self, connections: Collection[Connection]) -> Iterator[Row]:
        """In order of receive time, though chunks may overlap."""
        wanted = {connection.id: connection for connection in connections}
        chunks = [
            chunk
            for chunk in sorted(self.chunks, key=attrgetter("message_start_time"))
            if not chunk.message_index_offsets or any(map(chunk.channel_count.get, wanted))
        ]
        next_starts = [chunk.message_start_time for chunk in chunks[1:]] + [math.inf]
        waiting: list[Row] = []
        for chunk, next_start in zip(chunks, next_starts, strict=False):
            waiting += _messages(self._records_of(chunk), chunk.uncompressed_size, wanted)
            waiting.sort(key=itemgetter(1))
            ready = bisect.bisect_right(waiting, next_start, key=itemgetter(1))
            yield from waiting[:ready]
            del waiting[:ready]

    def _records_of(self, chunk: ChunkInfo) -> BinaryIO:
        file = self.bio
        assert file
        file.seek(chunk.chunk_start_offset)
        (checksum,) = CHUNK_HEAD.unpack_from(file.read(CHUNK_HEAD.size + len(chunk.compression)))
        if not checksum and not chunk.compression:  # as `ros2 bag record` writes by default
            return file
        packed = file.read(chunk.compressed_size)
        return io.BytesIO(decompress(packed, chunk.compression, chunk.uncompressed_size, checksum))


def _messages(file: BinaryIO, size: int, wanted: dict[int, Connection]) -> list[Row]:
    rows, read = [], file.read
    while size:
        opcode, length = RECORD.unpack(read(RECORD.size))
        size -= RECORD.size + length
        if size < 0 or not opcode or (opcode == MESSAGE and length < MESSAGE_HEAD.size):
            raise EOFError("a chunk is damaged")
        if opcode == MESSAGE:
            channel, received = MESSAGE_HEAD.unpack(read(MESSAGE_HEAD.size))
            length -= MESSAGE_HEAD.size
            if channel in wanted:
                rows.append((wanted[channel], received, read(length)))
                continue
        file.seek(length, io.SEEK_CUR)
    return rows


class _FolderReader(DirectoryReader):
    STORAGE_PLUGINS = {**DirectoryReader.STORAGE_PLUGINS, "mcap": SkippingReader}  # noqa: RUF012


class Reader(rosbag2.Reader):
    STORAGE_PLUGINS = {  # noqa: RUF012
        **rosbag2.Reader.STORAGE_PLUGINS,
        "dir": _FolderReader,
        ".mcap": SkippingReader,
    }
