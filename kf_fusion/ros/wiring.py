"""Why nothing comes on a topic, as far as the ROS graph shows."""

from collections.abc import Sequence

from rclpy.node import Node
from rclpy.qos import QoSCompatibility, qos_check_compatible
from rclpy.subscription import Subscription

from kf_fusion.messages.health import ERROR, Problem
from kf_fusion.ros import topics

MOST_LISTED = 10


def published_types(node: Node, topic: str) -> set[str]:
    return {publisher.topic_type for publisher in node.get_publishers_info_by_topic(topic)}


def sensor_problem(
    node: Node, name: str, topic: str, accepted: Sequence[str], subscription: Subscription | None
) -> Problem | None:
    offered = published_types(node, topic)
    usable = offered.intersection(accepted)
    wanted = " or ".join(accepted)
    if not offered:
        kind, text = "no_publisher", f"{topic} has no publisher; start its driver, or change"
    elif not usable:
        carried = " and ".join(sorted(offered))
        kind, text = "wrong_type", f"{topic} carries {carried}, not {wanted}; change"
    elif subscription is None:
        return None  # about to be subscribed
    elif subscription.msg_type not in map(topics.message_class, usable):
        return Problem("changed_type", f"{topic} has changed its type; restart this node", ERROR)
    elif reason := qos_mismatch(node, subscription):
        kind, text = "incompatible_qos", f"{reason}; check qos_overrides, or change"
    else:
        return None
    others = _topics_of_type(node, accepted, besides=topic)
    return Problem(kind, f"{text} sensors.{name}.topic (other {wanted} topics: {others})", ERROR)


def qos_mismatch(node: Node, subscription: Subscription) -> str | None:
    """The words for a publisher whose QoS keeps its messages from the subscription."""
    topic = subscription.topic_name
    for publisher in node.get_publishers_info_by_topic(topic):
        verdict, reason = qos_check_compatible(publisher.qos_profile, subscription.qos_profile)
        if verdict == QoSCompatibility.ERROR:
            reasons = ", ".join(part for part in reason.split(";") if part.startswith("ERROR"))
            reasons = reasons.replace("ERROR: ", "").lower()
            return f"{publisher.node_name} publishes {topic} with incompatible QoS ({reasons})"
    return None


def _topics_of_type(node: Node, accepted: Sequence[str], besides: str) -> str:
    excluded = {besides, *map(node.resolve_topic_name, topics.OUTPUTS)}
    found = sorted(
        topic
        for topic, types in node.get_topic_names_and_types()
        # The graph's own list includes topics that have only subscribers.
        if topic not in excluded
        and set(types).intersection(accepted)
        and published_types(node, topic).intersection(accepted)
    )
    return ", ".join(found[:MOST_LISTED]) or "none"
