"""Cross-validate several models on the same folds, and test their differences."""

import re
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from .._data import Folds, validated_weights
from .._estimands import CONDITIONAL, JOINT, estimands
from .._runtime import progress
from .._tables import take_rows
from .._wrappers import final_estimator
from ..base import fit_weighted, innermost
from ..distributions import is_censored
from ..metrics import get_scorer
from ._result import Comparison

Scorers = dict[str, Callable[..., float]]

WILCOXON = "Wilcoxon signed-rank test"
PAIRED_T = "paired t-test"
CORRECTED_T = "corrected resampled t-test"

_OF_DENSITIES = "log_likelihood", "neg_cde_loss"


class FitArguments(NamedTuple):
    X: Any
    y: Any
    weights: np.ndarray | None
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "FitArguments":
        return FitArguments(
            *(None if part is None else take_rows(part, rows) for part in self)
        )


class FoldResult(NamedTuple):
    seconds: float
    scores: list[float]
    atoms: tuple[Any, ...]
    model: Any


def _outcome(
    model: Any, train: FitArguments, test: FitArguments, scorers: Scorers
) -> FoldResult:
    seen, new = train.groups, test.groups
    if seen is not None and new is not None and set(seen.flat) & set(new.flat):
        train = train._replace(groups=None)  # Predictions are not for new groups.
    start = time.perf_counter()
    model = fit_weighted(clone(model), *train)
    seconds = time.perf_counter() - start
    data = (test.X,) if test.y is None else (test.X, test.y)
    weights = {} if test.weights is None else {"sample_weight": test.weights}
    with config_context(enable_metadata_routing=False):
        scores = [float(each(model, *data, **weights)) for each in scorers.values()]
    atoms = tuple(
        tuple(np.ravel(each)) for each in getattr(final_estimator(model), "atoms_", ())
    )
    return FoldResult(seconds, scores, atoms, model)


def outcome_or_error(
    model: Any,
    rows: FitArguments,
    fold: tuple[np.ndarray, np.ndarray],
    scorers: Scorers,
    keep_model: bool,
) -> FoldResult | str:
    """Return how the model did, or what went wrong."""
    try:
        outcome = _outcome(model, rows.take(fold[0]), rows.take(fold[1]), scorers)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    if np.isnan(outcome.scores).any():
        return "a score is NaN."
    return outcome if keep_model else outcome._replace(model=None)


def _ranks_agree(differences: np.ndarray) -> bool:
    """Return whether the signed ranks lean the way that the positive mean does."""
    return not np.sign(differences) @ stats.rankdata(np.abs(differences)) < 0


def suitable_test(folds: Folds, differences: list[np.ndarray]) -> str:
    """Return the test for `folds`: they are independent if no two share a row.

    Models are ranked by their means. Where a few splits turn that order round, a test
    of ranks would speak for the other model, so the means themselves are tested.
    """
    rows = np.concatenate([np.union1d(train, test) for train, test in folds])
    if len(np.unique(rows)) < len(rows):
        return CORRECTED_T
    return WILCOXON if all(map(_ranks_agree, differences)) else PAIRED_T


def paired_p_value(differences: np.ndarray, folds: Folds, test: str) -> float:
    """Return the two-sided p-value that the `differences` (splits,) centre on zero.

    Overlapping training sets make scores agree more than independent ones would, so
    the t-test inflates their variance as Nadeau and Bengio (2003) do.
    """
    n = len(differences)
    if n < 2 or not np.isfinite(differences).all():
        return np.nan
    if not differences.any():
        return 1.0
    if test == WILCOXON:
        return float(stats.wilcoxon(differences).pvalue)
    n_train, n_test = np.sum([list(map(len, fold)) for fold in folds], axis=0)
    overlap = n_test / n_train if test == CORRECTED_T else 0.0
    error = np.sqrt((1 / n + overlap) * differences.var(ddof=1))
    if error == 0:
        return 0.0
    return float(2 * stats.t.sf(abs(differences.mean()) / error, n - 1))


