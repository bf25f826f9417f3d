"""Message bytes in, estimates out: all that the node and replay have in common."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from transforms3d.quaternions import mat2quat

from kf_fusion.config import Config, SensorConfig
from kf_fusion.fusion.estimator import Estimator
from kf_fusion.fusion.state import POSITION
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.messages import geodesy
from kf_fusion.messages.decoder import Decoder, make_batch
from kf_fusion.messages.geodesy import Datum
from kf_fusion.messages.transforms import StaticTree, frame_name, mount_matrix, split_matrix

NAMELESS_MESSAGES = 50  # a driver may leave its frame empty while it starts


class Pipeline:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.estimator = Estimator(config)
        self.decoder = Decoder(config, self.estimator.plan)
        self.tree = StaticTree()
        self.frames: dict[str, str] = {}  # of the sensors that have spoken
        self.mounts: dict[str, Array | None] = {}  # None where tf has none
        self._own_frames: dict[str, str] = {}  # as the messages name them
        self._tries_left = dict.fromkeys(config.sensors, NAMELESS_MESSAGES)
        self._latitude_of: Datum | None = None

    @property
    def datum(self) -> Datum | None:
        return self.decoder.datum

    def process(
        self,
        messages: Sequence[bytes],
        sources: Sequence[int],
        arrivals: Sequence[int],
        ticks: ArrayLike,
    ) -> tuple[Records, Records]:
        """Return an estimate for each tick, and the new outcomes.

        `sources` index the config's sensors. Arrivals and ticks are clock readings, in order.
        """
        return self.estimator.process(self.decode(messages, sources, arrivals), ticks)

    def decode(
        self, messages: Sequence[bytes], sources: Sequence[int], arrivals: Sequence[int]
    ) -> Records:
        if self._tries_left:
            self._learn_frames(messages, sources)
        records = self.decoder.decode(make_batch(messages, sources, arrivals))
        if self.datum is not self._latitude_of and self.datum:
            self._latitude_of = self.datum
            self.estimator.set_latitude(self.datum[0])
        return records

    def add_static_transforms(self, message: bytes) -> None:
        self.tree.add(message)
        for name in self.frames:
            self._mount(name)

    def restart(self) -> None:
        """Start on a new timeline, after the clock has jumped back. The datum and mounts stay."""
        self.estimator.restart()
        for name, layout in self.decoder.layouts.items():
            self.decoder.set_message_type(name, layout.message_type)  # forgets what messages showed

    def place_of(self, point: Array) -> Array:
        """Latitude, longitude and altitude of a point in the map. It needs a datum."""
        assert self.datum
        from_map = geodesy.from_map_at_altitude if self.config.planar else geodesy.from_map
        return from_map(point, self.datum)

    def place(self) -> Datum | None:
        """Where on Earth the robot is, if GPS is what places it."""
        has_gps = any(sensor.type == "gps" for sensor in self.config.sensors.values())
        if not (has_gps and self.datum and self.estimator.belief.anchored):
            return None
        return tuple(self.place_of(self.estimator.x[POSITION : POSITION + 3]).tolist())

    def set_datum(self, datum: Datum) -> None:
        """Move the map's origin. A robot that GPS places keeps its place on Earth. `odom` stays."""
        if self.datum and (place := self.place()):
            altitude = datum[2] if self.config.planar else place[2]
            w, x, y, z = mat2quat(geodesy.turn_between(self.datum, datum))
            self.estimator.change_map(geodesy.to_map((*place[:2], altitude), datum), (x, y, z, w))
        else:
            self.estimator.clear_history()  # a fix that waits there is in the old map
        self.decoder.datum = datum

    def needs_no_mount(self, name: str) -> bool:
        """Whether a sensor's rotation does not matter, as an antenna's does not."""
        channels = self.estimator.plan.channels
        return all(c.part.model.in_world for c in channels if c.sensor == name)

    def frame_problem(self, name: str) -> str:
        """What to tell the user about a sensor in `decoder.other_frames`."""
        own, other = self._own_frames[name], self.decoder.other_frames[name]
        return (
            f"{self.config.sensors[name].topic} has messages in the frames {own!r} and {other!r}, "
            f"and only those in {own!r} are fused; give each sensor its own topic"
        )

    def _learn_frames(self, messages: Sequence[bytes], sources: Sequence[int]) -> None:
        for message, source in zip(messages, sources, strict=True):
            name = self.decoder.names[source]
            frame = self.decoder.frame_of(name, message) if name in self._tries_left else None
            if frame is None:
                continue
            self._tries_left[name] -= 1
            if frame or not self._tries_left[name]:
                del self._tries_left[name]
            if frame != self._own_frames.get(name):
                self._own_frames[name] = frame
                self.frames[name] = frame_name(self.config.sensors[name].frame or frame)
                self.decoder.expect_frame(name, frame)
                self._mount(name)

    def _mount(self, name: str) -> None:
        sensor, frame = self.config.sensors[name], self.frames[name]
        base = frame_name(self.config.base_frame)
        if sensor.mount:
            mount: Array | None = mount_matrix(sensor.mount)
        elif not frame and sensor.type != "imu":
            mount = np.eye(4)
        else:
            mount = self.tree.lookup(base, frame)
        self.mounts[name] = mount
        usable = self.needs_no_mount(name) or mount is not None
        self.decoder.sources["is_mounted"][self.decoder.names.index(name)] = usable
        if mount is not None:
            self.estimator.set_mount(name, *split_matrix(mount))


def compile_ahead() -> None:
    """Compile the decoder and the estimator, or load them from the cache."""
    Pipeline(Config(sensors={"gps": SensorConfig("gps", "fix")})).process([], [], [], [])
