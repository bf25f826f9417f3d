"""robot_localization's services on the real node, against geodesy worked out here."""

import os

import numpy as np
import pytest
from geometry_msgs.msg import Point, PoseWithCovarianceStamped, Quaternion
from ros.rig import SIM_TIME, TRUE_DATUM, arguments, matrix, positions, running, stamps, xyz

from kf_fusion.ros.player import with_clock
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import DATUM, simulate
from kf_fusion.sim.motion import rover

srv = pytest.importorskip("robot_localization.srv", reason="robot_localization is not installed")

from geographic_msgs.msg import GeoPoint, GeoPose  # noqa: E402

MILLIMETRE = 1e-3
FAR = (48.32, 11.8, 620.0)  # 20 km north-east of the datum


def earth_fixed(latitude, longitude, altitude):
    """From the two defining constants of WGS 84, by way of the reduced latitude."""
    major, flattening = 6_378_137.0, 1 / 298.257223563
    reduced = np.arctan((1 - flattening) * np.tan(np.radians(latitude)))
    across, along = major * np.cos(reduced), major * (1 - flattening) * np.sin(reduced)
    east = np.radians(longitude)
    surface = np.array([across * np.cos(east), across * np.sin(east), along])
    return surface + altitude * axes(latitude, longitude)[2]


def axes(latitude, longitude):
    """Rows of east, north and up."""
    north, east = np.radians([latitude, longitude])
    up = np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    eastward = np.array([-np.sin(east), np.cos(east), 0.0])
    return np.array([eastward, np.cross(up, eastward), up])


def true_point(place, datum=DATUM):
    return axes(*datum[:2]) @ (earth_fixed(*place) - earth_fixed(*datum))


def geo_point(place):
    return GeoPoint(latitude=place[0], longitude=place[1], altitude=place[2])


def from_ll(rig, place):
    return xyz(rig.call(srv.FromLL, "/fromLL", ll_point=geo_point(place)).map_point)


def to_ll(rig, point):
    request = Point(x=point[0], y=point[1], z=point[2])
    reply = rig.call(srv.ToLL, "/toLL", map_point=request).ll_point
    return reply.latitude, reply.longitude, reply.altitude


def set_datum(rig, place, yaw=0.0):
    turn = Quaternion(z=np.sin(yaw / 2), w=np.cos(yaw / 2))
    rig.call(srv.SetDatum, "/datum", geo_pose=GeoPose(position=geo_point(place), orientation=turn))


def services(rig):
    return dict(rig.player.node.get_service_names_and_types_by_node("kf_fusion", "/"))


@pytest.fixture(scope="module")
def started():
    """A node without a datum, what it offered then, and the drive that has given it one."""
    with running(arguments(SIM_TIME)) as rig:
        rig.odom = rig.player.record("/odometry/filtered", cdr.ODOMETRY)
        rig.player.connect()
        rig.player.wait_for(lambda: "/datum" in services(rig))
        at_first, drive = services(rig), simulate(duration=1.0)
        rig.play(drive)
        fix = drive.streams["/gps/fix"].fields[0]
        origin = to_ll(rig, (0.0, 0.0, 0.0))
        yield rig, at_first, origin, (fix["latitude"], fix["longitude"], fix["altitude"])


@pytest.fixture
def rig(started):
    rig = started[0]
    set_datum(rig, DATUM)
    rig.node.log.clear()
    return rig


def test_conversions_are_offered_once_the_first_fix_has_set_the_datum(started):
    rig, at_first, origin, first_fix = started
    assert at_first["/set_pose"] == ["robot_localization/srv/SetPose"]
    assert not {"/fromLL", "/fromLLArray", "/toLL"} & set(at_first)
    assert services(rig)["/fromLL"] == ["robot_localization/srv/FromLL"]
    assert np.linalg.norm(true_point(origin, first_fix)) < MILLIMETRE


def test_a_point_20_km_away_is_right_and_round_trips(rig):
    point = from_ll(rig, FAR)
    assert np.linalg.norm(point) == pytest.approx(20e3, rel=0.01)
    error, miss = point - true_point(FAR), true_point(to_ll(rig, point), FAR)
    print(f"error {np.linalg.norm(error):.1e} m, round trip {np.linalg.norm(miss):.1e} m")
    assert np.linalg.norm(error) < MILLIMETRE
    assert np.linalg.norm(miss) < MILLIMETRE


@pytest.mark.parametrize("altitude", [0.0, np.nan])
def test_a_waypoint_without_altitude_lies_at_the_robots(rig, altitude):
    set_datum(rig, sea_level := (*DATUM[:2], 0.0))
    point = from_ll(rig, (*FAR[:2], altitude))
    # The robot is 500 m up, give or take GPS's error. At altitude 0 the miss would be 1.6 m.
    assert point[:2] == pytest.approx(true_point((*FAR[:2], DATUM[2]), sea_level)[:2], abs=0.02)


