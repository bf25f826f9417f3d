"""A bag as the node would have met it: the sensors' messages, each with a clock reading."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from kf_fusion.config import Config
from kf_fusion.errors import InputError
from kf_fusion.fusion.plan import make_plan
from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Records
from kf_fusion.messages.cdr import read_stamps
from kf_fusion.messages.decoder import has_stamps, make_batch
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.offline.bags.bag import TF_TYPES, Bag
from kf_fusion.offline.feed.clock import CLOCK, Arrival, ReplayClock
from kf_fusion.offline.feed.discovery import find_sensors, match_topics, topics_of
from kf_fusion.offline.feed.excerpt import JUMP_BACK, Excerpt, Stopwatch

CHUNK = 8192  # messages


class Chunk(NamedTuple):
    messages: list[bytes]
    sources: Records
    arrivals: Records
    restarts: bool  # the clock jumped back just before

    def decode(self, pipeline: Pipeline) -> Records:
        return pipeline.decode(self.messages, self.sources.tolist(), self.arrivals.tolist())


def make_pipeline(
    config: Config, message_types: dict[str, str], static_transforms: list[bytes]
) -> Pipeline:
    """A fresh pipeline that knows a bag's message types, by sensor, and its static transforms."""
    pipeline = Pipeline(config)
    for name, message_type in message_types.items():
        pipeline.decoder.set_message_type(name, message_type)
    for message in static_transforms:
        pipeline.add_static_transforms(message)
    return pipeline


class Recording:
    """With no config, the sensors are found by message type."""

    def __init__(self, bag: Bag, config: Config | None, excerpt: Excerpt | None = None) -> None:
        self.bag, self.excerpt = bag, excerpt or Excerpt()
        self.duration = 0.0  # s from the start to where `chunks` has read
        self._origin = 0  # the clock's reading at the start
        static = [topic for topic in topics_of(bag, TF_TYPES) if topic.endswith("/tf_static")]
        if config:
            make_plan(config)  # its errors come before any about topics
        self.config = match_topics(config, bag) if config else find_sensors(bag)
        self.excerpt.check(list(self.config.sensors))
        self.message_types = {
            name: bag.topics[sensor.topic].message_type
            for name, sensor in self.config.sensors.items()
        }
        self.static_transforms = [message for _, _, message in bag.messages(self._ours(static))]
        if not config:
            self.config = dataclasses.replace(self.config, base_frame=self._find_base_frame())

    def pipeline(self, config: Config | None = None) -> Pipeline:
        return make_pipeline(config or self.config, self.message_types, self.static_transforms)

    def stopwatch(self) -> Stopwatch:
        """Gives the excerpt's times for clock readings that stem from `chunks`."""
        return Stopwatch(lambda reading: reading - self._origin)

    def chunks(self, show_progress: bool = False) -> Iterator[Chunk]:
        """The excerpt, from its start on each call. No chunk is empty."""
        stopwatch, sensors = Stopwatch(), list(self.config.sensors)
        has_begun = restarts = False
        for chunk in self._whole(show_progress):
            elapsed = stopwatch.read(chunk.arrivals)
            self.duration = min(stopwatch.elapsed / SECOND, self.excerpt.end)
            kept = self.excerpt.keeps(elapsed / SECOND, chunk.sources, sensors)
            restarts |= chunk.restarts and has_begun
            if kept.any():
                if not has_begun:
                    self._origin = int(chunk.arrivals[0] - elapsed[0])
                messages = list(itertools.compress(chunk.messages, kept.tolist()))
                yield Chunk(messages, chunk.sources[kept], chunk.arrivals[kept], restarts)
                has_begun, restarts = True, False
            if self.duration == self.excerpt.end:
                break
        if not has_begun and self.excerpt != Excerpt():
            raise InputError(
                f"--start, --end and --withhold leave no message of the {self.duration:.1f} s "
                "read; give seconds from the bag's start"
            )

    def _whole(self, show_progress: bool) -> Iterator[Chunk]:
        latest: int | None = None
        for messages, sources, readings in self._clocked(show_progress):
            start, restarts = 0, False
            while start < len(readings):
                arrivals = np.maximum.accumulate(readings[start:])
                arrivals = arrivals if latest is None else np.maximum(arrivals, latest)
                jumps = np.flatnonzero(arrivals - readings[start:] > JUMP_BACK)
                count = int(jumps[0]) if len(jumps) else len(arrivals)
                if count:
                    span = slice(start, start + count)
                    yield Chunk(messages[span], sources[span], arrivals[:count], restarts)
                latest = None if len(jumps) else int(arrivals[-1])
                start, restarts = start + count, True

    def _clocked(self, show_progress: bool) -> Iterator[tuple[list[bytes], Records, Records]]:
        sensors = list(self.config.sensors.values())
        # The last entries are those of CLOCK.
        offsets = np.array([round(sensor.time_offset * SECOND) for sensor in sensors] + [0])
        is_stamped = np.array([*map(has_stamps, sensors), True])
        readers: dict[str, list[int]] = {}  # two sensors may read one topic
        for index, sensor in enumerate(sensors):
            readers.setdefault(sensor.topic, []).append(index)
        if "/clock" in topics_of(self.bag, ("rosgraph_msgs/msg/Clock",)):
            readers["/clock"] = [CLOCK]
        stream = (
            (message, source, received)
            for topic, received, message in self.bag.messages(readers)
            for source in readers[topic]
        )
        total = sum(self.bag.topics[topic].count * len(readers[topic]) for topic in readers)
        clock = None
        hidden = None if show_progress else True  # None hides it unless stderr is a terminal
        with tqdm(total=total, unit="msg", unit_scale=True, leave=False, disable=hidden) as bar:
            while rows := list(itertools.islice(stream, CHUNK)):
                messages, indices, times = zip(*rows, strict=True)
                data, lengths, sources, received = make_batch(messages, indices, times)
                stamps = np.empty_like(received)
                read_stamps(stamps, data, lengths)
                telling = is_stamped[sources] & (stamps > 0)
                stamps = np.where(telling, stamps + offsets[sources], 0)
                clock = clock or ReplayClock(
                    list(map(Arrival, indices, stamps.tolist(), times)), len(sensors)
                )
                readings = clock.read(sources, stamps, received)
                kept = sources != CLOCK
                yield (
                    list(itertools.compress(messages, kept.tolist())),
                    sources[kept],
                    readings[kept],
                )
                bar.update(len(rows))

    def _ours(self, static_topics: list[str]) -> list[str]:
        """Leave out other robots' namespaces, whose frames may have the same names."""
        topics = [sensor.topic for sensor in self.config.sensors.values()]
        return [
            static
            for static in static_topics
            if any(topic.startswith(static.removesuffix("tf_static")) for topic in topics)
        ]

    def _find_base_frame(self) -> str:
        """base_link, unless the robot has none and its odometry names another."""
        pipeline, base = self.pipeline(), self.config.base_frame
        if base in pipeline.tree.frames() or "wheels" not in self.config.sensors:
            return base
        first = next(self.bag.messages([self.config.sensors["wheels"].topic]), None)
        frame = first and pipeline.decoder.frame_of("wheels", first[2])
        is_free = frame not in (self.config.map_frame, self.config.odom_frame)
        return frame if frame and is_free else base
