"""
Censored times
==============

Half of these pumps were still running when they were last seen. Taking those times as
failures would shorten every life; :func:`skcde.censored` says they are lower bounds.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import weibull_min

import skcde

rng = np.random.default_rng(0)
typical_years = {"light": 9.0, "heavy": 4.0}
X = pd.DataFrame({"duty": rng.choice(list(typical_years), 1500)})
life = rng.weibull(2, 1500) * X["duty"].map(typical_years).to_numpy()
last_seen = rng.uniform(0, 12, 1500)
years = np.minimum(life, last_seen)
y = skcde.censored(years, np.where(life < last_seen, years, np.inf))
model = skcde.ResidualKCEF(support=(0, np.inf), random_state=0).fit(X, y)

_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
grid = np.linspace(0, 20, 200)
for duty, scale in typical_years.items():
    dist = model.predict_distribution(pd.DataFrame({"duty": [duty]}))
    ax.plot(grid, dist.sf(grid), label=f"{duty} duty")
    [truth] = ax.plot(grid, weibull_min.sf(grid, 2, scale=scale), "k:", lw=1)
truth.set_label("true curves")
ax.axvspan(12, 20, color="0.93", label="never observed")
ax.set(xlabel="years", ylabel="share still running", xlim=(0, 20), ylim=(0, 1.02))
ax.legend(frameon=False)
plt.show()
