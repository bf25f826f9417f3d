"""The linear filter against pykalman, statsmodels and published values."""

import numpy as np
import pytest
from recordings import SHARED
from scipy.io import loadmat

from kf_fusion import KalmanFilter, consistency_bounds

pykalman = pytest.importorskip("pykalman")  # it has no rosdep key
statsmodels = pytest.importorskip("statsmodels.tsa.statespace.kalman_smoother")

ROBOT = SHARED / "reference/pykalman_robot/robot.mat"
STEPS = 30
PYKALMAN = {
    "F": "transition_matrices",
    "H": "observation_matrices",
    "Q": "transition_covariance",
    "R": "observation_covariance",
    "b": "transition_offsets",
    "d": "observation_offsets",
    "x0": "initial_state_mean",
    "P0": "initial_state_covariance",
}


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8)


def random_model(n, m, time=()):
    rng = np.random.default_rng([n, m])

    def covariance(*shape):
        root = rng.normal(size=(*shape, shape[-1] + 2))
        return root @ root.swapaxes(-1, -2) / shape[-1]

    model = {
        "F": 0.9 * np.linalg.qr(rng.normal(size=(*time, n, n)))[0],
        "H": rng.normal(size=(*time, m, n)),
        "Q": covariance(*time, n),
        "R": covariance(*time, m),
        "b": rng.normal(size=(*time, n)),
        "d": rng.normal(size=(*time, m)),
        "x0": rng.normal(size=n),
        "P0": covariance(n),
    }
    z = KalmanFilter(**model).sample(STEPS, seed=rng).observations
    z[[0, 7, 8]] = np.nan
    return model, np.ma.masked_invalid(z)


def oracle(model):
    return pykalman.KalmanFilter(**{PYKALMAN[name]: value for name, value in model.items()})


def with_holes(z):
    return np.where(np.random.default_rng(0).random(z.shape) < 0.3, np.nan, z.filled(np.nan))


@pytest.mark.parametrize("time", [(), (STEPS,)], ids=["constant", "varying"])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 1), (2, 5), (4, 2), (7, 3), (20, 7)])
def test_filter_smoother_and_likelihood_agree_with_pykalman(n, m, time):
    model, z = random_model(n, m, time)
    for method in ("filter", "smooth"):
        ours = getattr(KalmanFilter(**model), method)(z)
        means, covariances = getattr(oracle(model), method)(z)
        close(ours.means, means)
        close(ours.covariances, covariances)
    if not time:  # pykalman's likelihood fails on an R that varies; statsmodels checks that below
        close(ours.log_likelihood, oracle(model).loglikelihood(z))


@pytest.mark.parametrize("sharpness", [1.0, 1e-5])
def test_partly_missing_observations_agree_with_statsmodels(sharpness):
    model, z = random_model(4, 3, (STEPS,))
    model["R"] *= sharpness
    z = with_holes(z)
    peer = statsmodels.KalmanSmoother(3, 4, tolerance=0)
    peer.bind(z)
    labels = "transition", "design", "state_cov", "obs_cov", "state_intercept", "obs_intercept"
    for label, name in zip(labels, "FHQRbd", strict=True):
        peer[label] = np.moveaxis(model[name], 0, -1).copy()
    peer["selection"] = np.eye(4)
    peer.initialize_known(model["x0"], model["P0"])
    theirs, ours = peer.smooth(), KalmanFilter(**model).smooth(z)
    close(ours.means, theirs.smoothed_state.T)
    close(ours.covariances, theirs.smoothed_state_cov.T)
    close(ours.log_likelihoods, theirs.llf_obs)
    close(ours.innovations, theirs.forecasts_error.T)
    close(ours.innovation_covariances, theirs.forecasts_error_cov.T)
    close(model["F"] @ ours.gains, theirs.kalman_gain.transpose(2, 0, 1))


@pytest.mark.parametrize("learn", [*((name,) for name in PYKALMAN), ("F", "R"), tuple(PYKALMAN)])
def test_em_agrees_with_pykalman(learn):
    model, z = random_model(3, 2)
    ours = KalmanFilter(**model).em(z, learn=learn, iterations=3)
    theirs = oracle(model).em(z, n_iter=3, em_vars=[PYKALMAN[name] for name in learn])
    for name, label in PYKALMAN.items():
        close(getattr(ours, name), getattr(theirs, label))


@pytest.mark.parametrize("learn", [("R",), ("H", "d"), tuple(PYKALMAN)])
def test_em_likelihood_never_falls_with_holes_and_controls(learn):
    model, z = random_model(3, 3)
    start = KalmanFilter(**model, B=[1, 0, 2])
    curve = start.em(with_holes(z), np.sin(range(STEPS)), learn=learn, iterations=40).learning_curve
    assert np.diff(curve).min() > -1e-9
    assert curve[-1] > curve[0]


