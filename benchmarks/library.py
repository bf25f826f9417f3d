"""The library beside statsmodels, pykalman and filterpy, with 5% of observations missing."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import filterpy.kalman
import numpy as np
import pykalman
from statsmodels.tsa.statespace import kalman_smoother

from benchmarks.timing import Row, fastest
from kf_fusion import KalmanFilter

SIZES = ((2, 1, 20_000), (4, 2, 20_000), (8, 4, 10_000), (12, 6, 5_000), (50, 10, 500))


def rows(_: Namespace) -> Iterator[Row]:
    for states, observed, steps in SIZES:
        ours, z = problem(states, observed, steps)
        theirs = statsmodels_model(ours, z)
        for name in ("filter", "smooth"):
            run = partial(getattr(ours, name), z)
            what = f"{name}, {states} states"
            yield compare(what, run, "statsmodels", getattr(theirs, name), steps)
    yield em_row()
    yield online_row(per_call=False)
    yield online_row(per_call=True)


def compare(what: str, run, peer: str, run_peer, steps: int) -> Row:
    """The two take turns, so that a busy spell on the machine slows both."""
    times = [[fastest(each, repeats=1) for each in (run, run_peer)] for _ in range(7)]
    ours, theirs = 1e6 * np.min(times, axis=0) / steps
    return Row(
        f"Library: {what}",
        f"{ours:.2f} µs a step",
        f"{peer}: {theirs:.2f} µs ({theirs / ours:.1f}x)",
    )


def problem(states: int, observed: int, steps: int) -> tuple[KalmanFilter, np.ndarray]:
    """A stable model in which every matrix is dense."""
    rng = np.random.default_rng(states)
    F = 0.95 * np.linalg.qr(rng.normal(size=(states, states)))[0]
    Q, R = (np.atleast_2d(np.cov(rng.normal(size=(n, 3 * n)))) for n in (states, observed))
    model = KalmanFilter(F=F, H=rng.normal(size=(observed, states)), Q=Q, R=R)
    z = model.sample(steps, seed=rng).observations
    z[rng.random(steps) < 0.05] = np.nan
    return model, z


def statsmodels_model(ours: KalmanFilter, z: np.ndarray) -> kalman_smoother.KalmanSmoother:
    """It is asked to smooth only what we do: the state and its covariance."""
    model = kalman_smoother.KalmanSmoother(ours.n_observed, ours.n_states)
    model.smoother_output = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    model.bind(z)
    model["transition"], model["state_cov"] = ours.F, ours.Q
    model["design"], model["obs_cov"] = ours.H, ours.R
    model["selection"] = np.eye(ours.n_states)
    model.initialize_known(ours.x0, ours.P0)
    return model


def em_row(steps: int = 500, iterations: int = 3) -> Row:
    ours, z = problem(4, 2, steps)

    def theirs() -> None:
        model = pykalman.KalmanFilter(ours.F, ours.H, ours.Q, ours.R)
        model.em(np.ma.masked_invalid(z), n_iter=iterations)

    run = partial(ours.em, z, iterations=iterations)
    return compare("EM iteration, 4 states", run, "pykalman", theirs, steps * iterations)


def online_row(per_call: bool, steps: int = 5_000) -> Row:
    ours, z = problem(4, 2, steps)
    theirs = filterpy.kalman.KalmanFilter(4, 2)
    theirs.F, theirs.H, theirs.Q, theirs.R = ours.F, ours.H, ours.Q, ours.R
    readings = [None if np.isnan(row).any() else row for row in z]

    sensor = {"H": ours.H, "R": ours.R} if per_call else {}

    def run(model) -> None:
        for reading in readings:
            model.predict()
            model.update(reading, **sensor)

    what = "predict and update, 4 states" + (", H and R given" if per_call else "")
    return compare(what, partial(run, ours), "filterpy", partial(run, theirs), steps)
