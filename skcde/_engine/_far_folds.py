"""Far folds, which hold out what a new row may lack, and cheap members' trials on them.

A new row can differ in one of several *ways*: by lying beyond the range of a column, by
a new category, or by falling between the clusters of the training rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._data import Compression, winsorized
from .._learners import (
    Forest,
    NystromFeatures,
    fit_forest,
    fit_linear_ridge,
    fit_ridge,
    inverse_root,
)
from .._members import Sample
from .._runtime import spread_map
from ._novelty import Distances, Layout, Novelty

#: The ways other than a column, which is named by its place among the novelty's.
LEVELS, CLUSTERS = -1, -2
_N_COLUMNS, HELD_OUT_SHARE, _N_ORIGINS = 3, 0.25, 10
_MIN_ROWS, _MAX_HELD_OUT, N_BLIND_TREES = 3, 300, 20


class FarFold(NamedTuple):
    way: int
    side: int  # 0 if the held-out rows lie below a column's range, and 1 if above.
    train: np.ndarray
    test: np.ndarray


class Trial(NamedTuple):
    """What cheap members said of a far fold's held-out rows; each (rows, ...)."""

    fold: FarFold
    distances: Distances
    flat: np.ndarray  # A kernel ridge and a forest, at the nearest point of the box.
    line: np.ndarray  # A line, there.
    shift: np.ndarray  # The line's rise from there to the row.
    blind: np.ndarray  # (rows, trees), of a forest without the column that differs.
    errors: np.ndarray  # Of `flat`, on the training rows left out one by one.


