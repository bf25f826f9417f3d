"""Fill the report's template."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from kf_fusion.kalman.arrays import Records
from kf_fusion.messages.health import ERROR, INFO, WARN
from kf_fusion.offline.replay.summary import Summary
from kf_fusion.offline.report import plots, verdict
from kf_fusion.offline.report.reduction import Bins, Thinned
from kf_fusion.offline.report.traces import MOST_POINTS, Traces

LEVELS = {INFO: "good", WARN: "warn", ERROR: "bad"}  # the template's classes

Span = tuple[float, float]


class Panel(NamedTuple):
    title: str
    unit: str
    svg: str
    remark: str = ""


def write_page(path: Path, summary: Summary, traces: Traces) -> None:
    traces.flush()
    findings = verdict.findings(summary, traces)
    level = max((finding.level for finding in findings), default=INFO)
    span = traces.start, max(traces.end, traces.start + 1.0)
    truth, errors = Thinned(2, MOST_POINTS), None
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    with plots.styled():
        if summary.score and len(summary.score.errors):
            truth.add(summary.score.errors["truth"])
            errors = _errors(summary.score.errors, span)
        has_track = traces.track.seen > 0
        page = templates.get_template("page.html").render(
            summary=summary,
            traces=traces,
            name=summary.recording.bag.path.absolute(),
            colours=plots.COLOURS,
            levels=LEVELS,
            level=level,
            headline=verdict.HEADLINES[level],
            accuracy=verdict.accuracy(summary, traces),
            findings=findings,
            events=verdict.events(summary, traces),
            track=has_track and plots.track(traces, truth.rows),
            magnification=has_track and plots.magnification(traces.track.rows),
            errors=errors,
            spreads=list(_spreads(traces, span))[bool(errors) :],  # those show the position's
            timelines={name: plots.timeline(t, span) for name, t in traces.sensors.items()},
            innovations={n: list(_innovations(n, summary, traces, span)) for n in traces.sensors},
            calibration=list(_calibration(summary, traces, span)),
        )
    path.write_text(page, encoding="utf-8", errors="replace")


def _errors(errors: Records, span: Span) -> str:
    bins = Bins(2)
    distances = np.hypot(*errors["offset"][:, :2].T)
    bins.add(errors["seconds"], np.column_stack([errors["radius"], distances]))
    return plots.bounded(bins, 0, 1, span)


def _spreads(traces: Traces, span: Span) -> Iterator[Panel]:
    for column, (title, unit) in enumerate((("Position", "m"), ("Heading", "degrees"))):
        if traces.spread.count[:, column].any():
            yield Panel(title, unit, plots.bounded(traces.spread, column, None, span))


def _innovations(sensor: str, summary: Summary, traces: Traces, span: Span) -> Iterator[Panel]:
    channels = summary.pipeline.estimator.plan.channels
    for channel, bins in zip(channels, traces.innovations, strict=True):
        part = channel.part
        for axis, name in enumerate(part.axes):
            if channel.sensor == sensor and bins.count[:, 6 + axis].any():
                yield Panel(name or part.name, part.model.unit, plots.innovations(bins, axis, span))


def _calibration(summary: Summary, traces: Traces, span: Span) -> Iterator[Panel]:
    estimator = summary.pipeline.estimator
    units = {
        f"{channel.sensor}.{state.name}": state.unit
        for channel in estimator.plan.channels
        for state in channel.part.model.calibration
    }
    for index, (name, last) in enumerate(estimator.calibration().items()):
        if traces.calibration.sum[:, 2 * index].any():  # or no measurement ever moved it
            svg = plots.calibration(traces.calibration, index, span)
            yield Panel(name, units[name], svg, f"→ {last[0]:.3g} ± {2 * last[1]:.2g}")
