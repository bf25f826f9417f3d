"""Read CDR, the wire format of ROS 2, in either byte order.

A message starts with four bytes whose second is 1 for little-endian. Each value after them is
aligned to its own size, counted from there. A string is a length, the text and a zero byte.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kf_fusion.fusion.layouts import Prefix
from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.kalman.compiled import entry_point, kernel

Bytes = NDArray[np.uint8]
PREAMBLE = 4
SLASH = ord("/")
KEY_MASK = (1 << 52) - 1  # leaves room to multiply within 64 bits
TOO_FAR = 1 << 40  # an offset beyond any message


class Header(NamedTuple):
    """Offsets count from the start of the message."""

    stamp: int
    frame_at: int
    child_at: int  # or the fix status
    floats_at: int
    end: int  # beyond the message's length if it is malformed


@kernel
def align(at: int, size: int) -> int:
    return at + (PREAMBLE - at) % size


@kernel
def read_uint32(data: Bytes, at: int) -> int:
    if at + 4 > len(data):
        return TOO_FAR
    value = 0
    for i in range(4):
        value = value << 8 | int(data[at + 3 - i if data[1] else at + i])
    return value


@kernel
def read_stamp(data: Bytes, at: int) -> int:
    unsigned = read_uint32(data, at)
    seconds = unsigned - (unsigned >> 31 << 32)
    return seconds * SECOND + read_uint32(data, at + 4)


@kernel
def skip_string(data: Bytes, at: int) -> int:
    return at + 4 + read_uint32(data, at)


@kernel
def read_header(data: Bytes, at: int, prefix: int, floats: int) -> Header:
    """Walk a std_msgs/Header that starts at `at`, and what follows it."""
    if len(data) < at + 12 or data[0] != 0 or data[1] > 1:
        return Header(0, 0, 0, 0, TOO_FAR)
    if prefix == Prefix.NO_HEADER.value:
        return Header(0, 0, 0, at, at + 8 * floats)
    child_at = rest = skip_string(data, at + 8)
    if prefix == Prefix.CHILD_FRAME.value:
        child_at = align(child_at, 4)
        rest = skip_string(data, child_at)
    elif prefix == Prefix.FIX_STATUS.value:
        rest = align(child_at + 1, 2) + 2
    floats_at = align(rest, 8)
    end = floats_at + 8 * floats + (prefix == Prefix.FIX_STATUS.value)
    return Header(read_stamp(data, at), at + 8, child_at, floats_at, end)


@kernel
def read_floats(target: Bytes, data: Bytes, at: int, count: int) -> None:
    """Copy float64 values into the bytes of a little-endian array."""
    source = data[at : at + 8 * count]
    if data[1]:
        for i in range(8 * count):
            target[i] = source[i]
    else:
        for i in range(8 * count):
            target[i] = source[i ^ 7]


@kernel
def frame_key(text: Bytes) -> int:
    """A hash of a frame's name without its leading slashes; 0 if it is empty."""
    key = 0
    for i in range(len(text)):
        # Only ASCII counts, since bytes that are not UTF-8 do not survive `read_string`.
        if 0 < text[i] < 128 and (key or text[i] != SLASH):
            key = (key * 257 + int(text[i])) & KEY_MASK
    return key


def read_string(data: Bytes, at: int) -> str:
    return data[at + 4 : skip_string(data, at)].tobytes().rstrip(b"\0").decode(errors="replace")


def floats_of(data: Bytes, header: Header, count: int) -> Array:
    values = np.empty(count, "<f8")
    read_floats(values.view(np.uint8), data, header.floats_at, count)
    return values


@entry_point
def read_stamps(stamps: Records, data: Bytes, lengths: Records) -> None:
    """The stamp that each of several messages starts with; 0 if it is too short to have one."""
    start = 0
    for i in range(len(lengths)):
        message = data[start : start + lengths[i]]
        stamps[i] = read_stamp(message, PREAMBLE) if len(message) >= PREAMBLE + 8 else 0
        start += lengths[i]
