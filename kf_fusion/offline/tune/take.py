"""A stretch of a bag held in memory, so that any config can be run over it again and again."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from kf_fusion.config import Config
from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.messages.decode import Batch
from kf_fusion.messages.decoder import make_batch
from kf_fusion.messages.geodesy import Datum
from kf_fusion.messages.pipeline import NAMELESS_MESSAGES, Pipeline
from kf_fusion.offline.feed.recording import Chunk, Recording, make_pipeline


@dataclass(frozen=True)
class Take:
    """Messages on one unbroken clock. It holds no open file, so it can go to other machines."""

    batch: Batch
    opening: Chunk  # each sensor's first messages, which name its frame
    message_types: dict[str, str]
    static_transforms: list[bytes]
    datum: Datum | None = None
    truth: Array | None = None  # rows of t, x, y, z

    @property
    def start(self) -> int:
        return int(self.batch.arrivals[0])

    @property
    def duration(self) -> float:
        return (int(self.batch.arrivals[-1]) - self.start) / SECOND

    def pipeline(self, config: Config) -> Pipeline:
        """A fresh pipeline that knows the mounts."""
        config = dataclasses.replace(config, datum=config.datum or self.datum)
        pipeline = make_pipeline(config, self.message_types, self.static_transforms)
        self.opening.decode(pipeline)
        pipeline.restart()
        return pipeline

    def decode(self, config: Config) -> tuple[Pipeline, Records]:
        """Decoding costs a tenth of fusing, and applies each setting exactly as the node does."""
        pipeline = self.pipeline(config)
        # Travel to a worker changes which arrays are writable, and numba would compile anew.
        data, *columns = self.batch
        batch = Batch(np.frombuffer(data.data.toreadonly(), np.uint8), *map(np.array, columns))
        return pipeline, pipeline.decoder.decode(batch)


def read_takes(recording: Recording) -> list[Take]:
    """One take, or more where the clock jumps back."""
    stretches: list[list[Batch]] = []
    for messages, sources, arrivals, restarts in recording.chunks(show_progress=True):
        if restarts or not stretches:
            stretches.append([])
        stretches[-1].append(make_batch(messages, sources.tolist(), arrivals.tolist()))
    takes = []
    for batches in stretches:
        batch = Batch(*map(np.concatenate, zip(*batches, strict=True)))
        take = Take(batch, _opening(batch), recording.message_types, recording.static_transforms)
        takes.append(dataclasses.replace(take, datum=take.decode(recording.config)[0].datum))
    return takes


def _opening(batch: Batch) -> Chunk:
    by_source = [np.flatnonzero(batch.sources == source) for source in np.unique(batch.sources)]
    first = np.sort(np.concatenate([indices[:NAMELESS_MESSAGES] for indices in by_source]))
    ends = np.cumsum(batch.lengths)
    messages = [batch.data[ends[i] - batch.lengths[i] : ends[i]].tobytes() for i in first]
    return Chunk(messages, batch.sources[first], batch.arrivals[first], False)
