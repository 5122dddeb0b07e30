"""
A posterior from a simulator
============================

Two stations hear how far away a source is, but not in which direction. Fitted to
simulations, p(place | distances) is the posterior: two places fit, and one is true.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skcde import AutoCDE
from skcde.plot import CornerDisplay

rng = np.random.default_rng(0)
stations = np.array([[-0.8, -0.4], [0.8, 0.3]])


def simulate(places):
    distances = np.linalg.norm(np.asarray(places)[:, None] - stations, axis=2)
    return rng.normal(distances, 0.05)


prior = pd.DataFrame(rng.uniform(-1, 1, (1000, 2)), columns=["east", "north"])
model = AutoCDE(support=(-1, 1), random_state=0).fit(simulate(prior), prior)

truth = [-0.1, 0.45]
CornerDisplay.from_estimator(model, simulate([truth]), truth)
plt.show()
