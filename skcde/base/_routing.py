"""Hand weights and groups to a user's estimator by scikit-learn's metadata routing.

Whoever gives them to one of our wrappers means them for all that is inside. So a
request that the user has left unset counts as True, and one that is False stands.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from inspect import signature
from typing import Any

from sklearn import config_context, get_config
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from .._data import uses_groups
from .._persistence import saved
from ._life_cycle import Estimator


@saved("WeightedScorer")
class _WeightedScorer:
    """A plain function that takes weights, which cannot ask for them by itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *data: Any, **metadata: Any) -> Any:
        return self.function(*data, **metadata)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self.function))
        request.score.add_request(param="sample_weight", alias=True)
        return request


def _routing(part: Any) -> Any:
    """Return its requests or its router, or None if a part of it has no routing."""
    try:
        with config_context(enable_metadata_routing=True):
            return get_routing_for_object(part)
    except NotImplementedError:
        return None


def _requests(part: Any, method: str) -> dict[str, Any]:
    """Return a consumer's own requests, and not those of a router's parts."""
    routing = _routing(part)
    if routing is not None and not isinstance(routing, MetadataRequest):
        routing = dict(routing).get("$self_request", [None, None])[1]
    return getattr(routing, method).requests if routing else {}


def _request(part: Any, method: str, names: list[str]) -> None:
    requests = _requests(part, method)
    if unset := [name for name in names if requests.get(name, False) is None]:
        getattr(part, f"set_{method}_request")(**dict.fromkeys(unset, True))
        # A request points back at its owner, and skops cannot save such a cycle.
        if request := getattr(part, "_metadata_request", None):
            for each in request, *vars(request).values():
                if hasattr(each, "owner"):
                    each.owner = type(part).__name__


def _weighted(scoring: Any) -> Any:
    """Return a parameter `scoring` whose scorers ask for weights if they take any."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted(each) for name, each in scoring.items()}
    scorer = get_scorer(scoring)
    if hasattr(scorer, "get_metadata_routing"):
        scorer = deepcopy(scorer)
        _request(scorer, "score", ["sample_weight"])
    elif "sample_weight" in signature(scorer).parameters:
        scorer = _WeightedScorer(scorer)
    return scorer


def _estimators(value: Any) -> Iterator[Any]:
    """Yield all that a fit of `value` may fit, those in a search's grid among them."""
    if isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _estimators(each)
    elif hasattr(value, "get_params") and not isinstance(value, type | FrozenEstimator):
        yield value
        if not isinstance(value, Estimator):  # Ours hand them on by themselves.
            yield from _estimators(value.get_params(deep=False))


def request_metadata(estimator: Any, names: list[str]) -> None:
    """Let every part of a clone ask for the metadata of these `names`."""
    with config_context(enable_metadata_routing=True):
        for part in _estimators(estimator) if names else ():
            _request(part, "fit", names)
            _request(part, "score", names)
            is_search = hasattr(part, "refit") or hasattr(part, "cv")
            if (
                "sample_weight" in names
                and is_search
                and getattr(part, "scoring", None)
            ):
                part.scoring = _weighted(part.scoring)


def takes(estimator: Any, name: str) -> bool:
    routing = _routing(estimator)
    return routing is not None and bool(routing.consumes("fit", [name]))


def declines(estimator: Any, name: str) -> bool:
    return _requests(estimator, "fit").get(name) is False


def fit_routed(estimator: Any, X: Any, y: Any, metadata: dict[str, Any]) -> Any:
    """Fit it with whichever of the `metadata` it takes."""
    if metadata.get("groups") is not None and _routing(estimator) is None:
        last, key = estimator, "groups"  # Without routing, a splitter still needs them.
        while isinstance(last, Pipeline):
            name, last = last.steps[-1]
            key = key.removesuffix("groups") + f"{name}__groups"
        if hasattr(last, "refit") and uses_groups(check_cv(last.cv)):
            with config_context(enable_metadata_routing=False):
                return estimator.fit(X, y, **{key: metadata["groups"]})
    taken = {
        name: value
        for name, value in metadata.items()
        if value is not None and takes(estimator, name)
    }
    is_routed = bool(taken) or get_config()["enable_metadata_routing"]
    with config_context(enable_metadata_routing=is_routed):
        return estimator.fit(X, y, **taken)
