"""The decoder as Python sees it: its tables, made from the config, and the datum."""

import math
from collections.abc import Sequence

import numpy as np

from kf_fusion.config import Config, SensorConfig
from kf_fusion.errors import InputError
from kf_fusion.fusion.layouts import ABSENT, IMU, Field, Layout, Prefix
from kf_fusion.fusion.plan import Channel, Plan
from kf_fusion.fusion.records import MEASUREMENT, NEVER, SECOND
from kf_fusion.fusion.sensors import SENSOR_TYPES
from kf_fusion.kalman.arrays import Array, Record, Records
from kf_fusion.messages import cdr, geodesy
from kf_fusion.messages.decode import BODY_FLOATS, RULE, SOURCE, STEP_AT, Batch, decode
from kf_fusion.messages.transforms import frame_name


def make_batch(messages: Sequence[bytes], sources: Sequence[int], arrivals: Sequence[int]) -> Batch:
    """`sources` index the config's sensors; arrivals are clock readings and never fall."""
    columns = np.array([[*map(len, messages)], sources, arrivals], np.int64)
    return Batch(np.frombuffer(b"".join(messages), np.uint8), columns[0], columns[1], columns[2])


def has_stamps(sensor: SensorConfig) -> bool:
    """Whether its time is the header's, and not that of its arrival."""
    return sensor.stamp == "header" and not SENSOR_TYPES[sensor.type].is_command


class Decoder:
    def __init__(self, config: Config, plan: Plan) -> None:
        self.config, self.plan = config, plan
        self.names = list(config.sensors)
        self.datum = config.datum
        self.layouts: dict[str, Layout] = {}  # by sensor
        self.other_frames: dict[str, str] = {}  # by sensor: a frame whose messages are refused
        self.sources = np.zeros(len(self.names), SOURCE)
        self.rules = np.zeros(len(plan.channels), RULE)
        body = np.zeros(BODY_FLOATS, "<f8")
        self._scratch = body, body.view(np.uint8)
        self._last_altitude = config.datum[2] if config.datum else 0.0
        counts = [sum(c.sensor == name for c in plan.channels) for name in self.names]
        self.sources["end_rule"] = np.cumsum(counts)
        self.sources["first_rule"] = self.sources["end_rule"] - counts
        self._most_rules = max(counts)
        for name, sensor in config.sensors.items():
            self.set_message_type(name, SENSOR_TYPES[sensor.type].message_types[0])

    def set_message_type(self, name: str, message_type: str) -> None:
        """Say which of its sensor type's messages a topic carries."""
        sensor = self.config.sensors[name]
        accepted = {layout.message_type: layout for layout in SENSOR_TYPES[sensor.type].layouts}
        if message_type not in accepted:
            raise InputError(
                f"{sensor.topic} carries {message_type}, but a sensor of type {sensor.type} reads "
                f"{' or '.join(accepted)}; change sensors.{name}.topic or its type"
            )
        layout = self.layouts[name] = accepted[message_type]
        source = self.sources[self.names.index(name)]
        channels = [(i, c) for i, c in enumerate(self.plan.channels) if c.sensor == name]
        wants_twist = any(c.part.field in ("linear", "angular") for _, c in channels)
        _fill_source(source, sensor, layout, wants_twist)
        for rule, (index, channel) in zip(
            self.rules[source["first_rule"] :], channels, strict=False
        ):
            _fill_rule(rule, sensor, layout, channel)
            rule["channel"] = index

    def frame_of(self, name: str, message: bytes) -> str | None:
        """The frame that a message measures in: "" for the base, None if it is malformed."""
        layout = self.layouts[name]
        data = np.frombuffer(message, np.uint8)
        header = cdr.read_header(data, cdr.PREAMBLE, layout.prefix, layout.floats)
        if header.end > len(data):
            return None
        at = header.child_at if layout.prefix == Prefix.CHILD_FRAME else header.frame_at
        names_frame = self.sources["names_frame"][self.names.index(name)]
        return frame_name(cdr.read_string(data, at)) if names_frame else ""

    def expect_frame(self, name: str, frame: str) -> None:
        """Refuse a sensor's messages that name any other frame."""
        text = np.frombuffer(frame.encode(), np.uint8)
        self.sources["frame_key"][self.names.index(name)] = cdr.frame_key(text)

    def decode(self, batch: Batch) -> Records:
        out = np.empty(len(batch.lengths) * self._most_rules, MEASUREMENT)
        fixes = np.empty(len(out), np.int64)
        count, fix_count, strays = decode(
            batch, self.sources, self.rules, self._scratch, out, fixes
        )
        if fix_count:
            self._project(out["value"][:, :3], fixes[:fix_count])
        if strays:
            self._note_other_frames(batch)
        return out[:count]

    def _note_other_frames(self, batch: Batch) -> None:
        ends = np.cumsum(batch.lengths)
        for name, index in zip(self.names, self.sources["other_frame_in"], strict=True):
            if index != ABSENT and name not in self.other_frames:
                message = batch.data[ends[index] - batch.lengths[index] : ends[index]]
                self.other_frames[name] = self.frame_of(name, message.tobytes()) or ""
        self.sources["other_frame_in"] = ABSENT

    def _project(self, values: Array, rows: Records) -> None:
        """Turn latitude and longitude into map coordinates, in these rows."""
        places = values[rows].tolist()
        for place in places:  # a fix without altitude takes the last one known
            if not math.isnan(place[2]):
                self._last_altitude = place[2]
            self.datum = self.datum or (place[0], place[1], self._last_altitude)
            # In a planar map a place is one point, whatever its altitude.
            place[2] = self.datum[2] if self.config.planar else self._last_altitude
        assert self.datum
        values[rows] = geodesy.to_map(places, self.datum)


