"""Subscriptions to the sensors, and the queue in which their messages wait for a tick."""

import copy
from collections import deque
from collections.abc import Sequence

from rclpy.exceptions import ParameterException
from rclpy.qos_overriding_options import InvalidQosOverridesError, QoSOverridingOptions
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

from kf_fusion.errors import InputError
from kf_fusion.fusion.sensors import SENSOR_TYPES
from kf_fusion.messages.decoder import has_stamps
from kf_fusion.messages.health import Problem
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.ros import topics, wiring
from kf_fusion.ros.clock import Clock, SystemClock
from kf_fusion.ros.parameters import ros_reason
from kf_fusion.ros.polling import PollingNode, take_waiting

LONGEST_QUEUE = 1 << 14  # messages, of which the oldest give way: over a second at 10 kHz
DEPTH = topics.SENSOR_QOS.depth
LEAST_POLLING_RATE = 20.0  # Hz, at which DEPTH holds what 20 kHz brings between two ticks


class Inputs:
    def __init__(self, node: PollingNode, pipeline: Pipeline, clock: Clock) -> None:
        self._node, self._pipeline, self._clock = node, pipeline, clock
        self._sensors = pipeline.config.sensors
        self._queue: deque[tuple[bytes, int, int]] = deque(maxlen=LONGEST_QUEUE)
        self._has_overflowed = False
        self._subscriptions: dict[str, Subscription] = {}
        self._polled: list[tuple[int, Subscription]] = []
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
        queue, now = self._queue, self._clock.now()
        for source, subscription in self._polled:
            taken = take_waiting(subscription, now, DEPTH)
            self._has_overflowed |= len(taken) == DEPTH
            queue += [(data, source, arrival) for data, arrival in taken]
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
            "more messages came between two outputs than can wait, and the oldest were dropped; "
            "lower the sensors' rates, raise frequency, or give the node more of the processor"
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
        source, append, now = list(self._sensors).index(name), self._queue.append, self._clock.now
        topic, leads = self._sensors[name].topic, name == self._pipeline.config.publish_on

        def on_message(data: bytes) -> None:
            append((data, source, now()))
            if leads:
                self._clock.tick_early()

        self._pipeline.decoder.set_message_type(name, message_type)
        try:
            self._subscriptions[name] = subscription = self._node.create_subscription(
                topics.message_class(message_type),
                topic,
                on_message,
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
        if not leads and self._may_wait(name, subscription):
            self._node.polled.append(subscription)
            self._polled.append((source, subscription))

    def _may_wait(self, name: str, subscription: Subscription) -> bool:
        """Whether its messages can stay with the middleware until the next tick."""
        return (
            isinstance(self._clock, SystemClock)  # or their order among /clock's would be lost
            and has_stamps(self._sensors[name])
            and self._pipeline.config.frequency >= LEAST_POLLING_RATE
            and subscription.qos_profile.depth >= DEPTH
        )
