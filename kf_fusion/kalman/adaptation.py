"""Noise that follows the residuals."""

import math

import numpy as np

from kf_fusion.kalman.arrays import Array
from kf_fusion.kalman.results import innovation_covariance, precision

# Q stays within this factor of the one given, so that it can always come back.
WIDEST_SCALE = 1e6
# The step in log Q, times the memory, for a score of one standard deviation. A score is at most
# about that large on average, so Q can grow tenfold in little more than one memory.
SCALE_STEP = 2.0


class Adaptation:
    """R is matched to the size of the residuals, and Q to their persistence.

    Size alone cannot tell the two apart. But a filter whose Q is too small lags, so that its
    innovations repeat its recent corrections; with Q too large they undo them.
    """

    def __init__(self, names: set[str], memory: float, states: int) -> None:
        self.names, self.rate = names, 1.0 / memory
        self.trend = np.zeros(states)  # past corrections, as far as they still shape the estimate
        self.scale, self.score_power, self.updates = 1.0, 0.0, 0

    def predict(self, F: Array) -> None:
        self.trend = F @ self.trend

    def scaled_Q(self, Q: Array, prior: Array, H: Array, R: Array, innovation: Array) -> Array:
        weights = H.T @ precision(innovation_covariance(prior, H, R), innovation)
        innovation = np.nan_to_num(innovation)
        score = float(self.trend @ weights @ innovation)
        self.trend = self.trend + prior @ weights @ (innovation - H @ self.trend)
        self.updates += 1
        self.score_power += max(self.rate, 1 / self.updates) * (score**2 - self.score_power)
        if self.score_power == 0.0:
            return Q
        before = self.scale
        wanted = before * math.exp(SCALE_STEP * self.rate * score / math.sqrt(self.score_power))
        self.scale = min(max(wanted, 1 / WIDEST_SCALE), WIDEST_SCALE)
        return Q * (self.scale / before)

    def matched_R(self, R: Array, residual: Array, H: Array, P: Array) -> Array:
        """The running mean of e eᵀ + H P Hᵀ, with the residual e and P from after the update."""
        seen = innovation_covariance(P, H, np.outer(residual, residual))
        return R + self.rate * ((seen + seen.T) / 2 - R)
