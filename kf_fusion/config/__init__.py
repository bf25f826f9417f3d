"""Every parameter, defined once, and the ways to load them."""

from kf_fusion.config.loading import from_parameters, load, to_parameters
from kf_fusion.config.parameters import Config, InitialPose, ProcessNoise, SensorConfig

__all__ = [
    "Config",
    "InitialPose",
    "ProcessNoise",
    "SensorConfig",
    "from_parameters",
    "load",
    "to_parameters",
]
