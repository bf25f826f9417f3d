"""Take each fit's proposals in turn, and keep those that hold on data that was not fitted."""

from dataclasses import dataclass, field

import numpy as np

from kf_fusion.config import Config, to_parameters
from kf_fusion.offline.tune.calibration import (
    fit_motion_offsets,
    fit_to_positions,
    read_scales,
    refit_to_positions,
)
from kf_fusion.offline.tune.noise import measure_fix_noise, measure_noise
from kf_fusion.offline.tune.search import search_noise
from kf_fusion.offline.tune.study import Proposal, Study, Trials, changed, distance, surprise

# Calibration comes before the fixes' noise, which would hide its errors, and again after it.
FITS = (
    measure_noise,
    fit_to_positions,
    fit_motion_offsets,
    measure_fix_noise,
    search_noise,
    refit_to_positions,
    read_scales,
)
HARMLESS = 0.02  # nats a measurement that a measured value may lose,
CHANCE = 2.0  # or this many standard errors


@dataclass
class Tuning:
    config: Config
    before: Trials
    after: Trials
    reasons: dict[str, str] = field(default_factory=dict)  # of what was changed
    refused: list[str] = field(default_factory=list)  # by validation


def run_fits(study: Study, config: Config) -> Tuning:
    (trials,) = study.run([config], whole=True, outages=True)
    study.keep(config, trials)
    tuning = Tuning(config, trials, trials)
    for fit in FITS:
        for proposal in list(fit(study, tuning.config)):
            _validate(study, tuning, proposal)
    return tuning


def _validate(study: Study, tuning: Tuning, proposal: Proposal) -> None:
    config = changed(tuning.config, proposal.changes)
    (trials,) = study.run([config], whole=True, outages=True)
    fitted, held = (study.gain(tuning.after, trials, held_out) for held_out in (False, True))
    if proposal.must_gain:
        holds = fitted.mean > 0.0 and held.mean > held.error
    else:
        holds = held.mean > -max(HARMLESS, CHANCE * held.error)
    if holds:
        tuning.config, tuning.after = config, trials
        study.keep(config, trials)
        tuning.reasons |= proposal.reasons
    else:
        tuning.refused += proposal.changes


def describe(study: Study, start: Config, tuning: Tuning) -> list[str]:
    """What changed, and the scores before and after."""
    old, new = to_parameters(start), to_parameters(tuning.config)
    lines = [
        f"{name}: {old.get(name, 'unset')} -> {new[name]} ({reason})"
        for name, reason in tuning.reasons.items()
    ]
    refused = [name for name in dict.fromkeys(tuning.refused) if name not in tuning.reasons]
    if refused:
        lines.append(f"not changed, as it did not hold in validation: {', '.join(refused)}")
    lines.append(
        "all else keeps its starting value" if tuning.reasons else "nothing could be improved"
    )
    return [*lines, "", *scores(study, tuning)]


def scores(study: Study, tuning: Tuning) -> list[str]:
    before, after = _figures(study, tuning.before), _figures(study, tuning.after)
    rows = [f"{name:44}{before[name]:8.2f}{after[name]:8.2f}" for name in before if name in after]
    if not rows:
        return ["nothing was validated, since no second sensor checks the first"]
    return [f"{'on the held-out end of the data':44}{'before':>8}{'after':>8}", *rows]


def _figures(study: Study, trials: Trials) -> dict[str, float]:
    tested, outages = study.tested(trials, True), study.outages(trials, True)
    squares = {"RMS error, m": distance(tested) ** 2} if study.has_truth else {}
    squares["RMS miss with fixes withheld, m"] = distance(outages) ** 2
    figures = {
        name: float(np.sqrt(np.nanmean(values)))
        for name, values in squares.items()
        if np.isfinite(values).any()
    }
    if np.isfinite(surprise(tested)).any():
        figures["log-likelihood a measurement (higher wins)"] = -float(np.nanmean(surprise(tested)))
    return figures
