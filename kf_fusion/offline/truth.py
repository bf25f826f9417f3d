"""Read a true trajectory: a TUM file, as programs, editors and spreadsheets save it."""

import array
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kf_fusion.errors import InputError
from kf_fusion.kalman.arrays import Array

LARGEST_FILE = 1 << 28  # bytes: eight hours at 100 Hz
MANY_REPEATS = 0.1  # of the times: more, and they were rounded
LATEST = 1e10  # s; a later time is in another unit
FORMAT = "give one pose a line, as `t x y z qx qy qz qw`"
COLUMN_NAMES = (("t", "time", "timestamp", "stamp"), ("x", "tx"), ("y", "ty"), ("z", "tz"))
STARTS_WITH_NUMBER = re.compile(r"[\s,;\"']*[-+]?[.,]?\d")
EMPTY = " \t,;\"'"


def read_truth(path: Path) -> Array:
    """Rows of t (s), x, y and z (m), with t rising. Poses that hold NaN are left out."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(f"it is over {LARGEST_FILE >> 20} MB; thin it out")
        text = data.decode(json.detect_encoding(data), errors="replace")
        return _in_order(np.array(array.array("d", _numbers(text))).reshape(-1, 4))
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}); check the path") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _numbers(text: str) -> Iterator[float]:
    """t, x, y and z of each line. The lines above the first pose may name the columns."""
    columns, width, has_begun = [0, 1, 2, 3], 0, False
    for number, line in enumerate(text.splitlines(), 1):
        if not has_begun and not STARTS_WITH_NUMBER.match(line):
            names = re.findall(r"\w+", re.sub(r"\(.*?\)|\[.*?\]", "", line.lower()))
            found = [[i for i, n in enumerate(names) if n in known] for known in COLUMN_NAMES]
            is_table = len(re.split("[,;\t]", line)) == len(names)  # and so not a title's words
            if all(found) and (min(found)[0] == 0 or is_table):
                columns, width = [places[0] for places in found], len(names)
            continue
        if not (line := line.partition("#")[0].strip(EMPTY)):
            continue
        cells = _cells(line)
        if not has_begun and len(cells) != width:
            columns, width = [0, 1, 2, 3], 4 if len(cells) == 4 else 8
        has_begun = True
        if len(cells) != width:
            raise InputError(f"line {number} has {len(cells)} values, not {width}; {FORMAT}")
        for column in columns:
            try:
                yield float(cells[column])
            except ValueError:
                raise InputError(
                    f"line {number} has {cells[column][:40]!r} for a number; {FORMAT}"
                ) from None


def _cells(line: str) -> list[str]:
    """Commas part the values, unless something else does: then they are decimal commas."""
    line = line.replace('"', "")
    if "." not in line and re.search(r"\d\s*[;\s]\s*[-+]?\d", line):
        line = line.replace(",", ".")
    return re.split(r" *[,;\t] *| +", line) if "," in line or ";" in line else line.split()


def _in_order(rows: Array) -> Array:
    rows = rows[np.isfinite(rows).all(axis=1)]
    times, first = np.unique(rows[:, 0], return_index=True)
    if len(times) < (1 - MANY_REPEATS) * len(np.unique(rows, axis=0)):
        raise InputError(
            "many poses share a time, as when a spreadsheet rounds it; save t with all its decimals"
        )
    if len(times) < 2:
        raise InputError(f"it holds fewer than two poses; {FORMAT}")
    if times[-1] > LATEST:
        raise InputError(f"its times reach {times[-1]:.4g}; give t in seconds")
    return rows[first]
