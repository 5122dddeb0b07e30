"""
A new task from twenty rows
===========================

Every task here is a small data set: x is a noisy cosine of y, with its own frequency
and phase, so p(y | x) has several modes. :class:`~skcde.MetaCDE` learns that from many
tasks, and then needs few rows of a new one. An estimator that sees only those rows has
to blur. The titles give the mean log density of the other rows; higher is better.
"""

import matplotlib.pyplot as plt
import numpy as np

from skcde import KCEF, MetaCDE
from skcde.datasets import make_cosine_tasks
from skcde.plot import ConditionalDensityDisplay

X, y, _ = make_cosine_tasks(301, 130, random_state=0)  # X holds the task, and x.
is_new = X[:, 0] == 300
meta = MetaCDE(task_column=0, support=(0, 1), max_iter=1200, random_state=0)
meta.fit(X[~is_new], y[~is_new])

X_context, X_test = np.split(X[is_new, 1:], [20])
y_context, y_test = np.split(y[is_new], [20])
models = {
    "MetaCDE": meta.adapt(X_context, y_context),
    "KCEF": KCEF(support=(0, 1), random_state=0).fit(X_context, y_context),
}
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    ConditionalDensityDisplay.from_estimator(
        model, X_test, y_test, ax=ax, colorbar=False, vmax=8
    )
    context = ax.plot(X_context, y_context, "o", color="C1", label="the 20 rows given")
    ax.set(title=f"{name}: {model.score(X_test, y_test):.2f} nats", xlabel="x")
figure.legend(handles=context, loc="outside lower center", frameon=False)
plt.show()
