"""`make sim`: drive a course in Gazebo, and score the live node against Gazebo's truth."""

import argparse
import bisect
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from gazebo_results import ESTIMATE, FIX, SENSORS, TRUTH, Run, judge, save
from geometry_msgs.msg import Twist

from kf_fusion.config.loading import load
from kf_fusion.errors import InputError
from kf_fusion.offline.staging import new_folder
from kf_fusion.ros.player import SECOND, Player
from kf_fusion.ros.sandbox import NodeProcess, private_domain
from kf_fusion.sim import cdr
from kf_fusion.sim.gazebo import programs

CHECKOUT = Path(__file__).parent.parent
CONFIG = CHECKOUT / "config" / "gazebo.yaml"
WORLD, TABLE = CHECKOUT / "gazebo" / "field.sdf", CHECKOUT / "gazebo" / "bridge.yaml"

COURSE = (  # s, m/s, rad/s
    (5, 0.0, 0.0),
    (20, 1.2, 0.0),
    (8, 1.0, -0.2),
    (15, 1.5, 0.0),
    (4, 0.0, 0.0),
    (4, 0.0, -0.4),
    (14, 1.5, 0.0),
    (10, 1.0, 0.2),
    (14, 1.0, -0.25),
    (22, 1.4, 0.0),
    (4, 0.0, 0.0),
)
LEG_ENDS = list(itertools.accumulate(seconds for seconds, _, _ in COURSE))
OUTAGE = (72.0, 92.0)  # s without GPS, through the S-bend
GATED_FIX = "/gps/gated"  # what the node hears of the fixes
COMMAND_PERIOD = 0.02  # s of wall time
LONGEST_START = 600.0  # s; the node's first start compiles
LONGEST_SILENCE = 60.0  # s of wall time
LONGEST_STOP = 10.0  # s


@contextlib.contextmanager
def running(program: programs.Program, log: Path) -> Iterator[subprocess.Popen]:
    with log.open("w") as file:
        process = subprocess.Popen(
            program.command, env=program.environment, stdout=file, stderr=subprocess.STDOUT
        )
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(LONGEST_STOP)
        process.kill()
        process.wait()


def simulate(folder: Path, seed: int, speed: float) -> Run:
    """Start the node, the bridge and Gazebo, and drive. Their logs go into `folder`."""
    step = float(ElementTree.parse(WORLD).findtext("world/physics/max_step_size"))
    with contextlib.ExitStack() as stack:
        domain = stack.enter_context(private_domain())
        os.environ |= {
            "ROS_DOMAIN_ID": str(domain),
            "GZ_IP": "127.0.0.1",
            "GZ_PARTITION": f"kf_fusion_{domain}",
        }
        options = "-s", "--seed", str(seed), "-z", f"{speed / step:.0f}"
        parts = {"bridge": programs.bridge(TABLE), "gazebo": programs.simulator(WORLD, *options)}
        player = stack.enter_context(contextlib.closing(Player(domain)))

        print("Starting the node. The first start compiles it, which takes up to a minute.")
        node = NodeProcess(domain, ["--params-file", str(CONFIG), "-r", f"{FIX}:={GATED_FIX}"])
        stack.callback(lambda: (folder / "node.log").write_text("\n".join([*node.log, ""])))
        stack.callback(node.stop)
        player.wait_for(node.is_ready, LONGEST_START)

        print(f"Starting {parts['gazebo'].command[0]} with noise seed {seed}.")
        processes = {
            name: stack.enter_context(running(program, folder / f"{name}.log"))
            for name, program in parts.items()
        }

        def check_processes() -> None:
            node.is_ready()
            for name, process in processes.items():
                if process.poll() is not None:
                    log = (folder / f"{name}.log").read_text(errors="replace")
                    raise RuntimeError(f"{name} exited with {process.returncode}:\n{log}")

        return drive(player, check_processes)


def drive(player: Player, check_processes: Callable[[], None]) -> Run:
    """Command the course by the simulation's time, and pass the fixes on outside the outage."""
    player.advertise({"/cmd_vel": "geometry_msgs/msg/Twist", GATED_FIX: cdr.FIX})
    types = SENSORS | {TRUTH: cdr.ODOMETRY, ESTIMATE: cdr.ODOMETRY}
    heard = {topic: player.record(topic, kind) for topic, kind in types.items()}
    truth, fixes = heard[TRUTH], heard[FIX]
    try:
        player.wait_for(lambda: check_processes() or all(heard.values()), LONGEST_SILENCE)
    except TimeoutError:
        silent = ", ".join(topic for topic, recording in heard.items() if not recording)
        raise RuntimeError(f"nothing came on {silent}") from None
    player.connect()
    for recording in heard.values():
        del recording.raw[:-1]

    print(f"Driving for {LEG_ENDS[-1]} s, without GPS from {OUTAGE[0]:.0f} to {OUTAGE[1]:.0f} s.")
    start, passed = truth.stamp(-1), 0
    count, deadline = 0, 0.0
    while (seconds := (truth.stamp(-1) - start) / SECOND) < LEG_ENDS[-1]:
        command = Twist()
        _, command.linear.x, command.angular.z = COURSE[bisect.bisect(LEG_ENDS, seconds)]
        player.publishers["/cmd_vel"].publish(command)
        while passed < len(fixes):
            if OUTAGE[0] <= (fixes.stamp(passed) - start) / SECOND < OUTAGE[1]:
                del fixes.raw[passed]
            else:
                player.publishers[GATED_FIX].publish(fixes.raw[passed])
                passed += 1
        player.wait(COMMAND_PERIOD)
        check_processes()
        if len(truth) > count:
            count, deadline = len(truth), time.monotonic() + LONGEST_SILENCE
        elif time.monotonic() > deadline:
            raise RuntimeError(f"the simulation has stood still for {LONGEST_SILENCE:.0f} s")
    return Run(heard, load(CONFIG), start, OUTAGE)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the sensors' noise (default: 1)")
    parser.add_argument("--speed", type=float, default=3.0, help="times real time (default: 3)")
    parser.add_argument("--output", type=Path, help="a new folder (default: sim_runs/TIME)")
    arguments = parser.parse_args()
    if not 0 < arguments.seed < 2**31:  # Gazebo takes 0 as no seed
        parser.error(f"give --seed from 1 to {2**31 - 1}")
    if not 0.1 <= arguments.speed <= 20:
        parser.error("give --speed from 0.1 to 20")
    arguments.output = arguments.output or Path("sim_runs", time.strftime("%Y%m%d-%H%M%S"))
    return arguments


def interrupt(*_: object) -> None:
    """Only the first signal interrupts, so that no other cuts the cleaning up short."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> int:
    arguments = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    try:
        with new_folder(arguments.output) as folder:
            try:
                run = simulate(folder, arguments.seed, arguments.speed)
            except (RuntimeError, TimeoutError) as error:
                sys.exit(f"make sim: {error}")
            lines, failures = judge(run)
            save(run, folder)
    except InputError as error:
        print(f"make sim: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print("", *lines, "", sep="\n")
    print(f"The bag, the truth, a plot and the logs are in {arguments.output}.")
    print(*(f"FAILED: {failure}" for failure in failures) if failures else ["PASSED"], sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
