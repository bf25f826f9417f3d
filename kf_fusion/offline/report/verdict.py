"""What a replay amounts to, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kf_fusion.fusion.sensors import SENSOR_TYPES
from kf_fusion.messages.health import ERROR, INFO, WARN
from kf_fusion.offline.comparison import POOR_COVERAGE, Score
from kf_fusion.offline.replay.summary import Summary
from kf_fusion.offline.report.traces import Traces

FAIR_COVERAGE = 0.85
HEADLINES = {
    INFO: "The sensors agree, and the estimate looks sound.",
    WARN: "The estimate is usable, but some things need a look.",
    ERROR: "Do not rely on this estimate yet.",
}


class Finding(NamedTuple):
    level: int
    subject: str
    text: str


class Event(NamedTuple):
    start: float  # s
    length: float  # s
    sensor: str
    kind: str


def events(summary: Summary, traces: Traces) -> list[Event]:
    found = [Event(time, 0.0, "all", "restart: the clock jumped back") for time in traces.restarts]
    withheld = summary.recording.excerpt.withheld
    for name, trace in traces.sensors.items():
        found += [Event(time, 0.0, name, "reset") for time in trace.resets]
        is_command = SENSOR_TYPES[summary.pipeline.config.sensors[name].type].is_command
        for start, end in [] if is_command else trace.gaps(traces.end):
            meant = any(w.sensor == name and w.start <= (start + end) / 2 < w.end for w in withheld)
            found.append(Event(start, end - start, name, "withheld" if meant else "gap"))
    return sorted(found)


def findings(summary: Summary, traces: Traces) -> list[Finding]:
    """The gravest first."""
    found = [Finding(WARN, "Bag", text) for text in summary.recording.bag.warnings]
    found += [Finding(p.level, s.name, p.text) for s in summary.sensors for p in s.problems]
    gaps = [event for event in events(summary, traces) if event.kind == "gap"]
    for name in traces.sensors:
        if own := [gap for gap in gaps if gap.sensor == name]:
            worst = max(own, key=lambda gap: gap.length)
            text = f"gave no reading for {worst.length:.1f} s from {worst.start:.1f} s on"
            found.append(Finding(WARN, name, text + ", its longest gap" * (len(own) > 1)))
    placed, oriented = traces.spread.count.sum(axis=0)
    if not placed:
        found.append(Finding(ERROR, "Position", "was never known, because no fix was fused"))
    elif not oriented:
        text = "was never found; that takes some metres of driving with fixes, or a heading sensor"
        found.append(Finding(WARN, "Heading", text))
    if summary.score:
        found += _against_truth(summary.score)
    return sorted(found, key=lambda finding: -finding.level)


def accuracy(summary: Summary, traces: Traces) -> str:
    if summary.score and summary.score.figures:
        return (
            "It is off the truth by {horizontal RMSE} RMS and by {largest error} at worst. Its 95% "
            "ellipse holds the truth {inside the 95% ellipse} of the time."
        ).format_map(summary.score.figures)
    if not traces.track.seen:
        return ""
    radius = traces.spread.greatest[:, 0]
    return (
        f"By its own account, the position is usually good to {np.nanmedian(radius):.2f} m, and to "
        f"{np.nanmax(radius):.2f} m at worst (95% bounds). No truth was compared, so an error that "
        "the sensors share would not show."
    )


def _against_truth(score: Score) -> Iterator[Finding]:
    yield from (Finding(WARN, "Truth", doubt) for doubt in score.doubts)
    if len(score.errors) and (coverage := score.errors["is_inside"].mean()) < FAIR_COVERAGE:
        level = ERROR if coverage < POOR_COVERAGE and not score.doubts else WARN
        text = (
            f"is too small: the truth lies outside the 95% ellipse {1 - coverage:.0%} of the time"
        )
        yield Finding(level, "Uncertainty", text)
