"""Kalman-filter fusion of IMU, GPS and odometry for ROS 2, and a library of Kalman filters."""

from typing import Any

from kf_fusion import kalman

__all__ = list(kalman.__all__)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(kalman, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
