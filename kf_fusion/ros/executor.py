"""The cheapest executor that this version of rclpy has."""

from rclpy.executors import Executor, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.task import Future


def make_executor(node: Node) -> Executor:
    try:
        from rclpy.experimental.events_executor import EventsExecutor
    except ImportError:  # Humble
        executor = SingleThreadedExecutor(context=node.context)
    else:
        executor = EventsExecutor(context=node.context)
    executor.add_node(node)
    return executor


def spin_for(executor: Executor, seconds: float) -> None:
    # EventsExecutor.spin() hangs in some builds.
    executor.spin_until_future_complete(Future(), timeout_sec=seconds)
