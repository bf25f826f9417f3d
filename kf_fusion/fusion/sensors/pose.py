"""The `pose` sensor: SLAM or visual odometry, as a pose in the map or as steps between poses."""

from kf_fusion.config import SensorConfig
from kf_fusion.fusion import layouts
from kf_fusion.fusion.sensors import odometry
from kf_fusion.fusion.sensors.base import Part, SensorType
from kf_fusion.fusion.sensors.gps import HEIGHT_PART, HORIZONTAL_PART
from kf_fusion.fusion.sensors.orientation import TILT_PART, TRUE_YAW_PART


def parts(sensor: SensorConfig) -> list[Part]:
    if sensor.differential:
        return odometry.parts(sensor)
    return [
        TRUE_YAW_PART,
        TILT_PART,
        HORIZONTAL_PART._replace(default_noise=(0.1, 0.1, 0.0)),
        HEIGHT_PART._replace(default_noise=(0.0, 0.0, 0.1)),
    ]


POSE = SensorType((layouts.POSE_WITH_COVARIANCE, layouts.POSE, layouts.ODOMETRY), parts)
