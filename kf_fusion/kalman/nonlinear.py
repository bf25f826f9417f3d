"""Extended and unscented filters for models written as Python functions."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kf_fusion.kalman import checks
from kf_fusion.kalman.arrays import Array
from kf_fusion.kalman.base import Filter, Linearised, Update
from kf_fusion.kalman.checks import ArgumentError
from kf_fusion.kalman.compiled import entry_point
from kf_fusion.kalman.dense import solve
from kf_fusion.kalman.sigma import Weights, place_points, sigma_weights, take_moments

Function = Callable[..., ArrayLike]

# The relative step at which a central difference's truncation and rounding errors balance.
DIFFERENCE_STEP = np.finfo(float).eps ** (1 / 3)


class Equation:
    """A user's function, with its result checked and its angles compared the short way round."""

    def __init__(
        self,
        name: str,
        function: Function,
        jacobian: Function | None = None,
        angles: Sequence[int] = (),
    ) -> None:
        for label, given in ((name, function), (f"{name}_jacobian", jacobian)):
            if not callable(given) and (given is not None or label == name):
                raise ArgumentError(f"{label} must be a function, not {type(given).__name__}")
        self.name, self.function, self.jacobian = name, function, jacobian
        self.angles = np.atleast_1d(np.array(angles, int))
        self.size: int | None = None  # of the result; the first call settles it if nothing else has

    def __call__(self, x: Array, *arguments: Any) -> Array:
        label = f"the result of {self.name}"
        result = checks.finite(label, self.function(x.copy(), *arguments)).ravel()
        if self.size is None:
            if (self.angles >= len(result)).any() or (self.angles < -len(result)).any():
                raise ArgumentError(f"angles must index the {len(result)} results of {self.name}")
            self.size = len(result)
        return checks.shaped(label, result, (self.size,))

    def wrap(self, differences: Array) -> Array:
        turns = np.round(differences[..., self.angles] / (2 * np.pi))
        differences[..., self.angles] -= 2 * np.pi * turns
        return differences


class NonlinearFilter(Filter):
    def __init__(
        self,
        f: Equation,
        h: Equation,
        additive: bool,
        adapt: str | Iterable[str],
        memory: float,
        **parameters: Any,
    ) -> None:
        self._f, self._h, self.additive = f, h, additive
        x0 = checks.finite("x0", parameters["x0"])
        f.size = checks.size_of(x0=x0.T, P0=parameters["P0"])
        noise = () if additive else (np.zeros(checks.size_of(R=parameters["R"])),)
        observed = len(h(checks.vector("x0", x0, f.size), *noise))
        super().__init__(f.size, observed, adapt, memory, **parameters)

    def predict(self, u: Any = None, *, Q: ArrayLike | None = None) -> None:
        """Move `x` and `P` one step on. `u`, if given, is the last argument of f."""
        self._predict(*self._transition(u, Q))

    def update(
        self,
        z: ArrayLike | None,
        *,
        h: Function | None = None,
        R: ArrayLike | None = None,
        angles: Sequence[int] = (),
    ) -> Update:
        """Fuse one observation. For another sensor give its h and R, and its `angles` if any."""
        if h is not None and R is None:
            raise ArgumentError("h is another sensor's: give its R too")
        if h is None and np.size(angles):
            raise ArgumentError("angles here go with h; give the filter's own when making it")
        sensor = self._h if h is None else Equation("h", h, angles=angles)
        if h is not None and self.additive:
            sensor(self.x)  # settles the size that R must have
        noise = self._at("R", self.step) if R is None else self._noise("R", R, sensor.size)
        expected, H, noise = self._linearise(sensor, noise, ())
        innovation = sensor.wrap(super()._innovation(z, expected))
        return self._update(innovation, H, noise, own_noise=R is None)

    @abstractmethod
    def _linearise(self, equation: Equation, noise: Array, extra: tuple) -> Linearised: ...

    def _noise(self, name: str, value: ArrayLike, size: Any, varying: bool = False) -> Array:
        size = size if self.additive else checks.size_of(**{name: value})
        return checks.covariance(name, value, size, varying)

    def _check(self, name: str, value: ArrayLike) -> Array:
        if name in ("Q", "R"):
            return self._noise(name, value, (self._f if name == "Q" else self._h).size, True)
        return super()._check(name, value)

    def _transition(self, u: Any, Q: Any = None) -> Linearised:
        Q = self._at("Q", self.step) if Q is None else self._noise("Q", Q, self.n_states)
        return self._linearise(self._f, Q, () if u is None else (u,))

    def _observation(self) -> Linearised:
        return self._linearise(self._h, self._at("R", self.step), ())

    def _innovation(self, z: ArrayLike | None, expected: Array) -> Array:
        return self._h.wrap(super()._innovation(z, expected))

    def _move(self, step: int, x: Array, noise: Array, u: Any) -> Array:
        extra = () if u is None else (u,)
        return self._f(x, *extra) + noise if self.additive else self._f(x, noise, *extra)

    def _observe(self, step: int, x: Array, noise: Array) -> Array:
        return self._h.wrap(self._h(x) + noise if self.additive else self._h(x, noise))


