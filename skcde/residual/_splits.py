"""The location's errors under a user's splitter, such as those of its forecasts."""

from dataclasses import replace
from functools import reduce

import numpy as np

from .._data import Compression, Folds, winsorized
from .._runtime import parallel_map
from ..distributions import Support
from ._location import Location, Predictions, fit_location
from ._responses import LEAST_ERROR, Inputs, Responses, differences, n_out_of_fold

_RECENT_SHARE, _MIN_RECENT = 0.25, 30  # Of the rows, which give the present noise.
_STRETCHES = 1.5, 30.0  # The range of the stretch at the typical horizon.
_MAX_SPLITS = 12  # Each costs a fit of the location.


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
    model: Location,
    predictions: Predictions,
    rows: Responses,
    units: np.ndarray | float = 1.0,
) -> float:
    centre = predictions.candidates @ model.stack + predictions.shift
    errors = np.abs(differences(rows.y, centre, model.support)) / units
    return max(np.average(winsorized(errors), weights=rows.weights), LEAST_ERROR)


def cross_fit_location(
    inputs: Inputs,
    compression: Compression,
    rows: Responses,
    splits: Folds,
    refine: bool,
    support: Support,
    rng: np.random.RandomState,
) -> tuple[Location, Predictions, np.ndarray, Responses]:
    """Return the location, and held-out predictions with their rows' numbers and y.

    The rows that one split holds out err alike, so they come back as a group.
    """
    splits = _few_splits(splits)
    leads = _leads(inputs.X, splits)
    trains = [np.arange(len(rows)), *(np.sort(train) for train, _ in splits)]
    seeds = rng.randint(2**31 - 1, size=len(trains))

    def fit(index: int) -> tuple[Location, float, Predictions | None]:
        train, own = trains[index], np.random.RandomState(seeds[index])
        part = rows[train].regrouped()
        model, left_out = fit_location(
            inputs[train], compression, part, refine, support, own
        )
        recent = _latest(inputs.X[train[: len(left_out.shift)]], leads)
        noise = _typical_error(model, left_out.of(recent), part[recent])
        if not index:
            return model, noise, None
        new = inputs[splits[index - 1][1]]
        new = replace(new, locations=np.nan_to_num(new.locations))
        return model, noise, model(new, compression)

    models, noises, parts = zip(*parallel_map(fit, range(len(trains))), strict=True)
    n_trees = min(part.per_tree.shape[2] for part in parts[1:])
    parts = [part._replace(per_tree=part.per_tree[..., :n_trees]) for part in parts[1:]]
    numbers = np.hstack([held_out for _, held_out in splits])
    used, places = np.unique(numbers[::-1], return_index=True)  # Each row's last split.
    first = slice(n_out_of_fold(len(used)))
    used, places = used[first], len(numbers) - 1 - places[first]
    predictions = Predictions(
        *(np.concatenate(a)[places] for a in zip(*parts, strict=True))
    )
    labels = np.arange(len(splits)).repeat([len(split[1]) for split in splits])[places]
    held_out = rows[used].regrouped()
    if held_out.groups is None:
        held_out = replace(held_out, groups=labels).regrouped()
    location = models[0].restacked(predictions, held_out)
    if not leads.any():
        return location, predictions, used, held_out

    # These are forecasts. Past errors count in units of the noise of their time (Hull
    # and White 1998). All splits stretch alike with the horizon, so that the errors can
    # say what power of it the spread follows. With a random walk's power, the spread
    # falls to the noise at no horizon.
    units = np.array(noises[1:])[labels] / noises[0]
    stretch = (_typical_error(location, predictions, held_out, units) / noises[0]) ** 2
    rates = np.clip(stretch, *_STRETCHES) / np.where(leads, np.abs(leads), np.inf)
    trends = [
        replace(model.trend, drifts=np.where(leads, rates, model.trend.drifts))
        for model in models
    ]
    pairs = zip(trends[1:], splits, strict=True)
    logs = np.hstack([trend(inputs.X[split[1]]).log_stretch for trend, split in pairs])
    predictions = predictions._replace(log_stretch=logs[places], log_unit=np.log(units))
    return replace(location, trend=trends[0]), predictions, used, held_out
