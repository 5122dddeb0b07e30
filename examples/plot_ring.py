"""
A density and its score field
=============================

:class:`~skcde.NystromKEF` fits the gradient of the log density directly, so the fit
needs no normalising constant. That gradient is called the score, and is not what the
``score`` method returns. Here it points to the nearest ring.
"""

import matplotlib.pyplot as plt
import numpy as np

from skcde import NystromKEF
from skcde.datasets import make_ring
from skcde.plot import ContourDisplay

X, truth = make_ring(500, random_state=0)
model = NystromKEF(random_state=0).fit(X)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
ContourDisplay.from_estimator(model, X, ax=left, arrows=False)
ContourDisplay.from_estimator(model, X, ax=right).scatter_.remove()
left.set(title="Density and data", aspect="equal")
right.set(title="Score field", aspect="equal")
plt.show()

new, _ = make_ring(2000, random_state=1)
print(f"log-likelihood {model.score(new):.2f}", end=" ")
print(f"(the true density has {np.mean(truth.log_density(new)):.2f})")
