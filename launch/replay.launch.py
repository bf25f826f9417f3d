"""Play a bag to the fusion node: ros2 launch kf_fusion replay.launch.py bag:=drive"""

import shlex
from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessExit, OnProcessIO
from launch.events.process import ProcessIO
from launch.launch_description_sources import PythonLaunchDescriptionSource

FUSION = Path(__file__).with_name("fusion.launch.py")
READY = b"fusing "  # the node logs this once it has compiled and subscribed
DISCOVERY = "2"  # s for the node to find the player's publishers before the first message


def is_fusion_node(action: Action) -> bool:
    return getattr(action, "node_executable", None) == "fusion_node"


def player(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    bag = Path(given["bag"]).expanduser().absolute()
    if not bag.exists():
        raise FileNotFoundError(f"there is no bag at {bag}; check the path")
    # The bag comes first, or an option that takes a list would swallow it.
    command = ["ros2", "bag", "play", str(bag), "--rate", given["rate"], "--delay", DISCOVERY]
    command += ["--disable-keyboard-controls"]
    command += [] if given["clock"] == "recorded" else ["--clock", given["clock"]]
    command += shlex.split(given["play_arguments"])
    waiting = [ExecuteProcess(cmd=command, output="screen", on_exit=Shutdown(reason="bag ended"))]

    def start_when_ready(event: ProcessIO) -> Action | None:
        return waiting.pop() if waiting and READY in event.text else None

    handlers = [
        OnProcessIO(
            target_action=is_fusion_node, on_stdout=start_when_ready, on_stderr=start_when_ready
        ),
        OnProcessExit(target_action=is_fusion_node, on_exit=Shutdown(reason="node ended")),
    ]
    return [RegisterEventHandler(handler) for handler in handlers]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        ("bag", None, "The rosbag2 folder or file."),
        ("rate", "1.0", "The speed of playing."),
        ("clock", "100", "The rate of /clock in Hz, or `recorded` for a bag that holds /clock."),
        ("play_arguments", "", "More arguments for `ros2 bag play`."),
    ]
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    fusion = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(FUSION)), launch_arguments=[("use_sim_time", "true")]
    )
    return LaunchDescription([*declarations, OpaqueFunction(function=player), fusion])
