"""Values and covariances that cannot be right, one sensor at a time."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from kf_fusion.config.parameters import NOISE
from kf_fusion.fusion.records import Noise, Verdict
from kf_fusion.fusion.sensors import SENSOR_TYPES
from kf_fusion.kalman.arrays import Array
from kf_fusion.offline.check.findings import Finding
from kf_fusion.offline.check.signals import BLOCK, scatter, usual_scatter
from kf_fusion.offline.config_lines import rounded
from kf_fusion.offline.feed.readings import Sensor, Series

FEWEST = 10  # readings that are worth comparing
MOST = 0.5  # of the messages
QUIET = 20  # percentile of the scatter that is the sensor's own, and not the ride's
UNDERSTATED = 5.0  # times the stated standard deviation
OVERSTATED = 100.0  # times both the scatter and the default
WILDEST_FIXES = 300.0  # m of scatter, beyond any receiver
METRES_PER_DEGREE = 111_320.0  # of latitude


def check_values(sensor: Sensor) -> Iterator[Finding]:
    """Also leaves each series with sound values only, and drops those that have too few."""
    topic, malformed = sensor.config.topic, 0
    for quantity, series in list(sensor.series.items()):
        sound, count = series.has_value(), len(series.t)
        malformed = max(malformed, int((series.verdict == Verdict.MALFORMED).sum()))
        invalid = (~sound & (series.verdict == Verdict.INVALID)).sum()
        if invalid and (sound.any() or quantity != "orientation"):  # else it is just left empty
            name = "orientation" if quantity == "orientation" else series.channel.part.name
            text = f"{name} is NaN, out of range or zero-length in {invalid} of {count} messages"
            settings = leave_out(sensor, series) if invalid > MOST * count else {}
            yield Finding(topic, "invalid_values", text, settings, "check the driver")
        if (series.verdict == Verdict.NO_FIX).all():
            text = f"none of its {count} messages has a fix"
            yield Finding(topic, "no_fix", text, advice="give the antenna a view of the sky")
        if not sound.all():
            series.keep(sound)
        if len(series.t) < FEWEST:
            del sensor.series[quantity]
    if malformed:
        text = f"{malformed} messages cannot be decoded"
        yield Finding(topic, "malformed", text, advice="check the publisher")


def leave_out(sensor: Sensor, series: Series) -> dict[str, list[str]]:
    """The `fuse` setting without one quantity; none if nothing would be left."""
    parts = SENSOR_TYPES[sensor.config.type].parts(sensor.config)
    others = [part for part in parts if part.field != series.channel.part.field]
    allowed = {word for part in others for word in (part.name, *part.axes)}
    words = [word for word in sensor.config.fuse or [p.name for p in others] if word in allowed]
    return {sensor.key("fuse"): words} if words else {}


def check_wild_fixes(gps: Sensor) -> Iterator[Finding]:
    """Also drops such fixes, so that nothing is held against them."""
    spread = usual_scatter(gps.series["position"].value[:, 1])
    if spread > WILDEST_FIXES:
        del gps.series["position"]
        degrees = rounded(spread / METRES_PER_DEGREE)
        yield Finding(
            gps.config.topic,
            "gps_noise_units",
            f"fixes scatter by {spread:.0f} m, or {degrees:g}° of latitude: Gazebo's NavSat takes "
            "its horizontal noise in degrees, not metres",
            advice=f"in the model's <position_sensing><horizontal><noise>, set <stddev> to "
            f"{degrees / METRES_PER_DEGREE:.2g} for {degrees:g} m; for this bag, remove "
            f"sensors.{gps.name}",
        )


def check_covariances(sensor: Sensor) -> Iterator[Finding]:
    """One finding of each kind, with a setting for every quantity that has the fault."""
    faults: dict[str, tuple[list[str], dict[str, float]]] = {}
    for quantity, series in sensor.series.items():
        live = np.flatnonzero(series.live_axes()).tolist()
        axes = [axis for axis in live if not series.channel.noise[axis]]
        if quantity != "orientation" and axes and (fault := _judge(series, axes)):
            kind, text, sigmas = fault
            texts, settings = faults.setdefault(kind, ([], {}))
            texts.append(f"{series.channel.part.name} {text}")
            # By axis, since a whole quantity's noise would switch on axes marked as unmeasured.
            for axis, sigma in sigmas.items():
                name = sensor.key(f"noise.{series.channel.part.axes[axis]}")
                settings[name] = rounded(np.clip(sigma, *NOISE.bounds))
    for kind, (texts, settings) in faults.items():
        yield Finding(sensor.config.topic, kind, "; ".join(texts), settings)


def _judge(series: Series, axes: list[int]) -> tuple[str, str, dict[int, float]] | None:
    default = series.channel.part.default_noise
    seen = {axis: usual_scatter(series.value[:, axis]) for axis in axes}
    # Scatter is only the white part of an error, so it never lowers the default.
    safe = {axis: max(seen[axis], default[axis]) for axis in axes}
    evidence = f"it scatters by {max(seen.values()):.2g}"
    if (count := (series.noise == Noise.INVALID).sum()) and len(axes) == series.live_axes().sum():
        text = f"has a negative or NaN covariance in {count} of {len(series.t)} messages"
        return "invalid_covariance", text, safe
    unstated = series.noise == Noise.UNSTATED
    if zero := {
        axis: safe[axis]
        for axis in axes
        if np.mean(unstated & np.isclose(series.sigma[:, axis], default[axis])) > MOST
    }:
        return "zero_covariance", f"states no covariance ({evidence})", zero
    stated = {axis: float(np.median(series.sigma[:, axis])) for axis in axes}
    if low := [a for a in axes if _excess(series.value[:, a], series.sigma[:, a]) > UNDERSTATED]:
        text = f"states a sigma of {stated[low[0]]:.2g}, but scatters by {seen[low[0]]:.2g}"
        return "small_covariance", text, {axis: max(seen[axis], stated[axis]) for axis in axes}
    if high := [axis for axis in axes if OVERSTATED * safe[axis] < stated[axis] < np.inf]:
        text = f"states a sigma of {stated[high[0]]:.2g} and so counts for nothing, but {evidence}"
        return "large_covariance", text, {axis: safe[axis] for axis in high}
    return None


def _excess(values: Array, sigmas: Array) -> float:
    """Scatter over the stated sigma, where the ride is quiet."""
    blocks = scatter(values)
    ratios = blocks / sigmas[: len(blocks) * BLOCK].reshape(-1, BLOCK).max(axis=1)
    return float(np.percentile(ratios[ratios > 0], QUIET)) if ratios.any() else 0.0


def check_twins(sensors: list[Sensor]) -> Iterator[Finding]:
    """Two inputs that carry the same readings."""
    for first, second in combinations(sensors, 2):
        for quantity in sorted(first.series.keys() & second.series.keys() - {"orientation"}):
            a, b = first.series[quantity], second.series[quantity]
            if not (shared := np.flatnonzero(a.live_axes() & b.live_axes())).size:
                continue
            ours, theirs = (s.value[:, shared] @ np.pi ** np.arange(len(shared)) for s in (a, b))
            if len(np.unique(ours)) > MOST * len(ours) and np.isin(ours, theirs).mean() > 0.9:
                text = f"it repeats the readings of {first.config.topic}, so they count twice"
                advice = f"remove sensors.{second.name}"
                yield Finding(second.config.topic, "duplicate_sensor", text, advice=advice)
                break
