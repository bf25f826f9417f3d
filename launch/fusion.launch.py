"""Start the fusion node: ros2 launch kf_fusion fusion.launch.py config:=robot.yaml"""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

DEFAULT_CONFIG = Path(__file__).parent.parent / "config" / "default.yaml"
TF_IN_NAMESPACE = [("/tf", "tf"), ("/tf_static", "tf_static")]


def fusion_node(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    # Given as `parameters`, a missing file would be skipped. This way the node says what is wrong.
    arguments = ["--params-file", str(Path(given["config"]).expanduser())]
    if given["use_sim_time"]:
        arguments += ["--param", f"use_sim_time:={given['use_sim_time']}"]
    has_own_tf = IfCondition(LaunchConfiguration("namespace_tf")).evaluate(context)
    node = Node(
        package="kf_fusion",
        executable="fusion_node",
        namespace=given["namespace"] or None,
        ros_arguments=arguments,
        remappings=TF_IN_NAMESPACE if has_own_tf else None,
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        ("config", str(DEFAULT_CONFIG), "The ROS parameter file."),
        ("namespace", "", "The namespace of the node and of its relative topics."),
        ("namespace_tf", "false", "true to move /tf and /tf_static into it too, as Nav2 does."),
        ("use_sim_time", "", "true to follow /clock. Unset: as the config says, or else false."),
    ]
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=fusion_node)])
