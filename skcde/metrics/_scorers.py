"""The metrics as scikit-learn scorers."""

from collections.abc import Callable
from typing import Any

import sklearn.metrics

from .._wrappers import log_density, predict_distribution, unwrap
from ..base import mean_score
from ._calibration import interval_coverage, interval_width
from ._losses import cde_loss, crps
from ._score_matching import score_matching_loss


def log_likelihood(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> float:
    estimator, inputs, _ = unwrap(model, X)
    if hasattr(estimator, "adapt"):  # Only its `score` can take a new task's rows.
        return estimator.score(inputs, y, sample_weight)
    return mean_score(log_density(model, X, y), sample_weight)


def neg_crps(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    return -crps(y, predict_distribution(model, X), sample_weight=sample_weight)


def neg_cde_loss(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    return -cde_loss(y, predict_distribution(model, X), sample_weight=sample_weight)


def neg_score_matching_loss(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> float:
    return -score_matching_loss(model, X, y, sample_weight=sample_weight)


def neg_coverage_error(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> float:
    distribution = predict_distribution(model, X)
    return -abs(interval_coverage(y, distribution, sample_weight=sample_weight) - 0.9)


def neg_interval_width(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> float:
    return -interval_width(predict_distribution(model, X), sample_weight=sample_weight)


_SCORERS = {
    scorer.__name__: scorer
    for scorer in (
        log_likelihood,
        neg_crps,
        neg_cde_loss,
        neg_score_matching_loss,
        neg_coverage_error,
        neg_interval_width,
    )
}


def get_scorer(scoring: str | Callable[..., float]) -> Callable[..., float]:
    """Return a scorer to pass as ``scoring=``. Higher is always better.

    Scorers reach the estimator through pipelines and searches.

    Parameters
    ----------
    scoring : str or callable
        One of scikit-learn's names, a scorer (which is returned as it is), or:

        - ``"log_likelihood"``. Unlike ``Pipeline.score``, it includes the Jacobian of
          a scaler before an unconditional estimator.
        - ``"neg_crps"``, ``"neg_cde_loss"`` and ``"neg_score_matching_loss"``.
        - ``"neg_coverage_error"``: minus the distance between 0.9 and the coverage of
          the central 90% intervals.
        - ``"neg_interval_width"``: minus the mean width of those intervals.

    Returns
    -------
    callable
        ``scorer(model, X, y=None)``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skcde import EpsilonKDE
    >>> from skcde.metrics import get_scorer
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model, grid = EpsilonKDE(epsilon=3), {"bandwidth": [0.3, 3]}
    >>> search = GridSearchCV(model, grid, scoring=get_scorer("neg_crps"), cv=2)
    >>> search.fit(X[:100], y[:100]).best_params_
    {'bandwidth': 0.3}
    """
    if callable(scoring):
        return scoring
    if scoring in _SCORERS:
        return _SCORERS[scoring]
    if scoring in sklearn.metrics.get_scorer_names():
        return sklearn.metrics.get_scorer(scoring)
    raise ValueError(
        f"Unknown scoring {scoring!r}. Use one of {list(_SCORERS)}, one of "
        "sklearn.metrics.get_scorer_names(), or a callable."
    )
