"""Regressions and classifiers on plain arrays, from which estimators are built."""

from ._classifier import KernelClassifier, fit_classifier, softmax_weights
from ._forest import Forest, fit_forest, relevant_columns
from ._kernel_ridge import Budget, KernelRidge, fit_kernel_ridge
from ._nystrom_features import NystromFeatures, learned_metric

__all__ = [
    "Budget",
    "Forest",
    "KernelClassifier",
    "KernelRidge",
    "NystromFeatures",
    "fit_classifier",
    "fit_forest",
    "fit_kernel_ridge",
    "learned_metric",
    "relevant_columns",
    "softmax_weights",
]
