"""robot_localization files as users write them."""

PLACES = "x y z roll pitch yaw vx vy vz vroll vpitch vyaw ax ay az"


def selecting(names):
    return str([place in names.split() for place in PLACES.split()]).lower()


def source(key, topic, names, **options):
    """The keys of one input."""
    settings = {key: topic, f"{key}_config": selecting(names)}
    return settings | {f"{key}_{option}": value for option, value in options.items()}


def flat(settings, indent=""):
    return "".join(f"{indent}{key}: {value}\n" for key, value in settings.items())


def node(name, settings):
    return f"{name}:\n  ros__parameters:\n{flat(settings, '    ')}"


WHEELS = source("odom0", "wheel/odom", "vx vy vyaw", queue_size=10, twist_rejection_threshold=0.2)
IMU = source("imu0", "imu/data", "yaw vyaw ax", remove_gravitational_acceleration=True)
FIXES = source("odom1", "odometry/gps", "x y", differential=False)
LOCAL = {"frequency": 20.0, "two_d_mode": True, "world_frame": "odom", **WHEELS, **IMU}
GLOBAL = {**LOCAL, "world_frame": "map", "transform_time_offset": 0.05, **FIXES}
NAVSAT = {"delay": 3.0, "zero_altitude": True, "wait_for_datum": True, "datum": [48.2, 11.6, 0.0]}
DUAL = node("ekf_odom", LOCAL) + node("ekf_map", GLOBAL) + node("navsat_transform", NAVSAT)
