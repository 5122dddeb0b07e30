"""The metrics as scikit-learn scorers."""

from collections.abc import Callable
from typing import Any, Self

import sklearn.metrics
from sklearn.utils.metadata_routing import MetadataRequest

from .._persistence import saved
from .._wrappers import fitted_steps, log_density, predict_distribution, unwrap
from ..base import mean_score
from ._calibration import interval_coverage, interval_width
from ._energy import energy_score
from ._losses import cde_loss, crps, score_matching_loss


def _log_likelihood(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    last = fitted_steps(model, into_regions=True)[-1]
    if hasattr(last, "adapt"):
        # Only a meta-learner's `score` takes new tasks, which no region has calibrated.
        inputs = unwrap(model, X, into_regions=True)[1]
        if last is fitted_steps(model)[-1] or last._has_new_tasks(inputs):
            return last.score(inputs, y, sample_weight)
    return mean_score(log_density(model, X, y), sample_weight)


def _negated(loss: Callable[..., float]) -> Callable[..., float]:
    return lambda model, X, y, **weights: (
        -loss(y, predict_distribution(model, X), **weights)
    )


_SCORES: dict[str, Callable[..., float]] = {
    "log_likelihood": _log_likelihood,
    "neg_crps": _negated(crps),
    "neg_energy_score": _negated(energy_score),
    "neg_cde_loss": _negated(cde_loss),
    "neg_score_matching_loss": lambda *data, **w: -score_matching_loss(*data, **w),
    "neg_coverage_error": _negated(
        lambda y, dist, **w: abs(interval_coverage(y, dist, **w) - 0.9)
    ),
    "neg_interval_width": _negated(lambda y, dist, **w: interval_width(dist, **w)),
}


@saved("Scorer")
class Scorer:
    """A metric by its name. Under metadata routing it asks for `sample_weight`."""

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self._weights_request: bool | str | None = True

    def __repr__(self) -> str:
        return f"get_scorer({self.__name__!r})"

    def __call__(
        self, model: Any, X: Any, y: Any = None, sample_weight: Any = None
    ) -> float:
        return _SCORES[self.__name__](model, X, y, sample_weight=sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether, or under which name, routed weights reach this scorer."""
        self._weights_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weights_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Tell a search with several scorers, and routing off, to pass weights."""
        return True


def get_scorer(scoring: str | Callable[..., float]) -> Callable[..., float]:
    """Return a scorer to pass as ``scoring=``. Higher is always better.

    Scorers reach the estimator through pipelines and searches.

    Parameters
    ----------
    scoring : str or callable
        One of scikit-learn's names, a scorer (which is returned as it is), or:

        - ``"log_likelihood"``. Unlike ``Pipeline.score``, it includes the Jacobian of
          a scaler before an unconditional estimator.
        - ``"neg_crps"``, ``"neg_energy_score"``, ``"neg_cde_loss"`` and
          ``"neg_score_matching_loss"``.
        - ``"neg_coverage_error"``: minus the distance between 0.9 and the coverage of
          the central 90% intervals.
        - ``"neg_interval_width"``: minus the mean width of those intervals.

    Returns
    -------
    callable
        ``scorer(model, X, y=None, sample_weight=None)``.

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
    if scoring in _SCORES:
        return Scorer(scoring)
    if scoring in sklearn.metrics.get_scorer_names():
        return sklearn.metrics.get_scorer(scoring)
    raise ValueError(
        f"Unknown scoring {scoring!r}. Use one of {list(_SCORES)}, one of "
        "sklearn.metrics.get_scorer_names(), or a callable."
    )
