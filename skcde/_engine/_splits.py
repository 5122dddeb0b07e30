"""Cross-fitting: the members' errors on rows left out, or on a user's splits."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._data import LEAST_ERROR, Compression, Folds, Responses, differences, winsorized
from .._learners import Mixtures
from .._members import Fit, Prediction, Sample, Stages
from .._runtime import parallel_map
from ._ensemble import Ensemble, Summary, fit_ensemble

_RECENT_SHARE, _MIN_RECENT = 0.25, 30  # Of the rows, which give the present noise.
_STRETCHES = 1.5, 30.0  # The range of the stretch at the typical horizon.
_MAX_SPLITS = 12  # Each costs a fit of the cheap members.


class HeldOut(NamedTuple):
    """Rows, their `numbers` in the sample, and what was predicted without them."""

    rows: Responses
    numbers: np.ndarray
    summary: Summary | None
    predictions: dict[str, Prediction]  # Of the members that have a density.


def _few_splits(splits: Folds) -> Folds:
    """Return usable splits, with runs of them merged if there are too many.

    A merged split trains on the rows that all of its run train on. If those are too
    few, as with random splits, its first stands for the run.
    """
    splits, merged = [split for split in splits if len(split[0]) > 1], []
    if len(np.unique(np.hstack([[], *(held_out for _, held_out in splits)]))) < 3:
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


def _leads(X: np.ndarray, splits: Folds) -> np.ndarray:
    """Return how far held-out rows typically lie beyond each column's range, signed."""
    excess = [X[b] - X[b].clip(X[a].min(0), X[a].max(0)) for a, b in splits]
    return np.median(np.vstack(excess), axis=0)


