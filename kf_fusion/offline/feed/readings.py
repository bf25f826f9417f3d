"""A recording's measurements as arrays, decoded as the estimator would get them."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from kf_fusion.config import SensorConfig
from kf_fusion.fusion.plan import Channel
from kf_fusion.fusion.records import SECOND, UNMEASURED, Verdict
from kf_fusion.fusion.sensors import SENSOR_TYPES
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.offline.feed.recording import Recording

LARGEST = 1e9  # of any reading in any unit
# The verdicts that leave a value. One that is out of range may just be in another unit.
WITH_VALUE = (Verdict.FUSED, Verdict.NO_MOUNT, Verdict.INVALID)


@dataclass
class Series:
    """One quantity of one sensor, in the sensor's frame."""

    channel: Channel
    t: Array  # s from the start of the bag, by the stamps
    delay: Array  # s from stamp to arrival
    value: Array
    sigma: Array  # infinite on an axis that is not measured
    noise: Array  # a `Noise`
    verdict: Array

    def keep(self, rows: Records) -> None:
        for name in ("t", "delay", "value", "sigma", "noise", "verdict"):
            setattr(self, name, getattr(self, name)[rows])

    def has_value(self) -> Records:
        sound = np.isin(self.verdict, WITH_VALUE) & (np.abs(self.value) < LARGEST).all(axis=1)
        if self.channel.part.field in ("orientation", "position"):
            sound &= self.verdict != Verdict.INVALID
        return sound

    def sort(self) -> None:
        """Put in the order of the stamps, each once."""
        if not (np.diff(self.t) > 0).all():
            self.keep(np.unique(self.t, return_index=True)[1])

    def live_axes(self) -> Records:
        """The axes that are measured and are not filled with one constant."""
        return np.isfinite(self.sigma).any(axis=0) & (self.value != self.value[0]).any(axis=0)[:3]


@dataclass
class Sensor:
    name: str
    config: SensorConfig
    frame: str
    mount: Array | None  # 4x4; None where neither tf nor the config gives one
    series: dict[str, Series] = field(default_factory=dict)  # by the layout's field

    @property
    def rotation(self) -> Array:
        """From the sensor's frame to the base's, taking a missing mount as upright."""
        return np.eye(3) if self.mount is None else self.mount[:3, :3]

    def key(self, parameter: str) -> str:
        return f"sensors.{self.name}.{parameter}"


def read_sensors(recording: Recording, pipeline: Pipeline) -> list[Sensor]:
    """Every sensor that measures. The timelines of a bag that loops are put end to end."""
    channels: dict[tuple[str, str], tuple[int, Channel]] = {}
    for index, channel in enumerate(pipeline.estimator.plan.channels):
        if channel.sensor and channel.part.name != "height":
            channels.setdefault((channel.sensor, channel.part.field), (index, channel))
    pieces: dict[tuple[str, str], list[list[Array]]] = defaultdict(list)
    origin, elapsed = None, 0
    for chunk in recording.chunks(show_progress=True):
        if origin is None or chunk.restarts:
            origin = int(chunk.arrivals[0]) - elapsed
        elapsed = int(chunk.arrivals[-1]) - origin
        records = chunk.decode(pipeline)
        for key, (index, _) in channels.items():
            pieces[key].append(_columns(records[records["channel"] == index], key[1], origin))

    sensors = {
        name: Sensor(name, config, pipeline.frames.get(name, ""), pipeline.mounts.get(name))
        for name, config in recording.config.sensors.items()
        if not SENSOR_TYPES[config.type].is_command
    }
    for (name, quantity), (_, channel) in channels.items():
        columns = [np.concatenate(c) for c in zip(*pieces.pop((name, quantity), []), strict=True)]
        if name in sensors and columns and len(columns[0]):
            sensors[name].series[quantity] = Series(channel, *columns)
    return list(sensors.values())


def _columns(records: Records, quantity: str, origin: int) -> list[Array]:
    value = records["value"][:, : 4 if quantity == "orientation" else 3]
    variance = records["covariance"].diagonal(axis1=1, axis2=2)
    with np.errstate(all="ignore"):  # a record with no value holds any bytes
        return [
            (records["stamp"] - origin) / SECOND,
            (records["arrival"] - records["stamp"]) / SECOND,
            value.astype("f8" if quantity == "position" else "f4"),
            np.where(variance < UNMEASURED, np.sqrt(variance), np.inf).astype("f4"),
            records["noise"].copy(),
            records["verdict"].copy(),
        ]
