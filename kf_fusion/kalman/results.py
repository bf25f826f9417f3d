"""What the filters return, and the measures of whether their covariances are honest."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kf_fusion.kalman import checks
from kf_fusion.kalman.arrays import Array
from kf_fusion.kalman.passes import Model


def inverse(covariances: Array) -> Array:
    """A generalised inverse that does not depend on the units of the states."""
    scaled, divisor = checks.correlations(covariances)
    return np.linalg.pinv(scaled, hermitian=True) / divisor


def innovation_covariance(P: Array, H: Array, R: Array) -> Array:
    """S = H P Hᵀ + R, for one step or a stack."""
    return H @ P @ H.swapaxes(-1, -2) + R


def precision(S: Array, innovation: Array) -> Array:
    """S⁻¹ over the readings present, and zero for those missing."""
    present = ~np.isnan(innovation)
    both = present[..., :, None] & present[..., None, :]
    return inverse(S * both) * both


def gain(P: Array, H: Array, R: Array, innovation: Array) -> Array:
    """K = P Hᵀ S⁻¹, for one step or a stack."""
    return P @ H.swapaxes(-1, -2) @ precision(innovation_covariance(P, H, R), innovation)


@dataclass(frozen=True, eq=False)
class Estimates:
    """A row for each step. Only `means` and `covariances` differ between filter and smoother."""

    means: Array  # (steps, n)
    covariances: Array  # (steps, n, n)
    predicted_means: Array  # before each step's observation
    predicted_covariances: Array
    innovations: Array  # (steps, m), NaN where missing
    nis: Array  # (steps,): averages m if the model is right; NaN where nothing was observed
    log_likelihoods: Array  # (steps,)
    model: Model = field(repr=False)  # F, Q, H and R as used: linearised, adapted

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods.sum())

    @property
    def deviations(self) -> Array:
        """(steps, n): each state's standard deviation."""
        return np.sqrt(self.covariances.diagonal(0, 1, 2).clip(min=0.0))

    @cached_property
    def innovation_covariances(self) -> Array:
        return innovation_covariance(self.predicted_covariances, self.model.H, self.model.R)

    @cached_property
    def gains(self) -> Array:
        """(steps, n, m), with a column of zeros for a missing reading."""
        return gain(self.predicted_covariances, self.model.H, self.model.R, self.innovations)

    def nees(self, truth: ArrayLike) -> Array:
        """(steps,): the squared error in units of the covariance; averages n if that is honest."""
        states = checks.series("truth", truth, self.means.shape[1])
        errors = checks.shaped("truth", states, self.means.shape) - self.means
        return np.einsum("ti,tij,tj->t", errors, inverse(self.covariances), errors)


class Forecast(NamedTuple):
    """Row k is k + 1 steps ahead."""

    means: Array
    covariances: Array
    observation_means: Array
    observation_covariances: Array


class Sample(NamedTuple):
    states: Array
    observations: Array


def consistency_bounds(
    size: int, samples: int = 1, confidence: float = 0.95
) -> tuple[float, float]:
    """The range for the mean of independent NIS or NEES values, each of `size` dimensions."""
    from scipy.special import chdtri  # slow to import, and nothing else needs it

    if not 0 < confidence < 1:
        raise checks.ArgumentError(f"confidence must lie between 0 and 1, not {confidence}")
    freedom = checks.count("size", size) * checks.count("samples", samples)
    low, high = chdtri(freedom, [(1 + confidence) / 2, (1 - confidence) / 2]) / samples
    return float(low), float(high)
