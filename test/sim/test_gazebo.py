"""What can be held to account without Gazebo: its files, the topic table and the scoring."""

import importlib
import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from kf_fusion.config.loading import load
from kf_fusion.errors import InputError
from kf_fusion.sim import cdr
from kf_fusion.sim.gazebo import programs
from kf_fusion.sim.gazebo.table import Route, read_table

CHECKOUT = Path(__file__).parents[2]
TABLE = CHECKOUT / "gazebo" / "bridge.yaml"
CONFIG = load(CHECKOUT / "config" / "gazebo.yaml")
WORLD = ElementTree.parse(CHECKOUT / "gazebo" / "field.sdf").find("world")
ROVER = ElementTree.parse(CHECKOUT / "gazebo" / WORLD.findtext("include/uri")).find("model")
IMU_TYPES = "ros_type_name: sensor_msgs/msg/Imu, gz_type_name: gz.msgs.IMU"


def test_the_table_carries_the_rovers_topics_to_the_node():
    routes = read_table(TABLE)
    topics = {element.text for tag in ("topic", "odom_topic") for element in ROVER.iter(tag)}
    assert {route.gz_topic for route in routes} == topics | {"/clock"}
    assert all(route.relayed_direction == route.direction for route in routes)
    types = {route.ros_topic: route.ros_type for route in routes}
    expected = {"imu": cdr.IMU, "gps": cdr.FIX, "odometry": cdr.ODOMETRY}
    assert {s.type: types[s.topic] for s in CONFIG.sensors.values()} == expected


def test_the_config_describes_the_world():
    origin = ("latitude_deg", "longitude_deg", "elevation")
    assert CONFIG.datum == tuple(float(WORLD.findtext(f".//{tag}")) for tag in origin)
    for name in ("imu", "gps"):
        pose = ROVER.findtext(f".//sensor[@name='{name}']/pose")
        assert CONFIG.sensors[name].mount == tuple(map(float, pose.split()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_and_directions_default_as_in_ros_gz_bridge(tmp_path, encoding):
    names = ("ros_topic_name: a", "gz_topic_name: b", "ros_topic_name: c, gz_topic_name: d")
    text = "".join(f"- {{{name}, {IMU_TYPES}}}\r\n" for name in names)
    (tmp_path / "table").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "table") == [
        Route(*pair, cdr.IMU, "gz.msgs.IMU", "BIDIRECTIONAL") for pair in ("aa", "bb", "cd")
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no list"),
        ("- imu", "no mapping"),
        ("-\t{", "mend its YAML"),
        ("- {topic_name: a}", "both ros_type_name"),
        (f"- {{topic_name: a, gz_topic_name: b, {IMU_TYPES}}}", "either topic_name"),
        (f"- {{topic_name: a, direction: in, {IMU_TYPES}}}", "direction is 'in'"),
    ],
)
def test_a_bad_table_is_one_line(tmp_path, text, cause):
    (tmp_path / "table").write_text(text)
    with pytest.raises(InputError, match=rf"\A.*{cause}.*\Z"):
        read_table(tmp_path / "table")


def test_ros_gz_bridge_is_preferred(tmp_path, monkeypatch):
    installed = tmp_path / "lib" / "ros_gz_bridge" / "parameter_bridge"
    installed.parent.mkdir(parents=True)
    installed.touch()
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path / 'overlay'}:{tmp_path}")
    command = programs.bridge(TABLE).command
    assert command == [str(installed), "--ros-args", "-p", f"config_file:={TABLE}"]


@pytest.mark.parametrize(
    ("error", "sigma", "share", "speed", "failure"),
    [
        (0.9, 0.5, 1.0, 1.0, None),
        (1.1, 0.5, 1.0, 1.0, "does not halve"),
        (0.9, 0.35, 1.0, 1.0, "too seldom"),  # the ellipse's radius is 2.45 sigma
        (0.9, 0.5, 0.5, 1.0, "for only 50%"),
        (0.9, 0.5, 1.0, 0.0, "drove only 0 m"),
    ],
)
def test_a_run_is_judged_by_its_errors(monkeypatch, error, sigma, share, speed, failure):
    """A drive to the north, with fixes 2 m and estimates `error` m to the east of the truth."""
    monkeypatch.syspath_prepend(CHECKOUT / "examples")
    pytest.importorskip("rclpy")
    results = importlib.import_module("gazebo_results")
    from pymap3d import enu2geodetic

    from kf_fusion.ros.player import Recording
    from kf_fusion.ros.topics import message_class

    stamps = np.arange(600) * 100_000_000
    north = speed * stamps / 1e9

    def recording(kind, frames, **values):
        fields = np.zeros(len(stamps), cdr.FIELDS[kind])
        for name, value in values.items():
            fields[name] = value
        heard = Recording(message_class(kind))
        heard.raw = cdr.serialise(stamps, frames, fields)
        return heard

    def poses(east):
        return recording(
            cdr.ODOMETRY,
            ["map", "base_link"],
            position=np.outer(north, (0, 1, 0)) + np.array([east, 0, 0]),
            orientation=(0, 0, math.sqrt(0.5), math.sqrt(0.5)),
            pose_covariance=sigma**2 * np.eye(6).ravel(),
        )

    antenna = enu2geodetic(2.0, north + CONFIG.sensors["gps"].mount[0], 0.0, *CONFIG.datum)
    geodetic = dict(zip(("latitude", "longitude", "altitude"), antenna, strict=True))
    heard = {results.TRUTH: poses(0.0), results.ESTIMATE: poses(error)}
    heard[results.FIX] = recording(cdr.FIX, ["gps_link"], **geodetic)
    del heard[results.ESTIMATE].raw[round(share * len(stamps)) :]
    run = results.Run(heard, CONFIG, 0, (10.0, 20.0))

    assert run.fix_errors == pytest.approx(2.0, abs=1e-6)
    assert [failure in text for text in results.judge(run)[1]] == [True] * bool(failure)