def _latest(X: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Return the numbers of the rows that lie nearest to the forecasts."""
    return np.argsort(X @ leads)[-max(int(_RECENT_SHARE * len(X)), _MIN_RECENT) :]


def _typical_error(
    model: Ensemble, summary: Summary, rows: Responses, units: np.ndarray | float = 1.0
) -> float:
    centre = summary.candidates @ model.weights + summary.shift
    errors = np.abs(differences(rows.y, centre, model.support)) / units
    return max(np.average(winsorized(errors), weights=rows.weights), LEAST_ERROR)


def _joined(parts: list[Prediction]) -> Prediction:
    """Return the splits' densities and gates in turn, padded to one width."""
    mixtures = [np.array(part.mixtures) for part in parts]
    width = max(each.shape[2] for each in mixtures)
    table = np.hstack(
        [np.pad(m, [(0, 0), (0, 0), (0, width - m.shape[2])], "edge") for m in mixtures]
    )
    table[0][
        np.vstack(
            [np.tile(np.arange(width) >= m.shape[2], (m.shape[1], 1)) for m in mixtures]
        )
    ] = -700
    gates = (
        None
        if parts[0].gate is None
        else np.hstack([np.asarray(part.gate) for part in parts])
    )
    return Prediction(mixtures=Mixtures(*table), gate=gates)


class _Split(NamedTuple):
    """An ensemble of one split's training rows, and what it says of the others."""

    model: Ensemble
    noise: float  # Its typical error on the latest of its own rows.
    predictions: dict[str, Prediction]
    summary: Summary


def _recent_noise(
    model: Ensemble, summary: Summary, sample: Sample, leads: np.ndarray
) -> float:
    recent = _latest(sample.features.X[sample.first], leads)
    return _typical_error(model, summary.take(recent), sample.rows[recent])


def _on_splits(
    sample: Sample,
    model: Ensemble,
    fits: dict[str, Fit],
    left_out: Summary,
    stages: Stages,
) -> tuple[Ensemble, HeldOut] | None:
    """Return the ensemble as the user's splits weigh it, and their held-out rows.

    The rows that one split holds out err alike, so they come back as a group.
    """
    splits = [
        (np.sort(a), b[b < sample.first.stop])
        for a, b in _few_splits(sample.splits or [])
    ]
    splits = [(a, b) for a, b in splits if len(b)]
    leads = _leads(sample.features.X, splits)
    kept = {name: fit for name, fit in fits.items() if fit.follows_splits}
    stages = [
        {n: member for n, member in stage.items() if n in fits} for stage in stages
    ]

    def fit(split: tuple[np.ndarray, np.ndarray]) -> _Split | None:
        part, (X, _, raw, offset) = sample[split[0]], sample.features.take(split[1])
        given = {
            n: f._replace(held_out=f.held_out._replace(mixtures=None).take(split[0]))
            for n, f in kept.items()
        }
        own, _, summary = fit_ensemble(part, model.compression, stages, given)
        if summary is None:
            return None
        known = {name: fit.held_out.take(split[1]) for name, fit in kept.items()}
        noise = _recent_noise(own, summary, part, leads)
        return _Split(own, noise, *own(X, raw, offset, known)[1:])  # type: ignore[arg-type]

    results = [
        pair for pair in zip(parallel_map(fit, splits), splits, strict=True) if pair[0]
    ]
    if not results:
        return None
    parts, tests = (
        [part for part, _ in results if part],
        [test for _, (_, test) in results],
    )
    numbers = np.hstack(tests)
    used, places = np.unique(numbers[::-1], return_index=True)  # Each row's last split.
    places = len(numbers) - 1 - places
    n_trees = min(part.summary.per_tree.shape[2] for part in parts)
    each = [
        p.summary._replace(per_tree=p.summary.per_tree[..., :n_trees]) for p in parts
    ]
    summary = Summary(*(np.concatenate(a)[places] for a in zip(*each, strict=True)))
    predictions = {
        name: _joined([part.predictions[name] for part in parts]).take(places)
        for name in _with_densities(fits)
        if all(name in part.predictions for part in parts)
    }
    labels = np.arange(len(tests)).repeat([len(test) for test in tests])[places]
    rows = sample.rows[used].regrouped()
    if rows.groups is None:
        rows = replace(rows, groups=labels).regrouped()
    noise = _recent_noise(model, left_out, sample, leads)
    model = model.reweighted(summary, rows, None)
    if not leads.any():
        return model, HeldOut(rows, used, summary, predictions)

    # These are forecasts. Past errors count in units of the noise of their time (Hull
    # and White 1998). All splits stretch alike with the horizon, so that the errors can
    # say what power of it the spread follows. With a random walk's power, the spread
    # falls to the noise at no horizon.
    units = np.array([part.noise for part in parts])[labels] / noise
    stretch = (_typical_error(model, summary, rows, units) / noise) ** 2
    rates = np.clip(stretch, *_STRETCHES) / np.where(leads, np.abs(leads), np.inf)
    trends = [
        replace(trend, drifts=np.where(leads, rates, trend.drifts))
        for each in (model, *(part.model for part in parts))
        if (trend := each.trend)
    ]
    pairs = zip(trends[1:], tests, strict=True)
    logs = np.hstack(
        [trend(sample.features.X[test]).log_stretch for trend, test in pairs]
    )
    summary = summary._replace(log_stretch=logs[places], log_unit=np.log(units))
    return replace(model, trend=trends[0]), HeldOut(rows, used, summary, predictions)


def _with_densities(fits: dict[str, Fit]) -> dict[str, Prediction]:
    return {
        n: fit.held_out for n, fit in fits.items() if fit.held_out.mixtures is not None
    }


def cross_fitted(
    sample: Sample, compression: Compression, stages: Stages
) -> tuple[Ensemble, HeldOut]:
    """Return the ensemble of all rows, and its members' predictions of held-out ones."""
    model, fits, summary = fit_ensemble(sample, compression, stages, {})
    found = None
    if sample.splits is not None and summary is not None:
        found = _on_splits(sample, model, fits, summary, stages)
    numbers = np.arange(sample.first.stop)
    return found or (
        model,
        HeldOut(sample.rows[numbers], numbers, summary, _with_densities(fits)),
    )
