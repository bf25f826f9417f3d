"""The truth against closed forms, geodesy and its own derivatives."""

import numpy as np
import pymap3d
import pytest
from scipy.spatial.transform import Rotation

from kf_fusion.sim.drive import DATUM, EPOCH_NS, simulate
from kf_fusion.sim.motion import Motion, car, ramps, rover


def truth_at(drive, seconds):
    return drive.truth(EPOCH_NS + np.rint(np.asarray(seconds) * 1e9).astype(np.int64))


def test_a_steady_turn_is_a_circle():
    seconds = np.linspace(0.0, 60.0, 997)
    drive = simulate(Motion(speed=2.0, turn_rate=0.5), sensors=())
    circle = 4.0 * np.column_stack([np.sin(seconds / 2), 1.0 - np.cos(seconds / 2)])
    np.testing.assert_allclose(truth_at(drive, seconds).position[:, :2], circle, atol=1e-6)


@pytest.mark.parametrize("heading", [0.0, 0.8, -np.pi / 2])
def test_a_long_drive_follows_the_curve_of_the_earth(heading):
    drive = simulate(Motion(speed=500.0, heading=heading), duration=200.0, sensors=())
    end = truth_at(drive, 200.0).position[0]
    assert end[2] == pytest.approx(-785.0, abs=3.0)
    assert pymap3d.enu2geodetic(*end, *DATUM)[2] == pytest.approx(DATUM[2], abs=1e-3)


@pytest.mark.parametrize(
    "motion",
    [
        rover(heading=2.0, hills=0.1),
        car(start=(80e3, -60e3), hills=0.05),
        Motion(speed=-1.0, side_speed=np.sin, turn_rate=0.3, hills=0.2),
    ],
)
def test_velocity_and_rate_are_the_derivatives_of_the_pose(motion):
    drive = simulate(motion, sensors=())
    seconds, nudge = np.linspace(0.0, 60.0, 601) + 0.0037, 1e-4
    before, now, after = (truth_at(drive, seconds + shift) for shift in (-nudge, 0.0, nudge))
    velocity = (after.position - before.position) / (2 * nudge)
    turn = Rotation.from_quat(before.quaternion).inv() * Rotation.from_quat(after.quaternion)
    attitude = Rotation.from_quat(now.quaternion)
    np.testing.assert_allclose(attitude.apply(now.velocity), velocity, atol=2e-6)
    np.testing.assert_allclose(now.rate, turn.as_rotvec() / (2 * nudge), atol=2e-7)
    np.testing.assert_allclose(now.yaw, attitude.as_euler("xyz")[:, 2], atol=1e-9)


@pytest.mark.parametrize(
    ("motion", "speed", "reach"), [(rover(), 1.0, 60.0), (car(), 15.0, 2500.0)]
)
def test_ready_motions_wait_then_stay_in_an_area(motion, speed, reach):
    drive = simulate(motion, duration=1200.0, sensors=())
    truth = truth_at(drive, np.arange(1200.0))
    assert not truth.position[:4].any()
    assert truth.velocity[:, 0].mean() == pytest.approx(speed, rel=0.15)
    assert np.linalg.norm(truth.position, axis=1).max() < reach


def test_ramps_pass_through_their_points_and_hold_beyond():
    curve = ramps((1.0, 2.0), (3.0, 4.0), (4.0, 0.0))
    assert curve(np.array([0.0, 1.0, 2.0, 3.0, 4.0, 9.0])).tolist() == [2, 2, 3, 4, 0, 0]
    with pytest.raises(ValueError, match="increasing"):
        ramps((1.0, 0.0), (1.0, 1.0))


def test_truth_is_not_extrapolated():
    with pytest.raises(ValueError, match="truth is known"):
        truth_at(simulate(duration=1.0), 100.0)
