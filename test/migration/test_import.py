"""`kf_fusion import-rl`, against what robot_localization does with the same files."""

import re
from types import SimpleNamespace

import pytest
from migration.originals import (
    DUAL,
    FIXES,
    GLOBAL,
    IMU,
    LOCAL,
    NAVSAT,
    WHEELS,
    flat,
    node,
    selecting,
    source,
)

from kf_fusion.cli import main
from kf_fusion.config import load


@pytest.fixture
def run(tmp_path, capsys):
    def run(*files, options=()):
        paths = [tmp_path / f"{number}.yaml" for number in range(len(files))]
        for path, file in zip(paths, files, strict=True):
            text = flat(file) if isinstance(file, dict) else file
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        output = tmp_path / "out.yaml"
        code = main(["import-rl", *map(str, paths), "--output", str(output), *options])
        out, error = capsys.readouterr()
        if code:
            assert (code, out, error.count("\n"), output.exists()) == (2, "", 1, False)
            return SimpleNamespace(error=error)
        config, text = load(output), output.read_text()
        output.unlink()
        carried, dropped, checks = re.split("Dropped:|Check:", " ".join(out.split()))
        sensors = {name: (s.type, s.topic, set(s.fuse)) for name, s in config.sensors.items()}
        return SimpleNamespace(
            config=config,
            text=text,
            sensors=sensors,
            carried=carried,
            dropped=dropped,
            checks=checks,
        )

    return run


def test_two_filters_and_navsat_become_one_node(run):
    result = run(DUAL)
    assert result.sensors == {
        "odom0": ("odometry", "wheel/odom", {"vx", "vy", "yaw_rate"}),
        "imu0": ("imu", "imu/data", {"yaw", "yaw_rate", "ax"}),
        "gps": ("gps", "gps/fix", {"position"}),
    }
    config = result.config
    assert (config.frequency, config.planar, config.map_tf_lead) == (20.0, True, 0.05)
    assert (config.publish_map_tf, config.publish_odom_tf) == (True, True)
    assert config.datum == (48.2, 11.6, 0.0)
    assert "odom0_twist_rejection_threshold" in result.dropped


@pytest.mark.parametrize(
    "files",
    [
        (node("a", LOCAL), node("b", GLOBAL), node("c", NAVSAT)),
        (node("/**", LOCAL), node("/**", GLOBAL), node("/**", NAVSAT)),
        (node("/**/a", LOCAL) + node("/**/b", GLOBAL), node("/**", NAVSAT)),
        (node("/**", LOCAL) + node("a", {"world_frame": "odom"}) + node("b", GLOBAL), NAVSAT),
        ("robot:\n" + re.sub("(?m)^(?=.)", "  ", DUAL),),
        (DUAL.replace("  ros__parameters:\n", ""),),
        (LOCAL, GLOBAL, NAVSAT | {"datum": "[48.2, 11.6, 0, map, base_link]"}),
        (DUAL.replace("20.0", "5.0"), node("ekf_map", {"frequency": 20})),
        (DUAL.replace("\n", "\r\n").encode("utf-8-sig"),),
        (DUAL.encode("utf-16"),),
    ],
    ids=str.split("files wildcards mixed shared namespace ros1 flat overlay windows utf16"),
)
def test_the_layout_does_not_matter(run, files):
    assert run(*files).config == run(DUAL).config


def test_no_key_vanishes(run):
    extra = {"frequncy": 5, "debug": False, "imu2": "gap", "imu2_config": selecting("yaw")}
    extra |= {"process_noise_covariance": [0.1, 0] * 9, "pose0": "idle", "twist0_relative": True}
    twice = node("ekf", LOCAL | extra) + "    frequency: 40.0\n"
    result = run(twice + node("amcl", {"max_beams": 60}))
    for key in LOCAL:
        assert re.search(rf"\b{key}\b", result.carried + result.dropped), key
    for key in [*extra, "max_beams", "frequency: set again"]:
        assert re.search(rf"\b{key}\b", result.dropped), key
    assert set(result.sensors) == {"odom0", "imu0"}
    assert result.config.frequency == 40.0


