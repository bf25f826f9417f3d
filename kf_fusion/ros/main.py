"""The node's process: start, spin, and stop cleanly.

Imports wait until they are needed, so that a bad config or a signal is answered at once.
"""

import gc
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from kf_fusion.config import Config
from kf_fusion.errors import InputError
from kf_fusion.process import prepare_process

if TYPE_CHECKING:
    from kf_fusion.messages.pipeline import Pipeline
    from kf_fusion.ros.polling import PollingNode as Node

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
STOP_POLL = 0.25  # s between looks at whether a signal has come
CACHED_LOAD = 3.0  # s; loading the estimator from the cache takes less


class StopRequest:
    """Notes Ctrl-C and SIGTERM. An exception could strike anywhere, or be swallowed."""

    def __init__(self) -> None:
        self.is_set = False
        for number in STOP_SIGNALS:
            signal.signal(number, self._set)

    def _set(self, *_: object) -> None:
        self.is_set = True


def main() -> int:
    stop = StopRequest()
    prepare_process()
    try:
        _run(stop)
    except InputError as error:
        print(f"kf_fusion: {error}", file=sys.stderr)
        return 2
    finally:
        # Under launch, Ctrl-C comes twice. The second must not kill the exiting interpreter.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
    return 0


def _run(stop: StopRequest) -> None:
    from kf_fusion.ros.parameters import declare_config, open_node

    with open_node(sys.argv) as node:
        pipeline = _wait_for_pipeline(node, declare_config(node), stop)
        if pipeline:
            _spin(node, pipeline, stop)
            return
    os._exit(0)  # the compiler cannot be interrupted, and a normal exit would wait for it


def _wait_for_pipeline(node: "Node", config: Config, stop: StopRequest) -> "Pipeline | None":
    """Compile in a thread, because Python handles no signal while LLVM runs in the main one."""
    pool = ThreadPoolExecutor(1)
    loading = pool.submit(_load_pipeline, node, config)
    pool.shutdown(wait=False)
    start = time.monotonic()
    while wait([loading], STOP_POLL).not_done:
        if stop.is_set:
            return None
        if time.monotonic() - start > CACHED_LOAD:
            node.get_logger().info(
                "loading the estimator; the first start compiles it, which takes up to a minute "
                "(`kf_fusion compile` does that ahead of time)",
                once=True,
            )
    return loading.result()


def _load_pipeline(node: "Node", config: Config) -> "Pipeline":
    from kf_fusion.messages.pipeline import Pipeline, compile_ahead
    from kf_fusion.ros.topics import check_inputs

    check_inputs(node, config)
    pipeline = Pipeline(config)
    compile_ahead()
    return pipeline


def _spin(node: "Node", pipeline: "Pipeline", stop: StopRequest) -> None:
    from kf_fusion.ros.executor import make_executor, spin_for
    from kf_fusion.ros.node import FusionNode

    # Frozen, numba's many objects are never scanned again, and collections stay short.
    gc.collect()
    gc.freeze()
    FusionNode(node, pipeline)
    executor = make_executor(node)
    try:
        while not stop.is_set and node.context.ok():
            spin_for(executor, STOP_POLL)
    finally:
        executor.shutdown()


if __name__ == "__main__":
    sys.exit(main())
