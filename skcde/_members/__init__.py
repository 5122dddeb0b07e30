"""The members of a stack. Each is fitted to a `Sample` and predicts it out of fold.

A preset is a list of stages. The members of one stage run side by side, and may read
those of the stages before.
"""

from ._cells import fit_cells
from ._classifier import Classifier, fit_classifier, fit_step_classifier
from ._errors import TREE_HANDICAP, log_sizes, sparing_weights
from ._forests import TreeInputs, fit_quantile_forest, fit_residual_forest
from ._gaussian_mixtures import fit_mixture_regressions
from ._intervals import (
    completed,
    expected_values,
    few_steps,
    imputed,
    normal_scale,
    working_response,
)
from ._kernel_ridge import fit_smoother, smoother_of
from ._kernels import runs_of
from ._marginal import fit_marginal, fit_uniform
from ._member import Features, Fit, Member, Prediction, Sample, densities_of
from ._networks import fit_mixture_networks, networks_of
from ._pilot import fit_pilot, fit_regressor
from ._process import MIN_ROWS, SOME_ROWS, fit_process
from ._ridge import fit_line, fit_ridge
from ._sparse_line import fit_sparse_line

Stages = list[dict[str, Member]]

_PLAIN: dict[str, Member] = {
    "marginal": fit_marginal,
    "uniform": fit_uniform,
    "cells": fit_cells,
    "ridge": fit_ridge,
}
_COSTLY: dict[str, Member] = {
    "gaussian_process": fit_process,
    "networks": fit_mixture_networks,
    "classifier": fit_step_classifier,
}
_JOINT: dict[str, Member] = {
    "gaussian_mixture": fit_mixture_regressions,
    "sparse_line": fit_sparse_line,
}
_TREES: Stages = [
    {"forest": fit_quantile_forest},
    {"residual_forest": fit_residual_forest},
]
_LOCATION: Stages = [{"kernel_ridge": fit_smoother}, {"pilot": fit_pilot}, *_TREES]

#: The members whose densities jump from one x to the next.
ABRUPT = ["cells", "forest"]
#: Those that are slow to ask, and that the location does not need.
SLOW = ["classifier", "gaussian_mixture"]
QUICK: Stages = [_PLAIN, *_LOCATION]
THOROUGH: Stages = [_COSTLY | _PLAIN, *_LOCATION]
FEW_ROWS: Stages = [THOROUGH[0] | {"sparse_line": fit_sparse_line}, *_LOCATION]
AROUND_A_REGRESSOR: Stages = [_PLAIN | {"pilot": fit_regressor}, *_TREES]
SEVERAL_COLUMNS: Stages = [THOROUGH[0] | _JOINT, *_LOCATION]
