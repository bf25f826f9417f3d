"""Hold a stream of estimates against a true trajectory."""

from typing import NamedTuple

import numpy as np

from kf_fusion.fusion.records import SECOND, UNMEASURED
from kf_fusion.kalman.arrays import Array, Records
from kf_fusion.offline.feed.excerpt import Stopwatch

ELLIPSE_95 = 5.991  # chi-square with two axes
LONGEST_STEP = 1.5  # periods between two estimates that a true pose may lie between
POOR_COVERAGE = 0.5
FRAME_SHARE = 0.3  # if a shift and a turn leave less of the error than this, they may explain it

ERROR = np.dtype(
    [
        ("seconds", "f8"),  # from the recording's start
        ("truth", "f8", 2),
        ("offset", "f8", 3),  # estimate less truth
        ("radius", "f8"),  # the long half-axis of the 95% ellipse
        ("is_inside", "?"),
    ]
)


class Score(NamedTuple):
    errors: Records
    figures: dict[str, str]
    doubts: list[str]  # reasons why the errors may not be the estimator's


def ellipse_radius(xx: Array, xy: Array, yy: Array) -> Array:
    """The long half-axis of the 95% ellipse."""
    return np.sqrt(ELLIPSE_95 * ((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)))


class Comparison:
    """The estimates are interpolated to the truth's times, which may be far apart."""

    def __init__(self, truth: Array, frequency: float, stopwatch: Stopwatch) -> None:
        self._truth, self._times = truth, np.ascontiguousarray(truth[:, 0])
        self._longest_step, self._stopwatch = LONGEST_STEP / frequency, stopwatch
        self._last_row = np.empty((0, 8))
        self._span = np.inf, -np.inf
        self._errors = [np.empty(0, ERROR)]

    def write(self, estimates: Records) -> None:
        stamps, spread = estimates["stamp"], estimates["pose_covariance"][:, (0, 0, 1), (0, 1, 1)]
        times = [stamps / SECOND, self._stopwatch.read(stamps) / SECOND]
        rows = np.vstack([self._last_row, np.column_stack([*times, estimates["position"], spread])])
        self._last_row = rows[-1:]
        self._span = min(self._span[0], rows[:, 0].min()), max(self._span[1], rows[:, 0].max())
        rows = rows[rows[:, 5] < UNMEASURED]
        steps = np.diff(rows[:, 0])
        for run in np.split(rows, 1 + np.flatnonzero((steps <= 0) | (steps > self._longest_step))):
            if len(run) > 1:
                self._compare(run)

    def _compare(self, run: Array) -> None:
        truth = self._truth[slice(*np.searchsorted(self._times, run[(0, -1), 0], "right"))]
        seconds, *position, xx, xy, yy = (np.interp(truth[:, 0], run[:, 0], c) for c in run.T[1:])
        errors = np.empty(len(truth), ERROR)
        errors["seconds"], errors["truth"] = seconds, truth[:, 1:3]
        errors["offset"] = np.transpose(position) - truth[:, 1:]
        x, y, _ = errors["offset"].T
        errors["radius"] = ellipse_radius(xx, xy, yy)
        errors["is_inside"] = yy * x**2 - 2 * xy * x * y + xx * y**2 <= ELLIPSE_95 * (
            xx * yy - xy**2
        )
        self._errors.append(errors)

    def score(self, is_origin_guessed: bool) -> Score:
        """`is_origin_guessed` says that the first fix, not the user, set the datum."""
        errors = np.concatenate(self._errors)
        if not len(errors):
            return Score(errors, {}, [self._why_nothing_matches()])
        distances = np.hypot(*errors["offset"][:, :2].T)
        figures = {
            "poses compared": f"{len(errors)} of {len(self._truth)}",
            "horizontal RMSE": f"{rms(distances):.3f} m",
            "median error": f"{np.median(distances):.3f} m",
            "largest error": f"{distances.max():.3f} m",
            "vertical RMSE": f"{rms(errors['offset'][:, 2]):.3f} m",
            "inside the 95% ellipse": f"{errors['is_inside'].mean():.1%}",
        }
        doubts = _frame_doubts(errors)
        if is_origin_guessed:
            doubts.append(
                "the map's origin is the first fix, so the errors include its distance from the "
                "truth's origin; give that origin with --datum"
            )
        return Score(errors, figures, doubts)

    def _why_nothing_matches(self) -> str:
        (start, end), first, last = self._span, self._times[0], self._times[-1]
        if first < end and start < last:
            return "no true pose falls where the position is known, so nothing was compared"
        return (
            f"the truth's times ({first:.1f} to {last:.1f} s) miss the replay's ({start:.1f} to "
            f"{end:.1f} s), so nothing was compared; give t in seconds on the bag's clock"
        )


def _frame_doubts(errors: Records) -> list[str]:
    """Whether the truth is the same track in another frame. Points are complex numbers here."""
    truth, offset = errors["truth"] @ (1, 1j), errors["offset"][:, :2] @ (1, 1j)
    shift = offset.mean()
    theirs = truth - truth.mean()
    ours = theirs + offset - shift
    turn = np.angle(np.vdot(theirs, ours))
    left = rms(ours - theirs * np.exp(1j * turn))
    if errors["is_inside"].mean() > POOR_COVERAGE or left >= FRAME_SHARE * rms(offset):
        return []
    return [
        f"moved {shift.real:.1f} m in x and {shift.imag:.1f} m in y, and turned by "
        f"{np.degrees(turn):.1f}°, the truth fits within {left:.2f} m, so its origin or axes may "
        "not be the map's; give it as east and north from --datum, or set initial_pose"
    ]


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))