def _fill_source(source: Record, sensor: SensorConfig, layout: Layout, wants_twist: bool) -> None:
    has_pose, has_twist = "position" in layout.fields, "linear" in layout.fields
    twist_beside_pose = has_pose and has_twist and wants_twist and not sensor.differential
    source["prefix"], source["floats"] = layout.prefix, layout.floats
    source["time_offset"] = round(sensor.time_offset * SECOND)
    source["stamp_on_arrival"] = not has_stamps(sensor)
    source["is_ned"] = sensor.world == "ned"
    source["twist_in_world"] = sensor.twist_frame == "world"
    source["uses_steps"] = has_pose and wants_twist
    source["twist_at"] = layout.fields["linear"].at if twist_beside_pose else ABSENT
    source["names_frame"], source["other_frame_in"] = layout.names_frame, ABSENT
    source["names_frame"] &= not SENSOR_TYPES[sensor.type].is_command
    source["last_stamp"] = NEVER


def _fill_rule(rule: Record, sensor: SensorConfig, layout: Layout, channel: Channel) -> None:
    part = channel.part
    step_at = STEP_AT + 3 * (part.field == "angular")
    field = layout.fields.get(part.field, Field("pose", step_at))
    scales = {"linear": sensor.linear_scale, "angular": sensor.angular_scale}
    rule["at"], rule["step_at"] = field.at, step_at
    rule["covariance_at"], rule["row_length"] = field.covariance_at, field.row_length
    rule["is_quaternion"] = part.field == "orientation"
    rule["is_geodetic"] = layout.prefix == Prefix.FIX_STATUS
    rule["minus_one_is_absent"] = layout is IMU
    rule["limit"], rule["scale"] = part.model.limit, scales.get(part.field, 1.0)
    rule["axes"] = 0, 1, 2
    is_along_world = part.model.in_world or rule["is_quaternion"]
    if field.is_scalar:
        rule["axes"] = 0, 0, 0
    elif sensor.world == "ned" and is_along_world and not rule["is_geodetic"]:
        rule["axes"] = 1, 0, 2
        rule["scale"] = rule["scale"][rule["axes"]] * (1.0, 1.0, -1.0)
    rule["fused"], rule["default"] = channel.fused, np.square(part.default_noise)
    rule["configured"] = [(sigma or 0.0) ** 2 for sigma in channel.noise]