@pytest.mark.parametrize(
    ("files", "sent"),
    [
        ((LOCAL,), (False, True)),
        ((WHEELS,), (False, True)),
        ((LOCAL | {"publish_tf": False},), (False, False)),
        ((GLOBAL,), (True, False)),
        ((LOCAL | {"publish_tf": False}, GLOBAL), (True, False)),
        ((LOCAL, GLOBAL | {"publish_tf": False}), (False, True)),
        ((LOCAL, NAVSAT), (False, True)),
    ],
)
def test_the_same_transforms_are_sent(run, files, sent):
    config = run(*files).config
    assert (config.publish_map_tf, config.publish_odom_tf) == sent


def test_frames_and_the_clock_are_carried(run):
    frames = {"map_frame": "/world", "odom_frame": "r/odom", "base_link_frame": "r/base"}
    result = run(
        node("/r/ukf", GLOBAL | frames | {"world_frame": "world"}),
        node("/**", {"use_sim_time": True}),
    )
    config = result.config
    assert (config.map_frame, config.odom_frame, config.base_frame) == ("world", "r/odom", "r/base")
    assert config.filter == "ukf"
    assert "use_sim_time: true" in result.text
    assert "namespace:=r" in result.checks
    assert run(LOCAL | {"base_link_frame_output": "foot"}).config.base_frame == "foot"
    assert run(WHEELS | {"odom_frame": "map"}).config.odom_frame == "map"


def test_gps_in_the_odom_frame_still_corrects_that_frame(run):
    config = run(LOCAL | FIXES, NAVSAT).config
    assert (config.map_frame, config.odom_frame) == ("odom", "odom_smooth")
    assert (config.publish_map_tf, config.publish_odom_tf) == (True, True)


def test_launch_remaps_name_the_topics(run):
    control = {"use_control": True, "control_config": [True, *[False] * 4, True]}
    remaps = ["gps/fix:=/ublox/fix", "cmd_vel:=base/cmd", "/imu/data:=xsens", "typo:=x"]
    result = run(
        GLOBAL | control | {"control_timeout": 0.2}, options=[f"--remap={r}" for r in remaps]
    )
    assert result.sensors["gps"][1] == "/ublox/fix"
    assert result.sensors["imu0"][1] == "xsens"
    assert result.sensors["cmd_vel"] == ("cmd_vel", "base/cmd", {"vx", "angular_velocity"})
    assert result.config.control.timeout == 0.2
    assert "--remap typo" in result.checks
    assert "--remap gps/fix:=TOPIC" in run(DUAL).checks


@pytest.mark.parametrize("topic", ["/robot/odometry/gps", "gnss/odom", "renamed"])
def test_navsat_s_output_is_found_under_other_names(run, topic):
    result = run(GLOBAL | source("odom1", topic, "x y z"), NAVSAT | {"zero_altitude": False})
    assert result.sensors["gps"] == ("gps", "gps/fix", {"position", "height"})
    assert len(result.sensors) == 3


def test_two_receivers(run):
    second = source("odom2", "odometry/gps_rear", "x y")
    result = run(GLOBAL | second, options=["--remap", "odometry/gps_rear:=rear/fix"])
    assert [result.sensors[name][1] for name in ("gps", "gps2")] == ["gps/fix", "rear/fix"]


def test_the_datum_s_third_number_is_a_yaw(run):
    result = run(GLOBAL, NAVSAT | {"datum": [-33.9, 151.2, 0.5], "yaw_offset": 0.25})
    assert result.config.datum == (-33.9, 151.2, 0.0)
    assert "42.97°" in result.checks
    assert run(GLOBAL, NAVSAT | {"wait_for_datum": False}).config.datum is None


def test_acceleration_without_gravity_is_left_out(run):
    result = run(WHEELS | source("imu0", "imu", "vyaw ax ay"))
    assert result.sensors["imu0"][2] == {"yaw_rate"}
    assert "9.8" in result.checks


def test_an_imu_s_angles_bring_its_gyro_but_a_heading_has_none(run):
    result = run(source("imu0", "imu", "yaw") | source("imu1", "gnss/heading", "yaw"))
    assert result.sensors["imu0"] == ("imu", "imu", {"yaw", "yaw_rate"})
    assert result.sensors["imu1"] == ("heading", "gnss/heading", {"yaw"})


