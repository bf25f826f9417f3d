"""The report's plots, as SVG. None holds a user's text: names stand in the page around them."""

import contextlib
import io
import re
from collections.abc import Iterator

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator

from kf_fusion.kalman.arrays import Array
from kf_fusion.offline.comparison import ELLIPSE_95, ellipse_radius
from kf_fusion.offline.report.reduction import Bins
from kf_fusion.offline.report.traces import SensorTrace, Traces

COLOURS = {
    "estimate": "#1f5fbf",
    "bound": "#cfdff7",
    "fix": "#2a9d8f",
    "rejected": "#d1342f",
    "unusable": "#e9a23b",
    "ink": "#1d2733",
}
ESTIMATE, BOUND, FIX, REJECTED, UNUSABLE, INK = COLOURS.values()
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "kf_fusion",  # the same replay gives the same page
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 8),
    "axes.labelcolor": "#5b6777",
    "grid.color": "#e9edf2",
    "lines.solid_capstyle": "round",
    "path.simplify": False,  # it would drop the lone measurements
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.labelcolor": "#5b6777" for axis in "xy"},
}
SMALL, WIDE, STRIP, MAP = (3.7, 1.7), (11.0, 2.2), (11.0, 0.6), (11.0, 6.2)  # inches
MARGINS = 0.6, 0.25, 0.12, 0.08  # inches: left, bottom, right, top
SIGMAS = 3.0  # of the bounds on innovations
ELLIPSES = 30
ELLIPSE_SHARE = 0.03  # of the map's size, up to which the larger ellipses are magnified
MAGNIFICATIONS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
BREAK = 4.5  # usual steps without data, after which a line is broken
SPARE_DECIMALS = re.compile(r"(?<=\.\d\d)\d+")  # dropping them halves the page, and shows nowhere


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Plots are drawn within this, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", STYLE]):  # type: ignore[list-item]
        yield


def magnification(track: Array) -> int:
    """By how much the ellipses must grow to be seen."""
    room = ELLIPSE_SHARE * np.ptp(track[:, :2], axis=0).max()
    radius = np.percentile(ellipse_radius(*track[:, 2:].T), 90)
    return max(factor for factor in MAGNIFICATIONS if factor == 1 or factor * radius <= room)