class ExtendedKalmanFilter(NonlinearFilter):
    """A filter and smoother for x[t + 1] = f(x[t]) + w and z[t] = h(x[t]) + v, by their slopes.

    With a control input, f and its Jacobian are called with (x, u). A Jacobian that is left out
    is found by central differences. `angles` lists the entries of z that are angles in radians.
    The other arguments are those of `KalmanFilter`.
    """

    def __init__(
        self,
        f: Function,
        h: Function,
        Q: ArrayLike,
        R: ArrayLike,
        x0: ArrayLike,
        P0: ArrayLike,
        *,
        f_jacobian: Function | None = None,
        h_jacobian: Function | None = None,
        angles: Sequence[int] = (),
        adapt: str | Iterable[str] = (),
        memory: float = 50,
    ) -> None:
        motion, sensor = Equation("f", f, f_jacobian), Equation("h", h, h_jacobian, angles)
        super().__init__(motion, sensor, True, adapt, memory, Q=Q, R=R, x0=x0, P0=P0)

    def _linearise(self, equation: Equation, noise: Array, extra: tuple) -> Linearised:
        x, mean = self.x, equation(self.x, *extra)
        if equation.jacobian:
            label, slope = (
                f"the result of {equation.name}_jacobian",
                equation.jacobian(x.copy(), *extra),
            )
            return mean, checks.matrix(label, slope, len(mean), len(x)), noise
        # The state's uncertainty is its scale; its size counts only where rounding would show.
        scales = np.maximum(
            np.sqrt(np.abs(self.P.diagonal())).clip(max=1.0), DIFFERENCE_STEP * np.abs(x)
        )
        steps = (x + DIFFERENCE_STEP * np.where(scales > 0, scales, 1.0)) - x
        rises = [equation(x + step, *extra) - equation(x - step, *extra) for step in np.diag(steps)]
        return mean, (equation.wrap(np.array(rises)).T / (2 * steps)).copy(), noise


class UnscentedKalmanFilter(NonlinearFilter):
    """A filter and smoother that passes sigma points through f and h, and needs no Jacobians.

    With `additive=False` the noise is an argument: f(x, w) or f(x, w, u), and h(x, v). Q and R are
    then the covariances of w and v, of any size. `alpha`, `beta` and `kappa` are those of the
    scaled unscented transform. The other arguments are those of `ExtendedKalmanFilter`.
    """

    def __init__(
        self,
        f: Function,
        h: Function,
        Q: ArrayLike,
        R: ArrayLike,
        x0: ArrayLike,
        P0: ArrayLike,
        *,
        additive: bool = True,
        alpha: float = 1.0,
        beta: float = 2.0,
        kappa: float = 0.0,
        angles: Sequence[int] = (),
        adapt: str | Iterable[str] = (),
        memory: float = 50,
    ) -> None:
        motion, sensor = Equation("f", f), Equation("h", h, angles=angles)
        super().__init__(motion, sensor, additive, adapt, memory, Q=Q, R=R, x0=x0, P0=P0)
        if not additive and self._adaptation and "R" in self._adaptation.names:
            raise ArgumentError("adapt can follow R only where the noise is additive")
        checks.finite("alpha, beta and kappa", [alpha, beta, kappa])
        if alpha <= 0 or kappa <= -self.n_states:
            raise ArgumentError(f"alpha must be above 0, and kappa above {-self.n_states}")
        self.alpha, self.beta, self.kappa = float(alpha), float(beta), float(kappa)

    def _linearise(self, equation: Equation, noise: Array, extra: tuple) -> Linearised:
        """The regression of the images on the points, which has the unscented moments exactly."""
        n = self.n_states
        size = n if self.additive else n + len(noise)
        joint, root, offsets = (
            np.zeros((size, size)),
            np.zeros((size, size)),
            np.zeros((2 * size + 1, size)),
        )
        joint[:n, :n] = self.P
        if not self.additive:
            joint[n:, n:] = noise
        weights = sigma_weights(size, self.alpha, self.beta, self.kappa)
        _place_points(offsets, root, joint, weights)
        noises = [() if self.additive else (offset[n:].copy(),) for offset in offsets]
        points = self.x + offsets[:, :n]
        images = np.array([equation(x, *w, *extra) for x, w in zip(points, noises, strict=True)])
        changes = equation.wrap(images - images[0])

        m = changes.shape[1]
        mean, spread, cross = np.zeros(m), np.zeros((m, m)), np.zeros((m, size))
        _take_moments(mean, spread, cross, changes, offsets, weights)
        slopes = np.zeros((n, m))
        _solve(slopes, self.P, cross[:, :n].T.copy(), self._square)
        # What the slopes leave unexplained, as a sum of squares and not as a difference.
        _take_moments(mean, spread, cross, changes - offsets[:, :n] @ slopes, offsets, weights)
        return images[0] + mean, slopes.T.copy(), spread + noise if self.additive else spread


@entry_point
def _place_points(offsets: Array, root: Array, covariance: Array, weights: Weights) -> None:
    place_points(offsets, root, covariance, weights)


@entry_point
def _take_moments(
    mean: Array, covariance: Array, cross: Array, images: Array, offsets: Array, weights: Weights
) -> None:
    take_moments(mean, covariance, cross, images, offsets, weights)


@entry_point
def _solve(solution: Array, matrix: Array, rows: Array, root: Array) -> None:
    solve(solution, matrix, rows, root)