def compare(
    models: Mapping[str, Any] | Iterable[Any],
    X: ArrayLike,
    y: ArrayLike | None = None,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    *,
    verbose: bool = True,
    sample_weight: ArrayLike | None = None,
    return_estimator: bool = False,
) -> Comparison:
    """Cross-validate models on the same folds, and test each against the best.

    A model that fails is reported in the result, beside the others' scores. Only
    when all of them fail is an error raised. Likelihoods under different atoms do not
    compare, so such models are ranked by CRPS, or the energy score, with a warning.

    Parameters
    ----------
    models : dict of name to estimator, or list of estimators
        Estimators of p(y | x), or else of p(x), bare or in pipelines and searches; a
        mix of the two kinds is refused. They are cloned, and stay as they are.
    X : array-like of shape (rows, features)
    y : array-like of shape (rows,) or (rows, columns), optional
        Leave it out for estimators of p(x).
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn, a number means consecutive folds, without shuffling. With
        `groups` it means ``GroupKFold``.
    groups : array-like of shape (rows,), optional
        Each row's group or task, for the splitter. Where a fold holds out whole groups,
        the model's `fit` gets them too.
    scoring : str, callable, or a list or dict of them, optional
        Names that :func:`skcde.metrics.get_scorer` knows, or scorers. The first one
        ranks the models and is tested. By default ``"log_likelihood"``, and for y of
        several columns also ``"neg_energy_score"``.
    n_jobs : int, optional
        The number of fits to run at once, on joblib's current backend.
    verbose : bool, default=True
        Whether to show a progress bar on standard error.
    sample_weight : array-like of shape (rows,), optional
        For the fits and the scores.
    return_estimator : bool, default=False
        Whether to keep the fitted models, for out-of-fold predictions.

    Returns
    -------
    Comparison
        Prints as a table, and has ``to_frame()`` and ``plot()``.

    Examples
    --------
    >>> import skcde
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> models = {
    ...     "wide": skcde.EpsilonKDE(epsilon=3, bandwidth=3, min_neighbors=20),
    ...     "narrow": skcde.EpsilonKDE(epsilon=3, bandwidth=0.3, min_neighbors=20),
    ... }
    >>> result = skcde.compare(models, X, y, verbose=False)
    >>> result.best
    'narrow'
    >>> result.p_values["wide"] < 0.01
    True
    """
    named = _named_models(models)
    _check_one_estimand(named)
    X, y, groups = indexable(X, y, groups)
    if scoring is None:
        scoring = _default_scoring(named.values(), y)
    scorers = _named_scorers(scoring)
    folds = _folds(cv, X, y, groups)
    _warn_of_unlike_scores(named.values(), groups)
    weights = None
    if sample_weight is not None:
        weights = validated_weights(sample_weight, np.shape(X)[0])
    rows = FitArguments(X, y, weights, None if groups is None else np.asarray(groups))
    spare = _spare_scorers(named.values(), scorers, y)
    jobs = [
        delayed(outcome_or_error)(model, rows, fold, spare | scorers, return_estimator)
        for model in named.values()
        for fold in folds
    ]
    with _each_warning_once():
        done = list(progress(_run(jobs, n_jobs), "Comparing", verbose, len(jobs)))

    scores, fit_times, fitted, atoms, errors = {}, {}, {}, set(), {}
    for start, name in zip(range(0, len(done), len(folds)), named, strict=True):
        outcomes = done[start : start + len(folds)]
        messages = [outcome for outcome in outcomes if isinstance(outcome, str)]
        if messages:
            errors[name] = f"{len(messages)} of {len(folds)} splits: {messages[0]}"
        else:
            fit_times[name] = np.array([outcome.seconds for outcome in outcomes])
            fitted[name] = [outcome.model for outcome in outcomes]
            columns = np.transpose([outcome.scores for outcome in outcomes])
            scores[name] = dict(zip(spare | scorers, columns, strict=True))
            atoms.add(tuple(outcome.atoms for outcome in outcomes))
    if not scores:
        causes = (f"\n{name}, on {error}" for name, error in errors.items())
        raise ValueError("Every model failed." + "".join(causes))

    shown = list(scorers)
    if len(atoms) > 1 and shown[0] in _OF_DENSITIES:
        shown = list(spare | scorers)
        score = "CRPS" if "neg_crps" in spare else "the energy score"
        remedy = (
            f"They are ranked by {score}." if spare else "Give them the same atoms."
        )
        warnings.warn(
            "The models have different atoms, so their likelihoods do not compare. "
            + remedy,
            stacklevel=2,
        )
    scores = {name: {key: own[key] for key in shown} for name, own in scores.items()}
    first = {name: values[shown[0]] for name, values in scores.items()}
    best, *others = ranked = sorted(first, key=lambda name: -first[name].mean())
    with np.errstate(invalid="ignore"):  # Both scores may be -inf.
        gaps = {name: first[best] - first[name] for name in others}
    test = suitable_test(folds, list(gaps.values()))
    p_values = {name: paired_p_value(gap, folds, test) for name, gap in gaps.items()}
    scores = {name: scores[name] for name in ranked}
    estimators = fitted if return_estimator else None
    return Comparison(scores, fit_times, p_values, test, errors, estimators)


def _by_name(pairs: Iterable[tuple[str, Any]], what: str) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for stem, value in pairs:
        name, count = stem, 1
        while name in named:
            count += 1
            name = f"{stem} ({count})"
        named[name] = value
    if not named:
        raise ValueError(f"{what} is empty.")
    return named


def _class_name(model: Any) -> str:
    if isinstance(model, Pipeline):
        return _class_name(model[-1])
    if hasattr(model, "refit"):
        return f"{type(model).__name__}({_class_name(model.estimator)})"
    return type(model).__name__


