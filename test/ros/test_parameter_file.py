"""ROS's parameter loader and ours give the same results."""

import pytest
import rclpy
from rclpy.node import Node
from ros.rig import DEFAULT_CONFIG

from kf_fusion.config.parameter_file import read_parameters
from kf_fusion.errors import InputError
from kf_fusion.ros.sandbox import private_domain

HEAD = "/**:\n  ros__parameters:\n"
NAMED = "kf_fusion:\n  ros__parameters:\n"

VALUES = [
    *["30", "+1", "-0", "010", "08", "0x1F", "-0X10", "0o7", "1_000", "1:30", "٣"],
    *["9223372036854775807", "9223372036854775808", "99999999999999999999"],
    *["30.0", "1e3", "1E-3", "1.", ".5", "0.0e-999", "1.5e", "1,5", "0x1p3", "0x.8"],
    *["1e999", "1e-999", "1e-320", "inf", "-.inf", "+.INF", ".iNf", "Infinity", ".nan", "NaN"],
    *["y", "n", "Yes", "off", "tRue", "null", "~", "'1'", '"true"', "''", "a b", "1 # note", "\t1"],
    *["!!str 1", "!!float 1", "!!int '1'", "&anchor 1", "|\n      12", ">-\n      12"],
    *["[]", "[1, 2]", "[y, n]", "['a', b]", "[!!str 1, a]", "\n      - 1.5"],
    *["{b: 1, c.d: {e: x}}", "{ros__parameters: 1}"],
]
ACCEPTED = [
    *(f"{HEAD}    a: {value}\n    z: 1\n".encode() for value in VALUES),
    *(f"'{node}':\n  ros__parameters: {{a: 1}}".encode() for node in ("/kf_fusion", "/*", "**")),
    DEFAULT_CONFIG.read_bytes(),
    DEFAULT_CONFIG.read_text().encode("utf-8-sig"),
    DEFAULT_CONFIG.read_text().encode("utf-16"),
    DEFAULT_CONFIG.read_text().replace("\n", "\r\n").encode("utf-8-sig"),
    b"/**:\n  kf_fusion:\n    ros__parameters: {a: 1}",
    f"{HEAD}    a: 1\n---\n{HEAD}    b: 2\n".encode(),
    f"{HEAD}    a: 1\n{NAMED}    a: 2\n".encode(),
    f"{NAMED}    a: 1\n{HEAD}    a: 2\n".encode(),
    f"{NAMED}    a: 1\n/**/{NAMED}    b: 2\n".encode(),
    f"{HEAD}    a: 1\nother:\n  ros__parameters: {{a: 2, a: 3}}".encode(),
]
REFUSED = {
    f"{HEAD}    datum: [48.2, 11.6, 500]": "decimal point",
    f"{HEAD}    fuse: [x, y]": "names in quotes",
    f"{HEAD}    a: [[1], [2]]": "flat list",
    f"{HEAD}    a:\n    z: 1": "no value",
    f"{HEAD}    a: {{}}\n    z: 1": "remove it",
    f"{HEAD}    a: &first 1\n    b: *first": "alias",
    f"{HEAD}    '': 1": "plain name",
    f"{HEAD}\ta: 1": "indent with spaces",
    f"{HEAD}    a: 1\nmy-node:\n  ros__parameters: {{a: 1}}": "not a node's name",
    f"{HEAD}    a: 1\nother:\n  ros__parameters: {{a: [1, 2.0]}}": "mixes types",
    f"//{NAMED}    a: 1": "not a node's name",
    HEAD: "no value",
    "ros__parameters:\n  a: 1": "start the file",
    "frequency: 50.0": "start the file",
}


@pytest.fixture(scope="module")
def read_with_ros():
    def read(path):
        node = Node(
            "kf_fusion", context=context, cli_args=["--ros-args", "--params-file", str(path)]
        )
        try:
            return {name: given.value for name, given in node._parameter_overrides.items()}
        finally:
            node.destroy_node()

    with private_domain() as domain:
        context = rclpy.Context()
        context.init(args=[], domain_id=domain, initialize_logging=False)
        keeper = Node("keeper", context=context)  # keeps DDS up between the files
        yield read
        keeper.destroy_node()
        context.shutdown()


@pytest.mark.parametrize("text", ACCEPTED, ids=range(len(ACCEPTED)))
def test_both_read_the_same(text, read_with_ros, tmp_path):
    path = tmp_path / "config.yaml"
    path.write_bytes(text)
    theirs = read_with_ros(path)
    assert theirs
    # repr tells 1 from 1.0 and True, and takes NaN as equal to itself.
    assert repr(sorted(read_parameters(path).items())) == repr(sorted(theirs.items()))


@pytest.mark.parametrize(("text", "remedy"), REFUSED.items(), ids=range(len(REFUSED)))
def test_both_refuse(text, remedy, read_with_ros, tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(text)
    with pytest.raises(RuntimeError):
        read_with_ros(path)
    with pytest.raises(InputError, match=remedy):
        read_parameters(path)


@pytest.mark.parametrize(
    ("body", "misreading"),
    [
        ("{gps: {topic: a}, gps: {topic: b}}", {"sensors.gps.topic": "b"}),
        ("{gps: {}, imu: {topic: a}}", {"sensors.gps.imu.topic": "a"}),
        ("[[a]]", {"sensors": ["a"]}),
        ("[{topic: a}]", {"sensors.topic": ["a"]}),
    ],
)
def test_we_refuse_what_ros_silently_misreads(body, misreading, read_with_ros, tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(f"{HEAD}    sensors: {body}")
    assert read_with_ros(path) == misreading
    with pytest.raises(InputError, match="sensors"):
        read_parameters(path)
