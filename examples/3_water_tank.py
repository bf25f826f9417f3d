"""A tank's depth and its rate from two sensors, as filling turns to draining."""

import matplotlib.pyplot as plt
import numpy as np

from kf_fusion import KalmanFilter

FLOAT_NOISE = 0.10  # m


def pressure_noise(depth):
    return 0.02 + 0.08 * abs(depth)  # m


rng = np.random.default_rng(3)
time = np.arange(200)  # s
rate = np.where(time < 100, 0.03, -0.02)
depth = 0.2 + np.cumsum(rate)
by_float, by_pressure = rng.normal(depth, FLOAT_NOISE), rng.normal(depth, pressure_noise(depth))

tank = KalmanFilter(F=[[1, 1], [0, 1]], H=[1, 0], Q=[0, 2e-5], P0=[1, 0.01])
estimates = np.empty((len(time), 2))
for t in time:
    tank.update(by_float[t], R=FLOAT_NOISE**2)
    tank.update(by_pressure[t], R=pressure_noise(tank.x[0]) ** 2)
    estimates[t] = tank.x
    tank.predict()

both = (by_float + by_pressure) / 2
moving_average = np.array([both[max(t - 9, 0) : t + 1].mean() for t in time])

figure, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
top.plot(time, by_float, ".", color="silver", label="float")
top.plot(time, by_pressure, "+", color="tan", label="pressure")
top.plot(time, estimates[:, 0], label="filter")
top.plot(time, moving_average, label="10 s moving average")
top.plot(time, depth, "k:", label="truth")
top.set(ylabel="depth (m)")
top.legend(fontsize="small")
bottom.plot(time, estimates[:, 1], time, rate, "k:")
bottom.set(xlabel="time (s)", ylabel="rate (m/s)")
plt.show()
