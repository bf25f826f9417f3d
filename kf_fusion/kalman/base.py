"""What the linear, extended and unscented filters share: all but how a model is made linear."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kf_fusion.kalman import checks, results, steps
from kf_fusion.kalman.adaptation import Adaptation
from kf_fusion.kalman.arrays import Array
from kf_fusion.kalman.checks import ArgumentError
from kf_fusion.kalman.passes import Model, Track, backward
from kf_fusion.kalman.results import Estimates, Forecast, Sample
from kf_fusion.kalman.smoothing import smoothing_scratch

# A function of the state, near the estimate: its mean, its slope, and the covariance left over.
Linearised = tuple[Array, Array, Array]


class Update(NamedTuple):
    """What one observation did."""

    innovation: Array  # NaN where missing
    nis: float  # NaN if nothing was observed
    log_likelihood: float
    predicted_covariance: Array
    H: Array
    R: Array

    @property
    def innovation_covariance(self) -> Array:
        return results.innovation_covariance(self.predicted_covariance, self.H, self.R)

    @property
    def gain(self) -> Array:
        return results.gain(self.predicted_covariance, self.H, self.R, self.innovation)


class Checked:
    """An attribute that passes through its owner's `_check` whenever it is set."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: "Filter", value: ArrayLike) -> None:
        vars(instance)[self.name] = instance._check(self.name, value)


