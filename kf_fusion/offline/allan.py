"""`kf_fusion allan`: the noise of a resting IMU, from its Allan deviation.

    σ²(τ) = N² / τ + (0.664 B)² + K² τ / 3

N is the white noise density, B the bias instability and K the random walk of the bias.
"""

import dataclasses
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from kf_fusion.config import Config
from kf_fusion.config.loading import spec_of
from kf_fusion.errors import InputError
from kf_fusion.fusion.sensors.imu import GRAVITY
from kf_fusion.kalman.arrays import Array
from kf_fusion.messages.health import GRAVITY_TOLERANCE
from kf_fusion.offline.bags.bag import Bag
from kf_fusion.offline.check.motion import STEADY_TURN, along
from kf_fusion.offline.check.signals import usual_scatter
from kf_fusion.offline.config_lines import as_yaml, rounded
from kf_fusion.offline.feed.discovery import find_sensors
from kf_fusion.offline.feed.readings import Sensor, read_sensors
from kf_fusion.offline.feed.recording import Recording
from kf_fusion.offline.staging import new_file

SHORTEST = 60.0  # s of recording,
FEWEST = 500  # and samples, that give white noise to a few percent
SHORTEST_TAU = 0.04  # s; below it an IMU's own low-pass filter hides noise
CLUSTERS = 10  # of the longest τ in the recording
TAUS = 40
FLICKER_FLOOR = 0.664  # √(2 ln 2 / π)
RESOLVED = 2.0  # times the other terms that random walk must reach at the longest τ
STILL_SIGMAS = 10.0
STILL_SPAN = 3  # s between two means of a second that must agree
PLOT_FORMATS = (".png", ".svg", ".pdf")


class Quantity(NamedTuple):
    name: str
    unit: str
    drift_parameter: str
    still: float  # a larger change within seconds is motion


QUANTITIES = {
    "angular": Quantity("gyro", "rad/s", "process_noise.gyro_bias", 0.01),
    "linear": Quantity("accelerometer", "m/s²", "process_noise.accel_bias", 0.15),
}


class Curve(NamedTuple):
    """One axis."""

    quantity: Quantity
    sensor: str
    axis: str
    period: float  # s
    taus: Array  # s
    deviations: Array
    terms: Array  # fitted variance by τ: white, flicker, random walk

    @property
    def white(self) -> float:
        return float(np.sqrt(self.terms[0, 0] * self.taus[0]))

    @property
    def instability(self) -> float:
        """From the curve's floor; an upper bound if the curve is still falling."""
        return float(np.sqrt(self.terms.sum(axis=1).min()) / FLICKER_FLOOR)

    @property
    def has_floor(self) -> bool:
        return bool(self.terms[-1, 1:].sum() > RESOLVED * self.terms[-1, 0])

    @property
    def walk(self) -> float:
        """An upper bound unless `has_walk`."""
        variance = self.terms[-1, 2] if self.has_walk else self.terms[-1].sum()
        return float(np.sqrt(3.0 * variance / self.taus[-1]))

    @property
    def has_walk(self) -> bool:
        return bool(self.terms[-1, 2] > RESOLVED * self.terms[-1, :2].sum())


def allan(bag_path: Path, config: Config | None, plot: Path | None) -> str:
    """Write the plot, if one is asked for, and return the fit and the config lines."""
    if not plot:
        return f"{describe(analyse(bag_path, config))}\n\nfor a plot, add --plot allan.png"
    if plot.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"cannot plot to {plot}; end the name in {', '.join(PLOT_FORMATS)}")
    with new_file(plot) as staged:
        curves = analyse(bag_path, config)
        draw(curves, staged)
    return f"{describe(curves)}\n\nwrote the plot to {plot}"


def analyse(bag_path: Path, config: Config | None) -> list[Curve]:
    with Bag(bag_path) as bag:
        config = config or find_sensors(bag, ("imu",))
        imus = {name: sensor for name, sensor in config.sensors.items() if sensor.type == "imu"}
        if not imus:
            raise InputError("the config has no sensor of type imu; add one")
        recording = Recording(bag, dataclasses.replace(config, sensors=imus))
        sensors = read_sensors(recording, recording.pipeline())
    curves = [curve for imu in sensors for curve in _curves_of(imu)]
    if not curves:
        raise InputError("the IMU's rates and accelerations never change; record its raw output")
    return curves


def _curves_of(imu: Sensor) -> list[Curve]:
    curves = []
    for field, quantity in QUANTITIES.items():
        if not (series := imu.series.get(field)):
            continue
        series.keep(series.has_value())
        series.sort()
        count = len(series.t)
        steps = np.diff(series.t) if count > 1 else np.zeros(1)
        period = float(steps[steps <= np.percentile(steps, 99)].mean())  # without the gaps
        if round(count * period) < SHORTEST or count < FEWEST:
            raise InputError(
                f"the recording is too short: {imu.config.topic} has {count} {quantity.name} "
                f"readings in {count * period:.0f} s; record at rest for at least {SHORTEST:.0f} s "
                f"and {FEWEST} readings, and for an hour or more to see the bias drift"
            )
        for axis in np.flatnonzero(series.live_axes()).tolist():
            _refuse_motion(imu, field, axis, period)
            taus, deviations = allan_deviation(series.value[:, axis], period)
            name, terms = series.channel.part.axes[axis], fit(taus, deviations)
            curves.append(Curve(quantity, imu.name, name, period, taus, deviations, terms))
        size = np.linalg.norm(series.value.mean(axis=0, dtype=float))
        if (
            field == "linear"
            and series.live_axes().all()
            and abs(size - GRAVITY) > GRAVITY_TOLERANCE
        ):
            raise InputError(
                f"acceleration on {imu.config.topic} averages {size:.2f} m/s², not 9.81; run "
                "`kf_fusion check` and pass its fix with --config"
            )
    return curves


