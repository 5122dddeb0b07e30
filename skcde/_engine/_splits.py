"""Cross-fitting: the members' errors on rows left out, or on a user's splits."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._data import Compression, Folds, Responses
from .._learners import Mixtures
from .._members import Fit, Prediction, Sample, Stages
from .._runtime import spread_map
from ._ensemble import Ensemble, Summary, fit_ensemble
from ._novelty import Layout

MIN_HELD_OUT = 3
_MAX_SPLITS = 12  # Each costs a fit of the cheap members.


class HeldOut(NamedTuple):
    """Rows, their `numbers` in the sample, and what was predicted without them."""

    rows: Responses
    numbers: np.ndarray
    summary: Summary | None
    predictions: dict[str, Prediction]  # Of the members that have a density.


def n_held_out(splits: Folds) -> int:
    """Return how many rows are held out by splits that can be trained on."""
    return len(np.unique(np.hstack([[], *(b for a, b in splits if len(a) > 1)])))


def few_splits(splits: Folds) -> Folds:
    """Return usable splits, with runs of them merged if there are too many.

    A merged split trains on the rows that all of its run train on. If those are too
    few, as with random splits, its first stands for the run.
    """
    splits, merged = [split for split in splits if len(split[0]) > 1], []
    if n_held_out(splits) < MIN_HELD_OUT:
        raise ValueError(
            "cv must hold out at least 3 rows in all, from splits that train on at "
            "least 2, or there are no errors to learn the spread from."
        )
    for run in np.array_split(np.arange(len(splits)), min(len(splits), _MAX_SPLITS)):
        trains, held_out = zip(*(splits[index] for index in run), strict=True)
        shared = reduce(np.intersect1d, trains)
        is_enough = len(shared) >= max(0.7 * len(trains[0]), 2)
        merged.append((shared, np.hstack(held_out)) if is_enough else splits[run[0]])
    return merged


def _leading_column(X: np.ndarray, splits: Folds) -> int | None:
    """Return the column beyond whose range most held-out rows lie, as forecasts do."""
    excess = [X[b] - X[b].clip(X[a].min(0), X[a].max(0)) for a, b in splits]
    leads = np.abs(np.median(np.vstack(excess), axis=0))
    return int(leads.argmax()) if leads.any() else None


def with_forecasts(layout: Layout, splits: Folds | None) -> Layout:
    """Return it with the user's `splits` as far folds, if they are forecasts."""
    if (
        not splits
        or (time := _leading_column(layout.X * layout.is_open, splits)) is None
    ):
        return layout
    times = list(dict.fromkeys([time, *layout.times]))
    return layout._replace(times=times, forecasts=few_splits(splits))


def _joined(parts: list[Prediction]) -> Prediction:
    """Return the splits' densities and gates in turn, padded to one width."""
    tables = [np.array(part.mixtures) for part in parts]
    width = max(table.shape[2] for table in tables)
    for k, table in enumerate(tables):
        tables[k] = np.pad(table, [(0, 0), (0, 0), (0, width - table.shape[2])], "edge")
        tables[k][0, :, table.shape[2] :] = -700
    gates = [part.gate for part in parts if part.gate is not None]
    gate = np.hstack(gates) if gates else None
    return Prediction(mixtures=Mixtures(*np.hstack(tables)), gate=gate)


def _refitted(
    split: tuple[np.ndarray, np.ndarray],
    sample: Sample,
    compression: Compression,
    fits: dict[str, Fit],
    stages: Stages,
) -> tuple[dict[str, Prediction], Summary | None]:
    """Return what the members, fitted to one side of a split, say of the other."""
    (train, test), given, known = split, {}, {}
    for name, fit in fits.items():
        if fit.follows_splits:
            locating = fit.held_out._replace(mixtures=None)
            given[name] = fit._replace(held_out=locating.take(np.sort(train)))
            known[name] = fit.held_out.take(test)
    stages = [{name: stage[name] for name in stage if name in fits} for stage in stages]
    ensemble = fit_ensemble(sample[np.sort(train)], compression, stages, given)[0]
    X, _, raw, offset = sample.features.take(test)
    return ensemble(X, raw, offset, known)[1:]


def _on_splits(
    sample: Sample, compression: Compression, fits: dict[str, Fit], stages: Stages
) -> HeldOut | None:
    """Return the rows that the user's splits hold out, unless x never varies in them.

    The rows of one split err alike, so they come back as a group.
    """
    splits = [(a, b[b < sample.first.stop]) for a, b in few_splits(sample.splits or [])]
    splits = [(a, b) for a, b in splits if len(b)]
    results = spread_map(
        lambda s: _refitted(s, sample, compression, fits, stages), splits
    )
    parts = [(b, *r) for (_, b), r in zip(splits, results, strict=True) if r[1]]
    if not parts:
        return None
    tests, each, summaries = zip(*parts, strict=True)
    numbers = np.hstack(tests)
    used, places = np.unique(numbers[::-1], return_index=True)  # Each row's last split.
    places = len(numbers) - 1 - places
    n_trees = min(s.per_tree.shape[2] for s in summaries)
    even = [s._replace(per_tree=s.per_tree[..., :n_trees]) for s in summaries]
    summary = Summary(*(np.concatenate(a)[places] for a in zip(*even, strict=True)))
    predictions = {
        name: _joined([own[name] for own in each]).take(places)
        for name in _with_densities(fits)
        if all(name in own for own in each)
    }
    rows = sample.rows[used].regrouped()
    if rows.groups is None:
        labels = np.arange(len(tests)).repeat([len(test) for test in tests])
        rows = replace(rows, groups=labels[places]).regrouped()
    return HeldOut(rows, used, summary, predictions)


def _with_densities(fits: dict[str, Fit]) -> dict[str, Prediction]:
    return {
        n: fit.held_out for n, fit in fits.items() if fit.held_out.mixtures is not None
    }


def cross_fitted(
    sample: Sample, compression: Compression, stages: Stages
) -> tuple[Ensemble, HeldOut]:
    """Return the ensemble of all rows, and its predictions of held-out ones."""
    model, fits, summary = fit_ensemble(sample, compression, stages, {})
    if sample.splits and summary:
        held = _on_splits(sample, compression, fits, stages)
        if held and held.summary:
            return model.reweighted(held.summary, held.rows, None), held
    numbers = np.arange(sample.first.stop)
    return model, HeldOut(sample.rows[numbers], numbers, summary, _with_densities(fits))
