"""Play a simulated drive to any node's process in real time, and watch what it costs."""

import contextlib
import os
import signal
import struct
import subprocess
import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np
import psutil

from kf_fusion.ros import topics
from kf_fusion.ros.player import SECOND, Player, clock_message
from kf_fusion.ros.sandbox import private_domain
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import car
from kf_fusion.sim.sensors import Gps, Imu, Wheels

TF = "tf2_msgs/msg/TFMessage"
ONE_TOPIC_AND_TF = {topics.ODOM_ODOMETRY: cdr.ODOMETRY, topics.TF: TF}
ALL_OUTPUTS = ONE_TOPIC_AND_TF | {
    topics.MAP_ODOMETRY: cdr.ODOMETRY,
    topics.POSE: cdr.POSE,
    topics.FIX: cdr.FIX,
    topics.DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
}
SETTLING = 6.0  # s that are not measured: discovery, and our node's look at /tf
LONGEST_START = 300.0  # s


@dataclass(frozen=True)
class Traffic:
    seconds: float = 20.0
    imu_rate: float = 199.0  # Hz; at 200 it would keep one phase against the output
    gps_delay: float = 0.0  # s
    clock_rate: int = 0  # Hz
    outputs: Mapping[str, str] = field(default_factory=lambda: ONE_TOPIC_AND_TF)


@dataclass
class Result:
    start: float  # s from launch to the first output
    cpu: float  # % of a core
    memory: tuple[float, float]  # MB, halfway and at the end
    sent: np.ndarray  # ns, when each IMU message went, and its stamp
    stamps: np.ndarray  # ns, of the outputs
    received: np.ndarray  # ns
    diagnostics: list  # the first is from before `total_sent` went, the last from after
    total_sent: int

    def latency(self, percentile: float) -> float:
        """In ms, from an IMU message to the receipt of the first output stamped no earlier."""
        first = np.searchsorted(self.stamps, self.sent)
        answered = first < len(self.stamps)
        return np.percentile(self.received[first[answered]] - self.sent[answered], percentile) / 1e6

    def jitter(self, percentile: float) -> float:
        """In ms, by which the time between two outputs differs from the usual."""
        gaps = np.diff(self.received) / 1e6
        return np.percentile(abs(gaps - np.median(gaps)), percentile)


@contextlib.contextmanager
def launched(
    command: Sequence[str], environment: Mapping[str, str], folder: str | None
) -> Iterator[psutil.Popen]:
    process = psutil.Popen(
        command,
        env={**os.environ, **environment},
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that a launch file's children end with it
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        process.wait()


def usage(process: psutil.Process) -> tuple[float, float]:
    """CPU seconds and resident MB, with its children's."""
    family = [process, *process.children(recursive=True)]
    cpu = sum(sum(member.cpu_times()[:2]) for member in family)
    return cpu, sum(member.memory_info().rss for member in family) / 1e6


class Run:
    """Each message is stamped as it is sent, as a driver does."""

    def __init__(self, player: Player, traffic: Traffic) -> None:
        self.player, self.traffic = player, traffic
        sensors = Imu(rate=traffic.imu_rate), Wheels(), Gps(rate=10.0, delay=traffic.gps_delay)
        drive = simulate(car(heading=2.0), SETTLING + traffic.seconds, sensors, seed=7, epoch=0)
        self.messages = drive.messages()
        types = {topic: stream.msgtype for topic, stream in drive.streams.items()}
        if traffic.clock_rate:
            ticks = range(0, self.messages[-1][1], SECOND // traffic.clock_rate)
            self.messages = sorted([*map(clock_message, ticks), *self.messages], key=itemgetter(1))
            types[topics.CLOCK] = "rosgraph_msgs/msg/Clock"
        player.advertise(types | {topics.TF_STATIC: TF})
        player.publishers[topics.TF_STATIC].publish(drive.static_transforms())
        self.recordings = {t: player.record(t, kind) for t, kind in traffic.outputs.items()}
        self.output = self.recordings[topics.ODOM_ODOMETRY]
        self.diagnostics = self.recordings.get(topics.DIAGNOSTICS, [])
        self.sent: list[int] = []

    def play(self, start: float, end: float) -> None:
        """A span of the drive, in s."""
        first, last = (
            bisect_left(self.messages, t * SECOND, key=itemgetter(1)) for t in (start, end)
        )
        self.player.play(self.messages[first:last], edit=self._stamped)

    def await_diagnostics(self) -> None:
        """Until a report has counted all that was sent."""
        if topics.DIAGNOSTICS in self.recordings:
            self.player.wait(2.5)

    def _stamped(self, topic: str, data: bytes) -> bytes:
        now = time.time_ns()
        if topic == Imu.topic:
            self.sent.append(now)
        elif topic == Gps.topic:
            now -= round(self.traffic.gps_delay * SECOND)
        return data[:4] + struct.pack("<iI", *divmod(now, SECOND)) + data[12:]


def measure(
    command: Sequence[str],
    traffic: Traffic,
    environment: Mapping[str, str] | None = None,
    folder: str | None = None,
) -> Result:
    with private_domain() as domain, contextlib.closing(Player(domain)) as player:
        run, launch = Run(player, traffic), time.time_ns()
        with launched(
            command, {**(environment or {}), "ROS_DOMAIN_ID": str(domain)}, folder
        ) as process:
            while not len(run.output):
                if process.poll() is not None or time.time_ns() - launch > LONGEST_START * SECOND:
                    raise SystemExit(f"no {topics.ODOM_ODOMETRY} came from {' '.join(command)}")
                run.play(0.0, 0.05)
            start = (run.output.received[0] - launch) / SECOND
            run.await_diagnostics()
            first_sent, first_report = len(run.sent), len(run.diagnostics) - 1
            run.play(0.0, SETTLING)
            sent, heard = len(run.sent), len(run.output)
            (cpu, _), began = usage(process), time.monotonic()
            run.play(SETTLING, SETTLING + traffic.seconds / 2)
            _, memory = usage(process)
            run.play(SETTLING + traffic.seconds / 2, SETTLING + traffic.seconds)
            (last_cpu, last_memory), took = usage(process), time.monotonic() - began
            outputs = range(heard, len(run.output))
            run.await_diagnostics()
    return Result(
        start,
        100 * (last_cpu - cpu) / took,
        (memory, last_memory),
        np.array(run.sent[sent:]),
        np.array([run.output.stamp(index) for index in outputs]),
        np.array([run.output.received[index] for index in outputs]),
        list(run.diagnostics)[first_report:],
        len(run.sent) - first_sent,
    )