def _refuse_motion(imu: Sensor, field: str, axis: int, period: float) -> None:
    quantity, signal = QUANTITIES[field], along(imu, field, np.eye(3)[axis])
    seconds = signal.ticks(1.0)
    means = signal.mean(seconds, seconds + 1.0)
    changes = np.nan_to_num(np.abs(means[STILL_SPAN:] - means[:-STILL_SPAN]))
    limit = max(quantity.still, STILL_SIGMAS * usual_scatter(signal.value) * np.sqrt(period))
    if (changes > limit).any():
        when = seconds[np.argmax(changes > limit) + STILL_SPAN]
        evidence = f"changes by up to {changes.max():.2g} {quantity.unit}, first {when:.0f} s in"
    elif field == "angular" and abs(steady := signal.value.mean()) > STEADY_TURN:
        evidence = f"reads a steady {steady:.2g} rad/s (or is in deg/s: set angular_scale)"
    else:
        return
    raise InputError(
        f"the IMU on {imu.config.topic} is moving: its {quantity.name} {evidence}; record it at "
        "rest, with the motors off"
    )


def allan_deviation(values: Array, period: float) -> tuple[Array, Array]:
    """Averaging times, and the overlapping Allan deviation of evenly spaced samples at each."""
    sizes = np.unique(np.geomspace(1, len(values) // CLUSTERS, TAUS).astype(int))
    sums = np.concatenate([[0.0], np.cumsum(values - values.mean(dtype=float), dtype=float)])
    variances = [
        np.mean((sums[2 * m :] - 2.0 * sums[m:-m] + sums[: -2 * m]) ** 2) / (2.0 * m * m)
        for m in sizes
    ]
    return sizes * period, np.sqrt(variances)


def fit(taus: Array, deviations: Array) -> Array:
    """The three terms of the variance at each τ, weighted by how many clusters each τ has."""
    shapes = np.column_stack([1.0 / taus, np.ones_like(taus), taus / 3.0])
    variances = deviations**2
    expected = variances + 1e-6 * variances.max()
    for _ in range(3):  # weights from the data alone would favour the points that fell low
        weights = (taus >= SHORTEST_TAU) / (expected * np.sqrt(taus))
        terms = shapes * nnls(shapes * weights[:, None], variances * weights)[0]
        expected = terms.sum(axis=1) + 1e-12 * variances.max()
    return terms


def describe(curves: list[Curve]) -> str:
    lines: list[str] = []
    settings: dict[str, float] = {}
    for curve in curves:
        quantity, unit = curve.quantity, curve.quantity.unit
        heading = f"{curve.sensor} {quantity.name}, {1 / curve.period:.0f} Hz"
        if heading not in lines:
            columns = f"white noise {unit}·√s", f"bias instability {unit}", f"random walk {unit}/√s"
            lines += ["", heading, _row("", *columns)]
        instability = f"{'' if curve.has_floor else '< '}{curve.instability:.2e}"
        walk = f"{'' if curve.has_walk else '< '}{curve.walk:.2e}"
        lines.append(_row(curve.axis, f"{curve.white:.3e}", instability, walk))
        settings[f"sensors.{curve.sensor}.noise.{curve.axis}"] = curve.white / np.sqrt(curve.period)
        if curve.has_walk:
            drift = quantity.drift_parameter
            settings[drift] = max(curve.walk, settings.get(drift, 0.0))
    if not all(curve.has_floor and curve.has_walk for curve in curves):
        lines += ["", "< is an upper bound, which gives no config line: record for longer"]
    bounded = {k: rounded(np.clip(settings[k], *spec_of(k).bounds), 3) for k in sorted(settings)}
    lines += ["", "config lines, under ros__parameters:", textwrap.indent(as_yaml(bounded), "    ")]
    return "\n".join(lines[1:])


def _row(axis: str, *cells: str) -> str:
    return f"  {axis:<12}" + "".join(f"{cell:>25}" for cell in cells)


def draw(curves: list[Curve], path: Path) -> None:
    from matplotlib.figure import Figure  # slow, and only a plot needs it

    quantities = list(dict.fromkeys(curve.quantity for curve in curves))
    figure = Figure(figsize=(5.5 * len(quantities), 4.2), layout="constrained")
    panels = figure.subplots(1, len(quantities), squeeze=False)[0]
    for quantity, axes in zip(quantities, panels, strict=True):
        for curve in (curve for curve in curves if curve.quantity == quantity):
            label = f"{curve.sensor} {curve.axis}".replace("$", r"\$")
            (dots,) = axes.loglog(curve.taus, curve.deviations, ".", label=label)
            axes.loglog(curve.taus, np.sqrt(curve.terms.sum(axis=1)), color=dots.get_color(), lw=1)
        axes.set(
            title=f"{quantity.name}: measured (dots) and fitted (lines)",
            xlabel="averaging time τ (s)",
            ylabel=f"Allan deviation ({quantity.unit})",
        )
        axes.grid(which="both", alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=110)
