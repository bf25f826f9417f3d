"""The time that the node runs on, and the ticks at which it publishes."""

import statistics
import struct
import time
from collections import deque
from collections.abc import Callable

import rclpy.clock
from rclpy.node import Node
from rclpy.timer import Timer
from rosgraph_msgs.msg import Clock as ClockMessage

from kf_fusion.fusion.records import SECOND
from kf_fusion.messages.cdr import PREAMBLE
from kf_fusion.messages.health import INFO, Problem
from kf_fusion.ros import topics

LEAST_JUMP = SECOND // 2  # a smaller step back is waited out
SLOW_CLOCK = 1.1  # output periods between readings, above which the clock limits the rate
STEPS_JUDGED = 15
LEAST_PERIOD = SECOND // 2000  # between ticks that a sensor brings, so that it cannot swamp us


def steady_timer(node: Node, seconds: float, callback: Callable[[], None]) -> Timer:
    """A timer that no simulation pauses and no clock step upsets."""
    steady = rclpy.clock.Clock(clock_type=rclpy.clock.ClockType.STEADY_TIME)
    return node.create_timer(seconds, callback, clock=steady)


class Clock:
    """Calls `on_tick` with rising times, and `on_restart` before each new timeline."""

    def __init__(self, on_tick: Callable[[int], None], on_restart: Callable[[int], None]) -> None:
        self.latest = 0  # as in ROS, zero until the clock has started
        self._on_tick, self._on_restart = on_tick, on_restart
        self._was_behind = False
        self._last_tick, self._has_ticked_early = 0, False

    def now(self) -> int:
        return self.latest

    def problems(self) -> list[Problem]:
        return []

    def tick_early(self) -> None:
        """Tick now, in place of the next regular tick."""
        reading = self.now()
        if reading >= self.latest and reading - self._last_tick >= LEAST_PERIOD:
            self.latest = self._last_tick = reading
            self._has_ticked_early = True
            self._on_tick(reading)

    def _tick(self) -> None:
        if not self._has_ticked_early:
            self._on_tick(self.latest)
        self._has_ticked_early = False

    def _advance(self, reading: int) -> bool:
        """Take a reading, and say whether time has moved on."""
        is_behind = reading < self.latest - LEAST_JUMP
        # It takes two readings to jump back, so that one stray message restarts nothing.
        has_jumped = is_behind and self._was_behind
        self._was_behind = is_behind and not has_jumped
        if has_jumped:
            self._on_restart(self.latest - reading)
            self._last_tick = 0
        elif reading <= self.latest:
            return False
        self.latest = reading
        return True


class SystemClock(Clock):
    now = staticmethod(time.time_ns)

    def start(self, node: Node, frequency: float) -> None:
        steady_timer(node, 1.0 / frequency, self._on_timer)

    def _on_timer(self) -> None:
        if self._advance(time.time_ns()):
            self._tick()


class SimulatedClock(Clock):
    """Ticks on /clock itself, so that no timer is left waiting for a time that has jumped away."""

    def start(self, node: Node, frequency: float) -> None:
        self._period = round(SECOND / frequency)
        self._steps: deque[int] = deque(maxlen=STEPS_JUDGED)
        self._last_checked = 0
        self._topic = node.resolve_topic_name(topics.CLOCK)
        # rclpy's own subscription builds three objects for each reading, which at 1 kHz costs more
        # than all the fusing.
        for subscription in list(node.subscriptions):
            if subscription.msg_type is ClockMessage:
                node.destroy_subscription(subscription)
        node.create_subscription(
            ClockMessage, topics.CLOCK, self._on_message, topics.CLOCK_QOS, raw=True
        )

    def problems(self) -> list[Problem]:
        is_paused, self._last_checked = self.latest == self._last_checked, self.latest
        if not self.latest:
            text = (
                f"use_sim_time is true, but no time has come on {self._topic}; start the "
                "simulator, play the bag with --clock, or set use_sim_time: false"
            )
            return [Problem("no_clock", text)]
        if is_paused:
            return [Problem("paused", f"{self._topic} is paused, and so are the outputs", INFO)]
        step = statistics.median(self._steps or [0])
        if step > SLOW_CLOCK * self._period:
            text = (
                f"{self._topic} ticks at {SECOND / step:.3g} Hz, which limits the output rate "
                f"(frequency is {SECOND / self._period:.4g} Hz); publish it faster, as with "
                f"`ros2 bag play --clock {2 * SECOND / self._period:.0f}`"
            )
            return [Problem("slow_clock", text)]
        return []

    def _on_message(self, data: bytes) -> None:
        if len(data) < PREAMBLE + 8:
            return
        seconds, nanoseconds = struct.unpack_from("<iI" if data[1] else ">iI", data, PREAMBLE)
        before = self.latest
        if seconds < 0 or nanoseconds >= SECOND:
            return
        if self._advance(seconds * SECOND + nanoseconds):
            if 0 < before < self.latest:
                self._steps.append(self.latest - before)
            if self.latest // self._period != before // self._period:
                self._tick()
