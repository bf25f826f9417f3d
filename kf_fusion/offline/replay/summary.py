"""What a replay came to: the facts that the terminal and the report share."""

import numpy as np

from kf_fusion.fusion.records import ESTIMATE, NEVER
from kf_fusion.kalman.arrays import Record, Records
from kf_fusion.messages.health import INFO, SensorReport
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.offline.comparison import Score
from kf_fusion.offline.feed.recording import Recording


class Summary:
    def __init__(self, recording: Recording, pipeline: Pipeline, is_smoothed: bool) -> None:
        self.recording, self.pipeline, self.is_smoothed = recording, pipeline, is_smoothed
        self.sensors: list[SensorReport] = []
        self.score: Score | None = None
        self.rows = self.restarts = 0
        self.last: Record = np.zeros(1, ESTIMATE)[0]
        self.last["stamp"] = NEVER

    def write(self, estimates: Records) -> None:
        self.restarts += int((np.diff(estimates["stamp"], prepend=self.last["stamp"]) <= 0).sum())
        self.rows, self.last = self.rows + len(estimates), estimates[-1].copy()

    def facts(self) -> dict[str, str]:
        facts = {}
        for sensor, start, end in self.recording.excerpt.withheld:
            if start > self.recording.duration:
                key = f"WARNING: {sensor} was not withheld from {start:g} to {end:g} s"
                facts[key] = f"the replay ends at {self.recording.duration:.1f} s"
        if self.restarts:
            facts["restarts after the clock jumped back"] = str(self.restarts)
        facts["base frame"] = self.pipeline.config.base_frame
        if self.pipeline.datum:
            facts["datum"] = "{:.8f} {:.8f} {:.3f}".format(*self.pipeline.datum)
        facts["end position"] = "{:.2f} {:.2f} {:.2f} m".format(*self.last["position"])
        return facts

    def lines(self) -> list[str]:
        lines = []
        for report in self.sensors:
            lines.append(f"{report.name} on {report.topic}")
            lines += [f"  {name}: {value}" for name, value in report.figures.items()]
            lines += [
                f"  {'note' if p.level == INFO else 'WARNING'}: {p.text}" for p in report.problems
            ]
        if self.score:
            lines.append("against the truth")
            lines += [f"  {name}: {value}" for name, value in self.score.figures.items()]
            lines += [f"  WARNING: {doubt}" for doubt in self.score.doubts]
        return lines + [f"{name}: {value}" for name, value in self.facts().items()]
