"""Simulate a robot and fuse its sensors: ros2 launch kf_fusion gazebo.launch.py rviz:=true"""

from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
)
from launch.conditions import IfCondition
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from kf_fusion.sim.gazebo import programs

SHARE = Path(__file__).parent.parent
FUSION = Path(__file__).with_name("fusion.launch.py")


def simulation(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    options = ["-s"] if IfCondition(given["headless"]).evaluate(context) else []
    parts = {
        "gazebo": programs.simulator(Path(given["world"]).expanduser(), *options),
        "bridge": programs.bridge(Path(given["bridge"]).expanduser()),
    }
    return [
        ExecuteProcess(
            name=name,
            cmd=program.command,
            env=program.environment,
            output="screen",
            on_exit=Shutdown(reason=f"{name} ended"),
        )
        for name, program in parts.items()
    ]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        ("headless", "false", "true to run Gazebo without its window."),
        ("rviz", "false", "true to start RViz."),
        ("world", SHARE / "gazebo" / "field.sdf", "The world, with the robot in it."),
        ("bridge", SHARE / "gazebo" / "bridge.yaml", "The topics, in ros_gz_bridge's format."),
        ("config", SHARE / "config" / "gazebo.yaml", "The node's ROS parameter file."),
    ]
    declarations = [
        DeclareLaunchArgument(name, default_value=str(default), description=description)
        for name, default, description in arguments
    ]
    fusion = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(FUSION)), launch_arguments=[("use_sim_time", "true")]
    )
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(SHARE / "gazebo" / "fusion.rviz")],
        parameters=[{"use_sim_time": True}],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return LaunchDescription([*declarations, OpaqueFunction(function=simulation), fusion, rviz])
