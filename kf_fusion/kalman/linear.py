"""The linear Kalman filter."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kf_fusion.kalman import checks, em
from kf_fusion.kalman.arrays import Array
from kf_fusion.kalman.base import Checked, Filter, Linearised, Update
from kf_fusion.kalman.checks import ArgumentError
from kf_fusion.kalman.dense import affine
from kf_fusion.kalman.passes import Model, Track, forward
from kf_fusion.kalman.steps import update_scratch


class KalmanFilter(Filter):
    """A filter, smoother and learner for the model

        x[t + 1] = F x[t] + B u[t] + b + w,    w ~ N(0, Q)
        z[t]     = H x[t] + d + v,             v ~ N(0, R)

    `x0` and `P0` are the prior for the first observation. A scalar stands for that multiple of
    the identity, and a flat list for a covariance's diagonal. F, B, b, Q, H, d and R may have a
    leading axis of time. `adapt` names which of "Q" and "R" follow the last `memory` residuals.
    """

    F: Any = Checked()
    H: Any = Checked()
    B: Any = Checked()
    b: Any = Checked()
    d: Any = Checked()

    def __init__(
        self,
        F: ArrayLike = 1.0,
        H: ArrayLike = 1.0,
        Q: ArrayLike = 1.0,
        R: ArrayLike = 1.0,
        x0: ArrayLike = 0.0,
        P0: ArrayLike = 1.0,
        *,
        B: ArrayLike | None = None,
        b: ArrayLike = 0.0,
        d: ArrayLike = 0.0,
        adapt: str | Iterable[str] = (),
        memory: float = 50,
    ) -> None:
        states = checks.size_of(F=F, H=H, Q=Q, P0=P0, x0=checks.floats("x0", x0).T, R=R)
        observed = checks.matrix("H", H, None, states, varying=True).shape[-2]
        super().__init__(
            states, observed, adapt, memory, F=F, H=H, Q=Q, R=R, x0=x0, P0=P0, B=B, b=b, d=d
        )
        self.learning_curve = np.empty(0)  # from `em`: the log-likelihood before each iteration

    def predict(
        self, u: ArrayLike | None = None, *, F: ArrayLike | None = None, Q: ArrayLike | None = None
    ) -> None:
        """Move `x` and `P` one step on. An F or Q given here holds for this step only."""
        self._predict(*self._transition(u, F, Q))

    def update(
        self,
        z: ArrayLike | None,
        *,
        H: ArrayLike | None = None,
        R: ArrayLike | None = None,
        d: ArrayLike | None = None,
    ) -> Update:
        """Fuse one observation. An H, R or d given here replaces the filter's for this call."""
        expected, slope, noise = self._observation(H, R, d)
        return self._update(self._innovation(z, expected), slope, noise, own_noise=R is None)

    def em(
        self,
        z: ArrayLike,
        u: ArrayLike | None = None,
        *,
        learn: str | Iterable[str] = ("Q", "R", "x0", "P0"),
        iterations: int = 10,
    ) -> "KalmanFilter":
        """A new filter, with any of F, H, Q, R, b, d, x0 and P0 fitted to the observations."""
        parameters = {name: getattr(self, name) for name in (*em.LEARNABLE, "B")}
        names = em.learnable(learn, parameters)
        z = checks.series("z", z, self.n_observed)
        pushes = self._pushes(self._controls(u, len(z) - 1), len(z) - 1)
        gains = np.empty((len(z), self.n_states, self.n_states))
        curve = []
        for _ in range(checks.count("iterations", iterations)):
            current = KalmanFilter(**parameters)
            estimates = current.filter(z, u)
            current._backward(estimates, gains)
            curve.append(estimates.log_likelihood)
            b, d = current._stack("b", len(z) - 1, 1), current._stack("d", len(z), 1)
            parameters |= em.maximise(names, estimates, gains, z, current.x0, b, d, pushes)
        fitted = KalmanFilter(**parameters)
        fitted.learning_curve = np.array(curve)
        return fitted

    def _check(self, name: str, value: Any) -> Any:
        n, m = self.n_states, self.n_observed
        if name in ("F", "H"):
            return checks.matrix(name, value, n if name == "F" else m, n, varying=True)
        if name in ("b", "d"):
            return checks.vector(name, value, n if name == "b" else m, varying=True)
        if name != "B":
            return super()._check(name, value)
        if value is None:
            return None
        B = checks.finite(name, value)
        B = B[:, None] if B.ndim == 1 else B
        return checks.matrix(name, B, n, B.shape[-1] if B.ndim else n, varying=True)

    def _inputs(self) -> int:
        if self.B is None:
            raise ArgumentError("u needs a control matrix: give the filter B")
        return self.B.shape[-1]

    def _pushes(self, u: Array | None, steps: int) -> Array:
        """B u over time."""
        if u is None:
            return np.zeros((1, self.n_states))
        u = checks.series("u", u, self._inputs())
        return (self._stack("B", steps) @ u[..., None])[..., 0]

    def _push(self, step: int, u: Any) -> Array:
        """B u at one step."""
        u = checks.vector("u", u, self._inputs())
        return self._at("B", step).dot(u)

    def _transition(self, u: Any, F: Any = None, Q: Any = None) -> Linearised:
        n, step = self.n_states, self.step
        F = self._at("F", step) if F is None else checks.matrix("F", F, n, n)
        Q = self._at("Q", step) if Q is None else checks.covariance("Q", Q, n)
        mean = np.empty(n)
        affine(mean, F, self.x, self._at("b", step, 1))
        if u is not None:
            mean += self._push(step, u)
        return mean, F, Q

    def _observation(self, H: Any = None, R: Any = None, d: Any = None) -> Linearised:
        H = self._at("H", self.step) if H is None else checks.matrix("H", H, None, self.n_states)
        size = len(H)
        if R is None and size != self.n_observed:
            raise ArgumentError(f"H has {size} rows, unlike the filter's: give R too")
        R = self._at("R", self.step) if R is None else checks.covariance("R", R, size)
        if d is not None:
            d = checks.vector("d", d, size)
        else:
            d = self._at("d", self.step, 1) if size == self.n_observed else np.zeros(size)
        expected = np.empty(size)
        affine(expected, H, self.x, d)
        return expected, H, R

    def _move(self, step: int, x: Array, noise: Array, u: Any) -> Array:
        push = 0.0 if u is None else self._push(step, u)
        return self._at("F", step).dot(x) + self._at("b", step, 1) + push + noise

    def _observe(self, step: int, x: Array, noise: Array) -> Array:
        return self._at("H", step).dot(x) + self._at("d", step, 1) + noise

    def _forward(self, track: Track, z: Array, u: Array | None) -> Model:
        if self._adaptation:
            return super()._forward(track, z, u)
        steps, moves, stack = len(z), len(z) - 1, self._stack
        model = Model(stack("F", moves), stack("Q", moves), stack("H", steps), stack("R", steps))
        drift, d = stack("b", moves, 1) + self._pushes(u, moves), stack("d", steps, 1)
        scratch = update_scratch(self.n_states, self.n_observed)
        forward(track, z, model, drift, d, np.empty_like(self._square), scratch)
        return Model(*(matrices.copy() for matrices in model))
