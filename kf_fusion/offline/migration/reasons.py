"""Why each of robot_localization's other keys has no counterpart."""

import re

INPUT = r"(odom|imu|pose|twist)\d+"
REASONS = {
    rf"{INPUT}_\w*rejection_threshold": "outliers are tested against noise that is learned",
    rf"{INPUT}_(queue_size|nodelay)|qos_overrides.*": "inputs are best effort, 1000 deep",
    rf"{INPUT}_pose_use_child_frame": "a sensor's `frame` or `mount` says where it sits",
    rf"{INPUT}_(config|differential|relative|remove_gravitational_acceleration)": (
        "its input has no topic"
    ),
    "(dynamic_)?process_noise_covariance": (
        "made for another motion model; noise adapts, and `kf_fusion tune` fits it"
    ),
    "initial_estimate_covariance|initial_state": (
        "odom starts at zero, and the first measurements give the rest; see initial_pose"
    ),
    "sensor_timeout|predict_to_current_time": "every output is predicted to the present",
    "smooth_lagged_data|history_length": "late data are always fused, within `history`",
    "permit_corrected_publication": "an output is never sent twice",
    "transform_time_offset": "only map -> odom can be dated ahead, by map_tf_lead",
    "transform_timeout": "mounts come from /tf_static, and nothing waits for them",
    "reset_on_time_jump": "the node always starts again when the clock jumps back",
    "print_diagnostics": "/diagnostics is always published",
    "debug(_out_file)?": "record a bag, and use `kf_fusion replay --report`",
    "publish_acceleration": "acceleration is not published",
    "disabled_at_startup": "the node cannot be paused; it fuses from the start",
    "gravitational_acceleration": "the accelerometer's bias takes up local gravity",
    "tf_prefix": "write the prefix into map_frame, odom_frame and base_frame",
    "base_link_frame_output": "the other filter's value is used",
    "use_control|stamped_control|control_config": "no command is used",
    "control_timeout": "it is zero, or no command is used",
    "(ac|de)celeration_(limits|gains)": "control.response_time says how the robot follows commands",
    "magnetic_declination_radians|yaw_offset|use_odometry_yaw": (
        "the heading comes from motion, and the offset of an IMU's yaw is learned"
    ),
    "frequency|delay": "each fix is fused as it comes",
    "zero_altitude": "the GPS's `fuse` says whether height is used",
    "publish_filtered_gps": "gps/filtered is published whenever it has a subscriber",
    "use_local_cartesian": "the map is always east-north-up at the datum",
    r"broadcast_(utm|cartesian)_transform\w*": "there is no utm frame; use fromLL and toLL",
}


def reason_for(key: str) -> str:
    known = (reason for pattern, reason in REASONS.items() if re.fullmatch(pattern, key))
    return next(known, "not known as a parameter of this robot_localization node")
