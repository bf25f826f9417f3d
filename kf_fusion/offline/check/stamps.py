"""Faults of a sensor's stamps that show without a second sensor."""

from collections.abc import Iterator

import numpy as np

from kf_fusion.config import Config
from kf_fusion.fusion.records import SECOND
from kf_fusion.messages.health import LEAST_SILENCE, MANY_REJECTED
from kf_fusion.offline.check.findings import Finding
from kf_fusion.offline.feed.readings import Sensor, Series

UNSTEADY = 1.0  # s by which a delay may differ from its median
OPENING = 1.0  # s in which a recorder may receive stale messages
FEW = 0.01  # of the messages
LEAST_GAP = 0.5  # s,
GAP_PERIODS = 5.0  # and in periods


def busiest(sensor: Sensor) -> Series:
    return max(sensor.series.values(), key=lambda series: len(series.t))


def check_stamps(sensor: Sensor, config: Config) -> Iterator[Finding]:
    """Also leaves each series with stamps that can be used, in order."""
    series, topic = busiest(sensor), sensor.config.topic
    repeats = np.diff(series.t) == 0
    changed = (series.value[1:] != series.value[:-1]).any(axis=1)
    usual = np.median(series.delay)
    astray = _is_astray(series, usual, config)
    if astray.mean() > MANY_REJECTED or (repeats & changed).sum() > MANY_REJECTED * len(astray):
        low, high = np.percentile(series.delay, [5, 95])
        text = f"its stamps do not keep time: they are {low:.3f} to {high:.3f} s behind the clock"
        if repeats.all():
            text = "its stamps never change, or are all zero"
        yield Finding(topic, "clock_offset", text, {sensor.key("stamp"): "receive"})
        for each in sensor.series.values():
            each.t, each.delay = each.t + each.delay, np.zeros_like(each.t)
    else:
        if strays := int((astray & (series.t + series.delay > OPENING)).sum()):
            worst = np.abs(series.delay - usual).max()
            text = f"{strays} of {len(astray)} stamps are up to {worst:.1f} s out, and are dropped"
            yield Finding(topic, "stray_stamps", text, advice="check the driver's clock")
        twice = len(series.t) - len(np.unique(series.t))
        if twice > max(1.0, FEW * len(series.t)):
            text = f"{twice} of {len(series.t)} stamps repeat, and each is fused once"
            yield Finding(topic, "duplicates", text, advice="stop the second publisher or relay")
        for each in sensor.series.values():
            if (lost := _is_astray(each, usual, config)).any():
                each.keep(~lost)
    for each in sensor.series.values():
        each.sort()


def _is_astray(series: Series, usual: float, config: Config) -> np.ndarray:
    return (series.delay < usual - UNSTEADY) | (series.delay > usual + config.history)


def check_gaps(sensor: Sensor, end: float) -> Iterator[Finding]:
    """`end` is when the last message of any sensor arrived. A GPS may lose the sky: no fault."""
    series = busiest(sensor)
    if sensor.config.type in ("gps", "heading") or len(series.t) < 3:
        return
    steps, arrivals = np.diff(series.t), series.t + series.delay
    period = float(np.mean(np.sort(steps)[: max(1, int(0.95 * len(steps)))]))
    limit = max(LEAST_GAP, GAP_PERIODS * period)
    evidence = []
    if (steps > limit).any():
        worst = steps.argmax()
        evidence.append(
            f"gaps in its {1 / period:.0f} Hz: {(steps > limit).sum()}, the longest "
            f"{steps[worst]:.1f} s from {arrivals[worst]:.1f} s into the bag"
        )
    if end - arrivals[-1] > max(limit, LEAST_SILENCE / SECOND):
        evidence.append(f"it falls silent {end - arrivals[-1]:.1f} s before the bag ends")
    if evidence:
        advice = "check the cable, the driver and the recorder's load; no setting restores data"
        yield Finding(sensor.config.topic, "gap", "; ".join(evidence), advice=advice)
