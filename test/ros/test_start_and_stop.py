"""A bad start is one line and exit 2; a signal is exit 0 within 2 s."""

import contextlib
import signal
import time

import pytest
from ros.rig import DEFAULT_CONFIG, arguments

from kf_fusion.ros.player import Player
from kf_fusion.ros.sandbox import NodeProcess, private_domain

DEFAULT = DEFAULT_CONFIG.read_text()

BAD_STARTS = {
    "another node's key": (
        DEFAULT.replace("/**", "ekf_node"),
        ["-r", "__ns:=/robot"],
        ["/robot/kf_fusion", "/**"],
    ),
    "misspelt key": (DEFAULT.replace("frequency", "frequncy"), [], ["did you mean 'frequency'"]),
    "out of range": (DEFAULT, ["-p", "frequency:=0"], ["frequency must be between"]),
    "mixed list": (DEFAULT + "    datum: [48.2, 11.6, 500]\n", [], ["datum", "decimal point"]),
    "missing file": (DEFAULT, ["--params-file", "absent.yaml"], ["absent.yaml", "check the path"]),
    "bad argument": (DEFAULT, ["-p", "datum:=[48.2, 11.6, 500]"], ["ROS refuses", "datum"]),
    "unknown argument": (DEFAULT, ["--frequency"], ["ROS refuses", "--frequency"]),
    "bad use_sim_time": (DEFAULT, ["-p", "use_sim_time:=1"], ["true or false"]),
    "bad topic": (DEFAULT.replace("imu/data", "imu data"), [], ["sensors.imu.topic", "valid"]),
    "own output": (DEFAULT.replace("gps/fix", "gps/filtered"), [], ["gps.topic", "own output"]),
    "own output by remapping": (
        DEFAULT,
        ["-r", "odometry/filtered:=wheel/odom"],
        ["sensors.wheels.topic", "own output"],
    ),
    "unknown type": (DEFAULT.replace("type: gps", "type: gnss"), [], ["gps.type", "'gnss'"]),
}


@pytest.mark.parametrize(("config", "extra", "words"), BAD_STARTS.values(), ids=BAD_STARTS)
def test_a_bad_start_is_one_line(config, extra, words, tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(config)
    with private_domain() as domain:
        node = NodeProcess(domain, [*arguments(config=path), *extra])
        assert node.wait(timeout=30.0) == 2, node.log
    (line,) = node.log
    assert all(word in line for word in words), line


def test_a_cold_start_says_that_it_compiles_and_can_be_stopped(tmp_path):
    with private_domain() as domain, contextlib.closing(Player(domain)) as player:
        node = NodeProcess(domain, arguments(), {"NUMBA_CACHE_DIR": str(tmp_path)})
        try:
            player.wait_for(lambda: node.lines_with("kf_fusion compile"), timeout=20.0)
            assert "kf_fusion" in player.node.get_node_names()
            assert player.node.count_subscribers("/imu/data") == 0
        finally:
            start = time.monotonic()
            code = node.stop(signal.SIGTERM)
    assert (code, node.lines_with("Traceback")) == (0, [])
    assert time.monotonic() - start < 2.0
