"""The sensor types, a module each. A new one is registered here; see docs/new_sensor.md."""

from kf_fusion.fusion.sensors import (
    command,
    constraint,
    gps,
    imu,
    odometry,
    orientation,
    pose,
    twist,
)

SENSOR_TYPES = {
    "imu": imu.IMU,
    "gps": gps.GPS,
    "odometry": odometry.ODOMETRY,
    "pose": pose.POSE,
    "twist": twist.TWIST,
    "heading": orientation.HEADING,
    "cmd_vel": command.CMD_VEL,
}

# Measurements with equal stamps are fused in this order: what describes the motion comes before
# what corrects the place. The constraint must be last.
MODELS = (
    command.SPEED,
    command.TURN,
    imu.GYRO,
    odometry.ANGULAR_VELOCITY,
    odometry.LINEAR_VELOCITY,
    imu.ACCELEROMETER,
    orientation.TILT,
    orientation.TRUE_YAW,
    twist.GROUND_VELOCITY,
    gps.POSITION_FIX,
    orientation.RELATIVE_YAW,
    constraint.CONSTRAINT,
)
