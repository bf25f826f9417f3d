"""Hard models against exact rational arithmetic, and arguments good and bad."""

from fractions import Fraction

import numpy as np
import pytest

from kf_fusion import ArgumentError, KalmanFilter, UnscentedKalmanFilter
from kf_fusion.kalman.smoothing import smooth_step, smoothing_scratch

exact = np.vectorize(Fraction, otypes=[object])
MOVING = [[1, 1], [0, 1]]


def exact_inverse(matrix):
    rows = np.hstack([matrix, exact(np.eye(len(matrix)))])
    for i in range(len(rows)):
        pivot = rows[i] / rows[i, i]
        rows -= np.outer(rows[:, i], pivot)
        rows[i] = pivot
    return rows[:, len(rows) :]


def exact_estimates(kf, z):
    """The textbook filter and smoother, with no rounding."""
    F, H, Q, R, x, P = map(exact, (kf.F, kf.H, kf.Q, kf.R, kf.x0, kf.P0))
    filtered = []
    for reading in exact(z):
        K = P @ H.T @ exact_inverse(H @ P @ H.T + R)
        x, P = x + K @ (reading - H @ x), P - K @ H @ P
        filtered.append((x, P))
        x, P = F @ x, F @ P @ F.T + Q
    smoothed = filtered[-1:]
    for x, P in filtered[-2::-1]:
        prior, (next_x, next_P) = F @ P @ F.T + Q, smoothed[0]
        G = P @ F.T @ exact_inverse(prior)
        smoothed.insert(0, (x + G @ (next_x - F @ x), P + G @ (next_P - prior) @ G.T))
    return {"filter": filtered, "smooth": smoothed}


HARD = {
    "R near zero": {"F": MOVING, "H": [1, 0], "Q": [0.3, 0.1], "R": 1e-18, "P0": 7},
    "singular Q": {"F": MOVING, "H": [1, 0], "Q": [[0.25, 0.5], [0.5, 1]]},
    "no Q": {"F": MOVING, "H": [1, 0], "Q": 0},
    "vague prior": {"F": MOVING, "Q": 1e-6, "R": [3e-6, 1e-5], "P0": 1e13},
    "twin sensors": {"H": [[1], [1]], "Q": 1e-7, "R": [1e-6, 3e-6], "P0": 1e12},
    "mixed units": {"F": MOVING, "Q": [1e8, 1e-12], "R": [1e9, 1e-14], "P0": [1e12, 1e-8]},
    "sharp smoothing": {"F": 0.9, "Q": 1e-9, "R": 1e-9, "P0": 1e9, "H": 1},
}


@pytest.mark.parametrize("name", HARD)
def test_hard_models_keep_their_digits(name):
    kf = KalmanFilter(**HARD[name])
    z = np.random.default_rng(0).normal(size=(6, kf.n_observed)) * np.sqrt(kf.R.diagonal())
    for method, steps in exact_estimates(kf, z).items():
        ours = getattr(kf, method)(z)
        means, covariances = (np.array(part, float) for part in zip(*steps, strict=True))
        deviations = np.sqrt(covariances.diagonal(0, 1, 2))
        scale = deviations[:, :, None] * deviations[:, None, :]
        assert np.abs((ours.covariances - covariances) / scale).max() < 1e-9
        assert np.abs((ours.means - means) / deviations).max() < 1e-6
        assert np.linalg.eigvalsh(ours.covariances / scale).min() > 0


@pytest.mark.parametrize("R", [0.0, 1e-20, 1e-12])
def test_many_sharp_readings_of_states_in_mixed_units_driven_by_one_noise(R):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        units = 10.0 ** rng.uniform(-5, 5, 5)
        F = np.linalg.qr(rng.normal(size=(5, 5)))[0] * units[:, None] / units
        H, push = rng.normal(size=(4, 5)) / units, rng.normal(size=5) * units
        kf = KalmanFilter(F=F, H=H, Q=np.outer(push, push), R=R, P0=units**2)
        truth, z = kf.sample(40, seed=rng)
        for estimates in (kf.filter(z), kf.smooth(z)):
            assert np.linalg.eigvalsh(estimates.covariances / np.outer(units, units)).min() > -1e-12
            assert np.abs((estimates.means - truth) / units)[-1].max() < 1e-3


