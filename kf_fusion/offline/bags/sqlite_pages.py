"""The rows of rosbag2's `messages` table, read from the leaf pages of a SQLite file.

SQLite reaches leaves through inner pages, which it adds late, so a cut can hide every row from
it. The layout is that of sqlite.org/fileformat.html.
"""

import contextlib
import mmap
import struct
from collections.abc import Iterator

TABLE_LEAF = 13  # a page's first byte
INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}  # bytes, by serial type
ONE, FIRST_BLOB = 9, 12  # serial types

Row = tuple[int, int, int, bytes]  # id, topic id, receive time, message


def message_rows(file: mmap.mmap) -> Iterator[Row]:
    """In the order recorded, up to the first that is missing."""
    size = max(int.from_bytes(file[16:18], "big"), 1)
    size = 1 << 16 if size == 1 else size
    leaves = []
    for start in range(size, len(file) - size + 1, size):
        if file[start] == TABLE_LEAF:
            with contextlib.suppress(ValueError, IndexError, StopIteration):  # another table's
                leaves.append((next(_rows(file, start, size))[0], start))
    expected = None
    for _, start in sorted(leaves):
        for row in _rows(file, start, size):
            if expected not in (None, row[0]):
                return
            expected = row[0] + 1
            yield row


def _rows(file: mmap.mmap, start: int, size: int) -> Iterator[Row]:
    (count,) = struct.unpack_from(">H", file, start + 3)
    for offset in struct.unpack_from(f">{count}H", file, start + 8):
        length, at = _varint(file, start + offset)
        row_id, at = _varint(file, at)
        yield row_id, *_columns(_payload(file, at, length, size))


def _payload(file: mmap.mmap, at: int, length: int, size: int) -> bytes:
    """A long row goes on in a chain of pages, each of which starts with the next one's number."""
    most, least = size - 35, (size - 12) * 32 // 255 - 23
    local = length if length <= most else least + (length - least) % (size - 4)
    local = local if local <= most else least
    parts, link = [file[at : at + local]], at + local
    for left in range(min(length, len(file)) - local, 0, 4 - size):
        link = (int.from_bytes(file[link : link + 4], "big") - 1) * size
        if not 0 < link <= len(file) - size:
            raise ValueError("the row is cut off")
        parts.append(file[link + 4 : link + 4 + min(left, size - 4)])
    return b"".join(parts)


def _columns(record: bytes) -> tuple[int, int, bytes]:
    (body, at), kinds = _varint(record, 0), []
    while at < body:
        kind, at = _varint(record, at)
        kinds.append(kind)
    _, topic, time, data = kinds
    if not {topic, time} <= INTEGER_SIZES.keys() or data < FIRST_BLOB or data % 2:
        raise ValueError("the row is no message")
    numbers = []
    for kind in (topic, time):
        end = at + INTEGER_SIZES[kind]
        numbers.append(int.from_bytes(record[at:end], "big", signed=True) + (kind == ONE))
        at = end
    return numbers[0], numbers[1], record[at:]


def _varint(data: bytes | mmap.mmap, at: int) -> tuple[int, int]:
    """The value, and where it ends. Lengths and row ids never need the ninth byte."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError("the number is too long")
