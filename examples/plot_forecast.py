"""
A forecast from raw dates
=========================

Two shops' daily sales, as a table with a name and a date. Nothing is declared: the
model finds the weekly cycle, extends the trend and widens its intervals as it goes.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skcde import ResidualKCEF

rng = np.random.default_rng(0)
days = pd.date_range("2025-01-01", periods=420)
X = pd.DataFrame(
    {"shop": np.repeat(["mall", "road"], len(days)), "day": [*days, *days]}
)
level = 100 + np.cumsum(rng.normal(0.15, 0.5, len(days)))
weekend = np.where(X["shop"] == "mall", 60, -30) * (X["day"].dt.day_of_week >= 5)
sales = np.tile(level, 2) + weekend + rng.normal(0, 4, len(X))

past = X["day"] < "2026-01-01"
model = ResidualKCEF(random_state=0).fit(X[past], sales[past])

_, axes = plt.subplots(2, figsize=(10, 5), sharex=True, layout="constrained")
for ax, (shop, rows) in zip(
    axes, X[X["day"] >= "2025-11-01"].groupby("shop"), strict=True
):
    ahead = rows[~past[rows.index]]
    low, median, high = model.predict_distribution(ahead).quantile([0.05, 0.5, 0.95]).T
    ax.fill_between(ahead["day"], low, high, alpha=0.3, label="90% interval")
    ax.plot(ahead["day"], median, label="median")
    ax.plot(rows["day"], sales[rows.index], "k.", label="sales")
    ax.set_ylabel(shop)
axes[0].legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
plt.show()
