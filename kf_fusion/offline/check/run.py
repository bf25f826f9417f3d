"""Run the checks in order, and put their findings into words.

A check that finds a fault mends the readings in memory, so that the later ones neither repeat
it nor miss a second fault behind it.
"""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kf_fusion.config import Config
from kf_fusion.errors import InputError
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.offline.bags.bag import Bag
from kf_fusion.offline.check import frames, imu, motion, offsets, scales, stamps, values
from kf_fusion.offline.check.findings import Finding
from kf_fusion.offline.config_lines import as_yaml
from kf_fusion.offline.feed.readings import Sensor, read_sensors
from kf_fusion.offline.feed.recording import Recording


class Checked(NamedTuple):
    config: Config
    findings: list[Finding]

    def as_json(self) -> str:
        keys = ("topic", "kind", "message", "fix")
        findings = [{key: getattr(finding, key) for key in keys} for finding in self.findings]
        sensors = {name: sensor.topic for name, sensor in self.config.sensors.items()}
        return json.dumps({"findings": findings, "sensors": sensors}, indent=2)

    def as_text(self, with_sensors: bool) -> str:
        """`with_sensors` makes the settings a whole config, for a user who has none yet."""
        sensors = self.config.sensors.items()
        lines = ["checked " + ", ".join(f"{name} on {sensor.topic}" for name, sensor in sensors)]
        for finding in self.findings:
            lines += ["", f"{finding.topic}: {finding.kind}", f"  {finding.message}"]
            lines.append(textwrap.indent(finding.fix, "  fix: "))
        settings = {k: v for finding in self.findings for k, v in finding.settings.items()}
        if settings and with_sensors:
            named = {
                f"sensors.{n}.{k}": getattr(s, k) for n, s in sensors for k in ("type", "topic")
            }
            whole = as_yaml({"base_frame": self.config.base_frame} | named | settings)
            lines += ["", "A config with these fixes:", "/**:", "  ros__parameters:"]
            lines.append(textwrap.indent(whole, "    "))
        return "\n".join([*lines, "", f"findings: {len(self.findings) or 'none'}"])


def check(bag_path: Path, config: Config | None) -> Checked:
    with Bag(bag_path) as bag:
        recording = Recording(bag, config)
        pipeline = recording.pipeline()
        sensors = read_sensors(recording, pipeline)
        if not any(sensor.series for sensor in sensors):
            raise InputError(f"the sensors' topics in {bag_path} measure nothing; record again")
        findings = [*_each_alone(sensors, pipeline), *_together(sensors, recording.config)]
        findings += frames.check_publishers(recording, pipeline)
    # Two faults may need one parameter, and its last value holds both mends.
    final = {key: value for finding in findings for key, value in finding.settings.items()}
    findings = [f._replace(settings={key: final[key] for key in f.settings}) for f in findings]
    return Checked(recording.config, findings)


def _each_alone(sensors: list[Sensor], pipeline: Pipeline) -> Iterator[Finding]:
    end = max((s.t + s.delay).max() for sensor in sensors for s in sensor.series.values())
    for sensor in sensors:
        if not sensor.series:
            advice = f"start its driver before recording, or remove sensors.{sensor.name}"
            yield Finding(sensor.config.topic, "no_data", "it measures nothing", advice=advice)
            continue
        yield from frames.check_frame(sensor, pipeline)
        yield from stamps.check_stamps(sensor, pipeline.config)
        yield from stamps.check_gaps(sensor, end)
        yield from values.check_values(sensor)
    for gps in motion.of_type(sensors, "position", "gps"):
        yield from values.check_wild_fixes(gps)


def _together(everyone: list[Sensor], config: Config) -> Iterator[Finding]:
    def sensors() -> list[Sensor]:
        return [sensor for sensor in everyone if sensor.series]

    yield from values.check_twins(sensors())
    yield from offsets.check_delays(sensors(), config)
    for wheels in motion.wheels_of(everyone, "linear"):
        yield from scales.check_twist_frame(wheels, everyone)
    for sensor in everyone:
        if sensor.config.type == "imu" and (sensor.series or sensor.frame):
            yield from imu.check_imu(sensor, everyone)
    for wheels in motion.wheels_of(everyone, "angular"):
        yield from scales.check_wheel_turns(wheels, everyone)
    for wheels in motion.wheels_of(everyone, "linear"):
        yield from scales.check_speed(wheels, everyone)
    for sensor in motion.of_type(everyone, "orientation", "imu", "heading", "pose"):
        yield from scales.check_orientation(sensor, everyone)
    yield from offsets.check_lags(sensors())
    for sensor in everyone:
        yield from values.check_covariances(sensor)
