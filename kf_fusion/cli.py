"""The `kf_fusion` command. Each subcommand imports what it needs, so that --help is instant."""

import argparse
import io
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from kf_fusion.errors import InputError
from kf_fusion.process import prepare_process

FAULTS_FOUND = 1
BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141  # as a shell reports SIGPIPE
LONGEST_SIMULATION = 4 * 3600.0  # s; the drive is held in memory


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Before Python 3.14, argparse takes -1e-3 and -33. for options.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    prepare_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Not every locale has ² and √, and a closed pipe should show here rather than at exit.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        arguments = make_parser().parse_args(argv)
        return arguments.run(arguments) or 0
    except InputError as error:
        print("kf_fusion:", *str(error).splitlines(), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("kf_fusion: interrupted; nothing was written", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as by `| head`; the files are written by then
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return PIPE_CLOSED
    finally:
        signal.signal(signal.SIGTERM, before)


def make_parser() -> Parser:
    parser = Parser(prog="kf_fusion", description="Fuse IMU, GPS and odometry from recordings.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], int | None]) -> Parser:
        added = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        added.set_defaults(run=run)
        return added

    sub = command("replay", replay)
    add_bag_arguments(sub)
    sub.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new folder")
    add_datum(sub, "the map's origin")
    add_replay_options(sub)

    sub = command("check", check)
    add_bag_arguments(sub)
    sub.add_argument("--json", action="store_true", help="print the findings for a program")

    sub = command("allan", allan)
    add_bag_arguments(sub)
    sub.add_argument("--plot", type=Path, metavar="FILE", help="a new .png, .svg or .pdf")

    sub = command("tune", tune)
    sub.add_argument("bags", type=Path, nargs="+", metavar="BAG", help="of one robot or model")
    sub.add_argument("--output", type=Path, required=True, metavar="YAML", help="a new file")
    sub.add_argument(
        "--config", type=Path, metavar="YAML", help="to start from (default: find the sensors)"
    )
    sub.add_argument("--truth", type=Path, metavar="TUM", help="the true trajectory")
    add_datum(sub, "the truth's origin")
    sub.add_argument("--dask", metavar="ADDRESS", help="a Dask scheduler (default: all cores)")

    sub = command("simulate", simulate)
    sub.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new folder")
    sub.add_argument("--duration", type=float, default=120.0, help="in seconds (default: 120)")
    sub.add_argument("--robot", choices=("rover", "car"), default="rover", help="(default: rover)")
    sub.add_argument("--seed", type=int, default=0, help="of the noise (default: 0)")

    sub = command("import-rl", import_rl)
    sub.add_argument("files", type=Path, nargs="+", metavar="YAML", help="all of one robot")
    sub.add_argument("--output", type=Path, required=True, metavar="YAML", help="a new file")
    sub.add_argument(
        "--remap",
        action="append",
        default=[],
        metavar="FROM:=TO",
        help="an input that the launch file remaps, as in gps/fix:=ublox/fix; may be repeated",
    )

    command("compile", compile_ahead)
    return parser


def add_bag_arguments(parser: Parser) -> None:
    parser.add_argument("bag", type=Path, help="a rosbag2 folder, or a .mcap, .db3 or .bag file")
    parser.add_argument(
        "--config", type=Path, metavar="YAML", help="the node's file (default: find the sensors)"
    )


def add_datum(parser: Parser, meaning: str) -> None:
    names = ("LAT", "LON", "ALT")
    parser.add_argument("--datum", type=coordinate, nargs=3, metavar=names, help=meaning)


def add_replay_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--smooth", action="store_true", help="use the whole bag for every row")
    add("--truth", type=Path, metavar="TUM", help="a true trajectory to measure the errors by")
    add("--report", action="store_true", help="also write report.html")
    add("--write-bag", action="store_true", help="also write the node's topics as an MCAP bag")
    add("--start", type=float, default=0.0, metavar="S", help="skip the bag's first S seconds")
    add("--end", type=float, default=float("inf"), metavar="S", help="stop S seconds into the bag")
    add(
        "--withhold",
        type=one_of_three,
        nargs=3,
        action="append",
        default=[],
        metavar=("SENSOR", "START", "END"),
        help="leave a sensor out between two times; may be repeated",
    )


def one_of_three(word: str) -> str:
    """Where a value is missing, recent argparse hands over the next option in its place."""
    if word.startswith("--"):
        raise argparse.ArgumentTypeError("expected 3 arguments")
    return word


def coordinate(word: str) -> float:
    return float(one_of_three(word))


def given_config(arguments: argparse.Namespace) -> Any:
    """Call it before the slow imports, so that a bad file is refused at once."""
    from kf_fusion.config.loading import load

    return arguments.config and load(arguments.config)


def given_datum(arguments: argparse.Namespace) -> Any:
    from kf_fusion.config.loading import spec_of

    return arguments.datum and spec_of("datum").check("--datum", arguments.datum)


def replay(arguments: argparse.Namespace) -> None:
    """Run the estimator over a bag."""
    datum, config = given_datum(arguments), given_config(arguments)
    from kf_fusion.offline.feed.excerpt import Excerpt, Withheld
    from kf_fusion.offline.replay.command import Options, replay

    try:
        withheld = tuple(Withheld(name, *map(float, span)) for name, *span in arguments.withhold)
    except ValueError:
        raise InputError("--withhold takes a sensor and two times in s, as in gps 30 60") from None
    excerpt = Excerpt(arguments.start, arguments.end, withheld)
    switches = arguments.smooth, arguments.write_bag, arguments.report
    options = Options(excerpt, arguments.truth, *switches)
    print(replay(arguments.bag, arguments.output, config, datum, options))


def check(arguments: argparse.Namespace) -> int:
    """Name what is wrong with a bag's sensors, and the settings that mend it."""
    config = given_config(arguments)
    from kf_fusion.offline.check.run import check

    checked = check(arguments.bag, config)
    print(checked.as_json() if arguments.json else checked.as_text(with_sensors=not config))
    return FAULTS_FOUND if checked.findings else 0


def allan(arguments: argparse.Namespace) -> None:
    """Fit the noise of a resting IMU, and print the config lines."""
    config = given_config(arguments)
    from kf_fusion.offline.allan import allan

    print(allan(arguments.bag, config, arguments.plot))


def tune(arguments: argparse.Namespace) -> None:
    """Fit noise, time offsets and calibration to bags, and write a config."""
    datum = given_datum(arguments)
    from kf_fusion.offline.tune.command import tune

    files = arguments.output, arguments.config, arguments.truth
    print(tune(arguments.bags, *files, datum, arguments.dask))


def simulate(arguments: argparse.Namespace) -> None:
    """Write a simulated drive as a bag, with its true trajectory."""
    from kf_fusion.offline.staging import new_folder
    from kf_fusion.sim import bag, drive, motion, sensors

    if not 1.0 <= arguments.duration <= LONGEST_SIMULATION or arguments.seed < 0:
        raise InputError(
            f"give a --duration of 1 to {LONGEST_SIMULATION:.0f} s and a --seed from 0"
        )
    fitted = (
        sensors.Imu(gyro_bias=(0.002, -0.003, 0.005), accel_bias=(0.05, -0.04, 0.08)),
        sensors.Wheels(scale=1.02),
        sensors.Gps(delay=0.1),
    )
    path = getattr(motion, arguments.robot)(heading=1.0)
    with new_folder(arguments.output) as folder:
        bag.write_drive(drive.simulate(path, arguments.duration, fitted, arguments.seed), folder)
    print(f"wrote bag, truth.tum and info.yaml to {arguments.output}")


def import_rl(arguments: argparse.Namespace) -> None:
    """Turn robot_localization's parameter files into a config."""
    from kf_fusion.offline.migration.command import import_rl

    print(import_rl(arguments.files, arguments.output, arguments.remap))


def compile_ahead(arguments: argparse.Namespace) -> None:
    """Compile the estimator now, so that the node starts at once."""
    from kf_fusion.messages.pipeline import compile_ahead

    compile_ahead()
    print("compiled")
