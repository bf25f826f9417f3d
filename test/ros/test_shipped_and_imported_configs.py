"""ROS itself reads the ready configs, and the real node runs on an imported one."""

import numpy as np
import pytest
import rclpy
from migration.originals import DUAL
from rclpy.node import Node
from ros.rig import CHECKOUT, SIM_TIME, TF, arguments, final_error, running

from kf_fusion.config import load
from kf_fusion.offline.migration.command import import_rl
from kf_fusion.ros.parameters import declare_config
from kf_fusion.ros.sandbox import private_domain
from kf_fusion.ros.topics import check_inputs
from kf_fusion.sim import motion
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.sensors import Gps, Imu, Wheels


@pytest.mark.parametrize("name", ["indoor", "outdoor", "rtk", "car"])
def test_ros_reads_a_ready_config_as_we_do(name):
    path = CHECKOUT / "config" / f"{name}.yaml"
    with private_domain() as domain:
        context = rclpy.Context()
        context.init(["--ros-args", *arguments(config=path)], domain_id=domain)
        node = Node("kf_fusion", context=context)
        try:
            config = declare_config(node)
            check_inputs(node, config)
        finally:
            node.destroy_node()
            context.shutdown()
    assert config == load(path)


def test_the_node_follows_a_drive_on_an_imported_config(tmp_path):
    original, imported = tmp_path / "dual.yaml", tmp_path / "robot.yaml"
    original.write_text(DUAL)
    import_rl([original], imported)
    sensors = Imu(rate=50.0, orientation=0.0), Wheels(rate=20.0), Gps(noise=0.3)
    drive = simulate(motion.rover(heading=2.0, start=(30.0, -20.0)), 15.0, sensors)
    with running(arguments(SIM_TIME, config=imported)) as rig:
        tf = rig.player.record("/tf", TF)
        rig.play(drive)
        assert final_error(rig.output, drive) < 0.5
        assert np.isclose(rig.output[-1].pose.pose.position.z, 0.0)
        sent = [t for index in range(len(tf)) for t in tf[index].transforms]
    links = {(t.header.frame_id, t.child_frame_id) for t in sent}
    assert links == {("map", "odom"), ("odom", "base_link")}
