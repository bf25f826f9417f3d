"""Reading a subscription at each tick. Waking the executor for every message costs far more."""

from collections.abc import Iterator

from rclpy.node import Node
from rclpy.subscription import Subscription


class PollingNode(Node):
    """Keeps the subscriptions in `polled` from the executor."""

    def __init__(self, name: str) -> None:
        self.polled: list[Subscription] = []
        super().__init__(name)

    @property
    def subscriptions(self) -> Iterator[Subscription]:
        return (each for each in super().subscriptions if each not in self.polled)


def take_waiting(subscription: Subscription, now: int, most: int) -> list[tuple[bytes, int]]:
    """Raw messages with their times of arrival. It is the call that rclpy's executors make."""
    taken: list[tuple[bytes, int]] = []
    take, message_class = subscription.handle.take_message, subscription.msg_type
    with subscription.handle:
        while len(taken) < most and (found := take(message_class, True)):
            data, details = found
            # Not every middleware notes the time.
            taken.append((data, min(details["received_timestamp"] or now, now)))
    return taken
