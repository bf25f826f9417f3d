"""From the filters' inputs, and the control input, to our sensors."""

from dataclasses import dataclass

from kf_fusion.config import SensorConfig
from kf_fusion.fusion.sensors import SENSOR_TYPES
from kf_fusion.offline.migration.draft import Draft
from kf_fusion.offline.migration.inputs import (
    ACCELERATION,
    ANGLES,
    HEADING,
    NAVSAT_OUTPUT,
    ODOM_FILTER_OUTPUT,
    POSE,
    POSITION,
    RATES,
    STATE,
    TWIST,
    WHEELS,
    Input,
    navsat_outputs,
    read_inputs,
)

RATE_OF = dict(zip(POSE, TWIST, strict=True))
OUR_OUTPUTS = ("odometry/filtered", "odometry/global", "pose", "gps/filtered")


@dataclass
class Sensor:
    name: str
    type: str
    topic: str
    axes: set[str]
    differential: bool = False

    def fuse(self) -> list[str]:
        """The axes, by the name of their quantity where that is whole."""
        config = SensorConfig(self.type, self.topic, differential=self.differential)
        words = []
        for part in SENSOR_TYPES[self.type].parts(config):
            axes = [axis for axis in part.axes if axis]
            chosen = [axis for axis in axes if axis in self.axes]
            words += [part.name] if chosen == axes else chosen
        return words


