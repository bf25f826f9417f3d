"""The node's process under 200 Hz IMU, 50 Hz odometry and 10 Hz GPS, beside rclpy's floor."""

import gc
import re
import shlex
import shutil
import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import kf_fusion
from benchmarks.timing import DEFAULT_CONFIG, Row
from benchmarks.traffic import ALL_OUTPUTS, Result, Traffic, measure
from kf_fusion.messages.pipeline import compile_ahead

IDLE = [sys.executable, "-m", "benchmarks.idle_node"]
SIM_TIME = "use_sim_time:=true"
ROUNDS = 3
# Runs a module as on Humble, where this import fails.
WITHOUT_EVENTS = (
    "import runpy, sys; sys.modules['rclpy.experimental.events_executor'] = None; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def ours(*parameters: str) -> list[str]:
    words = [word for parameter in parameters for word in ("-p", parameter)]
    module = [sys.executable, "-m", "kf_fusion.ros.main"]
    return [*module, "--ros-args", "--params-file", str(DEFAULT_CONFIG), *words]


def rows(options: Namespace) -> Iterator[Row]:
    compile_ahead()
    gc.collect()
    gc.freeze()  # or this process's pauses would count against the node
    yield from side_by_side(options.peer)
    yield from variants()
    yield from overload()
    yield from starts()
    yield from long_run(options.minutes)


def side_by_side(peer: str | None) -> Iterator[Row]:
    """The nodes take turns, and each figure is the median of its rounds."""
    commands = {"ours": ours(), "idle rclpy": IDLE} | ({"peer": shlex.split(peer)} if peer else {})
    rounds = [{n: measure(c, Traffic()) for n, c in commands.items()} for _ in range(ROUNDS)]
    for what, figure, unit in (
        ("CPU, one topic and tf", lambda result: result.cpu, "% of a core"),
        ("IMU to output, p99", lambda result: result.latency(99), " ms"),
        ("start to first output", lambda result: result.start, " s"),
        ("memory", lambda result: result.memory[1], " MB"),
    ):
        medians = {n: statistics.median(figure(each[n]) for each in rounds) for n in commands}
        own = medians.pop("ours")
        others = "; ".join(f"{name}: {value:.3g}{unit}" for name, value in medians.items())
        yield Row(f"Node: {what}", f"{own:.3g}{unit}", others)


def variants() -> Iterator[Row]:
    def cpu(command: list[str], traffic: Traffic) -> str:
        return f"{measure(command, traffic).cpu:.2g}% of a core"

    def without_events(command: list[str]) -> list[str]:
        return [sys.executable, "-c", WITHOUT_EVENTS, *command[2:]]

    yield Row("Node: CPU, all outputs", cpu(ours(), Traffic(outputs=ALL_OUTPUTS)))
    yield Row(
        "Node: CPU, without EventsExecutor",
        cpu(without_events(ours()), Traffic()),
        "idle rclpy: " + cpu(without_events(IDLE), Traffic()),
    )
    clocked = Traffic(clock_rate=1000)
    yield Row(
        "Node: CPU, 1 kHz `/clock`",
        cpu(ours(SIM_TIME), clocked),
        "idle rclpy: " + cpu([*IDLE, "--ros-args", "-p", SIM_TIME], clocked),
    )
    early = measure(ours("publish_on:=imu"), Traffic())
    yield Row(
        "Node: IMU to output, p99, `publish_on: imu`",
        f"{early.latency(99):.2g} ms, at {early.cpu:.2g}% of a core",
    )


def overload() -> Iterator[Row]:
    result = measure(ours(), Traffic(10.0, imu_rate=10_000.0, outputs=ALL_OUTPUTS))
    yield Row(
        "Node: 10 kHz IMU",
        f"{result.total_sent - imu_count(result)} of {result.total_sent} lost, "
        f"at {result.cpu:.2g}% of a core",
    )
    # The unscented filter is slow enough for a Python publisher to swamp it.
    result = measure(ours("filter:=ukf"), Traffic(10.0, imu_rate=30_000.0, outputs=ALL_OUTPUTS))
    has_said = any("overflow" in values_of(report, "kf_fusion") for report in result.diagnostics)
    yield Row(
        "Node: beyond its limit (30 kHz IMU, `filter: ukf`)",
        f"sheds {1 - imu_count(result) / result.total_sent:.0%}, "
        f"{'says so' if has_said else 'does not say so'}; outputs at most "
        f"{np.max(result.received - result.stamps) / 1e6:.0f} ms old",
    )


def values_of(report, name: str) -> dict[str, str]:
    status = next(status for status in report.status if status.name == name)
    return {pair.key: pair.value for pair in status.values}


def imu_count(result: Result) -> int:
    """How many IMU messages the node's diagnostics account for since it settled."""
    before, after = (
        sum(map(int, re.findall(r"\d+", values_of(report, "kf_fusion: imu")["angular_velocity"])))
        for report in (result.diagnostics[0], result.diagnostics[-1])
    )
    return after - before


def starts() -> Iterator[Row]:
    """From a copy of the package in which nothing can be written, with an empty user cache."""
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "kf_fusion")
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(kf_fusion.__file__).parent, package, ignore=ignored)
        for source in list(package.rglob("__init__.py")):
            source.with_name("__pycache__").touch()  # a file in its place stops root too
        environment = {"XDG_CACHE_HOME": folder}
        for what in ("cold", "warm"):
            start = measure(ours(), Traffic(1.0), environment, folder).start
            yield Row(f"Node: start, read-only install, {what}", f"{start:.3g} s")


def long_run(minutes: float) -> Iterator[Row]:
    result = measure(ours(), Traffic(60.0 * minutes, gps_delay=0.3))
    what = f"Node: {minutes:g} min with GPS 300 ms late"
    jitter = f"{result.jitter(99.9):.2g} ms; worst {result.jitter(100):.2g} ms"
    yield Row(f"{what}, jitter p99.9", jitter)
    yield Row(f"{what}, memory", "{:.0f} MB halfway, {:.0f} MB at the end".format(*result.memory))
