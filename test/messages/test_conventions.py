"""What the fields of ROS messages mean, and what drivers put in them."""

import math

import numpy as np
import pytest
from messages.wire import FIX, IMU, ODOMETRY, decode, serialise
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from kf_fusion.config import Config, SensorConfig
from kf_fusion.errors import InputError
from kf_fusion.fusion.records import UNMEASURED, Noise, Verdict
from kf_fusion.messages.pipeline import Pipeline

POSE = "geometry_msgs/msg/PoseWithCovarianceStamped"
GOOD_FIX = {"latitude": 48.2, "longitude": 11.6, "altitude": 500.0}
GOOD_FIX |= {"position_covariance": 4 * np.eye(3), "position_covariance_type": 2}
LEVEL = {"orientation": (0, 0, 0, 1)}


def imu(values, **options):
    return decode("imu", IMU, serialise(IMU, LEVEL | values), **options)


def gps(*changes, **options):
    return decode("gps", FIX, *(serialise(FIX, GOOD_FIX | each) for each in changes), **options)


def wheels(*messages, **options):
    return decode("odometry", ODOMETRY, *(serialise(ODOMETRY, m) for m in messages), **options)


def yawed(angle):
    return Rotation.from_euler("z", angle).as_quat()


@pytest.mark.parametrize(
    ("field", "parts"),
    [
        ("orientation", {"tilt", "yaw"}),
        ("angular_velocity", {"angular_velocity"}),
        ("linear_acceleration", {"acceleration"}),
    ],
)
def test_minus_one_marks_an_imu_quantity_as_absent(field, parts):
    assert set(imu({})) - set(imu({f"{field}_covariance": np.diag([-1, 0, 0])})) == parts


def test_a_zero_covariance_gives_way_to_the_default_or_the_config():
    default = imu({})["angular_velocity"]
    assert default["noise"] == Noise.UNSTATED
    assert 0 < default["covariance"][0, 0] < 1
    configured = imu({}, noise={"angular_velocity": 0.5})["angular_velocity"]
    assert configured["noise"] == Noise.STATED
    assert_allclose(configured["covariance"], 0.25 * np.eye(3))


def test_covariance_type_zero_is_unknown_whatever_the_matrix_holds():
    record = gps({"position_covariance_type": 0})["position"]
    assert record["noise"] == Noise.UNSTATED
    assert record["covariance"][0, 0] != 4


@pytest.mark.parametrize("variance", [1e6, 1e9, 1.7976931348623157e308, math.inf])
def test_a_huge_variance_skips_the_axis_even_if_it_holds_nan(variance):
    covariance = np.diag([0.01, variance, 0.01, variance, variance, variance])
    records = wheels({"twist.twist.linear": (1, math.nan, 0), "twist.covariance": covariance})
    assert list(records) == ["velocity"]
    assert records["velocity"]["verdict"] == Verdict.FUSED
    assert_allclose(records["velocity"]["covariance"], np.diag([0.01, UNMEASURED, 0.01]))


@pytest.mark.parametrize(
    "covariance", [np.diag([1, -2, 1]), np.full((3, 3), math.nan), np.ones((3, 3))]
)
def test_an_impossible_covariance_is_flagged_and_mended(covariance):
    record = imu({"angular_velocity_covariance": covariance})["angular_velocity"]
    assert record["noise"] == Noise.INVALID
    assert np.linalg.eigvalsh(record["covariance"]).min() > 0


def test_a_bad_value_spoils_only_its_own_quantity():
    records = imu({"orientation": (0, 0, 0, 0), "angular_velocity": (0, math.inf, 0)})
    usable = [part for part, record in records.items() if record["verdict"] != Verdict.INVALID]
    assert usable == ["acceleration"]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"status.status": -1}, Verdict.NO_FIX),
        ({"status.status": -2}, Verdict.FUSED),
        ({"status.status": -2, "latitude": 0.0, "longitude": 0.0}, Verdict.NO_FIX),
        ({"latitude": 0.0}, Verdict.FUSED),
        ({"latitude": math.nan}, Verdict.INVALID),
        ({"latitude": 91.0}, Verdict.INVALID),
    ],
)
def test_a_fix_is_judged_by_status_and_content(change, verdict):
    assert gps(change)["position"]["verdict"] == verdict


