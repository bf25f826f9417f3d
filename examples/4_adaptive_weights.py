"""Learning the weights of an autoregressive series: the weights are the state, the past is H."""

import matplotlib.pyplot as plt
import numpy as np

from kf_fusion import KalmanFilter

rng = np.random.default_rng(4)
steps = np.arange(4000)


def series(weights):
    y = [0.0, 0.0]
    for first, second in weights:
        y.append(first * y[-1] + second * y[-2] + rng.normal())
    return y


def learn(y, **noise):
    weights, history = KalmanFilter(H=[0, 0], **noise), []
    for t in range(2, len(y)):
        weights.predict()
        weights.update(y[t], H=[y[t - 1], y[t - 2]])
        history.append(weights.x)
    return np.array(history)


steady = np.tile([0.6, -0.3], (len(steps), 1))
learned = learn(series(steady), Q=0.0)

varying = np.column_stack([0.9 * np.sin(2 * np.pi * steps / 1000), steady[:, 1]])
y = series(varying)
fixed = learn(y, Q=[1e-6, 0])
adaptive = learn(y, Q=[1e-6, 0], adapt=("Q", "R"))

figure, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
top.plot(steps, learned, steps, steady, "k:")
top.set(ylabel="two steady weights")
bottom.plot(fixed[:, 0], label="fixed noise")
bottom.plot(adaptive[:, 0], label="adaptive noise")
bottom.plot(varying[:, 0], "k:", label="truth")
bottom.set(xlabel="step", ylabel="a varying weight", ylim=(-1.3, 1.8))
bottom.legend(ncol=3, loc="upper center")
plt.show()
