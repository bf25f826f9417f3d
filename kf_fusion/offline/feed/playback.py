"""Run a pipeline over a recording, with ticks where the node's timer would have fired."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from kf_fusion.fusion.records import MEASUREMENT, SECOND
from kf_fusion.kalman.arrays import Records
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.offline.feed.recording import Chunk

MOST_TICKS = 4096  # a call, which bounds memory however sparse the messages are
LONGEST_SILENCE = 600 * SECOND  # a longer one gets no ticks, so a leap of years fills no disk


def play(
    pipeline: Pipeline,
    chunks: Iterable[Chunk],
    most_ticks: int = MOST_TICKS,
    on_decoded: Callable[[Records], None] = lambda _: None,
) -> Iterator[tuple[Records, Records]]:
    """Yield estimates and outcomes. `on_decoded` sees the measurements before they are fused."""
    estimator, period = pipeline.estimator, round(SECOND / pipeline.config.frequency)
    nothing = np.empty(0, MEASUREMENT)
    next_tick: int | None = None
    for chunk in chunks:
        if chunk.restarts and next_tick is not None:
            yield estimator.process(nothing, [next_tick])
            pipeline.restart()
            next_tick = None
        records = chunk.decode(pipeline)
        on_decoded(records)
        while len(records):
            arrivals = records["arrival"]
            if next_tick is None or arrivals[0] - next_tick > LONGEST_SILENCE:
                next_tick = int(arrivals[0])
            silences = np.flatnonzero(np.diff(arrivals) > LONGEST_SILENCE)
            end = min(
                arrivals[silences[0] if len(silences) else -1], next_tick + most_ticks * period
            )
            # A tick at `end` itself must wait for the rest of what arrives then.
            ticks = np.arange(next_tick, end, period)
            count = np.searchsorted(arrivals, end, side="right")
            yield estimator.process(records[:count], ticks)
            records, next_tick = records[count:], next_tick + len(ticks) * period
    if next_tick is not None:
        yield estimator.process(nothing, [next_tick])
