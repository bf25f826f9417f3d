"""The commands as whole processes, with their files written, on simulated bags."""

import heapq
import os
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.timing import Row
from kf_fusion.sim import bag, motion
from kf_fusion.sim.drive import EPOCH_NS, Drive, simulate
from kf_fusion.sim.sensors import Gps, Imu, Wheels

KF_FUSION = [sys.executable, "-c", "import sys, kf_fusion.cli; sys.exit(kf_fusion.cli.main())"]
DESERIALISE = """
import pathlib, sys, rosbags.highlevel
with rosbags.highlevel.AnyReader([pathlib.Path(sys.argv[1])]) as reader:
    for connection, _, raw in reader.messages():
        reader.deserialize(raw, connection.msgtype)
"""
# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
"""
SENSORS = Imu(gyro_bias=(0.001, 0.002, -0.004)), Wheels(scale=0.985), Gps(delay=0.05)
SECOND = 10**9
IMAGE_BYTES, IMAGE_RATE = 640 * 480 * 3, 30


class Cost(NamedTuple):
    cpu: float  # s
    wall: float  # s
    memory: float  # MB

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s CPU, {self.memory:.0f} MB"


def rows(_: Namespace) -> Iterator[Row]:
    yield Row("`kf_fusion --help`", f"{cost([*KF_FUSION, '--help'], 5).wall:.2f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bags = {minutes: folder / f"{minutes}min" for minutes in (1, 10, 60)}
        for minutes, path in bags.items():
            bag.write_bag(drive(60 * minutes), path)
        yield from replay_rows(folder, bags)
        yield from tool_rows(folder, bags)


def replay_rows(folder: Path, bags: dict[int, Path]) -> Iterator[Row]:
    def replay(path: Path, repeats: int) -> Cost:
        return cost([*KF_FUSION, "replay", path, "--output", folder / "out"], repeats)

    bag.write_bag(drive(3600), folder / "sqlite3", "sqlite3")
    for what, path in (
        ("1 min", bags[1]),
        ("1 h", bags[60]),
        ("1 h, sqlite3", folder / "sqlite3"),
    ):
        theirs = cost([sys.executable, "-c", DESERIALISE, path], 3).cpu
        yield Row(f"`replay`, {what}", str(replay(path, 3)), f"rosbags decoding: {theirs:.1f} s")
    write(folder / "long", (drive(3600, hour) for hour in range(10)))
    yield Row("`replay`, 10 h", str(replay(folder / "long", 1)))
    shutil.rmtree(folder / "long")
    write(folder / "camera", [drive(60)], IMAGE_RATE)
    size = 60 * IMAGE_RATE * IMAGE_BYTES / 1e9
    yield Row(f"`replay`, 1 min with {size:.1f} GB of images", str(replay(folder / "camera", 3)))


def tool_rows(folder: Path, bags: dict[int, Path]) -> Iterator[Row]:
    output = ["--output", folder / "out"]
    resting = {minutes: folder / f"rest{minutes}" for minutes in (1, 60)}
    for minutes, path in resting.items():
        bag.write_bag(simulate(motion.Motion(), 60 * minutes + 1, [Imu()], seed=11), path)
    for what, words, inputs in (
        ("check", ["check"], bags),
        ("replay --smooth", ["replay", "--smooth", *output], bags),
        ("replay --report", ["replay", "--report", *output], bags),
        ("replay --write-bag", ["replay", "--write-bag", *output], bags),
        ("allan", ["allan"], resting),
    ):
        short, long = (
            cost([*KF_FUSION, *words, inputs[1]], 2),
            cost([*KF_FUSION, *words, inputs[60]]),
        )
        yield Row(f"`{what}`, 1 min; 1 h", f"{short}; {long}")
    walls = [cost([*KF_FUSION, "tune", path, *output]).wall for path in bags.values()]
    yield Row(
        "`tune`, 1 min; 10 min; 1 h",
        "; ".join(f"{wall:.0f} s" for wall in walls) + f" on {os.cpu_count()} cores",
    )


def cost(command: list, repeats: int = 1) -> Cost:
    """The least of several runs, which leaves out a first one that compiles."""
    costs = []
    for _ in range(repeats):
        start = time.monotonic()
        printed = subprocess.check_output([sys.executable, "-S", "-c", METER, *map(str, command)])
        code, cpu, memory = map(float, printed.split())
        if code not in (0, 1):  # 1 is a finding of `check`
            raise SystemExit(f"{command} exited with {code:.0f}")
        costs.append(Cost(cpu, time.monotonic() - start, memory))
        if "--output" in command:
            output = command[command.index("--output") + 1]
            shutil.rmtree(output) if output.is_dir() else output.unlink()
    return min(costs)


def drive(seconds: int, hour: int = 0) -> Drive:
    epoch = EPOCH_NS + hour * 3600 * SECOND
    return simulate(motion.rover(heading=-2.0), seconds, SENSORS, seed=11 + hour, epoch=epoch)


def write(path: Path, drives: Iterable[Drive], image_rate: int = 0) -> None:
    """Drives one after another, so that only one is in memory, with raw images among them."""
    image = np.random.default_rng(0).bytes(IMAGE_BYTES)
    types = {sensor.topic: sensor.msgtype for sensor in SENSORS}
    types |= {"/tf_static": "tf2_msgs/msg/TFMessage", "/image": "sensor_msgs/msg/Image"}

    def messages() -> Iterator[tuple[str, int, bytes]]:
        for each in drives:
            yield "/tf_static", each.epoch, each.static_transforms()
            count = round(each.duration * image_rate)
            images = [
                ("/image", each.epoch + i * SECOND // image_rate, image) for i in range(count)
            ]
            yield from heapq.merge(each.messages(), images, key=lambda message: message[1])

    bag.write_messages(messages(), types, path)
