"""Puts reports on /diagnostics, and each problem once into the log."""

from collections.abc import Sequence

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from kf_fusion.fusion.records import SECOND
from kf_fusion.messages.health import ERROR, INFO, WARN, Problem, SensorReport
from kf_fusion.ros import topics

# These also arise for a moment while nodes start, so they are logged only once they have lasted
# this many reports.
SETTLING_REPORTS = 3
SETTLING = {"no_publisher", "no_data", "no_mount", "no_clock"}


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._logger = node.get_logger()
        self._node_name = node.get_fully_qualified_name().lstrip("/")
        self._publisher = topics.advertise(node, DiagnosticArray, topics.DIAGNOSTICS)
        self._streaks: dict[tuple[str, str], int] = {}
        self._logged: set[tuple[str, str]] = set()

    def report(self, now: int, reports: Sequence[SensorReport]) -> None:
        current = {(r.name, problem.kind): problem for r in reports for problem in r.problems}
        self._streaks = {key: self._streaks.get(key, 0) + 1 for key in current}
        for key, problem in current.items():
            has_settled = problem.kind not in SETTLING or self._streaks[key] >= SETTLING_REPORTS
            if has_settled and key not in self._logged:
                self._logged.add(key)
                self._log(key[0], problem)
        if self._publisher.get_subscription_count():
            message = DiagnosticArray(status=[self._status(report) for report in reports])
            message.header.stamp = Time(sec=now // SECOND, nanosec=now % SECOND)
            self._publisher.publish(message)

    def _log(self, name: str, problem: Problem) -> None:
        text = f"{name}: {problem.text}" if name else problem.text
        # rclpy allows each line of source only one severity.
        if problem.level == ERROR:
            self._logger.error(text)
        elif problem.level == WARN:
            self._logger.warning(text)
        else:
            self._logger.info(text)

    def _status(self, report: SensorReport) -> DiagnosticStatus:
        problems = sorted(report.problems, key=lambda problem: -problem.level)
        values = report.figures | {problem.kind: problem.text for problem in problems}
        return DiagnosticStatus(
            level=bytes([problems[0].level if problems else INFO]),
            name=f"{self._node_name}: {report.name}" if report.name else self._node_name,
            message=problems[0].text if problems else "ok",
            hardware_id=report.topic,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
