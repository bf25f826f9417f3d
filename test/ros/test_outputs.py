"""The default config under simulated time: outputs, requests and bad messages."""

import numpy as np
import pymap3d
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.serialization import serialize_message
from ros.rig import (
    SIM_TIME,
    SIMULATED_INPUTS,
    TF,
    TRUE_DATUM,
    arguments,
    final_error,
    matrix,
    nanoseconds,
    positions,
    running,
    stamps,
    xyz,
)
from std_srvs.srv import Empty

from kf_fusion.ros.player import clock_message
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import rover

PERIOD = 20_000_000  # ns
REQUESTS = {"/initialpose": cdr.POSE, "/set_pose": cdr.POSE}


@pytest.fixture(scope="module")
def rig():
    parameters = arguments(SIM_TIME, TRUE_DATUM, "frequency:=50")  # an integer for a float
    with running(parameters, SIMULATED_INPUTS | REQUESTS) as rig:
        rig.odom = rig.player.record("/odometry/filtered", cdr.ODOMETRY)
        rig.pose = rig.player.record("/pose", cdr.POSE)
        rig.fix = rig.player.record("/gps/filtered", cdr.FIX)
        rig.tf = rig.player.record("/tf", TF)
        rig.player.connect()
        yield rig


def play(rig, drive, extra=()):
    recordings = rig.odom, rig.pose, rig.fix, rig.tf
    rig.player.wait(0.05)
    for recording in recordings:
        recording.clear()
    rig.play(drive, extra)
    rig.player.wait_for(lambda: len(rig.odom) == len(rig.pose) == len(rig.tf) == len(rig.output))


def tick(rig):
    """Move the clock on by one period, and wait for the outputs."""
    topic, reading, data = clock_message(rig.output.stamp(-1) + PERIOD)
    rig.publish(topic, data)
    rig.player.wait_for(lambda: rig.output.stamp(-1) == rig.odom.stamp(-1) == reading)


def pose_request(x=0.0, yaw=0.0, frame="map", variance=0.25, norm=1.0):
    request = PoseWithCovarianceStamped()
    request.header.frame_id = frame
    pose = request.pose.pose
    pose.position.x = x
    pose.orientation.z, pose.orientation.w = norm * np.sin(yaw / 2), norm * np.cos(yaw / 2)
    request.pose.covariance[[0, 7, 35]] = variance
    return request


def test_all_outputs_follow_the_drive_and_agree(rig):
    drive = simulate(rover(heading=2.0, start=(30.0, -20.0)), duration=25.0)
    fixes = drive.streams["/gps/fix"]
    fixes.keep(fixes.seconds >= 1.0)
    play(rig, drive)

    rig.player.wait_for(lambda: rig.fix.stamp(-1) == rig.output.stamp(-1))
    assert final_error(rig.output, drive) < 1.0
    assert set(np.diff(stamps(rig.output))) == {PERIOD}
    assert np.linalg.norm(np.diff(positions(rig.odom), axis=0), axis=1).max() < 0.05
    assert rig.fix.stamp(0) >= fixes.stamps[0]  # there was a datum before, but no position

    in_map, in_odom, fix = rig.output[-1], rig.odom[-1], rig.fix[-1]
    assert (in_map.header.frame_id, in_odom.header.frame_id) == ("map", "odom")
    assert (rig.pose[-1].header, rig.pose[-1].pose) == (in_map.header, in_map.pose)
    place = pymap3d.geodetic2enu(fix.latitude, fix.longitude, fix.altitude, *drive.datum)
    assert np.array(place) == pytest.approx(xyz(in_map.pose.pose.position), abs=1e-3)

    links = {(t.header.frame_id, t.child_frame_id): t for t in rig.tf[-1].transforms}
    assert {nanoseconds(t.header.stamp) for t in links.values()} == {rig.output.stamp(-1)}
    upper, lower = (
        matrix(links[key].transform) for key in (("map", "odom"), ("odom", "base_link"))
    )
    assert lower == pytest.approx(matrix(in_odom.pose.pose))
    assert upper @ lower == pytest.approx(matrix(in_map.pose.pose), abs=1e-9)


def test_a_healthy_run_has_figures_and_no_problems(rig):
    rig.diagnostics.clear()
    rig.player.wait_for(lambda: len(rig.diagnostics))  # which counts what earlier tests left
    play(rig, simulate(duration=8.0))
    rig.diagnostics.clear()
    for sensor in ("", "imu", "wheels", "gps"):
        assert rig.status(sensor).level == b"\0", rig.status(sensor).message
    assert "fused" in rig.values("gps")["position"]
    assert rig.values()["datum"] == "48.20000000, 11.60000000, 500.000"


