import math

import numpy as np
import pytest
from messages.wire import FIX, IMU, serialise, transforms
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from kf_fusion.config import Config, SensorConfig
from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.messages.transforms import StaticTree

STILL = (0, 0, 0, 1)
LEFT = Rotation.from_euler("z", math.pi / 2).as_quat()
LINKS = ("base_link", "a", (1, 0, 0), STILL), ("base_link", "b", (0, 0, 0), LEFT)


def pipeline_of(sensor, *links):
    pipeline = Pipeline(Config(sensors={"s": sensor}))
    pipeline.add_static_transforms(transforms(*links))
    return pipeline


def verdicts(pipeline, *frames):
    messages = [serialise(IMU, {"header.frame_id": frame}) for frame in frames]
    return pipeline.decode(messages, [0] * len(frames), [0] * len(frames))["verdict"].tolist()


def gyro(**options):
    return SensorConfig("imu", "imu", fuse=("angular_velocity",), **options)


def test_a_chain_is_followed_up_and_down():
    tree = StaticTree()
    tree.add(transforms(("/root", "base", (1, 0, 0), LEFT), ("root", "/mast", (1, 2, 0), STILL)))
    tree.add(transforms(("mast", "sensor", (0, 0, 3), STILL)))
    assert_allclose(tree.lookup("base", "sensor")[:3, 3], (2, 0, 3), atol=1e-12)
    assert tree.lookup("base", "elsewhere") is None


def test_loops_and_broken_transforms_join_nothing():
    tree = StaticTree()
    tree.add(transforms(("a", "b", (1, 0, 0), STILL), ("b", "a", (1, 0, 0), STILL)))
    tree.add(transforms(("base", "c", (math.nan, 0, 0), STILL), ("base", "d", (0, 0, 0), (0,) * 4)))
    assert [tree.lookup("base", frame) for frame in "abcd"] == [None] * 4


def test_an_imu_waits_for_its_mount():
    pipeline = pipeline_of(gyro())
    assert verdicts(pipeline, "a") == [Verdict.NO_MOUNT]
    pipeline.add_static_transforms(transforms(*LINKS))
    assert verdicts(pipeline, "a", "/a") == [Verdict.FUSED] * 2


@pytest.mark.parametrize("options", [{}, {"frame": "b"}, {"mount": (0.0,) * 6}])
def test_a_second_frame_on_a_topic_is_refused_and_named(options):
    pipeline = pipeline_of(gyro(**options), *LINKS)
    assert verdicts(pipeline, "a", "b", "a") == [Verdict.FUSED, Verdict.NO_MOUNT, Verdict.FUSED]
    assert "'a' and 'b'" in pipeline.frame_problem("s")


def test_a_frame_that_is_empty_at_first_is_learned_later():
    pipeline = pipeline_of(gyro(), *LINKS)
    assert verdicts(pipeline, "") == [Verdict.NO_MOUNT]
    assert verdicts(pipeline, "a") == [Verdict.FUSED]
    assert not pipeline.decoder.other_frames


def settle(pipeline, message_type, values):
    stamps = range(SECOND, 3 * SECOND, SECOND // 20)
    keys = ("header.stamp.sec", "header.stamp.nanosec")
    messages = [
        serialise(message_type, values | dict(zip(keys, divmod(stamp, SECOND), strict=True)))
        for stamp in stamps
    ]
    return pipeline.process(messages, [0] * len(stamps), stamps, [stamps[-1]])


def test_gravity_is_turned_through_the_mount():
    on_its_side = Rotation.from_euler("x", math.pi / 2).as_quat()
    pipeline = pipeline_of(SensorConfig("imu", "imu"), ("base_link", "a", (0, 0, 1), on_its_side))
    (estimate,), outcomes = settle(
        pipeline, IMU, {"header.frame_id": "a", "linear_acceleration": (0, 9.81, 0)}
    )
    assert Verdict.IMPLAUSIBLE not in outcomes["verdict"]
    assert_allclose(estimate["orientation"], STILL, atol=1e-3)


def test_an_antenna_gives_its_offset_but_not_its_rotation():
    upside_down = (1, 0, 0, 0)
    pipeline = pipeline_of(SensorConfig("gps", "fix"), ("base_link", "a", (0, 0, 2), upside_down))
    (estimate,), _ = settle(pipeline, FIX, {"header.frame_id": "a", "latitude": 48.0})
    assert_allclose(estimate["position"], (0, 0, -2), atol=0.01)


def test_the_yaw_of_an_imu_is_not_taken_for_true_heading():
    sensors = {"imu": SensorConfig("imu", "imu"), "gps": SensorConfig("gps", "fix")}
    values = {"header.frame_id": "base_link", "linear_acceleration": (0, 0, 9.81)}
    values |= {"orientation": LEFT, "orientation_covariance": 1e-6 * np.eye(3)}
    (estimate,), _ = settle(Pipeline(Config(sensors=sensors)), IMU, values)
    assert estimate["pose_covariance"][5, 5] > 1
