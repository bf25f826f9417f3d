"""What the outcomes say about each sensor, in a user's words. Serves diagnostics and replay."""

from typing import NamedTuple

import numpy as np

from kf_fusion.fusion.records import NEVER, SECOND, Noise, Verdict
from kf_fusion.fusion.sensors import SENSOR_TYPES, imu, odometry
from kf_fusion.fusion.state import POSITION
from kf_fusion.kalman.arrays import Records
from kf_fusion.messages.pipeline import Pipeline

INFO, WARN, ERROR = 0, 1, 2  # as in diagnostic_msgs
LINGER = 5 * SECOND  # a problem is reported for this long after it was last seen
LEAST_SILENCE = 2 * SECOND
MANY_REJECTED = 0.2
ENOUGH_TURNING = 0.05  # rad²/s of shared turning before gyro and wheels are compared
GRAVITY_TOLERANCE = 3.0  # m/s² by which the mean acceleration may differ from gravity
IN_DEGREES = 10.0  # a gyro that reads this many times the turn rate is taken to be in deg/s
DEGREE = 0.0174533  # rad
FAR_FROM_DATUM = 1e6  # m, at which the map's plane leans by 9° against the ground
LONGEST_WAIT = 256  # batches of outcomes that may wait to be counted

TALLY = np.dtype(
    [
        ("verdicts", "i8", len(Verdict)),
        ("noises", "i8", len(Noise)),
        ("delay", "f8"),  # s, summed
        ("nis", "f8"),  # summed over the measurements that were used
        ("axes", "f8"),
        ("offset", "f8"),  # s: arrival less stamp of the last one that was out of time
    ]
)


class Problem(NamedTuple):
    kind: str
    text: str
    level: int = WARN


class SensorReport(NamedTuple):
    name: str
    topic: str
    is_silent: bool
    problems: list[Problem]
    figures: dict[str, str]


def is_in_g(size: float) -> bool:
    """Whether a mean acceleration of this size is gravity in units of g."""
    return abs(size - 1.0) < 0.3