def test_duplicates_change_nothing(rig):
    drive = simulate(duration=6.0)
    play(rig, drive)
    once = positions(rig.output)[-1]
    play(rig, drive, extra=drive.messages())
    assert positions(rig.output)[-1] == pytest.approx(once, abs=1e-3)
    assert (np.diff(stamps(rig.output)) > 0).all()


def test_no_message_stops_it(rig):
    drive, random = simulate(duration=8.0), np.random.default_rng(0)
    junk = []
    for topic, arrival, data in drive.messages()[200:600:5]:
        spoilt = data[:4] + random.bytes(len(data) - 4)
        junk += [(topic, arrival, data[: random.integers(4, 60)]), (topic, arrival, spoilt)]
        junk += [(other, arrival, spoilt) for other in ("/tf_static", "/set_pose")]
    rig.publish("/clock", b"\0\1\0\0")
    play(rig, drive, junk)
    assert final_error(rig.output, drive) < 2.0
    assert np.isfinite(positions(rig.output)).all()
    assert "imu: " in rig.wait_for_line("not valid sensor_msgs/msg/Imu")


@pytest.mark.parametrize(("topic", "x"), [("/initialpose", 100.0), ("/set_pose", -200.0)])
def test_setting_the_pose_moves_the_map_pose_and_not_odom(rig, topic, x):
    play(rig, simulate(duration=2.0))
    height, in_odom = rig.output[-1].pose.pose.position.z, matrix(rig.odom[-1].pose.pose)
    request = pose_request(x, yaw=1.0)
    rig.publish(topic, request)
    rig.wait_for_line(f"pose set to x {x:.2f}")
    tick(rig)
    request.pose.pose.position.z = height
    assert matrix(rig.output[-1].pose.pose) == pytest.approx(matrix(request.pose.pose), abs=0.02)
    assert rig.output[-1].pose.covariance[0] == pytest.approx(0.25, abs=0.01)
    assert matrix(rig.odom[-1].pose.pose) == pytest.approx(in_odom, abs=0.01)


def test_a_bad_pose_is_refused(rig):
    play(rig, simulate(duration=2.0))
    before = positions(rig.output)[-1]
    for request, reason in (
        (pose_request(50.0, frame="odom"), "it is in the frame 'odom'"),
        (pose_request(np.nan), "its position"),
        (pose_request(50.0, norm=0.0), "its orientation"),
        (pose_request(50.0, variance=-1.0), "its variances"),
        (serialize_message(pose_request(50.0))[:100], "the message is malformed"),
    ):
        rig.node.log.clear()
        rig.publish("/set_pose", request)
        rig.wait_for_line(f"pose refused: {reason}")
    tick(rig)
    assert positions(rig.output)[-1] == pytest.approx(before, abs=0.02)


def test_reset_forgets_the_map_pose_and_leaves_odom(rig):
    play(rig, simulate(duration=8.0))
    in_odom = positions(rig.odom)[-1]
    assert in_odom[0] > 2.0
    assert rig.output[-1].pose.covariance[0] < 10.0
    rig.call(Empty, "/reset")
    tick(rig)
    assert rig.output[-1].pose.covariance[0] >= 1e6
    assert positions(rig.odom)[-1] == pytest.approx(in_odom, abs=0.05)


def test_every_parameter_is_described_and_read_only(rig):
    names = rig.call(ListParameters, "/kf_fusion/list_parameters").result.names
    assert {"history", "process_noise.jerk", "sensors.gps.mount", "sensors.imu.noise"} <= set(names)
    described = rig.call(DescribeParameters, "/kf_fusion/describe_parameters", names=names)
    assert all(d.description and d.read_only for d in described.descriptors)
    (span,) = described.descriptors[names.index("frequency")].floating_point_range
    assert (span.from_value, span.to_value) == (0.1, 1000.0)

    values = rig.call(GetParameters, "/kf_fusion/get_parameters", names=names).values
    assert values[names.index("frequency")].double_value == 50.0
    changes = [Parameter("frequency", value=10.0), Parameter("use_sim_time", value=False)]
    parameters = [change.to_parameter_msg() for change in changes]
    reply = rig.call(SetParameters, "/kf_fusion/set_parameters", parameters=parameters)
    assert [result.successful for result in reply.results] == [False, False]
