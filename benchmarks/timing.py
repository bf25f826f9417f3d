"""What all benchmarks share."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

DEFAULT_CONFIG = Path(__file__).resolve().parent.parent / "config" / "default.yaml"


class Row(NamedTuple):
    what: str
    measured: str
    baseline: str = ""


def fastest(run: Callable[[], object], repeats: int = 5) -> float:
    """The least CPU time of several runs, in s."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)