def _has_several_columns(y: Any) -> bool:
    return np.shape(y)[1:] > (1,) and not is_censored(y)


def _default_scoring(models: Iterable[Any], y: Any) -> list[str]:
    """Return the scores' names. A meta-learner gives new tasks only a likelihood."""
    have_distributions = all(
        CONDITIONAL in estimands(model)
        and getattr(innermost(model), "task_column", None) is None
        for model in models
    )
    if have_distributions and _has_several_columns(y):
        return ["log_likelihood", "neg_energy_score"]
    return ["log_likelihood"]


def _spare_scorers(models: Iterable[Any], scorers: Scorers, y: Any) -> Scorers:
    """Return a score to rank by, if the models may turn out to have different atoms."""
    estimators = [innermost(model) for model in models]
    is_possible = all(hasattr(e, "predict_distribution") for e in estimators) and any(
        getattr(e, "atoms", getattr(e, "estimators", None)) is not None
        for e in estimators
    )
    is_plain = y is not None and not is_censored(y)
    is_of_densities = next(iter(scorers)) in _OF_DENSITIES
    if len(estimators) > 1 and is_possible and is_plain and is_of_densities:
        name = "neg_energy_score" if _has_several_columns(y) else "neg_crps"
        return {name: get_scorer(name)}
    return {}


def _check_one_estimand(models: dict[str, Any]) -> None:
    joint, conditional = (
        [name for name, model in models.items() if kind in estimands(model)]
        for kind in (JOINT, CONDITIONAL)
    )
    if joint and conditional:
        raise ValueError(
            f"Estimators of p(x), {joint}, cannot be ranked against those of p(y | x), "
            f"{conditional}: they score different things. Compare the first group with "
            "compare(models, X), and the second with compare(models, X, y)."
        )


def _warn_of_unlike_scores(models: Iterable[Any], groups: Any) -> None:
    estimators = [innermost(model) for model in models]
    conditional = [e for e in estimators if hasattr(e, "predict_distribution")]
    has_tasks = {getattr(e, "task_column", None) is not None for e in conditional}
    if groups is not None and len(has_tasks) > 1:
        warnings.warn(
            "A meta-learner is shown some rows of each new task and scored on the "
            "rest, while the other models are scored on all. For like scores, compare "
            "the result of adapt() with them, under cv=FewShotSplit(n_context).",
            stacklevel=3,
        )


def _named_models(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        return _by_name(((str(name), m) for name, m in models.items()), "models")
    if hasattr(models, "fit"):
        models = [models]
    return _by_name(((_class_name(model), model) for model in models), "models")


def _named_scorers(scoring: Any) -> Scorers:
    if isinstance(scoring, str) or callable(scoring):
        scoring = [scoring]
    if isinstance(scoring, Mapping):
        pairs = [(str(name), scorer) for name, scorer in scoring.items()]
    else:
        pairs = [
            (s if isinstance(s, str) else getattr(s, "__name__", "score"), s)
            for s in scoring
        ]
    return _by_name(((name, get_scorer(s)) for name, s in pairs), "scoring")


def _folds(cv: Any, X: Any, y: Any, groups: Any) -> Folds:
    if isinstance(cv, Integral):
        if groups is not None:
            cv = GroupKFold(cv)
        elif _looks_ordered(X if y is None else y):
            warnings.warn(
                f"The rows look ordered, and cv={cv} does not shuffle them, so each "
                "model is scored on a range that it never saw. Unless that is the "
                f"aim, pass cv=KFold({cv}, shuffle=True, random_state=0).",
                stacklevel=3,
            )
    folds = list(check_cv(cv).split(X, y, groups))
    if not folds:
        raise ValueError("cv yields no split.")
    return folds


def _looks_ordered(table: Any) -> bool:
    """Return whether a column's ranks are far closer to the next row's than chance."""
    try:
        ranks = rankdata(np.asarray(table, dtype=float), axis=0)
    except (TypeError, ValueError):
        return False  # Not all numbers: the models will say so, or encode them.
    ranks = ranks - ranks.mean(0)
    least = max(0.5, 4 / np.sqrt(len(ranks)))
    return bool(np.any((ranks[1:] * ranks[:-1]).sum(0) > least * (ranks**2).sum(0)))


def _run(jobs: list[Any], n_jobs: int | None) -> Iterable[Any]:
    try:
        parallel = Parallel(n_jobs, return_as="generator")
    except ValueError:  # The multiprocessing backend only returns all at once.
        parallel = Parallel(n_jobs)
    return parallel(jobs)


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """Hold warnings back until the end, since every fold would repeat them."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    # Each fold may quote other numbers.
    distinct = {re.sub(r"-?\d[\d.e+-]*", "", str(w.message)): w for w in caught}
    for each in distinct.values():
        warnings.warn(str(each.message), each.category, stacklevel=4)
