"""
A synthetic table
=================

Loans with a text column, amounts that heap on round numbers, and a price that is never
below the amount. :class:`~skcde.DensityChain` keeps all three in its synthetic rows.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skcde import DensityChain

rng = np.random.default_rng(0)
job = rng.choice(["employed", "student"], 1000, p=[0.7, 0.3])
amount = rng.gamma(9, np.where(job == "student", 50, 130))
amount = np.where(rng.random(1000) < 0.7, amount.round(-2), amount.round())
deposit = (rng.random(1000) < 0.8) * rng.gamma(3, amount / 8).round()
loans = pd.DataFrame({"job": job, "amount": amount, "price": amount + deposit})

chain = DensityChain(infer_types=True, random_state=0).fit(loans)
synthetic = chain.sample(1000, random_state=0, as_frame=True)

_, axes = plt.subplots(
    1, 2, figsize=(10, 4), sharex=True, sharey=True, layout="constrained"
)
for ax, title, table in zip(
    axes, ["Real", "Synthetic"], [loans, synthetic], strict=True
):
    for name, rows in table.groupby("job"):
        ax.scatter(rows["amount"], rows["price"], s=6, alpha=0.6, label=name)
    ax.set(title=title, xlabel="amount")
axes[0].set_ylabel("price")
axes[0].legend()
plt.show()
