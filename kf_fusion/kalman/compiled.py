"""The two ways in which this package uses numba."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's run time, nothing can allocate and no array is reference-counted. Of fast-math
# only fused multiply-add is on: the rest would compile `isnan` away.
OPTIONS: dict[str, Any] = {"_nrt": False, "fastmath": {"contract"}, "error_model": "numpy"}

# Compiled code calls only its own package and those before it.
LAYERS = ("kalman", "fusion", "messages", "offline")


def kernel(function: Function) -> Function:
    """Mark a function that compiled code calls. Called from Python, it stays plain Python."""
    return register_jitable(no_cfunc_wrapper=True, **OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A kernel for the innermost loops, where a call would cost as much as its work."""
    return register_jitable(no_cfunc_wrapper=True, forceinline=True, **OPTIONS)(function)


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and cache the machine code."""
    # numba notices edits to the cached function's own file only. The cache is filed under the
    # function's name, so a digest of all it may call keeps an upgrade from running stale code.
    function.__qualname__ += "_" + _source_digest(function.__module__.split(".")[1])
    compiled = numba.njit(no_cfunc_wrapper=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable cache folder: compile at every start
        compiled.enable_caching()
    return compiled


@functools.cache
def _source_digest(layer: str) -> str:
    package = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for name in LAYERS[: LAYERS.index(layer) + 1]:
        for path in sorted((package / name).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
