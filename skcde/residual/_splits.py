"""The location's errors under a user's splitter, such as those of its forecasts."""

from dataclasses import replace
from functools import reduce

import numpy as np

from .._data import Compression
from .._runtime import parallel_map
from ..distributions import Support
from ._location import Location, Predictions, fit_location
from ._responses import Inputs, Responses, Splits, n_out_of_fold

_MAX_SPLITS = 12  # Each costs a fit of the location.


def _few_splits(splits: Splits) -> Splits:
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


def cross_fit_location(
    inputs: Inputs,
    compression: Compression,
    rows: Responses,
    splits: Splits,
    refine: bool,
    support: Support,
    rng: np.random.RandomState,
) -> tuple[Location, Predictions, np.ndarray, Responses]:
    """Return the location, and held-out predictions with their rows' numbers and y.

    The rows that one split holds out err alike, so they come back as a group.
    """
    splits = _few_splits(splits)
    seeds = rng.randint(2**31 - 1, size=len(splits) + 1)

    def fit(train: np.ndarray, seed: int) -> Location:
        own, part = np.random.RandomState(seed), rows[train].regrouped()
        return fit_location(inputs[train], compression, part, refine, support, own)[0]

    def predict(index: int) -> Predictions:
        train, held_out = splits[index]
        new = inputs[held_out]
        new = replace(new, locations=np.nan_to_num(new.locations))
        return fit(np.sort(train), seeds[index])(new, compression)

    parts = parallel_map(predict, range(len(splits)))
    n_trees = min(part.per_tree.shape[2] for part in parts)
    parts = [part._replace(per_tree=part.per_tree[..., :n_trees]) for part in parts]
    numbers = np.hstack([held_out for _, held_out in splits])
    used, places = np.unique(numbers[::-1], return_index=True)
    first = slice(n_out_of_fold(len(used)))
    used, places = used[first], len(numbers) - 1 - places[first]
    predictions = Predictions(
        *(np.concatenate(a)[places] for a in zip(*parts, strict=True))
    )
    held_out = rows[used].regrouped()
    if held_out.groups is None:
        labels = np.arange(len(splits)).repeat([len(split[1]) for split in splits])
        held_out = replace(held_out, groups=labels[places]).regrouped()
    location = fit(np.arange(len(rows)), seeds[-1]).restacked(predictions, held_out)
    return location, predictions, used, held_out
