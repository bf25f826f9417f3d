"""`kf_fusion replay`: run the estimator over a bag and write what it would have published."""

import contextlib
import dataclasses
from pathlib import Path

from kf_fusion.config import Config
from kf_fusion.config.loading import check_whole
from kf_fusion.errors import InputError
from kf_fusion.fusion.records import SECOND
from kf_fusion.messages.geodesy import Datum
from kf_fusion.messages.health import INFO, Health, SensorReport
from kf_fusion.offline.bag import Bag
from kf_fusion.offline.playback import play
from kf_fusion.offline.recording import Recording
from kf_fusion.offline.staging import new_folder
from kf_fusion.offline.tables import Tables


def replay(bag_path: Path, output: Path, config: Config | None, datum: Datum | None) -> str:
    """Write the output folder and return a summary."""
    with Bag(bag_path) as bag, new_folder(output) as folder:
        recording = Recording(bag, config)
        config = dataclasses.replace(recording.config, datum=datum or recording.config.datum)
        check_whole(config)
        pipeline = recording.pipeline(config)
        health = Health(pipeline)
        rows, restarts, last = 0, 0, None
        with contextlib.closing(Tables(folder)) as tables:
            for estimates, outcomes in play(pipeline, recording.chunks(show_progress=True)):
                health.record(outcomes)
                tables.write(estimates)
                if len(estimates):
                    restarts += last is not None and estimates["stamp"][0] <= last["stamp"]
                    rows, last = rows + len(estimates), estimates[-1]
        if last is None:
            causes = [f"{r.name}: {p.text}" for r in health.summary(0, 0) for p in r.problems]
            raise InputError(
                f"nothing could be fused; {'; '.join(causes) or 'the topics are empty'}"
            )

    # The span is counted in rows, since the clock may have looped or leapt.
    end = int(last["stamp"])
    lines = describe(health.summary(end - round(rows * SECOND / config.frequency), end))
    if restarts:
        lines.append(f"restarts after the clock jumped back: {restarts}")
    lines.append(f"base frame: {config.base_frame}")
    if pipeline.datum:
        lines.append("datum: {:.8f} {:.8f} {:.3f}".format(*pipeline.datum))
    lines.append("end position: {:.2f} {:.2f} {:.2f} m".format(*last["position"]))
    lines.append(f"wrote {rows} rows to {output / 'estimates.csv'} and {output / 'trajectory.tum'}")
    return "\n".join(lines)


def describe(reports: list[SensorReport]) -> list[str]:
    lines = []
    for report in reports:
        lines.append(f"{report.name} on {report.topic}")
        lines += [f"  {name}: {value}" for name, value in report.figures.items()]
        lines += [
            f"  {'note' if p.level == INFO else 'WARNING'}: {p.text}" for p in report.problems
        ]
    return lines
