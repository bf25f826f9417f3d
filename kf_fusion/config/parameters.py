"""The parameters. ROS declarations, YAML loading and docs/parameters.md all derive from here."""

# `parameter` returns a dataclass field, not a shared default.
# ruff: noqa: RUF009

from dataclasses import dataclass, field

from kf_fusion.config.spec import Spec, parameter

Triple = tuple[float, float, float]

FARTHEST = 1e6  # m from the map's origin, for a position that the user gives

NOISE = Spec(
    float,
    "Standard deviations that override the message's, by axis or by quantity, such as "
    "`{vx: 0.05, angular_velocity: 0.01}`. One number sets every axis.",
    unit="m, rad, s",
    bounds=(1e-6, 500.0),
)


@dataclass(frozen=True)
class SensorConfig:
    """One input, under `sensors.NAME`."""

    type: str = parameter("", str, "The kind of sensor; see [sensors](sensors.md). Required.")
    topic: str = parameter("", str, "The topic to read. Required.")
    fuse: tuple[str, ...] | None = parameter(
        None, str, "The axes or quantities to fuse. Unset: all that are measured.", length=0
    )
    noise: dict[str, float] = field(default_factory=dict)
    frame: str | None = parameter(None, str, "The sensor's frame, in place of the message's.")
    mount: tuple[float, ...] | None = parameter(
        None,
        float,
        "The sensor's pose in the base frame, in place of tf: x, y, z, roll, pitch, yaw.",
        unit="m, rad",
        bounds=(-500.0, 500.0),
        length=6,
    )
    time_offset: float = parameter(
        0.0, float, "Added to the sensor's stamps.", unit="s", bounds=(-4e9, 4e9)
    )
    stamp: str = parameter(
        "header",
        str,
        "`receive` uses the time of arrival, for a sensor whose stamps are useless.",
        choices=("header", "receive"),
    )
    linear_scale: Triple = parameter(
        (1.0, 1.0, 1.0),
        float,
        "Multiplies acceleration or linear velocity: for units, signs and tyre size.",
        bounds=(-1e4, 1e4),
        length=3,
    )
    angular_scale: Triple = parameter(
        (1.0, 1.0, 1.0),
        float,
        "Multiplies angular velocity: for units, signs and track width.",
        bounds=(-1e4, 1e4),
        length=3,
    )
    world: str = parameter(
        "enu",
        str,
        "The frame that orientations refer to: east-north-up or north-east-down.",
        choices=("enu", "ned"),
    )
    twist_frame: str = parameter(
        "sensor",
        str,
        "`world` if linear velocity is along the world's axes, as GPS velocity is.",
        choices=("sensor", "world"),
    )
    differential: bool = parameter(
        False, bool, "Fuse the steps between poses, for a source that drifts or has its own origin."
    )
    correlation_time: float = parameter(
        60.0, float, "How long an error in position lasts.", unit="s", bounds=(0.1, 1e5)
    )


@dataclass(frozen=True)
class ProcessNoise:
    """How unpredictable the motion is, under `process_noise`."""

    angular_acceleration: float = parameter(
        0.1, float, "Random change of the turn rate.", unit="rad/s/√s", bounds=(1e-4, 100.0)
    )
    jerk: float = parameter(
        1.0, float, "Random change of the acceleration.", unit="m/s²/√s", bounds=(1e-3, 1000.0)
    )
    slip: float = parameter(
        0.02, float, "Travel that no sensor feels, per distance.", unit="m/√m", bounds=(0.0, 10.0)
    )
    heading: float = parameter(
        0.0005, float, "Turning that no sensor feels.", unit="rad/√s", bounds=(0.0, 1.0)
    )
    gyro_bias: float = parameter(
        2e-5, float, "Drift of a gyro's bias.", unit="rad/s/√s", bounds=(0.0, 0.1)
    )
    accel_bias: float = parameter(
        1e-3, float, "Drift of an accelerometer's bias.", unit="m/s²/√s", bounds=(0.0, 1.0)
    )


@dataclass(frozen=True)
class InitialPose:
    """Where the robot starts in the map frame, under `initial_pose`."""

    position: Triple | None = parameter(
        None,
        float,
        "Unset: unknown until the first fix, or the origin if no sensor gives position.",
        unit="m",
        bounds=(-FARTHEST, FARTHEST),
        length=3,
    )
    position_sigma: float = parameter(
        1.0, float, "Standard deviation of `position`.", unit="m", bounds=(0.0, 500.0)
    )
    yaw: float | None = parameter(
        None,
        float,
        "Anticlockwise from east. Unset: found from motion, or 0 if no sensor can tell.",
        unit="rad",
        bounds=(-6.3, 6.3),
    )
    yaw_sigma: float = parameter(
        0.1, float, "Standard deviation of `yaw`.", unit="rad", bounds=(0.0, 3.2)
    )


@dataclass(frozen=True)
class Control:
    """How the robot follows a `cmd_vel` input, under `control`."""

    timeout: float = parameter(
        0.5, float, "How long a command holds.", unit="s", bounds=(0.01, 60.0)
    )
    response_time: float = parameter(
        0.3, float, "In which it makes 63% of a commanded change.", unit="s", bounds=(0.01, 60.0)
    )


@dataclass(frozen=True)
class Config:
    """The whole configuration of the node, and of the offline commands."""

    frequency: float = parameter(50.0, float, "Output rate.", unit="Hz", bounds=(0.1, 1000.0))
    publish_on: str | None = parameter(
        None, str, "A sensor whose every message brings an output; `frequency` fills its silences."
    )
    filter: str = parameter(
        "ekf", str, "Extended or unscented, over the same models.", choices=("ekf", "ukf")
    )
    datum: Triple | None = parameter(
        None,
        float,
        "Latitude, longitude and altitude of the map's origin. Unset: the first valid fix.",
        unit="°, °, m",
        length=3,
    )
    planar: bool = parameter(False, bool, "Publish z, roll, pitch and their rates as zero.")
    holonomic: bool = parameter(
        False, bool, "The robot may move sideways although no sensor measures that (a boat)."
    )
    adaptive: bool = parameter(True, bool, "Adapt sensor and process noise to the data.")
    history: float = parameter(
        2.0, float, "How late a measurement may arrive.", unit="s", bounds=(0.1, 30.0)
    )
    map_frame: str = parameter("map", str, "The world-fixed frame.")
    odom_frame: str = parameter("odom", str, "The frame that drifts and never jumps.")
    base_frame: str = parameter("base_link", str, "The robot's frame; x points forward.")
    publish_map_tf: bool = parameter(True, bool, "Send `map -> odom`.")
    publish_odom_tf: bool = parameter(
        True, bool, "Send `odom -> base_link`. Set false if the base sends it."
    )
    map_tf_lead: float = parameter(
        0.0,
        float,
        "How far ahead `map -> odom` is dated, so that lookups need not wait for it.",
        unit="s",
        bounds=(0.0, 10.0),
    )
    process_noise: ProcessNoise = field(default_factory=ProcessNoise)
    initial_pose: InitialPose = field(default_factory=InitialPose)
    control: Control = field(default_factory=Control)
    sensors: dict[str, SensorConfig] = field(default_factory=dict)


GROUPS = {"process_noise": ProcessNoise, "initial_pose": InitialPose, "control": Control}
EVERY_AXIS = "all"  # the key in `SensorConfig.noise` of a bare number