def _forecast_folds(
    time: np.ndarray, way: int, rng: np.random.RandomState
) -> list[FarFold]:
    """Return rolling origins, whose short horizons count as much as the long."""
    moments, ranks = np.unique(time, return_inverse=True)
    left = np.geomspace(0.02, 0.4, _N_ORIGINS) * len(moments)
    folds = []
    for origin in np.unique(len(moments) - np.ceil(left).astype(int)):
        ahead = np.flatnonzero(
            (ranks >= origin) & (ranks < origin + HELD_OUT_SHARE * len(moments) + 1)
        )
        order = np.argsort(
            rng.exponential(size=len(ahead)) * (ranks[ahead] - origin + 1)
        )
        past = np.flatnonzero(ranks < origin)
        latest_first = past[np.argsort(-ranks[past], kind="stable")]
        folds.append(FarFold(way, 1, latest_first, ahead[order][: _MAX_HELD_OUT // 2]))
    return folds


def _masked(way: int, side: int, is_held: np.ndarray) -> FarFold:
    return FarFold(
        way, side, np.flatnonzero(~is_held), np.flatnonzero(is_held)[:_MAX_HELD_OUT]
    )


def _whole(way: int, labels: np.ndarray, rng: np.random.RandomState) -> list[FarFold]:
    """Return three folds that each hold out a quarter of the `labels`."""
    labels = np.unique(labels, return_inverse=True)[1]
    quarters = rng.permutation(labels.max() + 1)[labels] % 4
    return [_masked(way, 0, quarters == k) for k in range(3)]


def _far_folds(
    novelty: Novelty, layout: Layout, raw: np.ndarray, rng: np.random.RandomState
) -> list[FarFold]:
    """Return the folds of the columns that matter most."""
    points, forecasts = novelty.placed(layout.X), layout.forecasts
    folds, n_columns = [], 0
    for way, column in enumerate(novelty.columns):
        x = points[:, way]
        if forecasts and column == layout.times[0]:
            side = int(np.median([x[b].mean() - x[a].mean() for a, b in forecasts]) > 0)
            folds += [FarFold(way, side, a, b[:_MAX_HELD_OUT]) for a, b in forecasts]
        elif column in layout.times:
            folds += [_masked(way, 0, x < np.quantile(x, HELD_OUT_SHARE))]
            folds += _forecast_folds(x, way, rng)
        elif (
            layout.is_open[column] and n_columns < _N_COLUMNS and len(np.unique(x)) > 2
        ):
            n_columns += 1
            for side, z in enumerate([-x, x]):
                cut = np.quantile(z, 1 - HELD_OUT_SHARE, method="lower")
                folds.append(_masked(way, side, z > min(cut, np.unique(z)[-2])))
    if (category := novelty.main_category) is not None:
        folds += _whole(LEVELS, raw[:, category], rng)
    # Voronoi cells keep near twins together. The rows are in random order.
    for k, size in enumerate(np.sqrt(len(points)) * np.r_[1, 1.5, 3]):
        cells = KDTree(points[: int(min(size, len(points) / 4)) + 1]).query(points)[1]
        folds.append(_whole(CLUSTERS, cells, rng)[k])
    return [fold for fold in folds if len(fold.train) >= _MIN_ROWS and len(fold.test)]


def unknown_columns(way: int, novelty: Novelty, layout: Layout) -> np.ndarray:
    """Return the encoded columns that mislead about a row that is new this way."""
    if way == LEVELS:
        return layout.categories[novelty.main_category or 0]
    return novelty.columns[[way] if way >= 0 else []]


def blind_forest(sample: Sample, unknown: np.ndarray) -> Forest:
    """Return a forest that ignores the `unknown` columns, or else has larger leaves."""
    U, rows = sample.features.U, sample.rows
    return fit_forest(
        U * ~np.isin(np.arange(U.shape[1]), unknown),
        winsorized(rows.y),
        rows.weights,
        None,
        sample.rng(),
        n_pairs=N_BLIND_TREES // 2,
        min_leaf=3 if len(unknown) else 6,
        column_share=0.6,
        n_out_of_fold=0,
    )[0]


def n_fitted(n_rows: int) -> int:
    """Return how many rows a cheap member is fitted to."""
    return int(np.clip(n_rows // 8, 1000, 20_000))


def _flat(
    sample: Sample, metric: np.ndarray, asked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of a small kernel ridge and forest at `asked`, and its errors."""
    U, y = sample.features.U, winsorized(sample.rows.y)
    rows = U, y, sample.rows.weights, sample.rows.groups
    forest, left_out = fit_forest(*rows, sample.rng(), n_pairs=8, min_leaf=2)
    features = NystromFeatures(metric, U[:100].copy())
    penalties = 10.0 ** np.arange(-7, 3)
    kernel = fit_ridge(features, inverse_root(features.norms()), penalties, *rows)
    errors = y[:, None] - np.column_stack([kernel.out_of_fold, left_out.mean(1)])
    shares = (np.abs(errors).mean(0) + 1e-9) ** -4
    shares /= shares.sum()
    trees = forest.predict_per_tree(asked).mean(1)
    smooth = features(asked) @ kernel.coefficients
    smooth = smooth.clip(trees - y.std(), trees + y.std())
    return shares @ [smooth, trees], errors @ shares


def _trial(
    fold: FarFold,
    sample: Sample,
    layout: Layout,
    novelty: Novelty,
    compression: Compression,
    metric: np.ndarray,
) -> Trial:
    X, _, raw, _ = sample.features
    new, plain = X[fold.test], layout.X[fold.test]
    unknown = unknown_columns(fold.way, novelty, layout)
    if fold.way == LEVELS:
        new[:, unknown] = plain[:, unknown] = 0
    nearest = novelty.about(layout.X[fold.train], raw[fold.train])
    inside = new.clip(X[fold.train].min(0), X[fold.train].max(0))
    part = sample[np.sort(fold.train[: n_fitted(len(sample))])]
    rows, asked = part.rows, compression(inside)
    y = winsorized(rows.y)
    line = fit_linear_ridge(part.features.X, y, rows.weights, rows.groups)[0]
    flat, errors = _flat(part, metric, asked)
    blind = blind_forest(part, unknown).predict_per_tree(asked)
    distances, rise = nearest(plain, raw[fold.test]), (new - inside) @ line.slopes
    return Trial(fold, distances, flat, line(inside), rise, blind, errors)


def far_trials(
    sample: Sample,
    layout: Layout,
    novelty: Novelty,
    compression: Compression,
    metric: np.ndarray | None = None,
) -> list[Trial]:
    """Refit cheap members on each fold. `metric` is a kernel ridge's on all rows."""
    if metric is None:
        metric = np.full(len(compression.gain), len(compression.gain) ** -0.5)
    return spread_map(
        lambda fold: _trial(fold, sample, layout, novelty, compression, metric),
        _far_folds(novelty, layout, sample.features.raw, sample.rng()),
    )