class Filter(ABC):
    """`predict` and `update` move the estimate `x`, `P`. No other method changes the filter."""

    Q: Any = Checked()
    R: Any = Checked()
    x0: Any = Checked()
    P0: Any = Checked()
    x: Any = Checked()
    P: Any = Checked()

    def __init__(
        self,
        states: int,
        observed: int,
        adapt: str | Iterable[str],
        memory: float,
        **parameters: Any,
    ) -> None:
        self.n_states, self.n_observed = states, observed
        for name, value in parameters.items():
            setattr(self, name, value)
        self.step = 0  # predictions so far: the index into whatever varies in time
        self._move_to(self.x0.copy(), self.P0.copy())
        self._square = np.zeros((states, states))
        self._scratch: dict[int, steps.UpdateScratch] = {}
        adapted = checks.choices("adapt", adapt, ("Q", "R"))
        for name in adapted:
            if getattr(self, name).ndim > 2 or not getattr(self, name).any():
                raise ArgumentError(f"to adapt {name}, start it as one matrix that is not zero")
        if not memory > 1:
            raise ArgumentError(f"memory must be more than 1 step, not {memory}")
        self._adaptation = Adaptation(adapted, memory, states) if adapted else None

    def filter(self, z: ArrayLike, u: ArrayLike | None = None) -> Estimates:
        """Estimate each step from the observations up to it, starting from `x0` and `P0`.

        `z` is (steps, m), with NaN or a mask for missing. `u[t]` acts between steps t and t + 1.
        """
        z = checks.series("z", z, self.n_observed)
        track = self._empty_track(len(z))
        model = self._forward(track, z, self._controls(u, len(z) - 1))
        track.nis[np.isnan(z).all(axis=1)] = np.nan
        return Estimates(*track, model)

    def smooth(self, z: ArrayLike, u: ArrayLike | None = None) -> Estimates:
        """Estimate each step from all the observations (Rauch-Tung-Striebel)."""
        estimates = self.filter(z, u)
        self._backward(estimates, gains=np.empty((0, self.n_states, self.n_states)))
        return estimates

    def forecast(
        self, steps: int, u: ArrayLike | None = None, *, after: Estimates | None = None
    ) -> Forecast:
        """States and observations ahead of the present estimate, or of the end of `after`."""
        controls = self._controls(u, checks.count("steps", steps))
        run = self._copy()
        if after is not None:
            run.x, run.P, run.step = after.means[-1], after.covariances[-1], len(after.means) - 1
        rows = []
        for t in range(steps):
            run._predict(*run._transition(None if controls is None else controls[t]))
            expected, H, R = run._observation()
            rows.append((run.x, run.P, expected, results.innovation_covariance(run.P, H, R)))
        return Forecast(*map(np.array, zip(*rows, strict=True)))

    def sample(self, steps: int, u: ArrayLike | None = None, *, seed: Any = None) -> Sample:
        """Draw true states and their observations. `seed` is a number or a numpy Generator."""
        controls = self._controls(u, checks.count("steps", steps) - 1)
        rng = np.random.default_rng(seed)

        def draw(name: str, count: int) -> Array:
            scaled, divisor = checks.correlations(self._stack(name, count))
            values, vectors = np.linalg.eigh(scaled)
            white = np.sqrt(values.clip(min=0.0)) * rng.normal(size=(count, values.shape[1]))
            return np.sqrt(divisor.diagonal(0, 1, 2)) * (vectors @ white[..., None])[..., 0]

        states = [self.x0 + draw("P0", 1)[0]]
        for t, noise in enumerate(draw("Q", steps - 1)):
            states.append(
                self._move(t, states[t], noise, None if controls is None else controls[t])
            )
        observations = [self._observe(t, states[t], v) for t, v in enumerate(draw("R", steps))]
        return Sample(np.array(states), np.array(observations))

    @abstractmethod
    def _transition(self, u: Any) -> Linearised: ...

    @abstractmethod
    def _observation(self) -> Linearised: ...

    @abstractmethod
    def _move(self, step: int, x: Array, noise: Array, u: Any) -> Array: ...

    @abstractmethod
    def _observe(self, step: int, x: Array, noise: Array) -> Array: ...

    def _check(self, name: str, value: ArrayLike) -> Array:
        if name in ("x", "x0"):
            return checks.vector(name, value, self.n_states)
        size = self.n_observed if name == "R" else self.n_states
        return checks.covariance(name, value, size, varying=name in ("Q", "R"))

    def _at(self, name: str, step: int, dimensions: int = 2) -> Array:
        """A parameter at one step."""
        value = getattr(self, name)
        return value if value.ndim == dimensions else checks.covering(name, value, step + 1)[step]

    def _stack(self, name: str, steps: int, dimensions: int = 2) -> Array:
        """A parameter over time, as a stack of one if it is constant."""
        value = getattr(self, name)
        return value[None] if value.ndim == dimensions else checks.covering(name, value, steps)

    def _controls(self, u: ArrayLike | None, steps: int) -> Array | None:
        if u is None:
            return None
        return checks.covering("u", np.atleast_1d(checks.finite("u", u)), steps)

    def _copy(self) -> "Filter":
        twin = copy.copy(self)
        twin._adaptation = copy.copy(self._adaptation)
        return twin

    def _move_to(self, x: Array, P: Array) -> None:
        """Each step makes new arrays, so that those a caller has kept stay as they were."""
        attributes = self.__dict__
        attributes["x"], attributes["P"] = x, P

    def _predict(self, mean: Array, F: Array, Q: Array) -> None:
        P = np.empty(F.shape)
        steps.predict_covariance(P, self.P, F, Q, self._square)
        self._move_to(mean, P)
        self.step += 1
        if self._adaptation:
            self._adaptation.predict(F)

    def _innovation(self, z: ArrayLike | None, expected: Array) -> Array:
        return checks.reading("z", z, expected.shape) - expected

    def _update(self, innovation: Array, H: Array, R: Array, own_noise: bool) -> Update:
        """`own_noise` says that R is the filter's, not that of another sensor."""
        size, prior = len(innovation), self.P
        if size not in self._scratch:
            self._scratch[size] = steps.update_scratch(self.n_states, size)
        x, P = self.x.copy(), prior.copy()
        nis, log_likelihood = steps.update(x, P, innovation, H, R, self._scratch[size])
        if not math.isfinite(nis):
            raise ArgumentError("z or the estimate is infinite; mark a missing value with NaN")
        if nis == 0.0 and all(map(math.isnan, innovation.tolist())):
            nis = math.nan
        elif adaptation := self._adaptation:
            if "Q" in adaptation.names:
                vars(self)["Q"] = adaptation.scaled_Q(self.Q, prior, H, R, innovation)
            if "R" in adaptation.names and own_noise and not np.isnan(innovation).any():
                vars(self)["R"] = adaptation.matched_R(self.R, innovation - H @ (x - self.x), H, P)
        self._move_to(x, P)
        return Update(innovation, nis, log_likelihood, prior, H, R)

    def _empty_track(self, length: int) -> Track:
        n, m = self.n_states, self.n_observed
        shapes = (n,), (n, n), (n,), (n, n), (m,), (), ()
        track = Track(*(np.empty((length, *shape)) for shape in shapes))
        track.predicted_means[0], track.predicted_covariances[0] = self.x0, self.P0
        return track

    def _forward(self, track: Track, z: Array, u: Array | None) -> Model:
        """Fill the track by stepping a copy of this filter; return the model that it used."""
        run = self._copy()
        run.x, run.P, run.step = self.x0, self.P0, 0
        if run._adaptation:
            run._adaptation.trend = np.zeros(self.n_states)
        n, m, length = self.n_states, self.n_observed, len(z)
        moves = max(length - 1, 1)
        model = Model(*map(np.zeros, [(moves, n, n)] * 2 + [(length, m, n), (length, m, m)]))
        for t in range(length):
            if t > 0:
                mean, model.F[t - 1], model.Q[t - 1] = run._transition(
                    None if u is None else u[t - 1]
                )
                run._predict(mean, model.F[t - 1], model.Q[t - 1])
            track.predicted_means[t], track.predicted_covariances[t] = run.x, run.P
            expected, model.H[t], model.R[t] = run._observation()
            update = run._update(run._innovation(z[t], expected), model.H[t], model.R[t], True)
            track.means[t], track.covariances[t] = run.x, run.P
            track.innovations[t], track.nis[t], track.log_likelihoods[t] = update[:3]
        return model

    def _backward(self, estimates: Estimates, gains: Array) -> None:
        n = self.n_states
        track = Track(*(getattr(estimates, name) for name in Track._fields))
        backward(track, estimates.model, gains, np.zeros((3, n, n)), smoothing_scratch(n, n))
