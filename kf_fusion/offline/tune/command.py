"""From bags to a written config."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from kf_fusion.config import Config, from_parameters, load, to_parameters
from kf_fusion.config.loading import ROS_PARAMETERS, check_whole
from kf_fusion.config.parameter_file import read_parameters
from kf_fusion.config.writing import to_text
from kf_fusion.errors import InputError
from kf_fusion.fusion.records import SECOND
from kf_fusion.messages.geodesy import Datum
from kf_fusion.offline.bags.bag import Bag
from kf_fusion.offline.feed.recording import Recording
from kf_fusion.offline.staging import new_file
from kf_fusion.offline.truth import read_truth
from kf_fusion.offline.tune.reference import with_truth
from kf_fusion.offline.tune.study import Study
from kf_fusion.offline.tune.take import Take, read_takes
from kf_fusion.offline.tune.tuner import describe, run_fits, scores
from kf_fusion.offline.tune.workers import workers

SHORTEST = 10.0  # s


def tune(
    bags: Sequence[Path],
    output: Path,
    config_path: Path | None = None,
    truth_path: Path | None = None,
    datum: Datum | None = None,
    dask: str | None = None,
) -> str:
    """Write the tuned config and return a summary. `datum` places the truth, and is not written."""
    given = load(config_path) if config_path else None
    typed = read_parameters(config_path) if config_path else {}
    truth = read_truth(truth_path) if truth_path else None
    with new_file(output) as staged, workers(dask) as parallel:
        start, takes = _read(bags, given)
        config = dataclasses.replace(start, datum=datum or start.datum)
        check_whole(config)
        if truth is not None:
            covered = [with_truth(take, config, truth) for take in takes]
            if not all(covered):
                take = takes[covered.index(None)]
                raise InputError(
                    f"{truth_path} runs from {truth[0, 0]:.0f} to {truth[-1, 0]:.0f} s, and misses "
                    f"the fixes of the {take.duration:.0f} s recorded from "
                    f"{take.start / SECOND:.0f} s; give truth for every bag, on the bag's clock"
                )
            takes = list(filter(None, covered))
        with tqdm(unit=" trials", leave=False, disable=None) as progress:
            study = Study(takes, config, parallel, progress)
            tuning = run_fits(study, config)
        seconds = sum(take.duration for take in takes)
        heading = [f"Tuned by `kf_fusion tune` on {seconds:.0f} s of data.", *scores(study, tuning)]
        text = to_text(
            dataclasses.replace(tuning.config, datum=start.datum),
            dict.fromkeys(typed, "") | tuning.reasons,
            "\n".join(heading),
            {
                name: value
                for name, value in typed.items()
                if name.split(".")[0] in ROS_PARAMETERS and value is not None
            },
        )
        staged.write_text(text, encoding="utf-8")
    return "\n".join([*describe(study, config, tuning), f"wrote {output}"])


def _read(paths: Sequence[Path], config: Config | None) -> tuple[Config, list[Take]]:
    """With no config, the first bag says which sensors there are."""
    takes = []
    for path in paths:
        with Bag(path) as bag:
            # Through flat parameters, the sensors take the order that the node gives them.
            config = config or from_parameters(to_parameters(Recording(bag, None).config))
            found = [t for t in read_takes(Recording(bag, config)) if t.duration >= SHORTEST]
        if not found:
            raise InputError(f"{path} holds under {SHORTEST:.0f} s of data; record a few minutes")
        takes += found
    assert config
    return config, takes
