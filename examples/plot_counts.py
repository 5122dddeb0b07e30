"""
Counts
======

Visits to a clinic rise with age, and vary more than a Poisson distribution allows.
With ``resolution=1`` the model gives each count its probability.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skcde import ResidualKCEF
from skcde.plot import DistributionDisplay, PITDisplay

rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.uniform(20, 90, 3000)})
visits = pd.Series(rng.poisson(rng.gamma(4, np.exp(X["age"] / 30) / 5)), name="visits")
model = ResidualKCEF(support=(0, np.inf), resolution=1, random_state=0)
model.fit(X[:2000], visits[:2000])

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
ages = pd.DataFrame({"age": [25, 50, 75]})
labels = [f"age {age}" for age in ages["age"]]
DistributionDisplay.from_estimator(model, ages, labels=labels, ax=left)
left.set_xlabel("visits")
PITDisplay.from_estimator(model, X[2000:], visits[2000:], ax=right)
plt.show()
