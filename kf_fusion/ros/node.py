"""Connects the pipeline to a ROS node: what happens at each tick, each second and on request."""

import functools
import time
import traceback
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from std_srvs.srv import Empty
from tf2_msgs.msg import TFMessage

from kf_fusion.errors import InputError
from kf_fusion.fusion.records import SECOND
from kf_fusion.messages.health import ERROR, Health, Problem, SensorReport
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.ros import topics, wiring
from kf_fusion.ros.broadcaster import Broadcaster
from kf_fusion.ros.clock import SimulatedClock, SystemClock, steady_timer
from kf_fusion.ros.diagnostics import Diagnostics
from kf_fusion.ros.inputs import Inputs
from kf_fusion.ros.localization_services import LocalizationServices
from kf_fusion.ros.outputs import Outputs
from kf_fusion.ros.polling import PollingNode
from kf_fusion.ros.set_pose import read_placement

REPORT_PERIOD = 1.0  # s of wall time
TYPE_POLL = 0.2  # s between looks for the publisher of a sensor that reads several types


class FusionNode:
    def __init__(self, node: PollingNode, pipeline: Pipeline) -> None:
        config, guarded = pipeline.config, self._guarded
        self._node, self._pipeline, self._log = node, pipeline, node.get_logger()
        self._health = Health(pipeline)
        self._failures: dict[str, Problem] = {}
        self._published, self._last_report = 0, time.monotonic()

        self._outputs = Outputs(node, pipeline)
        sends_tf = config.publish_map_tf or config.publish_odom_tf
        self._broadcaster = Broadcaster(node, pipeline) if sends_tf else None
        self._diagnostics = Diagnostics(node)

        clock_class = SimulatedClock if node.get_parameter("use_sim_time").value else SystemClock
        self._clock = clock_class(guarded(self._tick), guarded(self._restart))
        self._clock.start(node, config.frequency)
        on_static = guarded(pipeline.add_static_transforms)
        self._static = node.create_subscription(
            TFMessage, topics.TF_STATIC, on_static, topics.STATIC_QOS, raw=True
        )
        for topic in topics.SET_POSE:
            on_pose = guarded(self._set_pose)
            node.create_subscription(
                PoseWithCovarianceStamped, topic, on_pose, topics.RELIABLE_QOS, raw=True
            )
        node.create_service(Empty, "reset", self._reset)
        LocalizationServices(node, pipeline, self._set_pose, guarded)
        self._inputs = Inputs(node, pipeline, self._clock)
        self._type_poll = steady_timer(node, TYPE_POLL, guarded(self._subscribe))
        steady_timer(node, REPORT_PERIOD, guarded(self._report))

        self._topics = {n: node.resolve_topic_name(s.topic) for n, s in config.sensors.items()}
        sensors = ", ".join(f"{name} ({topic})" for name, topic in self._topics.items())
        self._log.info(f"fusing {sensors} at {config.frequency:g} Hz")

    def _tick(self, now: int) -> None:
        estimates, outcomes = self._pipeline.process(*self._inputs.take(), [now])
        if len(estimates):
            estimate = estimates[0]
            if self._broadcaster:  # first, so that a subscriber can look the pose's frames up
                self._broadcaster.publish(estimate)
            self._outputs.publish(estimate)
            self._published += 1
        self._health.record(outcomes)

    def _restart(self, jump: int) -> None:
        self._inputs.take()
        self._pipeline.restart()
        self._health.restart()
        if self._broadcaster:
            self._broadcaster.restart()
        self._log.warning(f"the clock jumped back by {jump / SECOND:.1f} s; starting again")

    def _reset(self, _: Empty.Request, response: Empty.Response) -> Empty.Response:
        self._pipeline.estimator.reset()
        self._log.info("reset on request")
        return response

    def _set_pose(self, message: bytes) -> None:
        try:
            placement = read_placement(message, self._pipeline)
        except InputError as error:
            self._log.warning(f"pose refused: {error}")
            return
        self._pipeline.estimator.set_pose(*placement)
        x, y, _ = placement.position
        self._log.info(f"pose set to x {x:.2f} m, y {y:.2f} m, yaw {placement.yaw:.3f} rad")

    def _subscribe(self) -> None:
        self._inputs.subscribe()
        if self._inputs.is_complete:
            self._type_poll.cancel()

    def _report(self) -> None:
        now = self._clock.latest
        sensors = [self._complete(report) for report in self._health.reports(now)]
        self._diagnostics.report(now, [self._own_report(), *sensors])

    def _complete(self, report: SensorReport) -> SensorReport:
        """Add what the ROS graph says about a silent sensor."""
        topic, problems = self._topics[report.name], report.problems
        if report.is_silent:
            if problem := self._inputs.explain_silence(report.name):
                problems = [problem, *problems]
            elif not problems:
                text = f"{topic} has a publisher, but nothing from it has been fused yet"
                problems = [Problem("no_data", text)]
        return report._replace(topic=topic, problems=problems)

    def _own_report(self) -> SensorReport:
        problems = [*self._failures.values(), *self._clock.problems(), *self._inputs.problems()]
        if self._broadcaster:
            problems += self._broadcaster.problems(has_clock=self._clock.latest > 0)
        if reason := wiring.qos_mismatch(self._node, self._static):
            text = f"{reason}; static transforms must be reliable and transient local"
            problems.append(Problem("incompatible_qos", text))
        datum, wall_time = self._pipeline.datum, time.monotonic()
        figures = {
            "output rate": f"{self._published / (wall_time - self._last_report):.1f} Hz",
            "datum": "{:.8f}, {:.8f}, {:.3f}".format(*datum) if datum else "none",
        }
        self._published, self._last_report = 0, wall_time
        return SensorReport("", "", False, problems, figures)

    def _guarded(self, callback: Callable[..., None]) -> Callable[..., None]:
        """A robot is better served by a node that reports a bug and goes on than by a dead one."""

        @functools.wraps(callback)  # rclpy reads the signature
        def call(*arguments: Any) -> None:
            try:
                callback(*arguments)
            except InputError as error:
                self._failures["bad_input"] = Problem("bad_input", str(error), ERROR)
            except Exception as error:
                kind = f"{type(error).__name__} in {callback.__name__}"
                if kind not in self._failures:
                    self._log.error(traceback.format_exc())
                    text = f"internal error, please report it: {error!r}"
                    self._failures[kind] = Problem(kind, text, ERROR)

        return call
