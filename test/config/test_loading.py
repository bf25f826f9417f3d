import re
from pathlib import Path

import pytest

from kf_fusion.config import Config, SensorConfig, from_parameters, load, reference, to_parameters
from kf_fusion.config.loading import spec_of
from kf_fusion.errors import InputError

ROOT = Path(__file__).parents[2]
GPS = {"sensors.gps.type": "gps", "sensors.gps.topic": "fix"}


def test_the_default_file_sets_only_the_sensors():
    assert load(ROOT / "config/default.yaml") == Config(
        sensors={
            "gps": SensorConfig("gps", "gps/fix"),
            "imu": SensorConfig("imu", "imu/data"),
            "wheels": SensorConfig("odometry", "wheel/odom"),
        }
    )


def test_sensors_are_in_order_of_name_as_ros_gives_them():
    assert list(load(ROOT / "config/default.yaml").sensors) == ["gps", "imu", "wheels"]


def test_every_default_passes_its_own_check():
    config = from_parameters(GPS)
    assert from_parameters(to_parameters(config)) == config


def test_a_config_survives_being_flattened():
    flat = GPS | {
        "datum": [-33.9, -70.6, 500.0],
        "initial_pose.yaw": 1.5,
        "process_noise.slip": 0.0,
        "sensors.gps.fuse": ["east", "north"],
        "sensors.gps.noise": 2.0,
        "sensors.gps.noise.up": 9.0,
    }
    assert to_parameters(from_parameters(flat)).items() >= flat.items()


def test_integers_are_taken_as_floats():
    config = from_parameters({"frequency": 30, "datum": [48, 11, 500]})
    assert repr((config.frequency, config.datum)) == "(30.0, (48.0, 11.0, 500.0))"


def test_the_parameters_of_ros_itself_are_passed_over():
    own = {"use_sim_time": True, "qos_overrides./tf.publisher.depth": 5}
    assert from_parameters(own) == Config()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("frequncy", 30.0, "did you mean 'frequency'"),
        ("sensors.gps.topc", "fix", "did you mean 'sensors.gps.topic'"),
        ("sensor.gps.topic", "fix", "did you mean 'sensors.gps.topic'"),
        ("process_noise.slipp", 0.1, "did you mean 'process_noise.slip'"),
        ("two_d_mode", True, "unknown parameter 'two_d_mode'"),
        ("sensors", "gps", "unknown parameter 'sensors'"),
        ("sensors.gps", "fix", "unknown parameter 'sensors.gps'"),
        ("frequency", 0.0, "between 0.1 and 1000 Hz"),
        ("frequency", float("nan"), "between"),
        ("frequency", True, "must be a number"),
        ("frequency", "50,0", "must be a number"),
        ("frequency", "50.0", "without quotes"),
        ("planar", 1, "true or false"),
        ("map_frame", 5, "in quotes"),
        ("publish_on", "imu", "which is no sensor"),
        ("map_frame", "odom", "three different names"),
        ("base_frame", "", "three different names"),
        ("datum", [48.0, 11.0], "list of 3 numbers"),
        ("datum", [151.2, -33.9, 0.0], "not on Earth"),
        ("sensors.gps.fuse", "east", "list of names"),
        ("sensors.gps.world", "nwu", "one of enu, ned"),
        ("sensors.gps.noise.east", -1.0, "between"),
        ("sensors.imu.type", "imu", "set sensors.imu.topic"),
    ],
)
def test_a_bad_parameter_is_named_with_its_remedy(name, value, words):
    with pytest.raises(InputError, match=re.escape(words)):
        from_parameters(GPS | {name: value})


def test_the_reference_page_is_up_to_date():
    page = (ROOT / "docs/parameters.md").read_text(encoding="utf-8")
    assert page == reference.render(), "python -m kf_fusion.config.reference > docs/parameters.md"


def test_the_reference_page_describes_every_parameter():
    for name in to_parameters(from_parameters(GPS | {"sensors.gps.noise": 1.0})):
        assert spec_of(name).description in reference.render()


def test_the_example_on_the_reference_page_loads(tmp_path):
    path = tmp_path / "example.yaml"
    path.write_text(reference.render().split("```")[1].removeprefix("yaml"))
    assert load(path).sensors["wheels"].noise == {"vx": 0.05}
