"""The simulator's bytes and bags, as rosbags reads them."""

import dataclasses

import numpy as np
import pytest
import yaml
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore
from transforms3d.euler import euler2quat

from kf_fusion.sim.bag import write_bag, write_drive
from kf_fusion.sim.drive import DATUM, EPOCH_NS, simulate
from kf_fusion.sim.sensors import Gps, Heading, Imu, Pose, Twist, Wheels

TYPES = get_typestore(Stores.ROS2_JAZZY)


def leaves(value):
    """The numbers and strings of a message, in wire order."""
    if not dataclasses.is_dataclass(value):
        return np.ravel(value).tolist()
    names = [name for name, _ in TYPES.fielddefs[value.__msgtype__][1]]
    return [leaf for name in names for leaf in leaves(getattr(value, name))]


@pytest.mark.parametrize("frame_length", range(9))
def test_every_message_type_reads_back_at_every_alignment(frame_length):
    sensors = Imu(orientation=0.0), Wheels(), Gps(), Pose(), Twist(), Heading()
    for stream in simulate(duration=4.0, sensors=sensors).streams.values():
        stream.frame = "f" * frame_length
        frames = ["odom", stream.frame] if "Odometry" in stream.msgtype else [stream.frame]
        values = [leaf for field in stream.fields[-1].item() for leaf in leaves(field)]
        message = TYPES.deserialize_cdr(stream.serialise()[-1], stream.msgtype)
        assert leaves(message) == [*divmod(int(stream.stamps[-1]), 10**9), *frames, *values]


def test_static_transforms_hold_the_mounts_and_any_edits():
    drive = simulate(duration=1.0, sensors=[Wheels(), Imu(mount=(1, 2, 3, 0.1, 0.2, 0.3))])
    drive.transforms.append(("imu_link", "mast", (0, 0, 1, 0, 0, 0)))
    imu, mast = TYPES.deserialize_cdr(
        drive.static_transforms(), "tf2_msgs/msg/TFMessage"
    ).transforms
    assert leaves(imu)[2:] == pytest.approx(
        ["base_link", "imu_link", 1, 2, 3, *np.roll(euler2quat(0.1, 0.2, 0.3), -1)]
    )
    assert leaves(mast)[2:] == ["imu_link", "mast", 0, 0, 1, 0, 0, 0, 1]


def test_messages_follow_edits_and_come_in_order_of_arrival():
    drive = simulate(duration=1.0, sensors=[Imu(), Wheels(), Gps(delay=0.3)])
    drive.streams["/gps/fix"].keep([0, 0, 4])
    drive.streams["/wheel/odom"].keep([])
    messages = drive.messages()
    arrivals = [arrival for _, arrival, _ in messages]
    assert arrivals == sorted(arrivals)
    assert len(messages) == 103
    fix_arrivals = [arrival - EPOCH_NS for topic, arrival, _ in messages if topic == "/gps/fix"]
    assert fix_arrivals == [300_000_000, 300_000_000, 1_100_000_000]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_holds_the_messages_latched_transforms_and_a_clock(tmp_path, storage):
    drive = simulate(duration=1.0)
    write_bag(drive, tmp_path / "bag", storage, clock_rate=10.0)
    with Reader(tmp_path / "bag") as reader:
        read = [(link.topic, arrival, bytes(data)) for link, arrival, data in reader.messages()]
        (qos,) = reader.topics["/tf_static"].connections[0].ext.offered_qos_profiles
    assert qos.durability == QosDurability.TRANSIENT_LOCAL
    assert read[0] == ("/tf_static", EPOCH_NS, drive.static_transforms())
    assert [message for message in read if message[0] in drive.streams] == drive.messages()
    last_tick = [data for topic, _, data in read if topic == "/clock"][-1]
    clock = TYPES.deserialize_cdr(last_tick, "rosgraph_msgs/msg/Clock")
    assert leaves(clock) == [EPOCH_NS // 10**9 + 1, 0]


def test_a_drive_folder_has_bag_truth_and_origin(tmp_path):
    drive = simulate(duration=6.0)
    write_drive(drive, tmp_path)
    assert (tmp_path / "bag" / "metadata.yaml").exists()
    origin = yaml.safe_load((tmp_path / "info.yaml").read_text())["enu_origin"]
    assert (origin["lat"], origin["lon"], origin["alt"]) == DATUM
    rows = np.loadtxt(tmp_path / "truth.tum")
    truth = drive.truth(EPOCH_NS + 20_000_000 * np.arange(301))
    np.testing.assert_allclose(rows[:, 0] - EPOCH_NS / 1e9, 0.02 * np.arange(301), atol=1e-6)
    np.testing.assert_allclose(
        rows[:, 1:], np.hstack([truth.position, truth.quaternion]), atol=1e-6
    )
