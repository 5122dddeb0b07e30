"""
A count with its amount
=======================

A policy has a number of claims and their total cost, which is zero just when there is
no claim. ``AutoCDE`` finds that the first is a count and that the second has exact
zeros, and keeps the link between them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skcde import AutoCDE
from skcde.plot import CornerDisplay

rng = np.random.default_rng(0)
X = pd.DataFrame({"vehicles": rng.uniform(1, 10, 800)})
count = rng.poisson(0.25 * X["vehicles"])
claims = pd.DataFrame({"count": count, "amount": rng.gamma(4 * count, 400)})
model = AutoCDE(support=(0, np.inf), random_state=0).fit(X, claims)

CornerDisplay.from_estimator(model, pd.DataFrame({"vehicles": [6.0]}))
plt.show()
