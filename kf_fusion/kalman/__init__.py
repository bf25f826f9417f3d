"""Estimation mathematics with no robots in it, and the public library of Kalman filters.

Each public name is imported on first use, so that the node and `--help` do not pay for it.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kf_fusion.kalman.base import Update as Update
    from kf_fusion.kalman.checks import ArgumentError as ArgumentError
    from kf_fusion.kalman.linear import KalmanFilter as KalmanFilter
    from kf_fusion.kalman.nonlinear import ExtendedKalmanFilter as ExtendedKalmanFilter
    from kf_fusion.kalman.nonlinear import UnscentedKalmanFilter as UnscentedKalmanFilter
    from kf_fusion.kalman.results import Estimates as Estimates
    from kf_fusion.kalman.results import consistency_bounds as consistency_bounds

_MODULES = {
    "ArgumentError": "checks",
    "Estimates": "results",
    "ExtendedKalmanFilter": "nonlinear",
    "KalmanFilter": "linear",
    "UnscentedKalmanFilter": "nonlinear",
    "Update": "base",
    "consistency_bounds": "results",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
