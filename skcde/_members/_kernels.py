"""Kernel density estimates that are summarised by a few Gaussians."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from .._data import LEAST_ERROR, Responses, median_gap
from .._learners import Mixtures
from ..distributions import Support
from ._member import as_mixtures, densities_of

T = TypeVar("T")

#: A factor on the variance of a run of values, so that neighbouring runs overlap.
OVERLAP = 3.0
_MAX_RUNS, _JUDGED_ROWS = 24, 600
_BANDWIDTHS = (0.003, 0.03, 0.1, 0.2, 0.4, 0.8)  # In mean absolute deviations.


def likeliest(
    options: Iterable[T],
    mixtures: Callable[[T, slice], Mixtures],
    rows: Responses,
    support: Support,
) -> T:
    """Return the option whose held-out `mixtures` suit the first `rows` best."""
    some = slice(_JUDGED_ROWS)

    def score(option: T) -> float:
        logs = rows[some].log_likelihoods(densities_of(mixtures(option, some), support))
        return logs.clip(np.median(logs) - 20) @ rows.weights[some]

    return max(options, key=score)


def runs_of(values: np.ndarray, weights: np.ndarray, n_runs: int) -> np.ndarray:
    """Return the shares, means and variances (3, runs + 2) of runs of sorted values.

    Runs are shorter in the tails. A new value lies beyond all n with chance about 2/n,
    so two wide components stand for what has not been seen.
    """
    order = np.argsort(values)
    values, totals = values[order], np.append(0, np.cumsum(weights[order]))
    edges = np.sin(np.linspace(0, np.pi / 2, n_runs + 1)) ** 2 * totals[-1]
    cuts = np.union1d(totals, edges)
    sizes, middles = np.diff(cuts), (cuts[1:] + cuts[:-1]) / 2
    run = np.searchsorted(edges[1:-1], middles)
    y = values[np.searchsorted(totals[1:-1], middles)]
    masses = np.bincount(run, sizes)
    means = np.bincount(run, sizes * y) / masses
    variances = np.bincount(run, sizes * np.square(y - means[run])) / masses
    unseen, reach = 1 / (len(values) + 1), np.ptp(values)
    tails = [unseen, unseen**2], [means[n_runs // 2]] * 2, (reach * np.r_[0.5, 2]) ** 2
    return np.hstack([[masses / totals[-1], means, OVERLAP * variances], tails])


def kernel_estimate(
    rows: Responses, location: np.ndarray, support: Support, far_tails: float = 1.0
) -> tuple[np.ndarray, Mixtures]:
    """Return the density of y less `location`, and the rows' own out of fold.

    The first is log weights, means and log scales, (3, components).
    """
    errors = rows.y - location
    n_runs = min(int(1.5 * np.sqrt(len(rows))), _MAX_RUNS)
    tables, fold_of = [runs_of(errors, rows.weights, n_runs)], np.zeros(len(rows), int)
    for train, held_out in rows.folds():
        fold_of[held_out] = len(tables)
        tables.append(runs_of(errors[train], rows.weights[train], n_runs))
    shares, means, variances = np.stack(tables, 1)
    shares[:, -2:] *= far_tails
    variances += median_gap(errors[:, None]) ** 2  # No spikes on tied values.
    sizes = np.abs(errors - np.median(errors))
    unit = max(np.minimum(sizes, np.quantile(sizes, 0.9)).mean(), LEAST_ERROR)

    def parts(bandwidth: float) -> np.ndarray:
        log_scales = np.log(variances + np.square(bandwidth * unit)) / 2
        return np.array([np.log(shares), means, log_scales])

    def held_out_mixtures(bandwidth: float, some: slice) -> Mixtures:
        return shifted(parts(bandwidth)[:, fold_of[some]], location[some])

    best = likeliest(_BANDWIDTHS, held_out_mixtures, rows, support)
    return parts(best)[:, 0], held_out_mixtures(best, slice(None))


def shifted(parts: np.ndarray, location: np.ndarray) -> Mixtures:
    """Return log weights, means and log scales, moved to each row's `location`."""
    return as_mixtures(len(location), parts[0], parts[1] + location[:, None], parts[2])
