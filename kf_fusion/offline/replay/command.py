"""Run the estimator over a bag and write what it would have published."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kf_fusion.config import Config
from kf_fusion.config.loading import check_whole
from kf_fusion.errors import InputError
from kf_fusion.fusion.records import SECOND
from kf_fusion.kalman.arrays import Records
from kf_fusion.messages.geodesy import Datum
from kf_fusion.messages.health import Health
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.offline.bags.bag import Bag
from kf_fusion.offline.comparison import Comparison
from kf_fusion.offline.feed.excerpt import Excerpt
from kf_fusion.offline.feed.playback import play
from kf_fusion.offline.feed.recording import Recording
from kf_fusion.offline.replay.summary import Summary
from kf_fusion.offline.replay.tables import Tables
from kf_fusion.offline.staging import new_folder
from kf_fusion.offline.truth import read_truth

if TYPE_CHECKING:
    from kf_fusion.offline.report.traces import Traces


class Options(NamedTuple):
    excerpt: Excerpt = Excerpt()
    truth: Path | None = None
    smooth: bool = False
    write_bag: bool = False
    report: bool = False


def replay(
    bag_path: Path,
    output: Path,
    config: Config | None,
    datum: Datum | None,
    options: Options = Options(),  # noqa: B008
) -> str:
    """Write the output folder and return a summary."""
    truth = read_truth(options.truth) if options.truth else None
    with Bag(bag_path) as bag, new_folder(output) as folder:
        recording = Recording(bag, config, options.excerpt)
        config = dataclasses.replace(recording.config, datum=datum or recording.config.datum)
        check_whole(config)
        pipeline = recording.pipeline(config)
        summary = Summary(recording, pipeline, options.smooth)
        traces = comparison = None
        if options.report:
            from kf_fusion.offline.report.traces import Traces

            traces = Traces(pipeline, recording)
        if truth is not None:
            comparison = Comparison(truth, config.frequency, recording.stopwatch())

        source = _filtered(recording, pipeline, summary, traces)
        with contextlib.ExitStack() as stack:
            if options.smooth:
                from kf_fusion.offline.smooth import smooth

                for _ in source:  # the causal pass says what became of the measurements
                    pass
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
                source = smooth(recording, config, scratch)
            sinks: list[Any] = [summary, stack.enter_context(contextlib.closing(Tables(folder)))]
            sinks += filter(None, (traces, comparison))
            if options.write_bag:
                from kf_fusion.offline.replay.output_bag import OutputBag

                output_bag = OutputBag(folder / "bag", pipeline)
                sinks.append(stack.enter_context(contextlib.closing(output_bag)))
            for estimates in filter(len, source):
                for sink in sinks:
                    sink.write(estimates)

        if comparison:
            summary.score = comparison.score(bool(pipeline.datum and not config.datum))
        if traces:
            from kf_fusion.offline.report.page import write_page

            write_page(folder / "report.html", summary, traces)
        files = " and ".join(str(output / file.name) for file in sorted(folder.iterdir()))
    return "\n".join([*summary.lines(), f"wrote {summary.rows} rows to {files}"])


def _filtered(
    recording: Recording, pipeline: Pipeline, summary: Summary, traces: "Traces | None"
) -> Iterator[Records]:
    """The causal estimates. What became of the measurements goes to the summary and the traces."""
    health, rows, end = Health(pipeline), 0, 0
    chunks = recording.chunks(show_progress=True)
    for estimates, outcomes in traces.play(chunks) if traces else play(pipeline, chunks):
        health.record(outcomes)
        if len(estimates):
            rows, end = rows + len(estimates), int(estimates["stamp"][-1])
            yield estimates
    # The span is counted in rows, since the clock may have looped or leapt.
    summary.sensors = health.summary(end - round(rows * SECOND / pipeline.config.frequency), end)
    if not rows:
        causes = [f"{r.name}: {p.text}" for r in summary.sensors for p in r.problems]
        raise InputError(f"nothing could be fused; {'; '.join(causes) or 'the topics are empty'}")
