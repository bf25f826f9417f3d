"""Subscriptions to the sensors, and the queue in which their messages wait for a tick."""

import copy
from collections import deque
from collections.abc import Callable, Sequence

from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.qos_overriding_options import InvalidQosOverridesError, QoSOverridingOptions
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

from kf_fusion.errors import InputError
from kf_fusion.fusion.sensors import SENSOR_TYPES
from kf_fusion.messages.health import Problem
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.ros import topics, wiring
from kf_fusion.ros.parameters import ros_reason

LONGEST_QUEUE = 1 << 14  # messages, of which the oldest give way: over a second at 10 kHz


class Inputs:
    def __init__(self, node: Node, pipeline: Pipeline, now: Callable[[], int]) -> None:
        self._node, self._pipeline, self._now = node, pipeline, now
        self._sensors = pipeline.config.sensors
        self._queue: deque[tuple[bytes, int, int]] = deque(maxlen=LONGEST_QUEUE)
        self._has_overflowed = False
        self._subscriptions: dict[str, Subscription] = {}
        self.subscribe()

    @property
    def is_complete(self) -> bool:
        return len(self._subscriptions) == len(self._sensors)

    def subscribe(self) -> None:
        """Subscribe where the type is known: the sensor reads only one, or a publisher shows it."""
        for name, sensor in self._sensors.items():
            if name in self._subscriptions:
                continue
            candidates = list(SENSOR_TYPES[sensor.type].message_types)
            if len(candidates) > 1:
                topic = self._node.resolve_topic_name(sensor.topic)
                offered = wiring.published_types(self._node, topic)
                candidates = [candidate for candidate in candidates if candidate in offered]
            if candidates:
                self._subscribe(name, candidates[0])

    def take(self) -> tuple[Sequence[bytes], Sequence[int], Sequence[int]]:
        """Empty the queue: messages, the indices of their sensors, and arrival times."""
        queue = self._queue
        self._has_overflowed |= len(queue) == LONGEST_QUEUE
        while queue and not queue[0][2]:  # came before the clock started
            queue.popleft()
        if not queue:
            return (), (), ()
        messages, sources, arrivals = zip(*queue, strict=True)
        queue.clear()
        return messages, sources, arrivals

    def problems(self) -> list[Problem]:
        has_overflowed, self._has_overflowed = self._has_overflowed, False
        text = (
            f"over {LONGEST_QUEUE} messages came between two outputs, and the oldest were "
            "dropped; raise frequency, or lower the sensors' rates"
        )
        return [Problem("overflow", text)] if has_overflowed else []

    def explain_silence(self, name: str) -> Problem | None:
        """What the ROS graph shows to be wrong with a sensor's topic."""
        sensor = self._sensors[name]
        topic = self._node.resolve_topic_name(sensor.topic)
        accepted = SENSOR_TYPES[sensor.type].message_types
        return wiring.sensor_problem(
            self._node, name, topic, accepted, self._subscriptions.get(name)
        )

    def _subscribe(self, name: str, message_type: str) -> None:
        source, append, now = list(self._sensors).index(name), self._queue.append, self._now
        topic = self._sensors[name].topic
        self._pipeline.decoder.set_message_type(name, message_type)
        try:
            self._subscriptions[name] = self._node.create_subscription(
                topics.message_class(message_type),
                topic,
                lambda data: append((data, source, now())),
                copy.copy(topics.SENSOR_QOS),  # overrides are written into it
                # The diagnostics say more than rclpy's own warnings would.
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
                qos_overriding_options=QoSOverridingOptions.with_default_policies(),
                raw=True,
            )
        except (InvalidQosOverridesError, ParameterException, RuntimeError, KeyError) as error:
            raise InputError(
                f"cannot read {topic} as {message_type} ({ros_reason(error)}); check "
                f"sensors.{name} and qos_overrides"
            ) from None