@pytest.mark.parametrize(
    "bad",
    [
        {"status.status": -1, "latitude": 1.0},
        {"latitude": math.nan},
        {"latitude": 0, "longitude": 0},
    ],
)
def test_a_bad_first_fix_is_not_the_datum(bad):
    assert_allclose(gps(bad, {})["position"]["value"][:3], 0, atol=1e-6)


@pytest.mark.parametrize("status", [0, 1, 2])
def test_the_weight_of_a_fix_follows_its_covariance_not_its_status(status):
    record = gps({"status.status": status, "position_covariance": 4e-4 * np.eye(3)})["position"]
    assert record["covariance"][0, 0] == 4e-4


def test_a_fix_without_altitude_keeps_its_horizontal_part():
    moved, datum = {"latitude": 48.21}, (48.2, 11.6, 500.0)
    records = gps(moved | {"altitude": math.nan}, datum=datum)
    assert list(records) == ["position"]
    whole = gps(moved, datum=datum)["position"]
    assert_allclose(records["position"]["value"][:2], whole["value"][:2])


def test_odometry_with_only_poses_gives_their_steps_in_the_body_frame():
    north = {"pose.pose.orientation": yawed(math.pi / 2)}
    record = wheels(
        north | {"header.stamp.sec": 10, "pose.pose.position": (5, 5, 0)},
        north | {"header.stamp.sec": 11, "pose.pose.position": (5, 7, 0)},
    )["velocity"]
    assert (record["stamp"], record["verdict"]) == (10_500_000_000, Verdict.FUSED)
    assert_allclose(record["value"][:3], (2, 0, 0), atol=1e-12)


def test_odometry_with_a_twist_ignores_its_pose():
    record = wheels({"twist.twist.linear": (2, 0, 0), "pose.pose.position": (math.nan,) * 3})
    assert record["velocity"]["verdict"] == Verdict.FUSED
    assert_allclose(record["velocity"]["value"][:3], (2, 0, 0))


def test_a_twist_in_the_world_frame_is_turned_into_the_body_frame():
    message = {"twist.twist.linear": (0, 2, 0), "pose.pose.orientation": yawed(math.pi / 2)}
    record = wheels(message, twist_frame="world")["velocity"]
    assert_allclose(record["value"][:3], (2, 0, 0), atol=1e-12)


def test_scales_apply_to_values_and_covariances():
    message = {"linear_acceleration": (0.1, 0.2, 1), "linear_acceleration_covariance": np.eye(3)}
    record = imu(message, linear_scale=(10.0, -10.0, 10.0))["acceleration"]
    assert_allclose(record["value"][:3], (1, -2, 10))
    assert_allclose(record["covariance"], 100 * np.eye(3))


def test_a_ned_pose_becomes_enu_with_its_covariance():
    message = {
        "pose.pose.position": (1, 2, 3),
        "pose.pose.orientation": (0, 0, 0, 1),
        "pose.covariance": np.diag([1, 2, 3, 4, 5, 6]),
    }
    records = decode("pose", POSE, serialise(POSE, message), world="ned")
    assert_allclose([*records["position"]["value"][:2], records["height"]["value"][2]], (2, 1, -3))
    assert_allclose(np.diag(records["position"]["covariance"])[:2], (2, 1))
    assert_allclose(np.diag(records["tilt"]["covariance"])[:2], (5, 4))
    assert_allclose(
        Rotation.from_quat(records["yaw"]["value"]).apply((1, 0, 0)), (0, 1, 0), atol=1e-12
    )
    east = decode("pose", POSE, serialise(POSE, message), world="ned", fuse=("east",))["position"]
    assert (east["value"][0], east["covariance"][0, 0]) == (2, 2)


def test_a_ned_velocity_keeps_its_cross_terms():
    covariance = np.eye(6)
    covariance[0, 2] = covariance[2, 0] = 0.5  # north with down
    kind = "geometry_msgs/msg/TwistWithCovarianceStamped"
    message = serialise(kind, {"twist.covariance": covariance})
    record = decode("twist", kind, message, world="ned", twist_frame="world")["velocity"]
    assert_allclose(record["covariance"], [[1, 0, 0], [0, 1, -0.5], [0, -0.5, 1]])


def test_a_sensor_that_planar_leaves_nothing_of_is_refused():
    config = Config(planar=True, sensors={"alt": SensorConfig("gps", "fix", fuse=("height",))})
    with pytest.raises(InputError, match=r"sensors\.alt fuses only height"):
        Pipeline(config)