@pytest.mark.skipif(not hasattr(srv, "FromLLArray"), reason="this version has no FromLLArray")
def test_an_array_is_converted_whole_or_not_at_all(rig):
    def convert(*places):
        reply = rig.call(srv.FromLLArray, "/fromLLArray", ll_points=list(map(geo_point, places)))
        return np.array([xyz(point) for point in reply.map_points])

    assert convert(FAR, DATUM) == pytest.approx(np.array([true_point(FAR), [0, 0, 0]]), abs=1e-3)
    assert len(convert()) == len(convert(FAR, (np.nan, 0.0, 0.0))) == 0
    assert len(rig.wait_for_line("fromLLArray refused: it is not on Earth"))


def test_bad_requests_are_refused_and_change_nothing(rig):
    for place, reason in (
        ((np.nan, 11.6, 500.0), "not on Earth"),
        ((91.0, 11.6, 500.0), "not on Earth"),
        ((48.2, 11.6, np.inf), "not on Earth"),
        ((0.0, 0.0, 0.0), "within 1000 km"),  # a request left empty
        ((-48.2, -168.4, 500.0), "within 1000 km"),  # straight below the origin
    ):
        rig.node.log.clear()
        assert np.isnan(from_ll(rig, place)).all()
        assert reason in rig.wait_for_line("fromLL refused")
        set_datum(rig, place)
        assert reason in rig.wait_for_line("datum refused")
    for point in ((np.nan, 0.0, 0.0), (0.0, 1e300, 0.0)):
        assert np.isnan(to_ll(rig, point)).all()
    assert from_ll(rig, FAR) == pytest.approx(true_point(FAR), abs=MILLIMETRE)


def test_the_datums_heading_is_ignored_aloud(rig):
    set_datum(rig, DATUM, yaw=1.0)
    rig.wait_for_line("heading is ignored")
    assert from_ll(rig, FAR) == pytest.approx(true_point(FAR), abs=MILLIMETRE)


@pytest.mark.parametrize("seconds", [1.0, 12.0], ids=["heading unknown", "heading known"])
def test_a_new_datum_moves_the_map_under_the_robot_and_leaves_odom(rig, seconds):
    drive = simulate(rover(heading=2.0), duration=seconds + 2.0)
    rig.play(drive)
    rig.player.wait_for(lambda: rig.odom.stamp(-1) == rig.output.stamp(-1))
    usual, usual_odom = matrix(rig.output[-1].pose.pose), matrix(rig.odom[-1].pose.pose)

    messages, change = with_clock(drive.messages()), drive.epoch + round(seconds * 1e9)
    rig.output.clear()
    rig.player.play_in_step([m for m in messages if m[1] <= change], rig.output)
    set_datum(rig, FAR)
    rig.odom.clear()
    rig.player.play_in_step([m for m in messages if m[1] > change], rig.output)
    rig.player.wait_for(lambda: len(rig.odom) and rig.odom.stamp(-1) == rig.output.stamp(-1))

    turn, pose = axes(*FAR[:2]) @ axes(*DATUM[:2]).T, matrix(rig.output[-1].pose.pose)
    assert pose[:3, 3] == pytest.approx(true_point(DATUM, FAR) + turn @ usual[:3, 3], abs=0.05)
    if seconds > 10.0:  # the two maps' axes differ by 3e-3 rad
        assert pose[:3, :3] == pytest.approx(turn @ usual[:3, :3], abs=5e-4)
    assert matrix(rig.odom[-1].pose.pose) == pytest.approx(usual_odom, abs=0.005)
    speeds = np.diff(positions(rig.odom), axis=0) / np.diff(stamps(rig.odom))[:, None] * 1e9
    assert np.linalg.norm(speeds, axis=1).max() < 2.5


def test_set_pose_moves_the_robot_in_the_map(rig):
    messages = with_clock(simulate(duration=2.0).messages())
    rig.output.clear()
    rig.player.play_in_step(messages[:-1], rig.output)
    request = PoseWithCovarianceStamped()
    request.pose.pose.position.x = 100.0
    rig.call(srv.SetPose, "/set_pose", pose=request)
    rig.player.play_in_step(messages[-1:], rig.output)
    assert positions(rig.output)[-1, :2] == pytest.approx([100.0, 0.0], abs=0.05)


def test_in_planar_mode_height_plays_no_part():
    with running(arguments(SIM_TIME, "planar:=true")) as rig:
        set_datum(rig, DATUM)  # before any fix, as with robot_localization's wait_for_datum
        for place in (FAR, (49.0, 12.5, 0.0)):
            on_ground = (*place[:2], DATUM[2])
            point = from_ll(rig, place)
            assert point == pytest.approx([*true_point(on_ground)[:2], 0.0], abs=MILLIMETRE)
            assert np.linalg.norm(true_point(to_ll(rig, point), on_ground)) < MILLIMETRE


def test_without_robot_localization_the_node_runs_and_offers_none(tmp_path):
    hiding = tmp_path / "robot_localization.py"
    hiding.write_text("raise ModuleNotFoundError('robot_localization')\n")
    path = os.pathsep.join([str(tmp_path), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    with running(arguments(SIM_TIME, TRUE_DATUM), environment={"PYTHONPATH": path}) as rig:
        rig.play(simulate(duration=1.0))
        assert "/reset" in services(rig)
        assert not {"/fromLL", "/toLL", "/datum", "/set_pose"} & set(services(rig))
