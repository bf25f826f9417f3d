"""Plays serialised messages to a node over DDS and collects what comes back."""

import struct
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message

from kf_fusion.fusion.records import SECOND
from kf_fusion.ros import topics
from kf_fusion.ros.executor import make_executor, spin_for

Message = tuple[str, int, bytes]  # topic, arrival in ns, CDR

PLAYER_QOS = QoSProfile(depth=1000)
LEAD_IN = 3  # readings of /clock before the first message, for the node to take up the timeline
MOST_LEAD = 10  # readings by which the clock may run ahead of the node's output
LONGEST_STALL = 1.0  # s that the clock waits for the node before it moves on
MOST_STALLS = 10


class Recording:
    """What has come on one topic. Kept as bytes, because deserialising is slow."""

    def __init__(self, message_class: Any) -> None:
        self.message_class = message_class
        self.raw: list[bytes] = []
        self.received: list[int] = []  # ns, by the system clock

    def add(self, data: bytes) -> None:
        self.received.append(time.time_ns())
        self.raw.append(data)

    def clear(self) -> None:
        self.received.clear()
        self.raw.clear()

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, index: int) -> Any:
        return deserialize_message(self.raw[index], self.message_class)

    def stamp(self, index: int) -> int:
        """In ns, for messages that start with a header."""
        data = self.raw[index]
        seconds, nanoseconds = struct.unpack_from("<iI" if data[1] else ">iI", data, 4)
        return seconds * SECOND + nanoseconds


class Player:
    def __init__(self, domain_id: int) -> None:
        self._context = rclpy.Context()
        self._context.init(args=[], domain_id=domain_id, initialize_logging=False)
        self.node = Node("player", context=self._context, enable_rosout=False)
        self._executor = make_executor(self.node)
        self.publishers: dict[str, Publisher] = {}

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.try_shutdown()

    def advertise(self, types: Mapping[str, str], qos: QoSProfile = PLAYER_QOS) -> None:
        """Create a publisher for each topic, given the name of its type."""
        for topic, name in types.items():
            self.publishers[topic] = self.node.create_publisher(
                topics.message_class(name), topic, topics.STATIC_QOS if _is_static(topic) else qos
            )

    def record(self, topic: str, message_type: str) -> Recording:
        recording = Recording(topics.message_class(message_type))
        self.node.create_subscription(
            recording.message_class,
            topic,
            recording.add,
            PLAYER_QOS,
            raw=True,
        )
        return recording

    def connect(self, timeout: float = 20.0) -> None:
        """Wait until every publisher has a subscriber and every recorded topic a publisher."""
        recorded = [subscription.topic_name for subscription in self.node.subscriptions]
        self.wait_for(
            lambda: (
                all(publisher.get_subscription_count() for publisher in self.publishers.values())
                and all(map(self.node.count_publishers, recorded))
            ),
            timeout,
        )
        self.wait(0.2)  # the other side learns of a match a moment later

    def wait(self, seconds: float) -> None:
        spin_for(self._executor, seconds)

    def wait_for(self, condition: Callable[[], object], timeout: float = 10.0) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"still waiting after {timeout:g} s")
            self._executor.spin_once(timeout_sec=0.01)

    def play(
        self,
        messages: Iterable[Message],
        speed: float = 1.0,
        edit: Callable[[str, bytes], bytes] = lambda _, data: data,
    ) -> None:
        """Publish at the pace of the arrivals, times `speed`. The first goes at once."""
        origin = None
        for topic, arrival, data in messages:
            if origin is None:
                origin = time.monotonic() - arrival / SECOND / speed
            while (early := origin + arrival / SECOND / speed - time.monotonic()) > 0.0:
                self._executor.spin_once(timeout_sec=early)
            self.publishers[topic].publish(edit(topic, data))

    def play_in_step(self, messages: Iterable[Message], output: Recording) -> None:
        """Publish as fast as the node follows, going by the stamps of one of its outputs.

        The messages must hold a /clock that ticks no faster than that output; see `with_clock`.
        """
        readings: deque[int] = deque(maxlen=MOST_LEAD + 1)
        heard, stalls = len(output), 0

        def has_reached(stamp: int) -> bool:
            return len(output) > heard and stamp <= output.stamp(-1) <= readings[-1]

        for topic, arrival, data in messages:
            self.publishers[topic].publish(data)
            if topic == topics.CLOCK:
                readings.append(arrival)
                if len(readings) > MOST_LEAD:
                    try:
                        self.wait_for(lambda: has_reached(readings[0]), LONGEST_STALL)
                    except TimeoutError:
                        if (stalls := stalls + 1) > MOST_STALLS:
                            raise TimeoutError("the node's output does not follow") from None
        self.wait_for(lambda: has_reached(readings[-1]))


def with_clock(messages: list[Message], rate: float = 50.0) -> list[Message]:
    """The messages, in order of arrival, with a /clock that runs from before them to after."""
    step = round(SECOND / rate)
    first, last = messages[0][1] // step - LEAD_IN, messages[-1][1] // step + 1
    ticks = [clock_message(count * step) for count in range(first, last + 1)]
    return sorted(messages + ticks, key=lambda message: message[1])


def clock_message(reading: int) -> Message:
    return topics.CLOCK, reading, b"\0\1\0\0" + struct.pack("<iI", *divmod(reading, SECOND))


def _is_static(topic: str) -> bool:
    return topic.endswith(topics.TF_STATIC)