def test_the_smoother_fills_a_vague_first_step():
    smoothed = KalmanFilter(Q=1e-6, R=2e-6, P0=1e12).smooth([None, 5.0])
    assert smoothed.covariances[:, 0, 0] == pytest.approx([3e-6, 2e-6], rel=1e-9)


def test_the_unscented_filter_survives_a_sharp_update():
    kf = UnscentedKalmanFilter(lambda x: x, lambda x: x, Q=0, R=1e-10, x0=0, P0=1e8)
    assert kf.filter([1, 1]).covariances[:, 0, 0] == pytest.approx([1e-10, 5e-11], rel=1e-6, abs=0)


def test_exact_readings_of_a_noiseless_model():
    smoothed = KalmanFilter(F=MOVING, H=[1, 0], Q=0, R=0, P0=[3, 0.7]).smooth([1, 3, 5, 7])
    assert smoothed.means == pytest.approx(np.array([[1, 2], [3, 2], [5, 2], [7, 2]]))
    assert np.abs(smoothed.covariances).max() < 1e-15


def test_a_smoothing_step_between_states_of_different_sizes_with_a_singular_prior():
    F, P = np.array([[1.0, 2.0], [0.0, 1.0], [1.0, 3.0]]), np.diag([2.0, 3.0])
    mean, covariance, shift, known = np.zeros(2), P.copy(), np.array([1.0, -1.0]), np.eye(2) / 2
    next_step = F @ P @ F.T, F @ shift, F @ known @ F.T
    smooth_step(mean, covariance, F @ P, *next_step, smoothing_scratch(2, 3))
    assert mean == pytest.approx(shift)
    assert covariance == pytest.approx(known)


def test_every_way_to_write_a_series_gives_the_same_result():
    kf = KalmanFilter()
    masked = np.ma.array([1, 99, 3], mask=[0, 1, 0])
    strided = np.array([[1, 0], [np.nan, 0], [3, 0]], "f4")[:, 0]
    for z in ([1, None, 3], masked, list(masked), list(masked[:, None]), strided):
        assert np.array_equal(kf.filter(z).means, kf.filter([[1.0], [np.nan], [3.0]]).means)
    assert kf.smooth(1.0).means == pytest.approx(np.array([[0.5]]))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("F", [[1, 0]]),
        ("H", [1, 0, 0]),
        ("H", []),
        ("Q", [[1, 2], [2, 1]]),
        ("Q", [[1, 0.5], [0, 1]]),
        ("Q", [[1e12, 0], [0, -1e-12]]),
        ("R", np.eye(2)),
        ("R", "loud"),
        ("x0", [1, 2, 3]),
        ("P0", np.nan),
        ("B", [1, 2, 3]),
        ("d", [1, 2]),
        ("adapt", "F"),
        ("memory", 0),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ArgumentError, match=f"^{name} "):
        KalmanFilter(**{"F": MOVING, "H": [1, 0]} | {name: value})


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("z", lambda kf: kf.filter(np.zeros((5, 2)))),
        ("z", lambda kf: kf.filter([])),
        ("z", lambda kf: kf.filter([np.inf])),
        ("z", lambda kf: kf.update([1, 2])),
        ("z", lambda kf: kf.update(np.inf)),
        ("u", lambda kf: kf.predict(1)),
        ("H", lambda kf: kf.update([1, 2], H=np.eye(2))),
        ("R", lambda kf: kf.update(1, R=-1)),
        ("P", lambda kf: setattr(kf, "P", np.eye(3))),
        ("F", lambda kf: KalmanFilter(F=[MOVING] * 2, H=kf.H).filter(range(5))),
        ("learn", lambda kf: kf.em([1, 2], learn="S")),
        ("steps", lambda kf: kf.forecast(0)),
    ],
)
def test_a_bad_call_is_named_and_changes_nothing(name, call):
    kf = KalmanFilter(F=MOVING, H=[1, 0])
    with pytest.raises(ValueError, match=f"^{name} "):
        call(kf)
    assert np.array_equal(kf.x, kf.x0)
    assert np.array_equal(kf.P, kf.P0)
