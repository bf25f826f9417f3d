"""A robot's position and velocity, with its commanded acceleration as the control input."""

import matplotlib.pyplot as plt
import numpy as np

from kf_fusion import KalmanFilter

dt = 0.1
time = np.arange(300) * dt
acceleration = np.select([time < 5, time < 15, time < 20], [1.0, 0.0, -1.0], 0.0)  # m/s²
B = np.array([dt**2 / 2, dt])
robot = KalmanFilter(F=[[1, dt], [0, 1]], B=B, Q=0.2**2 * np.outer(B, B), H=[1, 0], R=2.0**2)

truth, z = robot.sample(len(time), acceleration, seed=2)
estimates = robot.filter(z, acceleration)
print(f"Position error: {np.std(estimates.means[:, 0] - truth[:, 0]):.2f} m, from 2 m readings")

figure, axes = plt.subplots(2, sharex=True, layout="constrained")
axes[0].plot(time, z, ".", color="silver", label="readings")
for i, label in enumerate(["position (m)", "velocity (m/s)"]):
    mean, band = estimates.means[:, i], 2 * estimates.deviations[:, i]
    axes[i].plot(time, truth[:, i], "k:", label="truth")
    axes[i].plot(time, mean, label="filter, ± 2σ")
    axes[i].fill_between(time, mean - band, mean + band, alpha=0.3)
    axes[i].set(ylabel=label)
axes[0].legend()
axes[1].set(xlabel="time (s)")
plt.show()