class Sensors:
    """Collects the sensors. A topic that both filters read becomes one, with the axes of both."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.inputs = [found for node in draft.filters for found in read_inputs(node)]
        self.fixes = navsat_outputs(self.inputs, draft)
        self.sensors: dict[tuple[str, str], Sensor] = {}
        self.origins: list[tuple[Input, Sensor]] = []

    def carry(self) -> None:
        self.draft.fuses_gps = bool(self.fixes)
        for source in self.inputs:
            self._carry_input(source)
        self._add_unfused_gps()
        self._add_missing_turn()
        self._add_control()
        for source, sensor in self.origins:
            settings = f"{sensor.type} on {sensor.topic}, fuse [{', '.join(sensor.fuse())}]"
            settings += ", differential" * sensor.differential
            keys = source.key, f"{source.key}_config", *source.mode_keys
            source.node.carry(f"sensors.{sensor.name}: {settings}", *keys)
        for sensor in self.sensors.values():
            values = {"type": sensor.type, "topic": sensor.topic, "fuse": sensor.fuse()}
            for key, value in (values | {"differential": sensor.differential}).items():
                self.draft.parameters[f"sensors.{sensor.name}.{key}"] = value

    def _carry_input(self, source: Input) -> None:
        is_chained = source.node is self.draft.map_filter and self.draft.odom_filter
        if source.name in self.fixes:
            self._carry_gps(source)
        elif is_chained and source.kind == "odom" and ODOM_FILTER_OUTPUT.search(source.topic):
            source.drop("taken for the other filter's output, whose sensors are fused directly")
        elif source.kind == "imu":
            self._carry_imu(source)
        elif source.kind == "twist":
            self._add(source, "twist", source.axes)
        elif self._is_in_map(source):
            self._carry_map_pose(source)
        elif any(other.name == source.name and self._is_in_map(other) for other in self.inputs):
            source.drop("the other filter's use of this topic, as a pose in the map, is carried")
        else:
            self._carry_motion(source)

    def _carry_gps(self, source: Input) -> None:
        axes = {"east", "north"} | (source.axes & {"up"})
        for navsat in self.draft.navsats:
            if navsat.flag("zero_altitude"):
                axes.discard("up")
                navsat.carry("the GPS's height is not fused", "zero_altitude")
        number = self.fixes.index(source.name)
        name = f"gps{number + 1}" if number else "gps"
        topic = self.draft.remapped(source.topic) if len(self.fixes) > 1 else None
        sensor = self._sensor(name, "gps", topic or self._launch_topic(name, f"{name}/fix"), axes)
        self.origins.append((source, sensor))
        if not NAVSAT_OUTPUT.search(source.topic):
            self.draft.check(f"{source.topic} is taken for navsat_transform's output.")

    def _carry_imu(self, source: Input) -> None:
        node, axes = source.node, set(source.axes)
        if axes == {"yaw"} and HEADING.search(source.topic) and not source.has_own_origin:
            self._add(source, "heading", axes)
            self.draft.check(
                f"{source.topic} is taken for a true heading, anticlockwise from east. If it has "
                "an offset or a declination, turn its mount by that."
            )
            return
        gravity = f"{source.key}_remove_gravitational_acceleration"
        if axes.isdisjoint(ACCELERATION):
            node.drop("its acceleration is not fused", gravity)
        elif node.flag(gravity):
            node.carry("acceleration is read with gravity in it", gravity)
        else:
            axes -= set(ACCELERATION)
            reason = "acceleration without gravity cannot be fused"
            node.drop(reason, gravity)
            self.draft.check(
                f"The acceleration of {source.topic} is left out: {gravity} is not true, so it has "
                "no gravity in it. If it does read 9.8 m/s² at rest, add acceleration to `fuse`."
            )
            if not axes:
                source.drop(reason)
                return
        # An IMU's own angles only steady the estimate here. Its gyro carries the turns.
        axes |= {RATE_OF[angle] for angle in axes.intersection(ANGLES)}
        sensor = self._add(source, "imu", axes)
        if added := [axis for axis in STATE if axis in axes - source.axes]:
            self.draft.check(
                f"The gyro of {source.topic} is fused beside its angles ({', '.join(added)}). If "
                "the driver leaves the gyro empty, take that out of `fuse`."
            )
        if "yaw" in axes and not source.has_own_origin:
            start = "is found once the robot moves" if self.fixes else "starts at 0"
            self.draft.check(
                f"The yaw of {source.topic} may now have any origin, and the heading {start}. If "
                f"that yaw is true, add `compass: {{type: heading, topic: {sensor.topic}}}`."
            )

    def _is_in_map(self, source: Input) -> bool:
        """Whether its pose is absolute, and not one that drifts from its own origin."""
        if source.node is not self.draft.map_filter or source.kind not in ("odom", "pose"):
            return False
        if source.has_own_origin or source.axes.isdisjoint(POSE):
            return False
        if source.kind == "pose":
            return True
        is_in_both = any(o.name == source.name and o.node is not source.node for o in self.inputs)
        rivals_gps = self.fixes and not source.axes.isdisjoint(POSITION[:2])
        return not (is_in_both or rivals_gps or WHEELS.search(source.topic))

    def _carry_map_pose(self, source: Input) -> None:
        sensor = self._add(source, "pose", source.axes.intersection(POSE))
        if twist := source.axes.intersection(TWIST):
            self._sensor(f"{source.key}_twist", "odometry", sensor.topic, twist)
        frame = "east-north-up at the datum" if self.fixes else "whatever its frame_id"
        self.draft.check(
            f"{source.topic} is taken as a pose in the map, {frame}. If it drifts or has another "
            "origin, set `differential: true` and remove its `fuse`."
        )

    def _carry_motion(self, source: Input) -> None:
        pose, twist = source.axes.intersection(POSE), source.axes.intersection(TWIST)
        steps = {RATE_OF[axis] for axis in pose}
        if steps & {"vx", "vy"}:
            steps |= {"vx", "vy"}  # a step along either of the world's axes has both parts
        kind = "odometry" if source.kind == "odom" else "pose"
        self._add(source, kind, twist | steps, differential=not twist)
        if pose and not source.has_own_origin:
            self.draft.check(
                f"{source.topic} is fused as motion, not as an absolute pose. If it is a pose in "
                "the map, give it `type: pose` without `fuse` and `differential`."
            )

    def _add_unfused_gps(self) -> None:
        if self.fixes or not self.draft.navsats:
            return
        if self.draft.map_filter:
            self.draft.check("No input looks like navsat_transform's output, so no GPS is fused.")
            return
        self._sensor("gps", "gps", self._launch_topic("gps", "gps/fix"), set(POSITION))
        self.draft.check(
            "No input looks like navsat_transform's output, so the GPS moves no transform. It "
            "serves odometry/global, gps/filtered and fromLL."
        )

    def _add_missing_turn(self) -> None:
        """Positions alone steered robot_localization. Steps in the body frame need a heading."""
        if any(sensor.axes.intersection(("yaw", *RATES)) for sensor in self.sensors.values()):
            return
        for source, sensor in self.origins:
            if "vx" in sensor.axes and not source.axes.isdisjoint(POSITION):
                sensor.axes.add("yaw_rate")

    def _add_control(self) -> None:
        is_vy_measured = any("vy" in sensor.axes for sensor in self.sensors.values())
        for node in self.draft.filters:
            axes = node.flags("control_config", TWIST) if node.flag("use_control") else set()
            if axes := axes & {"vx", "vy", "yaw_rate"}:
                self._sensor("cmd_vel", "cmd_vel", self._launch_topic("cmd_vel", "cmd_vel"), axes)
                node.carry("sensors.cmd_vel", "use_control", "control_config", "stamped_control")
                if "vy" in axes and not is_vy_measured:
                    self.draft.parameters["holonomic"] = True
                    node.carry("sensors.cmd_vel, and holonomic: true", "control_config")
                if (timeout := node.number("control_timeout")) > 0.0:
                    self.draft.put("control.timeout", timeout, node, "control_timeout")

    def _launch_topic(self, name: str, default: str) -> str:
        """A topic that robot_localization takes from its launch file, not from a parameter."""
        if topic := self.draft.remapped(default):
            return topic
        self.draft.check(
            f"sensors.{name}.topic is {default}. If your launch file remaps it, correct it, or "
            f"import again with --remap {default}:=TOPIC."
        )
        return default

    def _add(self, source: Input, kind: str, axes: set[str], differential: bool = False) -> Sensor:
        topic = self.draft.remapped(source.topic) or source.topic
        if topic.lstrip("/") in OUR_OUTPUTS:
            self.draft.check(
                f"The node publishes {topic} itself, so it reads {topic}_in. Start it with "
                f"`-r {topic}_in:={topic} -r {topic}:=kf_fusion/{topic.lstrip('/')}`."
            )
            topic += "_in"
        sensor = self._sensor(source.key, kind, topic, axes, differential)
        self.origins.append((source, sensor))
        return sensor

    def _sensor(
        self, name: str, kind: str, topic: str, axes: set[str], differential: bool = False
    ) -> Sensor:
        if any(sensor.name == name for sensor in self.sensors.values()):
            name += "_map"  # the two filters number their inputs apart
        new = Sensor(name, kind, topic, set(), differential)
        sensor = self.sensors.setdefault((kind, topic.lstrip("/")), new)
        sensor.axes |= axes
        sensor.differential &= differential
        return sensor
