"""A simulated drive: editable message streams, and the truth behind them.

To inject a fault, edit the streams before asking for the messages:

    drive = simulate(duration=120.0)
    fixes = drive.streams["/gps/fix"]
    fixes.keep((fixes.seconds < 30.0) | (fixes.seconds > 90.0))
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymap3d
from numpy.typing import ArrayLike

from kf_fusion.sim import cdr
from kf_fusion.sim.earth import Datum, Earth
from kf_fusion.sim.motion import Motion, rover
from kf_fusion.sim.sensors import BASE_FRAME, Gps, Imu, Sensor, Wheels
from kf_fusion.sim.trajectory import Trajectory, Truth

DATUM: Datum = (48.2, 11.6, 500.0)
EPOCH_NS = 1_700_000_000 * cdr.NS_PER_SECOND  # a realistic stamp: too large for float64 to hold
DEFAULT_MOTION = rover()
DEFAULT_SENSORS = (Imu(), Wheels(), Gps())
WORLD_FRAMES = ("map", "odom")

Selection = np.ndarray | Sequence[int] | slice  # a mask, indices or a slice


@dataclass
class Stream:
    """The messages of one topic, a row each."""

    msgtype: str
    frame: str  # header.frame_id, but child_frame_id in Odometry
    stamps: np.ndarray  # int64 ns
    arrivals: np.ndarray  # int64 ns
    seconds: np.ndarray  # when each was truly measured, since the start; never serialised
    fields: np.ndarray  # structured; see cdr.FIELDS
    odom_frame: str = "odom"  # header.frame_id in Odometry

    def __len__(self) -> int:
        return len(self.stamps)

    def keep(self, selection: Selection) -> None:
        """Drop the other rows. An index given twice duplicates its message."""
        self.stamps = self.stamps[selection]
        self.arrivals = self.arrivals[selection]
        self.seconds = self.seconds[selection]
        self.fields = self.fields[selection]

    def serialise(self) -> list[bytes]:
        frames = [self.odom_frame, self.frame] if self.msgtype == cdr.ODOMETRY else [self.frame]
        return cdr.serialise(self.stamps, frames, self.fields)


@dataclass
class Drive:
    streams: dict[str, Stream]
    transforms: list[cdr.Transform]
    datum: Datum
    epoch: int  # ns, the stamp of the start
    duration: float  # s
    trajectory: Trajectory

    def truth(self, stamps: ArrayLike) -> Truth:
        """The state of base_link at these stamps (ns), up to 10 s beyond either end."""
        return self.trajectory.at((np.atleast_1d(stamps) - self.epoch) / cdr.NS_PER_SECOND)

    def shift_fixes(
        self, selection: Selection, east: ArrayLike, north: ArrayLike, topic: str = Gps.topic
    ) -> None:
        """Move fixes by metres: one distance for all, or one for each selected fix."""
        fields = self.streams[topic].fields
        chosen = fields[selection]
        if len(chosen):
            # The altitude is left alone, and may be NaN.
            latitude, longitude, _ = pymap3d.enu2geodetic(
                east, north, 0.0, chosen["latitude"], chosen["longitude"], self.datum[2]
            )
            fields["latitude"][selection] = latitude
            fields["longitude"][selection] = longitude

    def static_transforms(self) -> bytes:
        """`transforms` as one serialised TFMessage."""
        return cdr.serialise_transforms(self.epoch, self.transforms)

    def messages(self) -> list[tuple[str, int, bytes]]:
        """(topic, arrival in ns, CDR) in order of arrival; ties go in the order of `streams`."""
        messages = [
            (topic, arrival, data)
            for topic, stream in self.streams.items()
            for arrival, data in zip(stream.arrivals.tolist(), stream.serialise(), strict=True)
        ]
        messages.sort(key=lambda message: message[1])
        return messages


def _record(sensor: Sensor, trajectory: Trajectory, seed: int, epoch: int) -> Stream:
    period = cdr.NS_PER_SECOND / sensor.rate
    count = int(np.ceil(round(trajectory.duration * sensor.rate, 6)))
    elapsed = np.rint(np.arange(count) * period).astype(np.int64)
    seconds = elapsed / cdr.NS_PER_SECOND
    fields = np.zeros(count, cdr.FIELDS[sensor.msgtype])
    # Seeded by topic, so that adding or removing a sensor leaves the others' noise as it was.
    random = np.random.default_rng([seed, zlib.crc32(sensor.topic.encode())])
    sensor.measure(fields, trajectory, seconds, random)
    stamps = epoch + elapsed
    arrivals = stamps + round(sensor.delay * cdr.NS_PER_SECOND)
    return Stream(sensor.msgtype, sensor.frame, stamps, arrivals, seconds, fields)


def _transforms(sensors: Sequence[Sensor]) -> list[cdr.Transform]:
    mounts: dict[str, cdr.Mount] = {}
    for sensor in sensors:
        if sensor.frame in WORLD_FRAMES or (sensor.frame == BASE_FRAME and not any(sensor.mount)):
            continue
        if (
            sensor.frame == BASE_FRAME
            or mounts.setdefault(sensor.frame, sensor.mount) != sensor.mount
        ):
            raise ValueError(
                f"{sensor.topic} is not mounted where {sensor.frame} is: give it its own frame"
            )
    return [(BASE_FRAME, frame, mount) for frame, mount in mounts.items()]


def simulate(
    motion: Motion = DEFAULT_MOTION,
    duration: float = 60.0,
    sensors: Sequence[Sensor] = DEFAULT_SENSORS,
    seed: int = 0,
    datum: Datum = DATUM,
    epoch: int = EPOCH_NS,
) -> Drive:
    """Drive for `duration` seconds. Every sensor takes its first sample at `epoch` (ns)."""
    if not 0.0 < duration < np.inf:
        raise ValueError(f"the duration must be a positive number of seconds, not {duration}")
    if len({sensor.topic for sensor in sensors}) < len(sensors):
        raise ValueError("two sensors share a topic: give each its own")
    transforms = _transforms(sensors)
    trajectory = Trajectory(motion, duration, Earth(datum))
    streams = {sensor.topic: _record(sensor, trajectory, seed, epoch) for sensor in sensors}
    return Drive(streams, transforms, datum, epoch, duration, trajectory)
