"""
A target that wraps round
=========================

The wind veers through north in the course of a day. To an ordinary model, 359 and 1
degrees are far apart, and their mean points south. With ``periodic=True`` they are
neighbours, and the mean is circular.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skcde import LSCDE
from skcde.plot import ConditionalDensityDisplay

rng = np.random.default_rng(0)
X = pd.DataFrame({"hour": np.sort(rng.uniform(0, 24, 300))})
y = (rng.normal(260, 25, 300) + 8 * X["hour"]).rename("wind direction") % 360

models = {
    "On a line": LSCDE(random_state=0),
    "On a circle": LSCDE(support=(0, 360), periodic=True, random_state=0),
}
_, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    model.fit(X, y)
    ConditionalDensityDisplay.from_estimator(model, X, y, ax=ax, colorbar=False)
    ax.plot(X, model.predict(X), ".", color="C1", markersize=3, label="mean")
    ax.set(title=name, yticks=range(0, 361, 90))
    ax.legend(frameon=False, loc="center left", markerscale=3)
plt.show()
