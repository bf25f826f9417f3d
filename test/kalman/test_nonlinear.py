"""The extended and unscented filters against pykalman, filterpy and known moments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kf_fusion import ArgumentError, ExtendedKalmanFilter, KalmanFilter, UnscentedKalmanFilter

pykalman = pytest.importorskip("pykalman")  # it has no rosdep key
filterpy = pytest.importorskip("filterpy.kalman")

MODEL = {
    "Q": np.diag([0.01, 0.02]),
    "R": np.diag([0.1, 0.2]),
    "x0": [1.0, 0.0],
    "P0": np.eye(2) / 4,
}
BOTH = pytest.mark.parametrize("kind", [ExtendedKalmanFilter, UnscentedKalmanFilter])


def swing(x):
    return np.array([x[0] + 0.1 * x[1], x[1] - 0.5 * np.sin(x[0])])


def swing_slope(x):
    return np.array([[1, 0.1], [-0.5 * np.cos(x[0]), 1]])


def look(x):
    return np.array([np.sin(x[0]), x[0] * x[1]])


def look_slope(x):
    return np.array([[np.cos(x[0]), 0], [x[1], x[0]]])


@pytest.fixture
def z():
    return ExtendedKalmanFilter(swing, look, **MODEL).sample(25, seed=0).observations


@pytest.mark.parametrize("method", ["filter", "smooth"])
def test_unscented_agrees_with_pykalman(z, method):
    ours = getattr(UnscentedKalmanFilter(swing, look, **MODEL, beta=0, kappa=1), method)(z)
    peer = pykalman.AdditiveUnscentedKalmanFilter(swing, look, *MODEL.values())
    means, covariances = getattr(peer, method)(z)
    assert_allclose(ours.means, means, atol=1e-9)
    assert_allclose(ours.covariances, covariances, atol=1e-9)


def test_a_scaled_unscented_prediction_agrees_with_filterpy():
    points = filterpy.MerweScaledSigmaPoints(2, alpha=0.1, beta=2.0, kappa=1.0)
    images = np.array([swing(x) for x in points.sigma_points(np.array(MODEL["x0"]), MODEL["P0"])])
    mean, covariance = filterpy.unscented_transform(images, points.Wm, points.Wc, MODEL["Q"])
    ours = UnscentedKalmanFilter(swing, look, **MODEL, alpha=0.1, kappa=1)
    ours.predict()
    assert_allclose(ours.x, mean, atol=1e-10)
    assert_allclose(ours.P, covariance, atol=1e-10)


@pytest.mark.parametrize("slopes", [{}, {"f_jacobian": swing_slope, "h_jacobian": look_slope}])
def test_extended_agrees_with_filterpy(z, slopes):
    ours = ExtendedKalmanFilter(swing, look, **MODEL, **slopes).filter(z)
    peer = filterpy.ExtendedKalmanFilter(2, 2)
    peer.Q, peer.R, peer.x, peer.P = map(np.array, MODEL.values())
    for t, reading in enumerate(z):
        peer.update(reading, look_slope, look)
        assert_allclose(ours.means[t], peer.x, atol=1e-7)
        assert_allclose(ours.covariances[t], peer.P, atol=1e-7)
        peer.F, moved = swing_slope(peer.x), swing(peer.x)
        peer.predict()
        peer.x = moved


def test_on_a_linear_model_all_smoothers_agree(z):
    F, B, u = np.array([[1, 0.1], [0, 0.9]]), np.array([0.5, 1.0]), np.sin(range(25))
    z[3], z[5, 0] = np.nan, np.nan
    model = MODEL | {"Q": 0.3 * np.outer(B, B)}
    expected = KalmanFilter(F=F, B=B, **model).smooth(z, u)
    additive = lambda x, u: F @ x + B * u, lambda x: x
    inside = lambda x, w, u: F @ x + B * (u + w), lambda x, v: x + v
    for kf in (
        ExtendedKalmanFilter(*additive, **model),
        UnscentedKalmanFilter(*additive, **model),
        UnscentedKalmanFilter(*inside, **model | {"Q": 0.3}, additive=False),
    ):
        smoothed = kf.smooth(z, u)
        assert_allclose(smoothed.means, expected.means, atol=1e-7)
        assert_allclose(smoothed.covariances, expected.covariances, atol=1e-7)
        assert smoothed.log_likelihood == pytest.approx(expected.log_likelihood)


def test_noise_that_multiplies_the_state():
    scaled = lambda x, noise: x * (1 + noise)  # noqa: E731
    kf = UnscentedKalmanFilter(scaled, scaled, Q=0.04, R=0.01, x0=10, P0=0, additive=False)
    kf.predict()
    assert kf.P[0, 0] == pytest.approx(10**2 * 0.04)
    assert kf.update(11).innovation_covariance[0, 0] == pytest.approx(4 + 10**2 * 0.01)
    assert kf.x[0] == pytest.approx(10.8)


@BOTH
def test_a_bearing_across_the_half_turn_and_a_second_sensor(kind):
    kf = kind(lambda x: x, lambda x: np.arctan2(x[1], x[0]), 0, 1e-4, [-100, 0], 1, angles=[0])
    kf.update(-np.pi + 0.01)
    assert kf.x == pytest.approx([-100, -0.5], abs=1e-3)
    kf.update([-90, 3], h=lambda x: x, R=1e-9)
    assert kf.x == pytest.approx([-90, 3])


@BOTH
def test_a_bad_function_is_named(kind):
    with pytest.raises(ArgumentError, match="result of f must have shape"):
        kind(lambda x: x[:1], look, **MODEL).predict()
    with pytest.raises(ArgumentError, match="result of h must be finite"):
        kind(swing, lambda x: x * np.nan, **MODEL)
    with pytest.raises(ArgumentError, match="f must be a function"):
        kind(np.eye(2), look, **MODEL)
    with pytest.raises(ArgumentError, match="angles must index"):
        kind(swing, look, **MODEL, angles=[2])
