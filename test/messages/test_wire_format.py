"""The decoder against two other serialisers, for every message type that it reads."""

import importlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from messages.wire import FIX, IMU, ODOMETRY, assign, decode, serialise, transforms
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from kf_fusion.config import Config, SensorConfig
from kf_fusion.fusion import layouts
from kf_fusion.fusion.records import SECOND, UNMEASURED, Verdict
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.messages.transforms import read_transforms

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=20)
frames = st.text(
    st.characters(min_codepoint=1).filter(lambda c: not "\ud800" <= c <= "\udfff"), max_size=20
)
seeds = st.integers(0, 2**32 - 1)
ROTATION = ("tilt", "yaw")
TWIST = "geometry_msgs/msg/Twist"
PLACE = ("position", "height")


def pose(at, covariance):
    return [
        (f"{at}.position", covariance, 0, PLACE),
        (f"{at}.orientation", covariance, 3, ROTATION),
    ]


def twist(at, covariance):
    return [
        (f"{at}.linear", covariance, 0, ("velocity",)),
        (f"{at}.angular", covariance, 3, ("angular_velocity",)),
    ]


# Sensor type, message type, and for each quantity: path, covariance, its first row there, parts.
CASES = [
    (
        "imu",
        IMU,
        [
            ("orientation", "orientation_covariance", 0, ROTATION),
            ("angular_velocity", "angular_velocity_covariance", 0, ("angular_velocity",)),
            ("linear_acceleration", "linear_acceleration_covariance", 0, ("acceleration",)),
        ],
    ),
    ("gps", FIX, [("", "position_covariance", 0, PLACE)]),
    ("odometry", ODOMETRY, twist("twist.twist", "twist.covariance")),
    ("pose", ODOMETRY, pose("pose.pose", "pose.covariance")),
    ("pose", "geometry_msgs/msg/PoseWithCovarianceStamped", pose("pose.pose", "pose.covariance")),
    ("pose", "geometry_msgs/msg/PoseStamped", pose("pose", None)),
    (
        "twist",
        "geometry_msgs/msg/TwistWithCovarianceStamped",
        twist("twist.twist", "twist.covariance"),
    ),
    ("twist", "geometry_msgs/msg/TwistStamped", twist("twist", None)),
    ("heading", "geometry_msgs/msg/QuaternionStamped", [("quaternion", None, 0, ("yaw",))]),
]
AXES = {"position": [0, 1], "height": [2], "tilt": [0, 1], "yaw": [2]}
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}")


def with_rclpy(message_type, values):
    serialization = pytest.importorskip("rclpy.serialization")
    package, _, name = message_type.split("/")
    message = getattr(importlib.import_module(f"{package}.msg"), name)()
    assign(message, values)
    return serialization.serialize_message(message)


SERIALISERS = {
    "little-endian": serialise,
    "big-endian": lambda message_type, values: serialise(message_type, values, False),
    "rclpy": with_rclpy,
}


def random_fields(message_type, quantities, random):
    values = {}
    for path, covariance, _, parts in quantities:
        if path:
            vector = random.uniform(-3, 3, 4 if "yaw" in parts else 3)
            values[path] = vector / np.linalg.norm(vector) if "yaw" in parts else vector
        if covariance:
            size = 3 if message_type in (IMU, FIX) else 6
            root = random.normal(size=(size, size))
            values[covariance] = root @ root.T + np.eye(size)
    if message_type == FIX:
        values |= {"latitude": random.uniform(-89, 89), "longitude": random.uniform(-180, 180)}
        values |= {"altitude": random.uniform(0, 4000), "position_covariance_type": 3}
        values |= {"status.status": 2, "status.service": 15}
    return values


def test_every_layout_has_a_case():
    known = {v.message_type for v in vars(layouts).values() if isinstance(v, layouts.Layout)}
    assert {message_type for _, message_type, _ in CASES} | {TWIST} == known


@pytest.mark.parametrize("serialiser", SERIALISERS)
def test_a_twist_without_a_header_is_decoded(serialiser):
    message = SERIALISERS[serialiser](TWIST, {"linear": (1, 2, 3), "angular": (4, 5, 6)})
    records = decode("cmd_vel", TWIST, message)
    assert records["velocity"]["value"][:2].tolist() == [1, 2]
    assert records["angular_velocity"]["value"][2] == 6
    assert decode("cmd_vel", TWIST, message[:-1])["velocity"]["verdict"] == Verdict.MALFORMED


