"""Settings of the interpreter that suit the node and the commands."""

import gc
import os

COLLECT_EVERY = 50_000  # new objects; at Python 3.11's 700, collecting takes a fifth of the start


def prepare_process() -> None:
    """Call this before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are tiny: threads only spin
    gc.set_threshold(COLLECT_EVERY)
