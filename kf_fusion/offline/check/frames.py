"""Missing transforms, and transforms with two publishers."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.messages.transforms import Transform, frame_name, read_transforms
from kf_fusion.offline.bags.bag import TF_TYPES
from kf_fusion.offline.check.findings import Finding
from kf_fusion.offline.feed.discovery import is_output, topics_of
from kf_fusion.offline.feed.readings import Sensor
from kf_fusion.offline.feed.recording import Recording

BURST, BURST_EVERY = 200, 4000  # messages of /tf that are parsed, and out of how many
JUMP = 0.05  # m, or of a rotation matrix's entry
FEWEST_JUMPS = 6


def check_frame(sensor: Sensor, pipeline: Pipeline) -> Iterator[Finding]:
    """An IMU's missing mount is left to its own check, which can say what the mount is."""
    topic, base = sensor.config.topic, pipeline.config.base_frame
    if sensor.name in pipeline.decoder.other_frames:
        text, _, advice = pipeline.frame_problem(sensor.name).rpartition("; ")
        yield Finding(topic, "mixed_frames", text, advice=advice)
    if sensor.mount is None and sensor.name in pipeline.mounts and sensor.config.type != "imu":
        effect = f"it is taken to be at {base}" if pipeline.needs_no_mount(sensor.name) else ""
        text = (
            f"no static transform from {base} to {sensor.frame!r}, so "
            f"{effect or 'it is not fused'}; measure where it is, in place of the zeros"
        )
        yield Finding(topic, "missing_transform", text, {sensor.key("mount"): [0.0] * 6})


def check_publishers(recording: Recording, pipeline: Pipeline) -> Iterator[Finding]:
    bag, config = recording.bag, recording.config
    switches = {
        frame_name(config.base_frame): ("publish_odom_tf", config.publish_odom_tf),
        frame_name(config.odom_frame): ("publish_map_tf", config.publish_map_tf),
    }
    has_fuser = any(is_output(topic) and bag.topics[topic].count for topic in bag.topics)
    links: dict[str, list[Transform]] = defaultdict(list)  # by child
    topics = [
        topic
        for topic in topics_of(bag, TF_TYPES)
        if topic.endswith("/tf")
        and any(s.topic.startswith(topic.removesuffix("tf")) for s in config.sensors.values())
    ]
    for count, (_, _, message) in enumerate(bag.messages(topics)):
        if count % BURST_EVERY < BURST:
            for transform in read_transforms(message):
                links[transform.child].append(transform)

    for child in sorted(links.keys() | (pipeline.tree.by_child.keys() & switches.keys())):
        sent, static = links[child], pipeline.tree.by_child.get(child)
        switch, is_ours = switches.get(child, ("", False))
        text = _rivalry(sent, static) if sent else ""
        # A fuser that ran during the recording sent our transform itself.
        if not text and is_ours and (static or not has_fuser):
            parent = (static or sent[0]).parent
            text = f"another node publishes {parent} -> {child}, and this one would too"
        if text:
            topic, settings = (
                topics[0] if sent else "/tf_static",
                {switch: False} if is_ours else {},
            )
            yield Finding(topic, "two_publishers", text, settings, "stop one of the publishers")


def _rivalry(sent: list[Transform], static: Transform | None) -> str:
    """The evidence that a frame has two publishers, if there is any."""
    link = f"{sent[0].parent} -> {sent[0].child}"
    parents = sorted({transform.parent for transform in (*sent, static) if transform})
    if len(parents) > 1:
        return f"{sent[0].child} has the parents {' and '.join(parents)}, but can have only one"
    if static:
        return f"{link} is published both as static and on /tf"
    steps = np.diff([transform.matrix.ravel() for transform in sent], axis=0)
    jumps = steps[np.abs(steps).max(axis=1, initial=0.0) > JUMP]
    left = np.linalg.norm(jumps[1:] + jumps[:-1], axis=1) / np.linalg.norm(jumps[1:], axis=1)
    if (undone := int((left < 0.3).sum())) >= max(FEWEST_JUMPS, len(left) / 2):
        return f"{link} flickers between two poses: {undone} times in {len(sent)} messages"
    return ""