@pytest.mark.parametrize(
    ("world", "settings", "kind", "differential", "axes"),
    [
        ("map", source("pose0", "slam", "x y yaw"), "pose", False, "position yaw"),
        ("map", source("odom0", "lidar", "x y yaw"), "pose", False, "position yaw"),
        ("map", source("pose0", "vo", "x y", differential=True), "pose", True, "vx vy yaw_rate"),
        ("map", source("pose0", "vo", "yaw", relative=True), "pose", True, "yaw_rate"),
        ("map", source("odom0", "wheel/odom", "x y yaw"), "odometry", True, "vx vy yaw_rate"),
        ("odom", source("pose0", "vo", "x y yaw"), "pose", True, "vx vy yaw_rate"),
        ("odom", source("odom0", "base", "x y yaw vx"), "odometry", False, "vx vy yaw_rate"),
        ("odom", source("twist0", "dvl", "x vx vy vz"), "twist", False, "velocity"),
    ],
)
def test_only_a_pose_in_the_map_is_absolute(run, world, settings, kind, differential, axes):
    (sensor,) = run(settings | {"world_frame": world}).config.sensors.values()
    assert (sensor.type, sensor.differential) == (kind, differential)
    assert set(sensor.fuse) == set(axes.split())


def test_inputs_are_matched_by_topic_not_by_number(run):
    swapped = source("odom0", "odometry/local", "vx") | source("odom1", "/wheel/odom", "vz")
    other_imu = source("imu0", "mast/imu", "vyaw")
    result = run(LOCAL, swapped | other_imu | {"world_frame": "map"})
    assert set(result.sensors) == {"odom0", "imu0", "imu0_map"}
    assert result.sensors["odom0"][2] == {"velocity", "yaw_rate"}
    assert not result.config.planar


def test_the_start_and_the_history_are_carried(run):
    settings = {"world_frame": "map", "initial_state": [3, -4.5, 0, 0, 0, 1.5, *[0] * 9]}
    config = run(WHEELS | settings | {"smooth_lagged_data": True, "history_length": 5}).config
    assert (config.initial_pose.position, config.initial_pose.yaw) == ((3.0, -4.5, 0.0), 1.5)
    assert config.history == 5.0


def test_an_input_named_as_one_of_our_outputs_is_moved_aside(run):
    result = run(source("pose0", "pose", "x y") | {"world_frame": "map"})
    assert result.sensors["pose0"][1] == "pose_in"
    assert "-r pose_in:=pose -r pose:=kf_fusion/pose" in result.checks


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (("",), "no robot_localization filter"),
        ((NAVSAT,), "no robot_localization filter"),
        (("just words",), "give a parameter file"),
        (("a:\n\tb: 1",), "line 2"),
        ((b"\x89PNG\0",), "UTF-8"),
        (("#" * 300_000,), "too large"),
        ((node("/a/ekf", LOCAL) + node("/b/ekf", LOCAL),), "each robot by itself"),
        ((LOCAL | {"world_frame": "utm"},), "world_frame must be"),
        ((LOCAL | {"odom0_config": [True] * 12},), "list of 15"),
        ((LOCAL | {"odom0_config": [1] * 15},), "true or false"),
        ((LOCAL | {"two_d_mode": "maybe"},), "true or false"),
        ((LOCAL | {"frequency": "30,5"},), "frequency must be a number"),
        ((LOCAL | {"frequency": 0},), "frequency must be between"),
        ((LOCAL | {"odom0": "$(arg name)/odom"},), "substitution"),
        ((LOCAL | {"base_link_frame": "<ns>/base"},), "substitution"),
        ((GLOBAL, NAVSAT | {"datum": [148.2, 11.6, 0.0]}), "not on Earth"),
        (({"imu1": "imu", "imu1_config": IMU["imu0_config"]},), "counts from 0"),
    ],
)
def test_bad_input_gets_one_line(run, files, cause):
    assert cause in run(*files).error


def test_nothing_is_overwritten(tmp_path, capsys):
    path = tmp_path / "ekf.yaml"
    path.write_text(DUAL)
    assert main(["import-rl", str(path), "--output", str(path)]) == 2
    assert "exists" in capsys.readouterr().err
    assert path.read_text() == DUAL
