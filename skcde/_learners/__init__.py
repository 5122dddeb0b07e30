"""Regressions and classifiers on plain arrays, from which estimators are built."""

from ._forest import Forest, fit_forest, relevant_columns
from ._nystrom_features import Features, learned_metric

__all__ = ["Features", "Forest", "fit_forest", "learned_metric", "relevant_columns"]
