"""Extremely randomised trees: of y, as a quantile forest, and of the pilot's errors."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from .._data import LEAST_ERROR, differences, winsorized
from .._learners import Forest, KernelRidge, Mixtures, column_importances, fit_forest
from .._persistence import saved
from ._intervals import working_response
from ._kernels import OVERLAP, likeliest
from ._member import Features, Fit, Prediction, Sample, as_mixtures

_N_PAIRS, _N_DIRECTIONS, _N_RUNS = 72, 4, 10
# Leaving a row out moves the pilot a little away from it. Beside very narrow modes that
# shift would give the row's mode away, so trees are blurred by this many median errors.
_BLUR = 0.1


@saved("TreeInputs")
@dataclass(frozen=True)
class TreeInputs:
    """The relevant `columns`, and `directions` in them along which y varies most."""

    columns: np.ndarray
    directions: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        X = X[:, self.columns]
        return np.hstack([X, X @ self.directions])


def _tree_inputs(X: np.ndarray, columns: np.ndarray, kernel: Fit | None) -> TreeInputs:
    smoother = kernel and kernel.model.regression
    if not isinstance(smoother, KernelRidge) or smoother.features.A.ndim == 1:
        return TreeInputs(columns, np.empty((len(columns), 0)))
    A = smoother.features.A[columns]
    axes = np.linalg.svd(X[:, columns] @ A, full_matrices=False)[2]
    return TreeInputs(columns, A @ axes[:_N_DIRECTIONS].T)


def _smoothed(draws: np.ndarray, share: float, floor: float) -> Mixtures:
    """Return a Gaussian for each run of a row's sorted `draws`.

    It is widened by a `share` of their deviation, and by a `floor`.
    """
    m, k = draws.shape[1], min(_N_RUNS, draws.shape[1])
    sizes, draws = m // k + (np.arange(k) < m % k), np.sort(draws)
    averaging = np.eye(k).repeat(sizes, 0) / sizes
    means = draws @ averaging
    variances = OVERLAP * np.square(draws - means.repeat(sizes, 1)) @ averaging
    variances += share**2 * draws.var(1, keepdims=True) + floor**2
    logs = np.log(sizes)
    return as_mixtures(len(draws), logs, means, np.log(variances) / 2)


@saved("ForestMember")
@dataclass(frozen=True)
class Trees:
    """Trees of y, with the `smoothing` of their density, or of the pilot's errors."""

    inputs: TreeInputs
    forest: Forest
    smoothing: tuple[float, float] | None = None
    importances: np.ndarray | None = None  # Of the columns, in the units of y.

    def prediction(self, draws: np.ndarray) -> Prediction:
        mixtures = _smoothed(draws, *self.smoothing) if self.smoothing else None
        return Prediction(draws.mean(1, keepdims=True), draws=draws, mixtures=mixtures)

    def __call__(
        self, features: Features, earlier: dict[str, Prediction]
    ) -> Prediction:
        draws = self.forest.predict_per_tree(self.inputs(features.U))
        if not self.smoothing:
            draws += earlier["pilot"].locations
        return self.prediction(draws)


def _targets(sample: Sample, pilot: Fit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pilot's location, and the values and weights that trees are to fit."""
    location = pilot.held_out.location
    return location, *working_response(sample.rows, location)


def _grown(
    sample: Sample,
    inputs: TreeInputs,
    y: np.ndarray,
    weights: np.ndarray,
    **options: float,
) -> tuple[Forest, np.ndarray]:
    return fit_forest(
        inputs(sample.features.U),
        y,
        weights,
        sample.rows.groups,
        sample.rng(),
        n_pairs=min(_N_PAIRS // (1 + sample.is_light), len(y)),
        n_out_of_fold=sample.first.stop,
        **options,  # type: ignore[arg-type]
    )


def fit_quantile_forest(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    if "ridge" not in earlier:
        return None
    (_, y, weights), U = _targets(sample, earlier["pilot"]), sample.features.U
    y, rows = winsorized(y), sample.rows[sample.first]
    importances = column_importances(U, y, weights, sample.rows.groups, sample.rng())
    columns = np.flatnonzero(importances)
    inputs = _tree_inputs(U[sample.first], columns, earlier.get("kernel_ridge"))
    forest, draws = _grown(sample, inputs, y, weights)
    error = np.median(np.abs(y[sample.first] - draws.mean(1))) + 100 * LEAST_ERROR
    smoothing = likeliest(
        product((0.1, 0.4), (0.1 * error, 0.4 * error, error)),
        lambda option, some: _smoothed(draws[some], *option),
        rows,
        sample.support,
    )
    model = Trees(inputs, forest, smoothing, importances)
    return Fit(model, model.prediction(draws))


def fit_residual_forest(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    if "forest" not in earlier:
        return None
    location, y, weights = _targets(sample, earlier["pilot"])
    errors = winsorized(differences(y, location, sample.support))
    inputs, blur = earlier["forest"].model.inputs, _BLUR * np.median(np.abs(errors))
    forest, draws = _grown(sample, inputs, errors, weights, column_share=0.5, blur=blur)
    model = Trees(inputs, forest)
    return Fit(model, model.prediction(draws + location[sample.first, None]))
