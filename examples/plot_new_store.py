"""
A new store, through a pipeline
===============================

Sixty simulated stores differ in their level of sales and in how much the price matters.
:func:`skcde.adapt` takes the first days of a new store in the table's own columns. With
no rows it gives the density of all stores pooled, and each row narrows it. The titles
give the mean log density of the later days; higher is better.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skcde

rng = np.random.default_rng(0)
store = np.repeat(np.arange(61), 60)
price = rng.uniform(2, 8, len(store))
day = rng.choice(["weekday", "weekend"], len(store), p=[5 / 7, 2 / 7])
level, elasticity = rng.normal([5, -1], [0.6, 0.4], (61, 2))[store].T
typical = level + elasticity * np.log(price / 4) + 0.3 * (day == "weekend")
sales = rng.lognormal(typical, 0.2)
table = pd.DataFrame({"store": [f"no. {i}" for i in store], "price": price, "day": day})

log_price = make_column_transformer(
    (FunctionTransformer(np.log, feature_names_out="one-to-one"), ["price"]),
    remainder="passthrough",
    verbose_feature_names_out=False,
).set_output(transform="pandas")
meta = skcde.MetaCDE("store", support=(0, np.inf), max_iter=300, random_state=0)
is_new = store == 60
model = make_pipeline(log_price, meta).fit(table[~is_new], sales[~is_new])

rows, y = table[is_new], sales[is_new]
weekdays = pd.DataFrame({"price": np.linspace(2, 8, 40), "day": "weekday"})
figure, axes = plt.subplots(1, 3, figsize=(9, 3.2), sharey=True, layout="constrained")
for ax, n in zip(axes, [0, 3, 20], strict=True):
    adapted = skcde.adapt(model, rows[:n], y[:n])
    low, high = adapted.predict_distribution(weekdays).interval(0.9).T
    ax.fill_between(weekdays["price"], low, high, alpha=0.3, label="90% on a weekday")
    ax.plot(rows["price"][20:], y[20:], ".", color="0.5", label="later days")
    ax.plot(rows["price"][:n], y[:n], "o", color="C1", label="the days given")
    score = adapted.score(rows[20:], y[20:])
    ax.set(title=f"{n} days: {score:.2f} nats", xlabel="price", yscale="log")
axes[0].set_ylabel("sales")
axes[-1].legend(frameon=False)
plt.show()
