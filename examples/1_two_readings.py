"""Two readings combine by their variances, and a constant's estimate is the running mean."""

import matplotlib.pyplot as plt
import numpy as np

from kf_fusion import KalmanFilter

# The first reading is the prior: 10 m with variance 4. The second is 13 m with variance 1.
position = KalmanFilter(x0=10.0, P0=4.0)
position.update(13.0, R=1.0)
print(f"Combined: {position.x[0]:.1f} m, variance {position.P[0, 0]:.1f}")

# With no process noise and next to no prior, every reading counts the same.
readings = np.random.default_rng(1).normal(12.0, 1.0, 60)
constant = KalmanFilter(Q=0.0, R=1.0, P0=1e12).filter(readings)
running_mean = np.cumsum(readings) / np.arange(1, 61)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
x = np.linspace(4, 17, 300)
beliefs = {"first": (10, 4), "second": (13, 1), "combined": (position.x[0], position.P[0, 0])}
for label, (mean, variance) in beliefs.items():
    density = np.exp(-((x - mean) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    left.plot(x, density, label=label)
left.set(xlabel="position (m)", ylabel="density")
left.legend()
right.plot(readings, ".", color="silver", label="readings")
right.plot(constant.means, label="filter")
right.plot(running_mean, "k:", label="running mean")
right.set(xlabel="reading", ylabel="position (m)")
right.legend()
plt.show()
