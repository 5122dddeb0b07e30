"""
Exact zeros
===========

Many days have no rain at all, and the others have a long tail. With ``atoms=[0]`` a dry
day has a probability of its own, which here falls as the air gets damper.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skcde import ResidualKCEF
from skcde.plot import ConditionalDensityDisplay, DistributionDisplay

rng = np.random.default_rng(0)
humidity = rng.uniform(30, 100, 1500)
is_wet = rng.random(1500) < (humidity - 25) / 80
rain = pd.Series(is_wet * rng.gamma(4, humidity / 40), name="rain (mm)")
X = pd.DataFrame({"humidity (%)": humidity})
model = ResidualKCEF(support=(0, np.inf), atoms=[0], random_state=0).fit(X, rain)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
ConditionalDensityDisplay.from_estimator(model, X, rain, ax=left)
days = pd.DataFrame({"humidity (%)": [40, 65, 90]})
DistributionDisplay.from_estimator(model, days, labels=["40%", "65%", "90%"], ax=right)
right.set_xlabel(rain.name)
plt.show()