def test_em_with_holes_ends_at_a_maximum_of_the_likelihood():
    model, _ = random_model(1, 3)
    z = with_holes(np.ma.array(KalmanFilter(**model).sample(200, seed=1).observations))
    best = KalmanFilter(**model).em(z, learn="R", iterations=600)
    peak = best.filter(z).log_likelihood
    for nudge in 1e-3 * np.random.default_rng(0).normal(size=(10, 3, 3)):
        assert (
            KalmanFilter(**model | {"R": best.R + nudge + nudge.T}).filter(z).log_likelihood < peak
        )


@pytest.mark.skipif(not ROBOT.exists(), reason="needs ../shared/reference/pykalman_robot")
def test_the_published_robot():
    data = loadmat(ROBOT)
    z = np.vstack([[np.nan, np.nan], data["y"].T])
    model = {"F": data["A"], "H": data["C"], "b": data["b"].T, "d": data["d"]}
    model |= {"x0": data["x0"], "P0": data["P_0"]}
    for method, label in (("filter", "filt"), ("smooth", "smooth")):
        ours = getattr(KalmanFilter(**model, Q=data["Q"], R=data["R"]), method)(z)
        close(ours.means, data["x" + label].T)
        close(ours.covariances, np.stack(data["V" + label][0]))
    fitted = KalmanFilter(**model, Q=10, R=10).em(z, learn=("Q", "R"), iterations=5)
    close(fitted.learning_curve, data["ll"][0, :5])


def test_online_steps_repeat_the_batch_and_a_control_is_an_offset():
    model, z = random_model(3, 2, (STEPS,))
    z, B, u = with_holes(z), np.arange(6.0).reshape(3, 2), np.cos(range(2 * STEPS)).reshape(-1, 2)
    online = KalmanFilter(**model, B=B)
    batch = online.filter(z, u)
    close(batch.means, KalmanFilter(**model | {"b": model["b"] + u @ B.T}).filter(z).means)
    for t in range(STEPS):
        update = online.update(z[t])
        close(online.x, batch.means[t])
        close(online.P, batch.covariances[t])
        close(update.gain, batch.gains[t])
        close([update.nis, update.log_likelihood], [batch.nis[t], batch.log_likelihoods[t]])
        online.predict(u[t])


def test_two_sensors_in_turn_equal_one_stacked_sensor():
    H = np.array([[1.0, 0.0], [1.0, 2.0], [0.0, 1.0]])
    stacked, in_turn = KalmanFilter(H=H, R=[1, 2, 3]), KalmanFilter(H=H[0])
    stacked.update([4, 5, 6])
    in_turn.update(4)
    in_turn.update([5, 6], H=H[1:], R=[2, 3])
    close(in_turn.x, stacked.x)
    close(in_turn.P, stacked.P)


def test_a_forecast_is_filtering_with_nothing_observed():
    model, z = random_model(3, 2, (STEPS,))
    kf = KalmanFilter(**model)
    ahead = kf.forecast(5, after=kf.filter(z[:-5]))
    z[-5:] = np.ma.masked
    means, covariances = (values[-5:] for values in oracle(model).filter(z))
    close(ahead.means, means)
    close(ahead.covariances, covariances)
    H = model["H"][-1]
    close(ahead.observation_means[-1], H @ means[-1] + model["d"][-1])
    close(ahead.observation_covariances[-1], H @ covariances[-1] @ H.T + model["R"][-1])
    close(kf.x, model["x0"])


def test_samples_are_seeded_and_consistent_with_the_filter():
    kf = KalmanFilter(**random_model(3, 2)[0])
    truth, z = kf.sample(4000, seed=0)
    assert np.array_equal(z, kf.sample(4000, seed=0).observations)
    low, high = consistency_bounds(2, len(z), confidence=0.999)
    assert low < kf.filter(z).nis.mean() < high
    assert kf.smooth(z).nees(truth).mean() == pytest.approx(3, rel=0.07)
    assert consistency_bounds(2) == pytest.approx((0.0506, 7.378), rel=1e-3)


@pytest.mark.parametrize(("Q", "R"), [(1e-4, 0.1), (10.0, 100.0), (0.1, 4.0)])
def test_adaptation_finds_both_noises_from_a_wrong_start(Q, R):
    z = KalmanFilter(Q=0.1, R=4.0).sample(3000, seed=0).observations
    kf = KalmanFilter(Q=Q, R=R, adapt=("Q", "R"))
    used = kf.filter(z).model
    assert 0.05 < np.median(used.Q[1000:]) < 0.2
    assert np.median(used.R[1000:]) == pytest.approx(4.0, rel=0.15)
    assert kf.Q[0, 0] == Q
