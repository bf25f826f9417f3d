"""Build messages with rosbags, which owes nothing to our decoder, and decode them."""

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore

from kf_fusion.config import Config, SensorConfig
from kf_fusion.fusion.plan import make_plan
from kf_fusion.messages.decoder import Decoder, make_batch

TYPES = get_typestore(Stores.ROS2_JAZZY)
IMU, FIX, ODOMETRY = "sensor_msgs/msg/Imu", "sensor_msgs/msg/NavSatFix", "nav_msgs/msg/Odometry"


def build(message_type, values):
    """A message of zeros, but for `values`, which are keyed by dotted path."""

    def blank(kind, detail):
        if kind == Nodetype.NAME:
            fields = TYPES.fielddefs[detail][1]
            return TYPES.types[detail](**{name: blank(*field) for name, field in fields})
        if kind == Nodetype.BASE:
            return "" if detail[0] == "string" else 0
        return np.zeros(detail[1]) if kind == Nodetype.ARRAY else []

    message = blank(Nodetype.NAME, message_type)
    assign(message, values)
    return message


def assign(message, values):
    for path, value in values.items():
        *parents, name = path.split(".")
        owner = message
        for parent in parents:
            owner = getattr(owner, parent)
        if hasattr(getattr(owner, name), "x"):
            assign(getattr(owner, name), dict(zip("xyzw", map(float, value), strict=False)))
        else:
            setattr(
                owner,
                name,
                np.ravel(value).astype(float) if "covariance" in name and np.ndim(value) else value,
            )


def serialise(message_type, values, little_endian=True):
    message = build(message_type, values)
    return bytes(TYPES.serialize_cdr(message, message_type, little_endian=little_endian))


def transforms(*links, little_endian=True):
    """A TFMessage of (parent, child, translation, rotation)."""
    keys = ("header.frame_id", "child_frame_id", "transform.translation", "transform.rotation")
    built = [
        build("geometry_msgs/msg/TransformStamped", dict(zip(keys, link, strict=True)))
        for link in links
    ]
    return serialise("tf2_msgs/msg/TFMessage", {"transforms": built}, little_endian)


def decode(sensor_type, message_type, *messages, datum=None, planar=False, **options):
    """The last record of each part, by name, for a sensor that has a mount."""
    config = Config(
        datum=datum, planar=planar, sensors={"s": SensorConfig(sensor_type, "topic", **options)}
    )
    decoder = Decoder(config, make_plan(config))
    decoder.set_message_type("s", message_type)
    decoder.sources["is_mounted"] = True
    decoder.expect_frame("s", decoder.frame_of("s", messages[0]) or "")
    records = decoder.decode(make_batch(messages, [0] * len(messages), [0] * len(messages)))
    return {decoder.plan.channels[record["channel"]].part.name: record for record in records}
