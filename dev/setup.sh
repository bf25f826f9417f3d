#!/usr/bin/env bash
# `make setup`: bring the development environment up to date, repeating only the steps whose
# inputs have changed. The Makefile describes VENV, PYTHON and ROS_WHEELS.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=$(realpath --canonicalize-missing "${VENV:-.venv}")
python=$venv/bin/python
stamps=$venv/.setup

# Another environment's ROS wheels may have left this, which would keep ours from loading.
unset _ROS_WHEELS_BOOTSTRAP_COMPLETE

fail() {
    echo "make setup: $*" >&2
    exit 2
}

pip_install() {
    "$python" -m pip install --quiet --disable-pip-version-check "$@"
}

# step FUNCTION INPUT...: call FUNCTION unless it has succeeded with these files as they are.
step() {
    local name=$1 fingerprint
    shift
    fingerprint=$({
        pwd
        find dev/setup.sh "$@" -type f ! -name '*.pyc' -exec cksum {} + 2>/dev/null || true
    } | LC_ALL=C sort | cksum)
    [[ -f $stamps/$name && $(<"$stamps/$name") == "$fingerprint" ]] && return
    echo "make setup: ${name//_/ }"
    "$name"
    echo "$fingerprint" >"$stamps/$name"
}

choose_ros() {
    local existing=""
    [[ -f $stamps/ros ]] && existing=$(<"$stamps/ros")
    if [[ -n ${ROS_DISTRO:-} && -n ${AMENT_PREFIX_PATH:-} ]]; then
        ros=sourced-$ROS_DISTRO
    elif [[ $existing == sourced-* ]]; then
        fail "$venv was made for ROS ${existing#sourced-}: source that, or set VENV to a new folder"
    else
        ros=${ROS_WHEELS:-${existing:-jazzy}}
        [[ -f dev/ros-$ros.txt ]] || fail "ROS_WHEELS is '$ros': use jazzy or kilted"
        [[ $(uname -sm) == "Linux x86_64" ]] ||
            fail "the ROS wheels are for Linux x86_64 only: source a ROS 2 install first"
    fi
    [[ ${existing:-$ros} == "$ros" ]] ||
        fail "$venv holds ROS $existing, not $ros: delete it, or set VENV to a new folder"
}

choose_python() {
    local newest minor
    newest=$(<.python-version)  # that the ROS wheels are built for
    if [[ -n ${PYTHON:-} ]]; then
        base=$PYTHON
    elif [[ $ros != sourced-* ]] && "python$newest" -c '' 2>/dev/null; then
        base=python$newest
    else
        # Asked from outside this folder, in which pyenv would obey .python-version.
        base=$(cd / && python3 -c 'import sys; print(sys.executable)')
    fi
    minor=$("$base" -c 'import sys; print(sys.version_info[1] * (sys.version_info[0] == 3))') ||
        fail "$base does not run: set PYTHON"
    ((minor >= 10)) || fail "$base is not Python 3.10 or later: set PYTHON"
    [[ $ros == sourced-* ]] || ((minor <= ${newest#3.})) ||
        fail "there are no ROS wheels for Python 3.$minor: install Python $newest, or set PYTHON"
}

create_venv() {
    if [[ ! -x $venv/bin/pip ]]; then
        local options=()
        choose_python
        # A ROS install relies on the distribution's Python libraries.
        [[ $ros == sourced-* ]] && options=(--system-site-packages)
        "$base" -m venv "${options[@]}" "$venv"
    elif [[ -n ${PYTHON:-} && $("$PYTHON" --version) != "$("$python" --version)" ]]; then
        fail "$venv was not made with $PYTHON: delete it, or set VENV to a new folder"
    fi
    mkdir -p "$stamps"
    touch "$venv/COLCON_IGNORE"
    echo "$ros" >"$stamps/ros"
}

write_constraints() {
    if [[ $ros == sourced-* ]]; then
        # ROS was compiled against the distribution's numpy: keep its major version, and pin
        # only the tools, as the other pins assume numpy 2.
        grep -E '^(mypy|ruff)==' dev/constraints.txt
        echo 'pytest<9'  # Humble's launch_testing does not load in 9, nor do Jazzy's older ones
        "$python" -c 'import numpy; print(f"numpy=={numpy.__version__[0]}.*")'
    else
        cat dev/constraints.txt
    fi >"$stamps/constraints.txt"
}

install_libraries() {
    local wheels=()
    [[ $ros == sourced-* ]] || wheels=(--requirement "dev/ros-$ros.txt")
    write_constraints
    pip_install --constraint "$stamps/constraints.txt" --requirement dev/requirements.in \
        "${wheels[@]}"
}

install_package() {
    pip_install --constraint "$stamps/constraints.txt" --no-build-isolation --editable .
    # An editable install leaves out the data files. These links make the environment an ament
    # prefix in which launch finds the node, the launch files and the configs.
    local index=$venv/share/ament_index/resource_index/packages
    mkdir -p "$index" "$venv/share/kf_fusion" "$venv/lib/kf_fusion"
    ln -sf "$PWD/resource/kf_fusion" "$index/"
    ln -sf "$PWD"/{package.xml,launch,config,gazebo} "$venv/share/kf_fusion/"
    ln -sf ../../bin/kf_fusion ../../bin/fusion_node "$venv/lib/kf_fusion/"
}

build_interfaces() {
    "$python" dev/build_interfaces.py dev/interfaces
}

choose_ros
create_venv
step install_libraries dev/requirements.in dev/constraints.txt "dev/ros-$ros.txt"
step install_package setup.py setup.cfg dev/constraints.txt
if [[ $ros != sourced-* ]]; then
    step build_interfaces dev/interfaces dev/build_interfaces.py "dev/ros-$ros.txt"
fi
