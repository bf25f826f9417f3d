"""Build the ROS interface packages that have no wheel into the running virtual environment.

Usage: python dev/build_interfaces.py FOLDER

To add one, drop a package into the folder: a package.xml and its msg/ or srv/. All share the
folder's CMakeLists.txt, and are built in the order of their dependencies.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from catkin_pkg.package import parse_package
from catkin_pkg.topological_order import topological_order_packages

PREFIX = Path(sys.prefix)


def repair_include_paths() -> None:
    """Point the wheels' CMake files at our Python and numpy headers, not at their builder's."""
    replacements = {
        r'/[^";\s]*/include/python3\.\d+': sysconfig.get_path("include"),
        r'/[^";\s]*/numpy/_?core/include': np.get_include(),
    }
    for path in PREFIX.glob("share/*/cmake/*rosidl_generator_py*.cmake"):
        original = text = path.read_text()
        for pattern, ours in replacements.items():
            if ours not in text:
                text = re.sub(pattern, ours, text)
        if text != original:
            path.write_text(text)


def run_quietly(*command: str) -> None:
    environment = os.environ | {
        "AMENT_PREFIX_PATH": str(PREFIX),
        "CMAKE_PREFIX_PATH": str(PREFIX),
        "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(
            f"{result.stdout}{result.stderr}\n`{' '.join(command)}` failed. "
            "It needs a C++ compiler and the Python headers (build-essential, python3-dev)."
        )


def build(package: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, products = Path(scratch, package.name), f"{scratch}/build"
        shutil.copytree(package, source)
        shutil.copy(package.parent / "CMakeLists.txt", source)
        run_quietly(
            "cmake",
            f"-S{source}",
            f"-B{products}",
            f"-DCMAKE_INSTALL_PREFIX={PREFIX}",
            f"-DPython3_EXECUTABLE={sys.executable}",
            "-DBUILD_TESTING=OFF",
        )
        run_quietly("cmake", "--build", products, "--parallel", str(os.cpu_count() or 1))
        run_quietly("cmake", "--install", products)


def main(folder: Path) -> None:
    repair_include_paths()
    packages = {str(path.parent): parse_package(str(path)) for path in folder.glob("*/package.xml")}
    for path, _ in topological_order_packages(packages):
        build(Path(path))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
