"""`make sim-setup`: install Gazebo from conda-forge, unless this machine can simulate already."""

import shutil
import subprocess
import sys
from pathlib import Path

from kf_fusion.errors import InputError
from kf_fusion.sim.gazebo.programs import COMPLETE, OWN_INSTALL, bridge, find_gz

INSTALLERS = ("micromamba", "mamba", "conda")
PACKAGES = ("gz-sim=10", "gz-transport-python", "gz-msgs-python")
TABLE = Path(__file__).parent.parent / "gazebo" / "bridge.yaml"


def is_usable() -> bool:
    try:
        find_gz()
        bridge(TABLE)
    except InputError:
        return False
    return True


def install() -> None:
    installer = next(filter(None, map(shutil.which, INSTALLERS)), None)
    if not installer:
        raise InputError(
            "Gazebo or its bridge is missing; put micromamba, mamba or conda on PATH to install "
            "them, or source a ROS 2 that has ros_gz"
        )
    print(f"make sim-setup: installing Gazebo into {OWN_INSTALL} (about 3 GB)", flush=True)
    shutil.rmtree(OWN_INSTALL, ignore_errors=True)  # what an interrupted install left
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    if subprocess.call([installer, "create", *options, "--prefix", str(OWN_INSTALL), *PACKAGES]):
        raise InputError(f"{installer} failed, as it says above; mend that and run this again")
    COMPLETE.touch()
    if not is_usable():
        raise InputError(f"the Gazebo in {OWN_INSTALL} does not start; install Gazebo yourself")


def main() -> int:
    try:
        if not is_usable():
            install()
    except InputError as error:
        print(f"make sim-setup: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
