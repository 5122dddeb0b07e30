"""A user's own classes, which saved models name. Neither they nor this module move.

They stand in for scikit-learn's estimators, whose pickles depend on its version.
"""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin

from skcde.base import DensityEstimator


class Line(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0]
        return self

    def predict(self, X):
        return np.c_[np.ones(len(X)), np.nan_to_num(X)] @ self.coef_


class Logarithm(TransformerMixin, BaseEstimator):
    def fit(self, y):
        return self

    def transform(self, y):
        return np.log(y)

    def inverse_transform(self, t):
        return np.exp(t)


class OwnDensity(DensityEstimator):
    def __init__(self, width=1.0):
        self.width = width

    def _fit(self, data):
        raise NotImplementedError
