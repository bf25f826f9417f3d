"""Users' arguments as arrays of the right shape, or an error that names the argument."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kf_fusion.errors import InputError
from kf_fusion.kalman.arrays import Array
from kf_fusion.kalman.dense import is_definite

# Asymmetry or a negative eigenvalue up to this, in units of correlation, is taken as rounding.
ROUNDING = 1e-6
FLOAT = np.dtype(float)
MISSING = np.array(math.nan)


class ArgumentError(InputError, ValueError):
    """An argument that no filter could use."""


def floats(name: str, value: Any) -> Array:
    """A fresh contiguous array, with NaN where the value is masked or None."""
    try:
        if type(value) is np.ndarray:
            return value.astype(float, order="C")
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(float), np.nan)
        elif isinstance(value, list | tuple) and any(map(np.ma.isMaskedArray, value)):
            value = [floats(name, item) for item in value]
        return np.array(value, float, order="C")
    except (TypeError, ValueError):
        raise ArgumentError(f"{name} must be real numbers, in rows of equal length") from None


def finite(name: str, value: ArrayLike) -> Array:
    array = floats(name, value)
    if not math.isfinite(np.vdot(array, array)) and not np.isfinite(array).all():  # quick, exact
        raise ArgumentError(f"{name} must be finite, but holds NaN or infinity")
    return array


def shaped(name: str, array: Array, shape: tuple[int, ...], varying: bool = False) -> Array:
    """If `varying`, a leading axis of time is allowed."""
    if array.size and (array.shape == shape or (varying and array.shape[1:] == shape)):
        return array
    if not array.size:
        raise ArgumentError(f"{name} is empty")
    stacked = f" or (steps, {', '.join(map(str, shape))})" if varying else ""
    raise ArgumentError(f"{name} must have shape {shape}{stacked}, not {array.shape}")


def vector(name: str, value: ArrayLike, size: int, varying: bool = False) -> Array:
    """A scalar fills the vector, and a column is flattened."""
    array = finite(name, value)
    if array.ndim == 0:
        return np.full(size, array)
    return shaped(name, array[:, 0] if array.shape == (size, 1) else array, (size,), varying)


def matrix(
    name: str, value: ArrayLike, rows: int | None, columns: int, varying: bool = False
) -> Array:
    """A scalar multiplies the identity, and a flat list is one row. `rows=None` allows any."""
    array = finite(name, value)
    if array.ndim < 2:
        array = array[None] if array.ndim else array * np.eye(columns)
    return shaped(name, array, (rows or array.shape[-2], columns), varying)


def covariance(name: str, value: ArrayLike, size: int, varying: bool = False) -> Array:
    """A scalar multiplies the identity, and a flat list is the diagonal."""
    array = finite(name, value)
    if array.shape == (size, size) and is_definite(array, np.empty((size, size))):
        return array  # the usual case, in which the rest would cost more than filtering
    diagonal = array.ndim == 0 or array.shape == (size,)
    array = array * np.eye(size) if diagonal else shaped(name, array, (size, size), varying)
    if array.diagonal(0, -2, -1).min() < 0:
        raise ArgumentError(f"{name} must be positive semidefinite, but has a negative variance")
    if diagonal:
        return array
    scaled, _ = correlations(array)
    if np.abs(scaled - scaled.swapaxes(-1, -2)).max() > ROUNDING:
        raise ArgumentError(f"{name} must be symmetric, as a covariance is")
    if np.linalg.eigvalsh(scaled).min() < -ROUNDING:
        raise ArgumentError(
            f"{name} must be positive semidefinite, but has a correlation too large"
        )
    return (array + array.swapaxes(-1, -2)) / 2


def correlations(covariances: Array) -> tuple[Array, Array]:
    """Scale to a unit diagonal, where units cannot hide a small variance; also give the divisor."""
    deviations = np.sqrt(np.abs(covariances.diagonal(0, -2, -1)))
    deviations[deviations == 0] = 1.0
    divisor = deviations[..., :, None] * deviations[..., None, :]
    return covariances / divisor, divisor


def reading(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """One observation. A lone None or NaN means that all of it is missing."""
    if type(value) is np.ndarray and value.shape == shape and value.dtype is FLOAT:
        return value  # the usual case, in which converting would cost more than filtering
    if value is None:
        return MISSING
    array = floats(name, value)
    return array if array.ndim == 0 and math.isnan(array) else shaped(name, array.ravel(), shape)


def series(name: str, value: ArrayLike, width: int) -> Array:
    """(steps, width) with NaN for missing. With a width of one, a flat list will do."""
    array = floats(name, value)
    if array.ndim <= 1 and width == 1:
        array = array.reshape(-1, 1)
    if array.shape[1:] != (width,) or not len(array):
        raise ArgumentError(f"{name} must have shape (steps ≥ 1, {width}), not {array.shape}")
    if np.isinf(array).any():
        raise ArgumentError(f"{name} holds infinity; mark a missing value with NaN")
    return array


def covering(name: str, stack: Array, steps: int) -> Array:
    """The first steps of something that varies in time."""
    if len(stack) < steps:
        raise ArgumentError(f"{name} covers {len(stack)} steps, but {steps} are needed")
    return stack[: max(steps, 1)]


def count(name: str, value: int) -> int:
    if not isinstance(value, numbers.Integral) or value < 1:
        raise ArgumentError(f"{name} must be a whole number of at least 1, not {value!r}")
    return value


def choices(name: str, value: str | Iterable[str], allowed: tuple[str, ...]) -> set[str]:
    chosen = {value} if isinstance(value, str) else set(value)
    for unknown in chosen.difference(allowed):
        raise ArgumentError(f"{name} takes names from {allowed}, not {unknown!r}")
    return chosen


def size_of(**arguments: ArrayLike) -> int:
    """The last dimension of the first argument that is not a scalar; 1 if all are."""
    arrays = (floats(name, value) for name, value in arguments.items())
    return next((max(array.shape[-1], 1) for array in arrays if array.ndim), 1)
