"""A client that looks transforms up as Nav2 does, in real time, for a whole minute."""

import signal
import time
from collections import deque

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile
from ros.rig import (
    LONGEST_START,
    SENSOR_TOPICS,
    TF,
    TRUE_DATUM,
    arguments,
    final_error,
    nanoseconds,
    running,
)
from tf2_msgs.msg import TFMessage

from kf_fusion.ros.sandbox import NodeProcess
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import simulate

SECOND = cdr.NS_PER_SECOND
LOOKUP_PERIOD = SECOND // 20
TOLERANCE = SECOND // 10
POLL = SECOND // 100  # as tf2's, while it waits
WARM_UP, DURATION = 1, 60  # s
LEAD = 0.2  # s
CHAIN = ("map", "odom"), ("odom", "base_link")


class Nav2Client:
    """Waits for map -> base_link at the present, which tf2 interpolates and never extrapolates."""

    def __init__(self, node, namespace=""):
        self.stamps = {link: [] for link in CHAIN}
        self.odometry = []
        self.pending = []  # pairs of the time asked for and the time waited
        self.waits, self.misses = [], 0
        # Both are reliable and volatile, as tf2's listener and Nav2's odometry subscribers are.
        node.create_subscription(TFMessage, f"{namespace}/tf", self.on_tf, QoSProfile(depth=100))
        node.create_subscription(
            Odometry,
            f"{namespace}/odometry/filtered",
            lambda data: self.odometry.append(data),
            QoSProfile(depth=10),
            raw=True,
        )

    def on_tf(self, message):
        for link in message.transforms:
            stamps = self.stamps[link.header.frame_id, link.child_frame_id]
            stamps.append(nanoseconds(link.header.stamp))

    def poll(self, elapsed):
        pending, self.pending = self.pending, []
        for asked, waited in pending:
            if waited + elapsed > TOLERANCE:
                self.misses += 1
            elif all(
                stamps and stamps[0] <= asked <= stamps[-1] for stamps in self.stamps.values()
            ):
                self.waits.append((time.time_ns() - asked) / SECOND)
            else:
                self.pending.append((asked, waited + elapsed))


def navigate(rig, clients, messages, start, lookups):
    """Play the messages as they fall due, and look up at 20 Hz from `start` on."""
    due = deque(range(start, start + lookups * LOOKUP_PERIOD, LOOKUP_PERIOD))
    while due or any(client.pending for client in clients):
        now = time.time_ns()
        while messages and messages[0][1] <= now:
            topic, _, data = messages.popleft()
            rig.publish(topic, data)
        if due and due[0] <= now:
            due.popleft()
            for client in clients:
                client.pending.append((now, 0))
        rig.player.wait(POLL / SECOND)
        # Time in which a busy machine did not run this process is not held against the node.
        elapsed = min(time.time_ns() - now, 2 * POLL)
        for client in clients:
            client.poll(elapsed)


def test_no_lookup_fails_in_a_minute_with_a_gps_outage():
    """One node has the defaults. A second dates its transform ahead of a base's own, at 30 Hz."""
    inputs = SENSOR_TOPICS | {"/tf_static": TF}
    remaps = ["__ns:=/base", "/tf:=tf", *(f"{topic[1:]}:={topic}" for topic in SENSOR_TOPICS)]
    for_base = arguments("publish_odom_tf:=false", f"map_tf_lead:={LEAD}")
    for_base += [word for remap in remaps for word in ("-r", remap)]
    with running(arguments(TRUE_DATUM), inputs) as rig:
        second = NodeProcess(rig.player.node.context.get_domain_id(), for_base)
        try:
            rig.player.advertise({"/base/tf": TF})
            clients = [Nav2Client(rig.player.node, namespace) for namespace in ("", "/base")]
            rig.player.wait_for(second.is_ready, LONGEST_START)
            rig.player.connect()

            drive = simulate(duration=WARM_UP + DURATION + 2.0, epoch=time.time_ns() + SECOND)
            fixes = drive.streams["/gps/fix"]
            fixes.keep((fixes.seconds < 20.0) | (fixes.seconds > 45.0))
            link = [("odom", "base_link", (0.0,) * 6)]
            instants = range(drive.epoch, drive.epoch + int(drive.duration) * SECOND, SECOND // 30)
            of_base = [("/base/tf", t, cdr.serialise_transforms(t, link)) for t in instants]
            messages = deque(sorted(drive.messages() + of_base, key=lambda message: message[1]))
            rig.publish("/tf_static", drive.static_transforms())
            start = max(drive.epoch, time.time_ns()) + WARM_UP * SECOND
            navigate(rig, clients, messages, start, 20 * DURATION)
        finally:
            assert second.stop() == 0

        for client in clients:
            print(f"waited {np.median(client.waits):.3f} s, at most {max(client.waits):.3f} s")
            assert (client.misses, len(client.waits)) == (0, 20 * DURATION)
            assert len(client.odometry) > 0.8 * 50 * DURATION
            assert all((np.diff(stamps) > 0).all() for stamps in client.stamps.values())
        assert {t - round(LEAD * SECOND) for t in clients[1].stamps[CHAIN[0]]} <= set(instants)
        assert final_error(rig.output, drive) < 2.0

        # The client does notice a node that falls silent.
        rig.node.process.send_signal(signal.SIGSTOP)
        try:
            navigate(rig, clients[:1], messages, time.time_ns() + TOLERANCE, 4)
        finally:
            rig.node.process.send_signal(signal.SIGCONT)
        assert clients[0].misses == 4
