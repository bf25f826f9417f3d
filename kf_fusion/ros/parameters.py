"""From the command line to a node and its declared parameters."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import rclpy
from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor, ParameterType
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.logging import LoggingSeverity, set_logger_level
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from kf_fusion.config import Config, from_parameters
from kf_fusion.config.loading import all_parameters, spec_of
from kf_fusion.config.parameter_file import NODE_NAME, read_nodes
from kf_fusion.config.spec import Spec
from kf_fusion.errors import InputError
from kf_fusion.ros.polling import PollingNode


@contextlib.contextmanager
def open_node(arguments: list[str]) -> Iterator[PollingNode]:
    for flag, path in itertools.pairwise(arguments):
        if flag == "--params-file":
            _check_file(Path(path))
    _init(arguments)
    try:
        node = PollingNode(NODE_NAME)
    except InvalidParameterTypeException:
        rclpy.try_shutdown()
        raise InputError("use_sim_time must be true or false, without quotes") from None
    try:
        yield node
    finally:
        node.destroy_node()
        rclpy.try_shutdown()


def declare_config(node: Node) -> Config:
    """Check what the node was given, and declare every parameter read-only."""
    # rclpy has no public way to list these without declaring them with the types they came in.
    given = {name: parameter.value for name, parameter in node._parameter_overrides.items()}
    config = from_parameters(given)
    if not config.sensors:
        raise InputError(
            f"no sensors are configured for the node {node.get_fully_qualified_name()}; pass a "
            "file like config/default.yaml with `--ros-args --params-file`, and start it with "
            "`/**:`, which matches any name and namespace"
        )
    values = all_parameters(config)
    declarations = [
        (name, value, _descriptor(spec_of(name), value is None)) for name, value in values.items()
    ]
    node.declare_parameters("", declarations, ignore_override=True)
    sim_time = _descriptor(Spec(bool, "Follow /clock in place of the system clock."), False)
    sim_time.type = ParameterType.PARAMETER_BOOL
    node.set_descriptor("use_sim_time", sim_time)
    return config


def ros_reason(error: Exception) -> str:
    """An rcl error on one line, without the places in its source."""
    return " ".join(re.sub(r",? at \S+:\d+", "", str(error)).split())


def _check_file(path: Path) -> None:
    """Our reader names remedies, and refuses what ROS's would silently misread."""
    try:
        read_nodes(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _init(arguments: list[str]) -> None:
    set_logger_level("rcl", LoggingSeverity.FATAL)  # it would log a refusal as well as raise it
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except (RuntimeError, rclpy_implementation.UnknownROSArgsError) as error:
        raise InputError(f"ROS refuses the arguments: {ros_reason(error)}") from None
    set_logger_level("rcl", LoggingSeverity.UNSET)


def _descriptor(spec: Spec, is_unset: bool) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=f"{spec.description} [{spec.unit}]" if spec.unit else spec.description,
        additional_constraints=f"One of: {', '.join(spec.choices)}" if spec.choices else "",
        read_only=True,
        dynamic_typing=is_unset,  # otherwise asking for it, as `ros2 param dump` does, fails
    )
    low, high = spec.bounds
    if math.isfinite(high - low):
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
