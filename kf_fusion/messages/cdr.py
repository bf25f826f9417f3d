"""Read CDR, the wire format of ROS 2, in either byte order.

A message starts with four bytes whose second is 1 for little-endian. Each value after them is
aligned to its own size, counted from there. A string is a length, the text and a zero byte.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Array
from kf_fusion.kalman.compiled import kernel
from kf_fusion.messages.layouts import Prefix

Bytes = NDArray[np.uint8]
PREAMBLE = 4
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
    a, b, c, d = np.int64(data[at]), np.int64(data[at + 1]), np.int64(data[at + 2]), np.int64(data[at + 3])
    return a | b << 8 | c << 16 | d << 24 if data[1] else d | c << 8 | b << 16 | a << 24


@kernel
def skip_string(data: Bytes, at: int) -> int:
    return at + 4 + read_uint32(data, at)


@kernel
def read_header(data: Bytes, at: int, prefix: int, floats: int) -> Header:
    """Walk a std_msgs/Header that starts at `at`, and what follows it."""
    if len(data) < at + 12 or data[0] != 0 or data[1] > 1:
        return Header(0, 0, 0, 0, TOO_FAR)
    seconds = read_uint32(data, at)
    stamp = (seconds - (seconds >> 31 << 32)) * SECOND + read_uint32(data, at + 4)
    child_at = rest = skip_string(data, at + 8)
    if prefix == Prefix.CHILD_FRAME.value:
        child_at = align(child_at, 4)
        rest = skip_string(data, child_at)
    elif prefix == Prefix.FIX_STATUS.value:
        rest = align(child_at + 1, 2) + 2
    floats_at = align(rest, 8)
    end = floats_at + 8 * floats + (prefix == Prefix.FIX_STATUS.value)
    return Header(stamp, at + 8, child_at, floats_at, end)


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


def read_string(data: Bytes, at: int) -> str:
    text = data[at + 4 : skip_string(data, at)].tobytes()
    return text.rstrip(b"\0").decode(errors="replace")


def floats_of(data: Bytes, header: Header, count: int) -> Array:
    values = np.empty(count, "<f8")
    read_floats(values.view(np.uint8), data, header.floats_at, count)
    return values
