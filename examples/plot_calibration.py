"""
Spot an overconfident model, and repair its regions
===================================================

A model was fitted when measurements were twice as precise as they are now. On today's
rows the histogram of its PIT values (the cdf at each observed y) is U-shaped, and its
regions hold less than they claim.
:class:`~skcde.ConformalRegion` repairs the regions from 300 recent rows, with no refit.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator

from skcde import ConformalRegion, MixtureDensityNetwork
from skcde.plot import CoverageDisplay, PITDisplay

training = make_friedman1(1500, n_features=5, noise=1, random_state=0)
then = make_friedman1(300, n_features=5, noise=1, random_state=1)
recent = make_friedman1(300, n_features=5, noise=2, random_state=2)
today = make_friedman1(300, n_features=5, noise=2, random_state=3)
model = MixtureDensityNetwork(random_state=0).fit(*training)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
for name, rows in {"then": then, "today": today}.items():
    PITDisplay.from_estimator(model, *rows, name=name, ax=left)
    CoverageDisplay.from_estimator(model, *rows, name=name, ax=right)

conformal = ConformalRegion(FrozenEstimator(model)).fit(*recent)
CoverageDisplay.from_estimator(conformal, *today, name="today, conformal", ax=right)
plt.show()
