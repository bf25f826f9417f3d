"""Where Gazebo and a bridge are, and how to start them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from kf_fusion.errors import InputError

OWN_INSTALL = Path(sys.prefix) / "gazebo"  # where `make sim-setup` puts it
COMPLETE = OWN_INSTALL / ".complete"  # an interrupted install lacks this
ENDPOINT = Path(__file__).with_name("endpoint.py")
PARAMETER_BRIDGE = "lib/ros_gz_bridge/parameter_bridge"


class Program(NamedTuple):
    command: list[str]
    environment: dict[str, str]


def simulator(world: Path, *options: str) -> Program:
    """Gazebo, running `world` from the start."""
    if not world.is_file():
        raise InputError(f"there is no world at {world}; check the path")
    gz = find_gz()
    environment = _environment(gz)
    # The world's neighbours, such as its robot, are included by file name.
    folders = [str(world.absolute().parent), environment.get("GZ_SIM_RESOURCE_PATH")]
    environment["GZ_SIM_RESOURCE_PATH"] = os.pathsep.join(filter(None, folders))
    return Program([str(gz), "sim", "-r", *options, str(world.absolute())], environment)


def bridge(table: Path) -> Program:
    """ros_gz_bridge where it is installed, or else our relay."""
    if not table.is_file():
        raise InputError(f"there is no topic table at {table}; check the path")
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if (program := Path(prefix, PARAMETER_BRIDGE)).exists():
            command = [str(program), "--ros-args", "-p", f"config_file:={table.absolute()}"]
            return Program(command, dict(os.environ))
    find_bindings()
    return Program([sys.executable, "-m", f"{__package__}.relay", str(table)], dict(os.environ))


def find_gz() -> Path:
    """The user's Gazebo comes before ours. A `gz` may lack `sim`: Gazebo Classic's does."""
    for gz in _candidates():
        if _output([str(gz), "sim", "--versions"], _environment(gz))[:1].isdigit():
            return gz
    raise InputError("Gazebo is not installed; run `make sim-setup`, or put its `gz` on PATH")


def find_bindings() -> Program:
    """The relay's Gazebo end, under a Python that has Gazebo's bindings."""
    for python in (*(gz.with_name("python3") for gz in _candidates()), Path(sys.executable)):
        program = Program([str(python), str(ENDPOINT)], _environment(python))
        if _output([*program.command, "--probe"], program.environment):
            return program
    raise InputError(
        "neither ros_gz_bridge nor Gazebo's Python bindings are installed; install one, or run "
        "`make sim-setup`"
    )


def _candidates() -> list[Path]:
    on_path = shutil.which("gz")
    found = [Path(on_path)] if on_path else []
    return [*found, OWN_INSTALL / "bin" / "gz"] if COMPLETE.exists() else found


def _output(command: list[str], environment: dict[str, str]) -> str:
    try:
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    except OSError:
        return ""


def _environment(program: Path) -> dict[str, str]:
    """Ours, without the libraries that would clash with the program's own."""
    environment, prefix = dict(os.environ), program.parent.parent
    if (prefix / "conda-meta").is_dir() and str(prefix) != os.environ.get("CONDA_PREFIX"):
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH", "GZ_CONFIG_PATH"):
            environment.pop(name, None)
        # What activating it would set: `gz` is a Ruby script, and the GUI needs Ogre.
        environment |= {
            "PATH": f"{program.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "CONDA_PREFIX": str(prefix),
            "OGRE_RESOURCE_PATH": str(prefix / "lib" / "OGRE"),
            "OGRE2_RESOURCE_PATH": str(prefix / "lib" / "OGRE-Next"),
        }
    elif environment.pop("_ROS_WHEELS_BOOTSTRAP_COMPLETE", None):
        folders = environment.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        kept = [folder for folder in folders if not Path(folder).is_relative_to(sys.prefix)]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(kept)
    return environment
