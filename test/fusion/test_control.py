"""`cmd_vel` as a control input."""

import struct

import numpy as np
import pytest
from driving import feed, make_pipeline

from kf_fusion.fusion.records import SECOND, Verdict
from kf_fusion.messages.health import Health
from kf_fusion.sim import cdr
from kf_fusion.sim.drive import simulate
from kf_fusion.sim.motion import Motion
from kf_fusion.sim.sensors import Imu, Wheels

pytestmark = pytest.mark.usefixtures("both_filters")

TWIST, STAMPED = "geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped"
SETTINGS = {"sensors.cmd.type": "cmd_vel", "sensors.cmd.topic": "/cmd_vel"}
LAG = 0.3  # s, the default response time
SPEEDS = {1.3: 1.0, 4.3: 0.3, 7.3: 1.2, 10.3: 0.0}  # commanded from each time on
TURNS = {2.3: 0.5, 5.3: -0.4, 8.3: 0.0}


def response(steps, lag=LAG):
    changes = list(zip(steps, np.diff([0.0, *steps.values()]), strict=True))
    return lambda t: sum(rise * -np.expm1(-np.maximum(t - at, 0) / lag) for at, rise in changes)


def commands(drive, until=12.0, message_type=TWIST, side=None):
    for t in np.arange(0, until, 0.05):
        vx, vy, turn = (response(steps, 1e-9)(t + 1e-6) for steps in (SPEEDS, side or {}, TURNS))
        twist = np.array([((vx, vy, 0, 0, 0, turn),)], [("twist", "<f8", 6)])
        data = b"\0\1\0\0" + twist.tobytes()
        if message_type == STAMPED:  # with no stamp and any frame, as teleop tools send it
            (data,) = cdr.serialise(np.array([0]), ["joy"], twist)
        yield "/cmd_vel", drive.epoch + round(t * SECOND), data


def run(drive, messages, message_type=TWIST, settings=None):
    pipeline = make_pipeline(drive, SETTINGS | (settings or {}))
    pipeline.decoder.set_message_type("cmd", message_type)
    ticks = drive.epoch + np.arange(1, drive.duration * 50, dtype=int) * (SECOND // 50)
    merged = sorted([*drive.messages(), *messages], key=lambda message: message[1])
    estimates, outcomes = feed(pipeline, merged, ticks)
    return pipeline, estimates, outcomes, drive.truth(estimates["stamp"])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


OBEDIENT = Motion(speed=response(SPEEDS), turn_rate=response(TURNS))


@pytest.mark.parametrize("message_type", [TWIST, STAMPED])
@pytest.mark.parametrize("true_lag", [0.2, 0.3, 0.45])
def test_commands_fill_in_between_slow_measurements(message_type, true_lag):
    motion = Motion(speed=response(SPEEDS, true_lag), turn_rate=response(TURNS, true_lag))
    drive, errors = simulate(motion, 12, (Wheels(rate=2),)), []
    for messages in ([], commands(drive, message_type=message_type)):
        _, estimates, _, truth = run(drive, messages, message_type)
        speed, turn = estimates["twist"][:, (0, 5)].T
        errors.append([rms(speed - truth.velocity[:, 0]), rms(turn - truth.rate[:, 2])])
    assert np.all(np.divide(errors[1], errors[0]) < 0.6)


@pytest.mark.parametrize("sensors", [(), (Imu(),)])
def test_commands_stand_in_for_missing_wheels(sensors):
    drive = simulate(OBEDIENT, 12, sensors)
    _, estimates, _, truth = run(drive, commands(drive))
    assert np.linalg.norm(estimates["position"][-1] - truth.position[-1]) < 0.5  # of 7.5 m


def test_a_sideways_command_counts_only_for_a_holonomic_base():
    drive = simulate(OBEDIENT, 4, ())
    for holonomic in (False, True):
        messages = commands(drive, 4, side={1.3: 0.5})
        _, estimates, *_ = run(drive, messages, settings={"holonomic": holonomic})
        assert estimates["twist"][-1, 1] == pytest.approx(0.5 * holonomic, abs=0.05)


@pytest.mark.parametrize("sensors", [(Wheels(),), (Wheels(), Imu())])
def test_a_blocked_robot_stays_where_it_is(sensors):
    drive = simulate(Motion(), 12, sensors)
    _, estimates, *_ = run(drive, commands(drive))
    assert np.abs(estimates["position"][:, :2]).max() < 0.05


def test_a_command_times_out_and_its_silence_is_no_fault():
    drive = simulate(OBEDIENT, 14, ())
    pipeline, estimates, outcomes, _ = run(drive, commands(drive, until=4.0))
    turn = estimates["twist"][:, 5]
    assert turn[round(4.4 * 50)] == pytest.approx(0.5, abs=0.01)
    assert abs(turn[-1]) < 0.01
    health = Health(pipeline)
    health.record(outcomes)
    (report,) = health.reports(estimates["stamp"][-1])
    assert not report.problems
    assert report.figures["velocity"] == "80 applied"


def test_a_command_that_is_not_finite_is_skipped():
    drive = simulate(OBEDIENT, 1, (Wheels(),))
    data = b"\0\1\0\0" + struct.pack("<6d", np.nan, 0, 0, 0, 0, np.inf)
    _, estimates, outcomes, _ = run(drive, [("/cmd_vel", drive.epoch + SECOND // 2, data)])
    assert np.sum(outcomes["verdict"] == Verdict.INVALID) == 2
    assert np.isfinite(estimates["twist"]).all()
