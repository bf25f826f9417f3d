"""Find a bag's sensors, or match a config's sensors to its topics."""

import dataclasses

from kf_fusion.config import Config, SensorConfig
from kf_fusion.errors import InputError
from kf_fusion.fusion.sensors import SENSOR_TYPES
from kf_fusion.offline.bags.bag import Bag, absolute

# The sensor types that a message type alone identifies, and the names they are given.
FOUND_BY_TYPE = {"gps": "gps", "imu": "imu", "odometry": "wheels"}
# What a fuser, ours or robot_localization, publishes.
OUTPUTS = ("odometry/filtered", "odometry/global", "odometry/local", "odometry/gps", "gps/filtered")


def is_output(topic: str) -> bool:
    return any(output in topic for output in OUTPUTS)


def find_sensors(bag: Bag, types: tuple[str, ...] = tuple(FOUND_BY_TYPE)) -> Config:
    sensors, choices = {}, []
    for sensor_type in types:
        topics = [
            topic
            for topic in topics_of(bag, SENSOR_TYPES[sensor_type].message_types)
            if not is_output(topic)
        ]
        if len(topics) > 1:
            choices.append(f"{sensor_type} could be {' or '.join(topics)}")
        elif topics:
            sensors[FOUND_BY_TYPE[sensor_type]] = SensorConfig(sensor_type, topics[0])
    if choices:
        raise InputError(
            f"{'; '.join(choices)}; name the topics in a file like config/default.yaml and pass "
            "it with --config"
        )
    if not sensors:
        wanted = "Imu" if types == ("imu",) else "Imu, NavSatFix or Odometry"
        raise InputError(
            f"{bag.path} has no {wanted} messages; record those topics, or name "
            "other sensors with --config"
        )
    return Config(sensors=sensors)


def match_topics(config: Config, bag: Bag) -> Config:
    """Give each sensor its topic's full name. A relative name may lie in any one namespace."""
    sensors = {}
    for name, sensor in config.sensors.items():
        found = [topic for topic in bag.topics if topic == absolute(sensor.topic)]
        if not found and not sensor.topic.startswith("/"):
            found = [topic for topic in bag.topics if topic.endswith(absolute(sensor.topic))]
        if len(found) != 1:
            options = found or topics_of(bag, SENSOR_TYPES[sensor.type].message_types)
            remedy = f"set sensors.{name}.topic to {' or '.join(options)}"
            raise InputError(
                f"the bag has {'more than one' if found else 'no'} topic {sensor.topic}; "
                f"{remedy if options else f'remove sensors.{name}'}"
            )
        sensors[name] = dataclasses.replace(sensor, topic=found[0])
    return dataclasses.replace(config, sensors=sensors)


def topics_of(bag: Bag, message_types: tuple[str, ...]) -> list[str]:
    return sorted(
        name
        for name, topic in bag.topics.items()
        if topic.message_type in message_types and topic.count
    )
