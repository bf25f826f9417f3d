"""Give each take its share of the truth, in the take's own map frame."""

import dataclasses

import numpy as np

from kf_fusion.config import Config
from kf_fusion.errors import InputError
from kf_fusion.fusion.records import SECOND, UNMEASURED
from kf_fusion.kalman.arrays import Array
from kf_fusion.offline.tune.study import FIT_SHARE
from kf_fusion.offline.tune.take import Take
from kf_fusion.offline.tune.trial import position_channels

FEWEST_POSES = 20
FIRST_STRETCH = 10.0  # m in which dead reckoning has not yet drifted
FARTHEST = 100.0  # m between the estimate and the truth; beyond it they are in different frames


def with_truth(take: Take, config: Config, truth: Array) -> Take | None:
    """None if the truth is of another time."""
    start = take.start / SECOND
    truth = truth[(truth[:, 0] > start) & (truth[:, 0] <= start + take.duration)].copy()
    if len(truth) < FEWEST_POSES:
        return None
    pipeline, records = take.decode(config)
    fitted = truth[: int(FIT_SHARE * len(truth))]
    ticks = np.rint(fitted[:: len(fitted) // 10_000 + 1, 0] * SECOND)
    estimates, _ = pipeline.estimator.process(records[records["arrival"] <= ticks[-1]], ticks)
    estimates = estimates[estimates["pose_covariance"][:, 0, 0] < UNMEASURED]
    if not len(estimates):
        return None
    # Points of the plane are complex numbers here, so that a turn is a product.
    places = truth[:, 1] + 1j * truth[:, 2]
    true = np.interp(estimates["stamp"] / SECOND, truth[:, 0], places)
    ours = estimates["position"][:, 0] + 1j * estimates["position"][:, 1]
    has_fixes = bool(position_channels(pipeline.estimator.plan))
    if not has_fixes:  # the map starts where the robot does
        count = np.searchsorted(np.maximum.accumulate(np.abs(true - true[0])), FIRST_STRETCH)
        turn = np.exp(1j * np.angle(np.vdot(true[:count] - true[0], ours[:count] - ours[0])))
        places = ours[0] + turn * (places - true[0])
    elif not config.datum:
        turn = np.exp(1j * np.angle(np.vdot(true - true.mean(), ours - ours.mean())))
        places = ours.mean() + turn * (places - true.mean())
    elif (apart := np.median(np.abs(true - ours))) > FARTHEST:
        raise InputError(
            f"the truth lies {apart:.0f} m from the fixes; give the datum of its origin, or none"
        )
    truth[:, 1], truth[:, 2] = places.real, places.imag
    return dataclasses.replace(take, truth=truth)
