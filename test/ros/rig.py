"""A real node process and a player, joined over DDS on a domain of their own."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus

from kf_fusion.messages.transforms import pose_matrix
from kf_fusion.ros.player import Player, Recording, with_clock
from kf_fusion.ros.sandbox import NodeProcess, private_domain
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import DATUM, Drive

CHECKOUT = Path(__file__).parents[2]
DEFAULT_CONFIG = CHECKOUT / "config" / "default.yaml"
LONGEST_START = 300.0  # s; without `kf_fusion compile`, the first node compiles

TF = "tf2_msgs/msg/TFMessage"
CLOCK = "rosgraph_msgs/msg/Clock"
SENSOR_TOPICS = {"/imu/data": cdr.IMU, "/wheel/odom": cdr.ODOMETRY, "/gps/fix": cdr.FIX}
SIMULATED_INPUTS = SENSOR_TOPICS | {"/clock": CLOCK, "/tf_static": TF}
SIM_TIME = "use_sim_time:=true"
TRUE_DATUM = f"datum:={list(DATUM)}"


def arguments(*parameters: str, config: Path = DEFAULT_CONFIG) -> list[str]:
    return ["--params-file", str(config), *(word for p in parameters for word in ("-p", p))]


class Rig:
    def __init__(self, node: NodeProcess, player: Player, namespace: str) -> None:
        self.node, self.player = node, player
        self.name = f"{namespace}/kf_fusion"
        self.output = player.record(f"{namespace}/odometry/global", cdr.ODOMETRY)
        self.diagnostics = player.record("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")

    def publish(self, topic: str, message: object) -> None:
        self.player.publishers[topic].publish(message)

    def play(self, drive: Drive, extra: Sequence[tuple[str, int, bytes]] = ()) -> None:
        """Play under /clock. Each drive starts at the same time, and so restarts the node."""
        self.publish("/tf_static", drive.static_transforms())
        self.player.wait(0.1)
        self.output.clear()
        messages = sorted([*drive.messages(), *extra], key=lambda message: message[1])
        self.player.play_in_step(with_clock(messages), self.output)

    def call(self, service_type: type, name: str, **fields: object) -> object:
        client = self.player.node.create_client(service_type, name)
        self.player.wait_for(client.service_is_ready)
        reply = client.call_async(service_type.Request(**fields))
        self.player.wait_for(reply.done)
        return reply.result()

    def status(self, sensor: str = "") -> DiagnosticStatus:
        """The latest diagnostics of a sensor, or of the node itself."""
        self.player.wait_for(lambda: len(self.diagnostics))
        name = self.name.lstrip("/") + (f": {sensor}" if sensor else "")
        return next(status for status in self.diagnostics[-1].status if status.name == name)

    def values(self, sensor: str = "") -> dict[str, str]:
        return {pair.key: pair.value for pair in self.status(sensor).values}

    def wait_for_problem(self, kind: str, sensor: str = "") -> str:
        self.player.wait_for(lambda: kind in self.values(sensor), timeout=5.0)
        return self.values(sensor)[kind]

    def wait_for_line(self, text: str, timeout: float = 5.0) -> str:
        self.player.wait_for(lambda: self.node.lines_with(text), timeout)
        return self.node.lines_with(text)[-1]


@contextlib.contextmanager
def running(
    ros_arguments: list[str],
    inputs: Mapping[str, str] = SIMULATED_INPUTS,
    namespace: str = "",
    environment: Mapping[str, str] | None = None,
) -> Iterator[Rig]:
    """A node that has subscribed to `inputs`. It must end cleanly, without an internal error."""
    with private_domain() as domain, contextlib.closing(Player(domain)) as player:
        node = NodeProcess(domain, ros_arguments, environment)
        try:
            player.advertise(inputs)
            rig = Rig(node, player, namespace)
            player.wait_for(node.is_ready, LONGEST_START)
            player.connect()
            yield rig
        finally:
            code = node.stop()
            print(*node.log, sep="\n")
        assert code == 0
        assert not node.lines_with("Traceback")


def stamps(recording: Recording) -> np.ndarray:
    return np.array([recording.stamp(index) for index in range(len(recording))])


def positions(odometry: Recording) -> np.ndarray:
    return np.array([xyz(odometry[index].pose.pose.position) for index in range(len(odometry))])


def final_error(output: Recording, drive: Drive) -> float:
    """Horizontal, in metres."""
    error = xyz(output[-1].pose.pose.position) - drive.truth(output.stamp(-1)).position[0]
    return float(np.linalg.norm(error[:2]))


def xyz(point: object) -> np.ndarray:
    return np.array([point.x, point.y, point.z])


def matrix(pose_or_transform: object) -> np.ndarray:
    place, turn = (
        getattr(pose_or_transform, name) for name in pose_or_transform.get_fields_and_field_types()
    )
    return pose_matrix(xyz(place), [turn.x, turn.y, turn.z, turn.w])


def nanoseconds(stamp: object) -> int:
    return stamp.sec * cdr.NS_PER_SECOND + stamp.nanosec
