"""`replay --smooth`: estimates that use the whole recording, before and after each instant."""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from kf_fusion.config import Config
from kf_fusion.fusion.estimator import Estimator
from kf_fusion.kalman.arrays import Records
from kf_fusion.offline.feed.recording import Chunk, Recording
from kf_fusion.offline.smooth.backward import smoothed_estimates
from kf_fusion.offline.smooth.forward import ForwardPass, in_stamp_order
from kf_fusion.offline.smooth.hindsight import KNOT_RATE, look_ahead


def smooth(recording: Recording, config: Config, scratch: Path) -> Iterator[Records]:
    """Yield estimates in order. Covariances wait in `scratch`, so that memory stays flat."""
    scout = recording.pipeline(dataclasses.replace(config, frequency=KNOT_RATE))
    hindsights = [look_ahead(scout, chunks) for chunks in timelines(recording.chunks())]
    config = dataclasses.replace(config, datum=scout.datum)
    for hindsight, chunks in zip(hindsights, timelines(recording.chunks(True)), strict=True):
        pipeline = recording.pipeline(config)
        informed = dataclasses.replace(config, initial_pose=hindsight.initial_pose)
        pipeline.estimator = Estimator(informed, has_clone=True)
        batches = (hindsight.review(chunk.decode(pipeline)) for chunk in chunks)
        with (
            tempfile.TemporaryFile(dir=scratch) as knots,
            tempfile.TemporaryFile(dir=scratch) as estimates,
        ):
            forward = ForwardPass(pipeline.estimator, hindsight, knots, estimates)
            forward.run(in_stamp_order(batches, config.history))
            yield from smoothed_estimates(forward)


def timelines(chunks: Iterable[Chunk]) -> Iterator[Iterator[Chunk]]:
    """The chunks between one jump back of the clock and the next."""
    count = 0

    def timeline_of(chunk: Chunk) -> int:
        nonlocal count
        count += chunk.restarts
        return count

    return (group for _, group in itertools.groupby(chunks, timeline_of))
