"""A target seen by range and bearing: extended beside unscented, filtered beside smoothed."""

import matplotlib.pyplot as plt
import numpy as np

from kf_fusion import ExtendedKalmanFilter, UnscentedKalmanFilter


def move(state):
    east, north, east_speed, north_speed = state
    return [east + east_speed, north + north_speed, east_speed, north_speed]


def radar(state):
    return [np.hypot(state[0], state[1]), np.arctan2(state[1], state[0])]


model = {
    "Q": [0, 0, 0.02, 0.02],
    "R": [2.0**2, 0.08**2],
    "x0": [-60, 60, 0, -2],
    "P0": [100, 100, 0.3, 0.3],
}
filters = {
    "extended": ExtendedKalmanFilter(move, radar, **model, angles=[1]),
    "unscented": UnscentedKalmanFilter(move, radar, **model, angles=[1]),
}
truth, z = filters["extended"].sample(80, seed=5)

errors = {}
figure, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(9, 6), layout="constrained")
for plot, (name, tracker) in zip(axes, filters.items(), strict=True):
    plot.plot(z[:, 0] * np.cos(z[:, 1]), z[:, 0] * np.sin(z[:, 1]), ".", color="silver")
    for kind, estimates in {"filtered": tracker.filter(z), "smoothed": tracker.smooth(z)}.items():
        track = estimates.means[:, :2]
        errors[name, kind] = np.sqrt(np.mean(np.sum((track - truth[:, :2]) ** 2, axis=1)))
        plot.plot(*track.T, label=f"{kind}: {errors[name, kind]:.1f} m RMSE")
    plot.plot(*truth[:, :2].T, "k:", label="truth")
    plot.plot(0, 0, "r^", label="radar")
    plot.set(title=name, xlabel="east (m)", ylabel="north (m)")
    plot.legend()
plt.show()
