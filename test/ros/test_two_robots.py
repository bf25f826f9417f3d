"""Two namespaced nodes on one domain, each with a drive of its own."""

import contextlib
import dataclasses

import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from ros.rig import (
    CLOCK,
    LONGEST_START,
    SENSOR_TOPICS,
    SIM_TIME,
    TF,
    TRUE_DATUM,
    Rig,
    arguments,
    final_error,
    matrix,
    nanoseconds,
)
from std_srvs.srv import Empty

from kf_fusion.ros.player import Player, clock_message, with_clock
from kf_fusion.ros.sandbox import NodeProcess, private_domain
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import DEFAULT_SENSORS, simulate
from kf_fusion.sim.motion import rover

MOTIONS = {"a": rover(heading=2.0, start=(300.0, 0.0)), "b": rover(heading=-1.0, start=(0.0, -80))}
LEADS = {"a": 0, "b": 250_000_000}  # ns
SHARED = {"/clock", "/diagnostics", "/rosout", "/parameter_events"}


class Robot(Rig):
    """With `own_tf`, the robots' frames have the same names; without, they are prefixed."""

    def __init__(self, name, player, domain, own_tf):
        self.namespace, self.lead = f"/{name}", LEADS[name]
        self.prefix, self.tf_space = ("", self.namespace) if own_tf else (f"{name}/", "")
        frames = {"odom_frame": "odom", "base_frame": "base_link"}
        words = arguments(
            SIM_TIME,
            TRUE_DATUM,
            f"map_tf_lead:={self.lead / 1e9}",
            *(f"{key}:={self.prefix}{frame}" for key, frame in frames.items()),
        )
        words += ["-r", f"__ns:={self.namespace}"]
        words += ["-r", "/tf:=tf", "-r", "/tf_static:=tf_static"] if own_tf else []
        super().__init__(NodeProcess(domain, words), player, self.namespace)

        # The antennas' heights differ, so that the other robot's mount would show.
        self.drive = drive = simulate(MOTIONS[name], 6.0, sensors_of(name), seed=ord(name))
        for stream in drive.streams.values():
            stream.frame = self.prefix + stream.frame
        drive.transforms = [(self.prefix + a, self.prefix + b, at) for a, b, at in drive.transforms]
        player.advertise({self.namespace + topic: kind for topic, kind in SENSOR_TOPICS.items()})
        player.advertise({f"{self.namespace}/initialpose": cdr.POSE})
        if f"{self.tf_space}/tf_static" not in player.publishers:
            player.advertise({f"{self.tf_space}/tf_static": TF})
        self.tf = player.record(f"{self.tf_space}/tf", TF)

    def reported(self):
        """The latest statuses under this robot's name."""
        arrays = (self.diagnostics[index].status for index in range(len(self.diagnostics)))
        return {s.name: s for array in arrays for s in array if s.name.startswith(self.name[1:])}

    def newest(self, child):
        messages = (self.tf[index] for index in reversed(range(len(self.tf))))
        return next(t for m in messages for t in m.transforms if t.child_frame_id == child)


def sensors_of(name):
    *others, gps = DEFAULT_SENSORS
    return [*others, dataclasses.replace(gps, mount=(0.0, 0.0, 9.0 * (name == "b"), 0.0, 0.0, 0.0))]


@pytest.fixture(params=[True, False], ids=["tf in the namespace", "prefixed frames"])
def robots(request):
    with private_domain() as domain, contextlib.ExitStack() as stack:
        player = stack.enter_context(contextlib.closing(Player(domain)))
        player.advertise({"/clock": CLOCK})
        robots = []
        for name in MOTIONS:
            robots.append(Robot(name, player, domain, request.param))
            stack.callback(robots[-1].node.stop)
        player.wait_for(lambda: all(robot.node.is_ready() for robot in robots), LONGEST_START)
        player.connect()
        yield robots


def tick(robots):
    topic, reading, data = clock_message(robots[0].output.stamp(-1) + 20_000_000)
    robots[0].publish(topic, data)
    robots[0].player.wait_for(lambda: all(robot.output.stamp(-1) == reading for robot in robots))


def test_there_is_no_crosstalk(robots):
    a, b = robots
    player = a.player
    for robot in robots:
        robot.publish(f"{robot.tf_space}/tf_static", robot.drive.static_transforms())
    player.wait(0.1)
    messages = [(r.namespace + topic, *rest) for r in robots for topic, *rest in r.drive.messages()]
    messages = with_clock(sorted(messages, key=lambda message: message[1]))
    for robot in robots:
        robot.diagnostics.clear()
    player.play_in_step(messages, Slowest(robots))
    player.wait_for(lambda: all(len(robot.reported()) == 4 for robot in robots))
    player.wait(0.2)

    for robot in robots:
        pose, now = matrix(robot.output[-1].pose.pose), robot.output.stamp(-1)
        assert final_error(robot.output, robot.drive) < 2.0
        assert pose[2, 3] == pytest.approx(0.0, abs=3.0)
        upper, lower = (robot.newest(robot.prefix + child) for child in ("odom", "base_link"))
        assert [nanoseconds(t.header.stamp) for t in (upper, lower)] == [now + robot.lead, now]
        assert matrix(upper.transform) @ matrix(lower.transform) == pytest.approx(pose)
        assert not robot.node.lines_with("another node")
        gps = robot.reported()[f"{robot.name[1:]}: gps"]
        assert gps.hardware_id == f"{robot.namespace}/gps/fix"

        graph, node = player.node, ("kf_fusion", robot.namespace)
        names = graph.get_publisher_names_and_types_by_node(*node)
        names += graph.get_subscriber_names_and_types_by_node(*node)
        names += graph.get_service_names_and_types_by_node(*node)
        outside = {name for name, _ in names if not name.startswith(f"{robot.namespace}/")}
        assert outside - SHARED == (set() if robot.tf_space else {"/tf", "/tf_static"})

    a.call(Empty, "/a/reset")
    tick(robots)
    assert b.output[-1].pose.covariance[0] < 10.0 < 1e6 <= a.output[-1].pose.covariance[0]
    a.publish("/a/initialpose", PoseWithCovarianceStamped())
    a.wait_for_line("pose set")
    tick(robots)
    assert a.output[-1].pose.pose.position.x == pytest.approx(0.0, abs=0.1)
    assert final_error(b.output, b.drive) < 2.0


class Slowest:
    """The output that lags most, for the clock to wait for."""

    def __init__(self, robots):
        self.outputs = [robot.output for robot in robots]

    def __len__(self):
        return min(map(len, self.outputs))

    def stamp(self, index):
        return min(output.stamp(index) for output in self.outputs)
