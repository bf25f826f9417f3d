"""A base that publishes its own odometry transform."""

import numpy as np
import pytest
from ros.rig import (
    SIM_TIME,
    SIMULATED_INPUTS,
    TF,
    arguments,
    matrix,
    nanoseconds,
    running,
    stamps,
)
from scipy.interpolate import interp1d
from scipy.spatial.transform import Rotation, Slerp

from kf_fusion.messages.transforms import mount_matrix
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import simulate

FOOTPRINT_TO_BASE = (0.3, 0.0, 0.2, 0.0, 0.0, 0.5)
MILLISECOND = 1_000_000


@pytest.fixture(scope="module")
def rig():
    parameters = arguments(SIM_TIME, "publish_odom_tf:=false")
    with running(parameters, SIMULATED_INPUTS | {"/tf": TF}) as rig:
        rig.tf = rig.player.record("/tf", TF)
        rig.player.connect()
        yield rig


def footprint_in_odom(seconds):
    """Fast and unlike the drive, so that a pose of the wrong instant would show."""
    return (5.0 * seconds, 7.0, 0.0, 0.0, 0.0, seconds)


@pytest.mark.parametrize("delay", [150 * MILLISECOND, -50 * MILLISECOND], ids=["late", "ahead"])
def test_map_to_odom_completes_the_chain_at_the_instant_of_the_base(rig, delay):
    drive = simulate(duration=8.0)
    drive.transforms.append(("base_footprint", "base_link", FOOTPRINT_TO_BASE))
    instants = range(drive.epoch + 207 * MILLISECOND, drive.epoch + 7700 * MILLISECOND, 33_000_000)
    sent = {stamp: footprint_in_odom((stamp - drive.epoch) / 1e9) for stamp in instants}
    extra = [
        ("/tf", stamp + delay, cdr.serialise_transforms(stamp, [("odom", "base_footprint", pose)]))
        for stamp, pose in sent.items()
    ]
    rig.tf.clear()
    rig.play(drive, extra)

    heard = [transform for index in range(len(rig.tf)) for transform in rig.tf[index].transforms]
    ours = [transform for transform in heard if transform.child_frame_id != "base_footprint"]
    assert {(t.header.frame_id, t.child_frame_id) for t in ours} == {("map", "odom")}
    assert len(ours) > 0.5 * len(sent)
    assert (np.diff([nanoseconds(t.header.stamp) for t in ours]) > 0).all()
    poses = np.array([matrix(rig.output[index].pose.pose) for index in range(len(rig.output))])
    times = stamps(rig.output) - drive.epoch
    position_at = interp1d(times, poses[:, :3, 3], axis=0)
    attitude_at = Slerp(times, Rotation.from_matrix(poses[:, :3, :3]))
    for transform in ours:
        stamp = nanoseconds(transform.header.stamp)
        base_in_odom = mount_matrix(sent[stamp]) @ mount_matrix(FOOTPRINT_TO_BASE)
        chain, instant = matrix(transform.transform) @ base_in_odom, stamp - drive.epoch
        assert chain[:3, 3] == pytest.approx(position_at(instant), abs=1e-6)
        assert chain[:3, :3] == pytest.approx(attitude_at(instant).as_matrix(), abs=1e-6)
    assert not rig.node.lines_with("another node")


def test_a_base_that_sends_nothing_is_reported(rig):
    rig.tf.clear()
    rig.play(simulate(duration=3.0))
    assert "publish_odom_tf: true" in rig.wait_for_problem("no_base_odometry")
    assert len(rig.tf) == 0
