"""
Where score matching fails, and the cure
========================================

Score matching compares slopes of the log density at the data. A model may put a second
mode where p(y | x) has no data, and no slope there is ever checked. So with
p(y | x = -1) and p(y | x = 1) far apart, the marginal p(y), which ignores x, has as
low a loss as the truth (Arbel and Gretton 2018).

:class:`~skcde.ResidualKCEF` fits a kernel exponential family by likelihood instead,
which charges for every bit of misplaced mass.
"""

import matplotlib.pyplot as plt
import numpy as np

from skcde import KCEF, ResidualKCEF
from skcde.metrics import score_matching_loss
from skcde.plot import DistributionDisplay

rng = np.random.default_rng(0)
X = rng.choice([-1.0, 1.0], (2300, 1))
y = 6 * X[:, 0] + rng.normal(size=2300)
train, test = slice(300), slice(300, None)

models = {
    "KCEF, blind to x": KCEF(bandwidth_x=1e3, bandwidth_y=0.5, random_state=0),
    "ResidualKCEF": ResidualKCEF(random_state=0),
}
_, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharex=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    model.fit(X[train], y[train])
    labels = ["x = -1", "x = 1"]
    DistributionDisplay.from_estimator(model, [[-1], [1]], labels=labels, ax=ax)
    loss = score_matching_loss(model, X[test], y[test])
    likelihood = model.score(X[test], y[test])
    ax.set_title(f"{name}\nscore-matching loss {loss:.2f}, likelihood {likelihood:.2f}")
plt.show()

# %%
# The true density has a loss of -0.5 and a log-likelihood of -1.42. Both models come
# near that loss, but the first wastes half its mass, which costs log 2 = 0.69 nats.
# This is why skcde tunes and compares by held-out likelihood: left at "auto",
# ``bandwidth_x`` is narrow enough to tell the two values of x apart.

tuned = KCEF(random_state=0).fit(X[train], y[train])
print(f"Tuned KCEF: likelihood {tuned.score(X[test], y[test]):.2f}")
