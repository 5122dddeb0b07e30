"""
Comparing models on the same folds
==================================

:func:`skcde.compare` scores estimators, pipelines and searches on the same folds, and
tests each against the best. The target is the progression of diabetes after a year.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skcde

X, y = load_diabetes(return_X_y=True)
reduced = make_pipeline(PCA(), skcde.EpsilonKDE())
models = {
    "EpsilonKDE": skcde.EpsilonKDE(),
    "PCA + EpsilonKDE": GridSearchCV(reduced, {"pca__n_components": [2, 4]}, cv=2),
    "mixture network": skcde.MixtureDensityNetwork(random_state=0),
    "ignores X": skcde.EpsilonKDE(epsilon=100),
}
result = skcde.compare(models, X, y, verbose=False)
print(result)

# %%
# Grey ticks are single folds. With 442 rows, the three real models cannot be told
# apart, as their p-values say, but the features are clearly worth having.

result.plot(ax=plt.subplots(figsize=(7, 2.8), layout="constrained")[1])
plt.show()
