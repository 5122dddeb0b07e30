"""An average of Gaussian mixture regressions, one for each fold."""

from dataclasses import dataclass

import numpy as np

from .._data import winsorized
from .._learners import MixtureRegression, Mixtures, fit_mixture_regression
from .._persistence import saved
from .._runtime import parallel_map
from ._member import Features, Fit, Prediction, Sample
from ._networks import has_networks

_MAX_COLUMNS, _MAX_ROWS, _MAX_COMPONENTS = 10, 20_000, 48


@saved("MixtureRegressionMember")
@dataclass(frozen=True)
class MixtureRegressions:
    regressions: list[MixtureRegression]
    columns: np.ndarray

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        U = features.U[:, self.columns]
        logs, *others = np.dstack([each(U) for each in self.regressions])
        return Prediction(
            mixtures=Mixtures(logs - np.log(len(self.regressions)), *others)
        )


def fit_mixture_regressions(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    # A derived column would bend the rows' shape, and cost components.
    columns = np.setdiff1d(np.arange(sample.features.U.shape[1]), sample.derived)
    U, rows, n = sample.features.U[:, columns], sample.rows, sample.first.stop
    if not has_networks(sample) or U.shape[1] > _MAX_COLUMNS or not rows.are_closed:
        return None
    folds, y = sample.folds(5), winsorized(rows.y)

    def fit(index: int) -> MixtureRegression:
        train = np.sort(folds[index][0])[:_MAX_ROWS]
        k = int(np.clip(0.6 * np.sqrt(len(train)), 1, _MAX_COMPONENTS))
        rng = np.random.default_rng([sample.seed, index])
        return fit_mixture_regression(U[train], y[train], rows.weights[train], k, rng)

    regressions = parallel_map(fit, range(len(folds)))
    table = np.full((3, n, max(len(each.rows) for each in regressions)), np.nan)
    for regression, (_, test) in zip(regressions, folds, strict=True):
        test, k = test[test < n], len(regression.rows)
        table[:, test] = np.array([-700.0, 0, 0])[:, None, None]
        table[:, test, :k] = regression(U[test])
    held_out = Prediction(mixtures=Mixtures(*table))
    return Fit(MixtureRegressions(regressions, columns), held_out, follows_splits=True)
