"""Regressions and classifiers on plain arrays, from which estimators are built."""

from ._classifier import KernelClassifier, class_shares, fit_kernel_classifier
from ._forest import Forest, column_importances, fit_forest
from ._gaussian_process import ProcessEnsemble, fit_processes, leave_one_out_errors
from ._mixture_regression import MixtureRegression, fit_mixture_regression
from ._network import MixtureHead, Mixtures, NetworkEnsemble, fit_networks
from ._nystrom_features import (
    Budget,
    KernelRidge,
    KernelRidgeFit,
    Metric,
    Noise,
    NystromFeatures,
    fit_kernel_ridge,
    intraclass_correlation,
    learned_metric,
)
from ._rank_basis import RankBasis
from ._ridge import (
    WILD,
    LinearRidge,
    fit_linear_ridge,
    fit_ridge,
    inverse_root,
    principal_axes,
)