class Health:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.channels = pipeline.estimator.plan.channels
        self._total = np.zeros(len(self.channels), TALLY)
        self._recent = np.zeros(len(self.channels), TALLY)
        self.restart()

    def restart(self) -> None:
        """Follow the pipeline onto a new timeline."""
        self._waiting: list[Records] = []
        self._last_heard = np.full(len(self.channels), NEVER)
        self._last_report: int | None = None
        self._lingering: dict[str, dict[str, tuple[int, Problem]]] = {}

    def record(self, outcomes: Records) -> None:
        if len(outcomes):
            self._waiting.append(outcomes)
        if len(self._waiting) > LONGEST_WAIT or len(outcomes) > LONGEST_WAIT:
            self._count()

    def reports(self, now: int) -> list[SensorReport]:
        """The state of each sensor since the last call."""
        self._count()
        span = 0 if self._last_report is None else now - self._last_report
        reports = [self._report(name, self._recent, span, now) for name in self._names()]
        for report in reports:
            lingering = self._lingering.setdefault(report.name, {})
            lingering |= {problem.kind: (now, problem) for problem in report.problems}
            report.problems[:] = [
                problem
                for seen, problem in lingering.values()
                if now - seen <= (LINGER if problem.kind not in ("silent", "no_mount") else 0)
            ]
        self._recent[:], self._last_report = 0, now
        return reports

    def summary(self, start: int, end: int) -> list[SensorReport]:
        """The state of each sensor over a whole recording."""
        self._count()
        return [self._report(name, self._total, end - start, end) for name in self._names()]

    def _names(self) -> list[str]:
        return list(self.pipeline.config.sensors)

    def _count(self) -> None:
        if not self._waiting:
            return
        # Joined as bytes, which is many times faster than joining structured arrays.
        outcomes = np.frombuffer(
            b"".join([part.tobytes() for part in self._waiting]), self._waiting[0].dtype
        )
        self._waiting = []
        channel, verdict, count = outcomes["channel"], outcomes["verdict"], len(self.channels)
        delay = (outcomes["arrival"] - outcomes["stamp"]) / SECOND
        untimely = (verdict == Verdict.TOO_OLD) | (verdict == Verdict.IN_FUTURE)
        used = verdict <= Verdict.RESET
        sums = {"delay": delay * ~untimely, "nis": outcomes["nis"] * used}
        sums["axes"] = outcomes["axes"] * used
        added = {name: np.bincount(channel, values, count) for name, values in sums.items()}
        for name, key, kinds in (("verdicts", "verdict", Verdict), ("noises", "noise", Noise)):
            cells = channel * len(kinds) + outcomes[key]
            added[name] = np.bincount(cells, minlength=count * len(kinds)).reshape(count, -1)
        for tally in (self._total, self._recent):
            for name, values in added.items():
                tally[name] += values
            tally["offset"][channel[untimely]] = delay[untimely]
        self._last_heard[channel] = outcomes["arrival"]

    def _report(self, name: str, tally: Records, span: int, now: int) -> SensorReport:
        own = [i for i, channel in enumerate(self.channels) if channel.sensor == name]
        sensor = self.pipeline.config.sensors[name]
        topic = sensor.topic
        busiest = max(own, key=lambda i: self._total["verdicts"][i].sum())
        heard = int(tally["verdicts"][busiest].sum())
        period = self.pipeline.estimator.channels["period"][busiest]
        silence = now - int(self._last_heard[own].max())
        slowest = max(period, 1 / self.pipeline.config.frequency)  # outcomes come with the ticks
        is_silent = silence > max(LEAST_SILENCE, 3 * slowest * SECOND)
        if SENSOR_TYPES[sensor.type].is_command:  # silent whenever nobody drives
            is_silent = False

        problems = list(self._mount_problems(name))
        if sensor.type == "gps":
            problems += self._datum_problems()
        if is_silent and self._last_heard[busiest] != NEVER:
            text = f"nothing has come on {topic} for {silence / SECOND:.0f} s; going on without it"
            problems.append(Problem("silent", text))
        for index in own:
            for problem in self._channel_problems(index, tally[index]) + self._turn_problems(index):
                if problem.kind not in {known.kind for known in problems}:
                    problems.append(problem)

        figures = {
            "rate": f"{heard * SECOND / span if span > 0 else 0:.1f} Hz",
            "delay": f"{1e3 * tally['delay'][busiest] / max(heard, 1):.0f} ms",
        }
        for index in own:
            counts = self._total["verdicts"][index]
            if counts.any():
                words = [
                    f"{counts[v]} {v.name.lower().replace('_', ' ')}" for v in Verdict if counts[v]
                ]
                part = self.channels[index].part.name
                figures[part] = ", ".join(words)
                if tally["axes"][index]:
                    figures[f"{part} NIS per axis"] = (
                        f"{tally['nis'][index] / tally['axes'][index]:.2f}"
                    )
        return SensorReport(name, topic, is_silent, problems, figures)

    def _datum_problems(self) -> list[Problem]:
        distance = np.linalg.norm(self.pipeline.estimator.x[POSITION : POSITION + 3])
        if distance <= FAR_FROM_DATUM:
            return []
        text = (
            f"the robot is over {FAR_FROM_DATUM / 1000:.0f} km from the datum; check that the "
            "datum is latitude, longitude and altitude, with south and west negative"
        )
        return [Problem("far_datum", text)]

    def _mount_problems(self, name: str) -> list[Problem]:
        pipeline = self.pipeline
        if name in pipeline.decoder.other_frames:
            return [Problem("other_frame", pipeline.frame_problem(name))]
        if name not in pipeline.mounts or pipeline.mounts[name] is not None:
            return []
        base = pipeline.config.base_frame
        text = f"no static transform from {base} to {pipeline.frames[name]!r}, so "
        remedy = f"; publish one, or set sensors.{name}.mount: [x, y, z, roll, pitch, yaw]"
        if pipeline.needs_no_mount(name):
            return [Problem("no_mount", f"{text}it is taken to be at {base}{remedy}")]
        return [Problem("no_mount", f"{text}it is not fused{remedy}", ERROR)]

    def _channel_problems(self, index: int, tally: np.void) -> list[Problem]:
        channel, counts = self.channels[index], tally["verdicts"]
        if not any(counts.tolist()[Verdict.RESET :] + tally["noises"].tolist()[Noise.UNSTATED :]):
            return []
        key, part = f"sensors.{channel.sensor}", channel.part.name
        layout = self.pipeline.decoder.layouts[channel.sensor]
        message_type, fields = layout.message_type, layout.fields
        field = fields[channel.part.field].name if channel.part.field in fields else "pose"
        offset = tally["offset"]
        clock = (
            f"stamps are {abs(offset):.3f} s {'behind' if offset > 0 else 'ahead of'} the clock, "
            f"so its data are dropped; check use_sim_time, synchronise the clocks, or set {key}."
            f"time_offset: {offset:.3f} or {key}.stamp: receive"
        )
        texts = {
            Verdict.MALFORMED: f"some messages are not valid {message_type}; check the publisher",
            Verdict.INVALID: f"{field} is NaN, out of range or zero-length; check the driver",
            Verdict.NO_FIX: "the receiver reports no fix; give the antenna a view of the sky",
            Verdict.TOO_OLD: clock,
            Verdict.IN_FUTURE: clock,
            Verdict.DUPLICATE: "stamps repeat, and each is fused once; look for a second publisher",
            Verdict.RESET: f"{part} disagreed for long, so the estimate was reset to it",
            Verdict.STOPPED: f"{part} is left out while the other sensors contradict it; check "
            "for slip, and the sign and units",
        }
        if counts[Verdict.TOO_OLD] + counts[Verdict.IN_FUTURE] < MANY_REJECTED * counts.sum():
            stray = "a few messages came too late or with a wrong stamp, and were dropped"
            texts |= dict.fromkeys((Verdict.TOO_OLD, Verdict.IN_FUTURE), stray)
        problems = [Problem(v.name.lower(), text) for v, text in texts.items() if counts[v]]
        if counts[Verdict.IMPLAUSIBLE]:
            problems.append(self._implausible(index))
        if counts[Verdict.REJECTED] > max(1, MANY_REJECTED * counts.sum()):
            text = f"{part} often fails its test; check the mount and units, or raise {key}.noise"
            problems.append(Problem("rejected", text))
        if tally["noises"][Noise.INVALID]:
            text = f"the covariance of {field} is negative or NaN, so a default is used"
            problems.append(Problem("invalid_covariance", f"{text}; set {key}.noise"))
        if tally["noises"][Noise.UNSTATED] and not counts[Verdict.APPLIED]:
            text = f"it states no covariance, so defaults are used; {key}.noise overrides them"
            problems.append(Problem("no_covariance", text, INFO))
        return problems

    def _implausible(self, index: int) -> Problem:
        channel = self.channels[index]
        key = f"sensors.{channel.sensor}"
        force = self.pipeline.estimator.channels["memory"][index, imu.MEAN_FORCE :][:3]
        if channel.part.model != imu.ACCELEROMETER:
            return Problem("tilt", f"its orientation puts the robot on its side; check {key}.mount")
        size = float(np.linalg.norm(force))
        text = (
            f"acceleration averages {np.round(force, 2)} m/s² in the base frame, not (0, 0, 9.81)"
        )
        if is_in_g(size):
            remedy = f"it is in g: set {key}.linear_scale: [9.80665, 9.80665, 9.80665]"
        elif abs(size - imu.GRAVITY) > GRAVITY_TOLERANCE:
            remedy = f"it must include gravity: check the driver, or leave it out of {key}.fuse"
        else:
            remedy = f"correct {key}.mount, or the signs with {key}.linear_scale"
        return Problem("gravity", f"{text}, and is not fused; {remedy}", ERROR)

    def _turn_problems(self, index: int) -> list[Problem]:
        if self.channels[index].part.model != odometry.ANGULAR_VELOCITY:
            return []
        memory = self.pipeline.estimator.channels["memory"][index]
        if memory[odometry.TURN_SQUARED] < ENOUGH_TURNING:
            return []
        ratio = memory[odometry.TURN_PRODUCT] / memory[odometry.TURN_SQUARED]
        text = f"the gyro reads {ratio:.1f} times this sensor's turn rate"
        if ratio < -0.3:
            remedy = "one has the wrong sign: correct the IMU's mount, or set angular_scale to -1"
        elif ratio > IN_DEGREES:
            remedy = f"if it is in deg/s, set the IMU's angular_scale to {DEGREE}"
        else:
            return []
        return [Problem("turn_rate", f"{text}; {remedy}", ERROR)]
