"""
When the mean misleads
======================

Strong wines in scikit-learn's data are rich in flavanoids or poor in them, and seldom
in between, which is where a regressor would put them. A conditional density shows the
fork, and its highest-density region splits in two.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_wine

from skcde import KCEF
from skcde.plot import ConditionalDensityDisplay, DistributionDisplay

wines = load_wine(as_frame=True).data
X, y = wines[["alcohol"]], wines["flavanoids"]
model = KCEF(random_state=0).fit(X, y)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
ConditionalDensityDisplay.from_estimator(model, X, y, ax=left, colorbar=False)
ordered = X.sort_values("alcohol")
left.plot(ordered, model.predict(ordered), color="C1", label="mean")
left.legend(frameon=False, loc="upper right")
left.set_title("p(flavanoids | alcohol)")

chosen = pd.DataFrame({"alcohol": [11.6, 12.7, 13.7]})
labels = [f"{alcohol}%" for alcohol in chosen["alcohol"]]
DistributionDisplay.from_estimator(model, chosen, labels=labels, ax=right)
right.set(title="Three wines", xlabel="flavanoids", ylabel="alcohol")
plt.show()