def track(traces: Traces, truth: Array) -> Markup:
    axes, rows = _axes(MAP), traces.track.rows
    axes.plot(*traces.fixes.rows.T, ".", color=FIX, ms=5, mew=0, alpha=0.55)
    axes.plot(*rows[:, :2].T, color=ESTIMATE, lw=1.6)
    axes.plot(*truth.T, color=INK, lw=0.9, dashes=(4, 3))
    axes.plot(*rows[0, :2], "o", color=ESTIMATE, mfc="white", ms=9, mew=2)
    axes.plot(*rows[-1, :2], "s", color=ESTIMATE, mec="white", ms=9)
    factor = magnification(rows)
    for x, y, xx, xy, yy in rows[:: max(len(rows) // ELLIPSES, 1)]:
        variances, directions = np.linalg.eigh([[xx, xy], [xy, yy]])
        width, height = 2 * factor * np.sqrt(ELLIPSE_95 * np.abs(variances))
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        colours = {"facecolor": ESTIMATE + "18", "edgecolor": ESTIMATE + "80"}
        axes.add_artist(Ellipse((x, y), width, height, angle=angle, lw=0.7, **colours))  # type: ignore[arg-type]
    # A fix that is far off must not shrink the track to a dot.
    rejected, size = traces.rejected_fixes.rows, np.ptp(rows[:, :2], axis=0).max()
    is_near = np.abs(rejected - rows[:, :2].mean(axis=0)).max(axis=1) < size + 100.0
    axes.plot(*rejected[is_near].T, "x", color=REJECTED, ms=4, mew=0.9, zorder=1.5)
    axes.margins(0.07)
    axes.set_aspect("equal", adjustable="datalim")
    return _svg(axes)


def timeline(trace: SensorTrace, span: tuple[float, float]) -> Markup:
    """Bars split by what became of the measurements; blank in gaps."""
    axes = _axes(STRIP, span)
    seconds, shares = _unbroken(trace.fates, trace.fates.mean)
    tops = np.cumsum(shares, axis=1).T
    for top, colour in zip(tops[::-1], (UNUSABLE, REJECTED, FIX), strict=True):
        axes.fill_between(seconds, top, step="mid", color=colour, lw=0)
    axes.plot(trace.resets, [0.5] * len(trace.resets), "D", color=INK, mec="white", ms=7)
    axes.set(ylim=(0, 1), yticks=[])
    return _svg(axes)


def innovations(bins: Bins, axis: int, span: tuple[float, float]) -> Markup:
    axes = _axes(SMALL, span)
    seconds, bound = _unbroken(bins, SIGMAS * bins.mean[:, 6 + axis, None])
    axes.fill_between(seconds, -bound[:, 0], bound[:, 0], color=BOUND, lw=0)
    for column, colour in ((axis, ESTIMATE), (3 + axis, REJECTED)):
        _ranges(axes, bins, column, colour)
    # The wide bounds of the first moments must not flatten the rest.
    sizes = np.fmax(-bins.least, bins.greatest)[:, (axis, 3 + axis)]
    limit = 1.3 * max(np.nanpercentile(bound, 85), np.nanpercentile(sizes, 97))
    axes.set_ylim(-limit, limit)
    return _svg(axes)


def calibration(bins: Bins, state: int, span: tuple[float, float]) -> Markup:
    axes = _axes(SMALL, span)
    seconds, columns = _unbroken(bins, bins.mean[:, 2 * state : 2 * state + 2])
    value, bound = columns[:, 0], 2 * columns[:, 1]
    axes.fill_between(seconds, value - bound, value + bound, color=BOUND, lw=0)
    axes.plot(seconds, value, color=ESTIMATE, lw=1.3)
    if margin := 1.5 * np.nanmedian(bound):
        axes.set_ylim(np.nanmin(value) - margin, np.nanmax(value) + margin)
    return _svg(axes)


def bounded(bins: Bins, bound: int, error: int | None, span: tuple[float, float]) -> Markup:
    """A bound over time, with the error that it should hold."""
    axes = _axes(WIDE, span)
    seconds, columns = _unbroken(bins, bins.greatest[:, (bound, error or 0)])
    axes.fill_between(seconds, columns[:, 0], color=BOUND, lw=0)
    if error is not None:
        axes.plot(seconds, columns[:, 1], color=ESTIMATE, lw=1.2)
    axes.set_ylim(bottom=0)
    return _svg(axes)


def _ranges(axes: Axes, bins: Bins, column: int, colour: str) -> None:
    """A stroke from each bin's least to its greatest: a dot if they are one."""
    filled = bins.count[:, column] > 0
    ends = bins.least[filled, column], bins.greatest[filled, column], np.full(filled.sum(), np.nan)
    axes.plot(np.repeat(bins.seconds[filled], 3), np.ravel(ends, "F"), color=colour, lw=1.1)


def _unbroken(bins: Bins, columns: Array) -> tuple[Array, Array]:
    """The times and rows of the bins that hold data, with NaN between them only in real gaps."""
    filled = ~np.isnan(columns[:, 0])
    seconds, rows = bins.seconds[filled], columns[filled]
    steps = np.diff(seconds)
    gaps = 1 + np.flatnonzero(steps > BREAK * np.median(steps if len(steps) else 0))
    return np.insert(seconds, gaps, np.nan), np.insert(rows, gaps, np.nan, axis=0)


def _axes(size: tuple[float, float], span: tuple[float, float] | None = None) -> Axes:
    left, bottom, right, top = np.divide(MARGINS, size * 2)
    axes = Figure(size).add_axes((left, bottom, 1 - left - right, 1 - bottom - top))
    if span:
        axes.set_xlim(span)
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return axes


def _svg(axes: Axes) -> Markup:
    file = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    axes.figure.savefig(file, format="svg", metadata=no_metadata, transparent=True)  # type: ignore[union-attr]
    text = file.getvalue()
    text = re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :])  # ids would repeat
    text = re.sub(r'(?: d| x| y)="[^"]*"', lambda m: SPARE_DECIMALS.sub("", m[0]), text)
    return Markup(re.sub(r"\s+", " ", text))