@every_case
@pytest.mark.parametrize("serialiser", SERIALISERS)
@seeded
@given(
    frame=frames, child=frames, stamp=st.integers(-(2**31) * SECOND, 2**31 * SECOND - 1), seed=seeds
)
def test_what_was_serialised_is_decoded(case, serialiser, frame, child, stamp, seed):
    sensor_type, message_type, quantities = case
    values = random_fields(message_type, quantities, np.random.default_rng(seed))
    values["header.stamp.sec"], values["header.stamp.nanosec"] = divmod(stamp, SECOND)
    values["header.frame_id"] = frame
    if message_type == ODOMETRY:
        values["child_frame_id"] = child
    datum = None
    if message_type == FIX:
        datum = values["latitude"], values["longitude"], values["altitude"] - 7.0

    message = SERIALISERS[serialiser](message_type, values)
    records = decode(sensor_type, message_type, message, datum=datum)

    assert set(records) == {part for *_, parts in quantities for part in parts}
    for path, covariance, row, parts in quantities:
        for part in parts:
            record, axes = records[part], np.array(AXES.get(part, [0, 1, 2]))
            assert (record["stamp"], record["verdict"]) == (stamp, Verdict.FUSED)
            compared = np.arange(4) if part in ROTATION else axes
            expected = values[path] if path else np.array([0.0, 0.0, 7.0])
            assert_allclose(record["value"][compared], expected[compared], atol=1e-8)
            assert np.flatnonzero(np.diag(record["covariance"]) < UNMEASURED).tolist() == list(axes)
            if covariance:
                stated = values[covariance][np.ix_(row + axes, row + axes)]
                assert_allclose(record["covariance"][np.ix_(axes, axes)], stated)


@every_case
@seeded
@given(frame=frames, cut=st.floats(0.0, 1.0, exclude_max=True), little_endian=st.booleans())
def test_a_message_that_is_cut_short_is_malformed(case, frame, cut, little_endian):
    sensor_type, message_type, _ = case
    whole = serialise(message_type, {"header.frame_id": frame}, little_endian)
    for length in (int(cut * len(whole)), len(whole) - 1):
        records = decode(sensor_type, message_type, whole[:length])
        assert {record["verdict"] for record in records.values()} == {Verdict.MALFORMED}


@every_case
def test_random_bytes_give_no_usable_record_that_is_not_finite(case):
    sensor_type, message_type, quantities = case
    random = np.random.default_rng(0)
    whole = serialise(message_type, random_fields(message_type, quantities, random))
    messages = np.tile(np.frombuffer(whole, np.uint8), (2000, 1))
    damaged = random.random(messages.shape) < 0.05
    messages[damaged] = random.choice([0, 0x7F, 0xF0, 0xFF], damaged.sum())
    pipeline = Pipeline(Config(sensors={"s": SensorConfig(sensor_type, "s", mount=(0.0,) * 6)}))
    pipeline.decoder.set_message_type("s", message_type)
    records = pipeline.decode([whole, *map(bytes, messages)], [0] * 2001, [0] * 2001)
    usable = records[records["verdict"] == Verdict.FUSED]
    assert 0 < len(usable) < len(records)
    assert np.isfinite(usable["value"][:, :3]).all()
    sigmas = np.sqrt(np.einsum("nii->ni", usable["covariance"]))
    correlations = usable["covariance"] / sigmas[:, None] / sigmas[:, :, None]
    assert (np.linalg.eigvalsh(correlations) > 0).all()


@seeded
@given(st.lists(st.tuples(frames, frames), max_size=4), seeds, st.booleans())
def test_transforms_are_read(names, seed, little_endian):
    random = np.random.default_rng(seed)
    links = [
        (*pair, random.normal(size=3), Rotation.from_rotvec(random.normal(size=3)).as_quat())
        for pair in names
    ]
    message = transforms(*links, little_endian=little_endian)
    for read, (parent, child, shift, turn) in zip(read_transforms(message), links, strict=True):
        assert (read.parent, read.child) == (parent.lstrip("/"), child.lstrip("/"))
        assert_allclose(read.matrix[:3, 3], shift)
        assert_allclose(read.matrix[:3, :3], Rotation.from_quat(turn).as_matrix(), atol=1e-12)
    assert len(list(read_transforms(message[:-1]))) == max(len(links) - 1, 0)
