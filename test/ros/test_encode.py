"""Our bytes, read back by rclpy."""

import numpy as np
import pymap3d
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from ros.rig import matrix, nanoseconds, xyz
from sensor_msgs.msg import NavSatFix, NavSatStatus
from tf2_msgs.msg import TFMessage

from kf_fusion.config import Config
from kf_fusion.fusion.output import Pose, write_origin
from kf_fusion.fusion.records import ESTIMATE
from kf_fusion.messages.encode import Encoder
from kf_fusion.messages.poses import interpolate
from kf_fusion.messages.transforms import pose_matrix

STAMP = 1_700_000_000_123_456_789


@pytest.fixture
def estimate():
    random = np.random.default_rng(0)
    record = random.normal(size=ESTIMATE.itemsize // 8).view(ESTIMATE)[0]
    record["stamp"] = STAMP
    for name in ("orientation", "odom_orientation"):
        record[name] /= np.linalg.norm(record[name])
    return record


@pytest.fixture(params=range(1, 9))
def config(request):
    """Frame names that need every amount of padding."""
    length = request.param
    return Config(map_frame="m" * length, odom_frame="ö" * length, base_frame="b" * (3 * length))


def assert_pose(pose, estimate, position, orientation, covariance):
    turn = pose.pose.orientation
    assert xyz(pose.pose.position).tolist() == estimate[position].tolist()
    assert [turn.x, turn.y, turn.z, turn.w] == estimate[orientation].tolist()
    assert pose.covariance.tolist() == estimate[covariance].ravel().tolist()


def test_odometry(config, estimate):
    encoder = Encoder(config)
    in_odom = deserialize_message(encoder.odom_odometry(estimate), Odometry)
    in_map = deserialize_message(encoder.map_odometry(estimate), Odometry)
    assert_pose(in_odom.pose, estimate, "odom_position", "odom_orientation", "odom_covariance")
    assert_pose(in_map.pose, estimate, "position", "orientation", "pose_covariance")
    for message, frame in ((in_odom, config.odom_frame), (in_map, config.map_frame)):
        assert nanoseconds(message.header.stamp) == STAMP
        assert (message.header.frame_id, message.child_frame_id) == (frame, config.base_frame)
        twist = message.twist.twist
        assert [*xyz(twist.linear), *xyz(twist.angular)] == estimate["twist"].tolist()
        assert message.twist.covariance.tolist() == estimate["twist_covariance"].ravel().tolist()


def test_pose(config, estimate):
    message = deserialize_message(Encoder(config).pose(estimate), PoseWithCovarianceStamped)
    assert (nanoseconds(message.header.stamp), message.header.frame_id) == (STAMP, config.map_frame)
    assert_pose(message.pose, estimate, "position", "orientation", "pose_covariance")


def test_fix(config, estimate):
    datum = (-33.9, 151.2, 40.0)
    fix = deserialize_message(Encoder(config).fix(estimate, datum), NavSatFix)
    assert (nanoseconds(fix.header.stamp), fix.header.frame_id) == (STAMP, config.base_frame)
    assert fix.status == NavSatStatus(status=0, service=NavSatStatus.SERVICE_GPS)
    place = pymap3d.geodetic2enu(fix.latitude, fix.longitude, fix.altitude, *datum)
    assert place == pytest.approx(estimate["position"], abs=1e-6)
    assert fix.position_covariance.tolist() == estimate["pose_covariance"][:3, :3].ravel().tolist()
    assert fix.position_covariance_type == NavSatFix.COVARIANCE_TYPE_KNOWN


def test_the_two_transforms_chain_to_the_map_pose(config, estimate):
    estimate = np.array([estimate]).view(np.recarray)[0]
    write_origin(estimate)
    links = [(config.map_frame, config.odom_frame, 7), (config.odom_frame, config.base_frame, 0)]
    lower, upper = deserialize_message(Encoder(config).tf(estimate, lead=7), TFMessage).transforms
    for transform, (parent, child, lead) in zip((upper, lower), links, strict=True):
        assert (transform.header.frame_id, transform.child_frame_id) == (parent, child)
        assert nanoseconds(transform.header.stamp) == STAMP + lead
    expected = pose_matrix(estimate["position"], estimate["orientation"])
    assert matrix(upper.transform) @ matrix(lower.transform) == pytest.approx(expected)


def test_interpolation_takes_the_short_way_when_the_quaternion_changes_sign():
    start = Pose((0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0))
    end = Pose((4.0, 0.0, 0.0), (0.0, 0.0, -np.sin(0.02), -np.cos(0.02)))
    position, orientation = interpolate(start, end, 0.25)
    assert position == pytest.approx((1.0, 0.0, 0.0))
    assert orientation == pytest.approx((0.0, 0.0, np.sin(0.005), np.cos(0.005)), abs=1e-6)
