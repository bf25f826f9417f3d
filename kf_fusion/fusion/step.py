"""Fuse one measurement: prepare it, test it, correct the state and say what happened."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from kf_fusion.fusion.admission import GATES, allow_manoeuvre, judge, note_arrival
from kf_fusion.fusion.algebra import put_vector, scale, vector
from kf_fusion.fusion.noise import adapt_process_noise, is_measured
from kf_fusion.fusion.records import MEASUREMENT, NEVER, OUTCOME, Verdict
from kf_fusion.fusion.sensors import MODELS
from kf_fusion.fusion.state import (
    ACCELERATION,
    NO_BLOCK,
    RATE,
    VELOCITY,
    absorb_attitude,
    adopt_wheel_scale,
)
from kf_fusion.fusion.unscented import Points, visit_point
from kf_fusion.kalman.arrays import Array, Record, Vec3
from kf_fusion.kalman.blocks import BLOCKS, project
from kf_fusion.kalman.compiled import kernel
from kf_fusion.kalman.sigma import place_points, take_moments
from kf_fusion.kalman.update import cholesky, correct, whiten, whiten_rows

PARKED_RATIO = 2.0  # a parked robot is not woken by the one reading in a thousand that fails

SCRATCH = np.dtype(
    [
        ("m", MEASUREMENT),  # the copy that a model may change
        ("outcome", OUTCOME),
        ("blocks", BLOCKS),  # H, or F - I
        ("S", "f8", (3, 3)),
        ("root", "f8", (3, 3)),
        ("whitened", "f8", 3),
    ],
    align=True,
)


def by_model(functions: Sequence[Callable[..., Any]], index: int = 0) -> Callable[..., Any]:
    """A function that calls `functions[model]`. It compiles to a flat chain of ifs."""
    first = functions[index]
    rest = by_model(functions, index + 1) if index + 1 < len(functions) else None

    def last(model: int, arguments: tuple[Any, ...]) -> Any:
        return first(*arguments)

    def link(model: int, arguments: tuple[Any, ...]) -> Any:
        if model == index:
            return first(*arguments)
        return rest(model, arguments)  # type: ignore[misc]

    return numba.njit(inline="always")(link if rest else last)


prepare = by_model([model.prepare for model in MODELS])
residual = by_model([model.residual for model in MODELS])
jacobian = by_model([model.jacobian for model in MODELS])
learn = by_model([model.learn for model in MODELS])


@kernel
def fuse(
    belief: Record,
    x: Array,
    P: Array,
    channel: Record,
    scratch: Record,
    cross: Array,
    points: Points,
) -> None:
    """Fuse `scratch.m` at the belief's stamp, and write `scratch.outcome`."""
    m, outcome = scratch.m, scratch.outcome
    begin_outcome(outcome, m)
    note_arrival(channel, m.stamp)
    channel.leads = NO_BLOCK
    verdict = prepare(channel.model, (belief, x, P, channel, m))
    if verdict.value > Verdict.RESET.value:
        outcome.verdict, channel.rejected_since = verdict.value, NEVER
        return

    for attempt in range(2):
        if len(points.offsets):
            expect_by_points(belief, x, P, channel, scratch, cross, points)
        else:
            scratch.blocks.used = 0
            jacobian(channel.model, (belief, x, channel, scratch.blocks))
            put_vector(outcome.innovation, 0, residual_at(belief, x, channel, m))
            project(cross, scratch.S, scratch.blocks, P)
        chi_square(scratch)
        expected = outcome.test_ratio <= (PARKED_RATIO if belief.parked else 1.0)
        if expected or attempt or channel.leads == NO_BLOCK:
            break
        allow_manoeuvre(belief, P, channel, vector(outcome.innovation, 0))
    if outcome.axes == 0:
        outcome.verdict, channel.rejected_since = Verdict.UNUSED.value, NEVER
        return

    judged = judge(belief, channel, outcome.test_ratio)
    if judged.value <= Verdict.DOWNWEIGHTED.value:
        update(belief, x, P, channel, scratch, cross)
        if verdict == Verdict.RESET:
            judged = verdict
    outcome.verdict = m.verdict = judged.value
    learn(channel.model, (belief, x, P, channel, m))


@kernel
def residual_at(belief: Record, x: Array, channel: Record, m: Record) -> Vec3:
    return residual(channel.model, (belief, x, channel, m))


@kernel
def expect_by_points(
    belief: Record,
    x: Array,
    P: Array,
    channel: Record,
    scratch: Record,
    cross: Array,
    points: Points,
) -> None:
    """The innovation, H P and H P Hᵀ as the unscented filter has them."""
    innovation = scratch.outcome.innovation
    place_points(points.offsets, points.root, P, points.weights)
    for index in range(len(points.offsets)):
        visit_point(points, x, index)
        missed = residual_at(belief, points.state, channel, scratch.m)
        put_vector(points.readings[index], 0, scale(missed, -1.0))
    take_moments(innovation, scratch.S, cross, points.readings, points.offsets, points.weights)
    put_vector(innovation, 0, scale(vector(innovation, 0), -1.0))


@kernel
def begin_outcome(outcome: Record, m: Record) -> None:
    outcome.stamp, outcome.arrival, outcome.channel = m.stamp, m.arrival, m.channel
    outcome.verdict, outcome.noise, outcome.axes = m.verdict, m.noise, 0
    outcome.nis = outcome.test_ratio = outcome.log_likelihood = 0.0
    for axis in range(3):
        outcome.innovation[axis] = outcome.variance[axis] = 0.0


@kernel
def chi_square(scratch: Record) -> None:
    """The chi-square test. It makes S = H P Hᵀ + R, with zeros for axes that are left out."""
    m, outcome, S = scratch.m, scratch.outcome, scratch.S
    outcome.axes = 0
    for i in range(3):
        for j in range(3):
            both = is_measured(m, i) and is_measured(m, j)
            S[i, j] = S[i, j] + m.covariance[i, j] if both else 0.0
        if is_measured(m, i):
            outcome.axes += 1
        else:
            outcome.innovation[i] = 0.0
        outcome.variance[i], scratch.whitened[i] = S[i, i], outcome.innovation[i]
    cholesky(scratch.root, S)
    outcome.nis, log_determinant = whiten(scratch.whitened, scratch.root)
    outcome.test_ratio = outcome.nis / GATES[outcome.axes]
    spread = log_determinant + outcome.axes * math.log(math.tau)
    outcome.log_likelihood = -0.5 * (outcome.nis + spread)


@kernel
def update(
    belief: Record, x: Array, P: Array, channel: Record, scratch: Record, cross: Array
) -> None:
    """The Kalman update, with S widened just enough for the measurement to pass its test."""
    if scratch.outcome.test_ratio > 1.0:
        widening = math.sqrt(scratch.outcome.test_ratio)
        for i in range(3):
            scratch.whitened[i] /= widening
            for j in range(3):
                scratch.root[i, j] *= widening
    whiten_rows(cross, scratch.root)
    correct(x, P, cross, scratch.whitened)
    absorb_attitude(x)
    adopt_wheel_scale(belief, x)

    if VELOCITY <= channel.leads <= ACCELERATION:
        driven = RATE if channel.leads == RATE else ACCELERATION
        for axis in range(3):
            correction, expected = 0.0, 0.0
            for k in range(3):
                correction += cross[k, driven + axis] * scratch.whitened[k]
                expected += cross[k, driven + axis] ** 2
            adapt_process_noise(belief, channel, axis, correction**2 - expected)
