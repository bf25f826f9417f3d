"""Every analytic derivative against central differences. Kernels run as plain Python here."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from kf_fusion.fusion import algebra, motion
from kf_fusion.fusion.records import MEASUREMENT
from kf_fusion.fusion.sensors import MODELS
from kf_fusion.fusion.state import (
    ATTITUDE,
    BELIEF,
    CALIBRATION,
    CHANNEL,
    NO_BLOCK,
    VELOCITY,
    absorb_attitude,
    minus,
)
from kf_fusion.kalman import blocks

SIZE = 24
USUAL = {"scale_slot": NO_BLOCK, "wheel_factor": 1.0}
REGIMES = {
    "aligned": {},
    "inertial": {"inertial": True},
    "scaled": {"scale_slot": SIZE - 3, "wheel_factor": 1.1},
    "aligning": {"aligning": True, "inertial": True},
    "course is velocity": {"aligning": True, "course_is_velocity": True},
}


def record(dtype, **fields):
    made = np.zeros(1, dtype).view(np.recarray)[0]
    for name, value in fields.items():
        made[name] = value
    return made


def random_state(rng):
    x = np.append(rng.normal(size=SIZE), Rotation.from_rotvec(rng.normal(size=3) * 0.4).as_quat())
    x[ATTITUDE : ATTITUDE + 3] = 0.0
    x[CALIBRATION:SIZE] *= 0.1
    return x


def plus(x, error):
    moved = x + np.append(error, np.zeros(4))
    absorb_attitude(moved)
    return moved


def numeric(function, x):
    nudges = 1e-6 * np.eye(SIZE)
    return np.column_stack([(function(plus(x, n)) - function(plus(x, -n))) / 2e-6 for n in nudges])


def dense(matrix, rows):
    result = np.zeros((rows, SIZE))
    blocks.add_product(result, matrix, np.eye(SIZE))
    return result


@pytest.mark.parametrize("regime", REGIMES)
@pytest.mark.parametrize(
    "model", MODELS, ids=lambda m: f"{m.prepare.__module__}.{m.prepare.__name__}"
)
def test_sensor_jacobian(model, regime):
    rng = np.random.default_rng(1)
    belief, x = record(BELIEF, **USUAL | REGIMES[regime]), random_state(rng)
    slot = CALIBRATION if model.calibration else NO_BLOCK
    mount = Rotation.from_rotvec(rng.normal(size=3)).as_quat()
    channel = record(CHANNEL, slot=slot, lever=rng.normal(size=3), mount=mount, memory=1.0)
    m, H = record(MEASUREMENT), record(blocks.BLOCKS)
    model.jacobian(belief, x, channel, H)
    expected = numeric(lambda state: -np.array(model.residual(belief, state, channel, m)), x)
    np.testing.assert_allclose(dense(H, 3), expected, atol=1e-5)


@pytest.mark.parametrize("regime", REGIMES)
def test_motion_jacobian(regime):
    dt, x = 0.01, random_state(np.random.default_rng(2))
    belief = record(BELIEF, reckoned_attitude=algebra.NO_ROTATION, **USUAL | REGIMES[regime])
    change, centre = record(blocks.BLOCKS), x.copy()
    unturn = motion.move(belief, centre, dt, change).unturn
    F = np.eye(SIZE) + dense(change, SIZE)
    F[VELOCITY : VELOCITY + 3] = np.array(unturn) @ F[VELOCITY : VELOCITY + 3]

    def moved(state):
        error = np.zeros(SIZE)
        motion.move(belief, state, dt, record(blocks.BLOCKS))
        minus(error, state, centre)
        return error

    np.testing.assert_allclose(F, numeric(moved, x), atol=5 * dt**3)

    root = np.random.default_rng(3).normal(size=(SIZE, SIZE))
    P = root @ root.T
    expected = F @ P @ F.T
    blocks.propagate(P, change, VELOCITY + 3)
    blocks.transform_states(P, VELOCITY, unturn)
    np.testing.assert_allclose(P, expected, atol=1e-10)


@pytest.mark.parametrize("size", [1e-9, 5e-3, 0.3, 1.5])
def test_rotations_agree_with_scipy(size):
    a, b = np.random.default_rng(4).normal(size=(2, 3)) * size
    q = algebra.compose(algebra.exp(tuple(a)), algebra.exp(tuple(b)))
    expected = Rotation.from_rotvec(a) * Rotation.from_rotvec(b)
    np.testing.assert_allclose(algebra.rotation(q), expected.as_matrix(), atol=1e-14)
    np.testing.assert_allclose(algebra.log(q), expected.as_rotvec(), atol=1e-14)
    np.testing.assert_allclose(algebra.euler(q), expected.as_euler("xyz"), atol=1e-12)
    again = algebra.rotation(algebra.from_euler(algebra.euler(q)))
    np.testing.assert_allclose(again, expected.as_matrix(), atol=1e-12)
