"""Extremely randomised trees (Geurts et al. 2006), in three bytes per node.

Columns and targets are rounded to 65,536 even levels. Each tree grows on half of the
rows, or of the groups, and predicts the other half.

A tree is two arrays in depth-first order, so that a node's left child is the next
node: `column`, negative at a leaf, and `value`, a threshold or a leaf's mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from .._persistence import saved
from .._runtime import jit, parallel_map, run_over_rows

# A link holds a column in its high bits, and the step to the right child in its low.
_STEP_BITS, _STEP_MASK = 16, 0xFFFF
# Knuth's 64-bit linear congruential generator, of which the high bits are used.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_ROWS_ABREAST = 16  # Rows that descend a tree together.

_TOP_LEVEL = 65535
# These two bound a tree's time and size; neither binds under 30,000 rows.
_MAX_TREE_ROWS, _MAX_LEAVES = 30_000, 10_000
_ROWS_TO_SORT = 64
_SCREENING_ROWS, _SCREENING_PAIRS, _SCREENING_LEAF = 8000, 8, 3


@jit
def _below(state: np.ndarray, bound: int) -> int:
    """Return a random whole number from 0 to `bound` - 1, and advance `state`."""
    state[0] = state[0] * _MULTIPLIER + _INCREMENT
    high_bits = np.int64(state[0] >> np.uint64(32))
    return (high_bits * bound) >> 32  # type: ignore[return-value]


@jit
def grow_tree(
    codes: np.ndarray,
    rows: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    min_leaf: int,
    n_tries: int,
    state: np.ndarray,
    order: np.ndarray,
    scratch: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
) -> int:
    """Fill `column` and `value` with a tree, and return its number of nodes.

    `codes` is (columns, all rows) of whole numbers. `rows`, with their `y` and
    `weights`, are reordered in place, as is `order`, which lists the columns. A node
    takes the best of random splits on `n_tries` columns that vary in it. `scratch` is
    (2, rows + 1), for a column's values and for the ends of the nodes that wait.
    """
    x, ends = scratch[0], scratch[1]
    n_nodes, start, n_waiting = 0, 0, 1
    ends[0] = len(rows)
    while n_waiting:
        stop = ends[n_waiting - 1]
        at, target, weight = rows[start:stop], y[start:stop], weights[start:stop]
        size, total, mass, varies = len(at), 0.0, 0.0, False
        for i in range(size):
            total += weight[i] * target[i]
            mass += weight[i]
            varies |= target[i] != target[0]
        mean, best, chosen, threshold = total / mass, -1.0, -1, 0
        tries = (n_tries if size > 2 else 1) * (varies and size >= 2 * min_leaf)
        for k in range(len(order)):
            if not tries:
                break
            other = k + _below(state, len(order) - k)
            order[k], order[other] = order[other], order[k]
            source, low, high = codes[order[k]], _TOP_LEVEL, 0
            for i in range(size):
                code = int(source[at[i]])
                x[i], low, high = code, min(low, code), max(high, code)
            if low == high:
                continue
            tries -= 1
            cut = low + _below(state, high - low)
            n_left, left_mass, left_sum = 0, 0.0, 0.0
            for i in range(size):
                is_left = x[i] <= cut
                n_left += is_left
                left_mass += is_left * weight[i]
                left_sum += is_left * weight[i] * target[i]
            gain = (left_sum - left_mass * mean) ** 2 / (left_mass * (mass - left_mass))
            if gain > best and min_leaf <= n_left <= size - min_leaf:
                best, chosen, threshold = gain, order[k], cut
        column[n_nodes] = chosen
        if chosen < 0:
            value[n_nodes], start = mean + 0.5, stop
            n_waiting -= 1
        else:
            source, n_left = codes[chosen], 0
            for i in range(size):
                is_left = source[at[i]] <= threshold
                at[i], at[n_left] = at[n_left], at[i]
                target[i], target[n_left] = target[n_left], target[i]
                weight[i], weight[n_left] = weight[n_left], weight[i]
                n_left += is_left
            value[n_nodes], ends[n_waiting] = threshold, start + n_left
            n_waiting += 1
        n_nodes += 1
    return n_nodes


@jit
def add_steps(links: np.ndarray) -> None:
    """Turn each node's column into its link: 0 at a leaf, else column and step."""
    for node in range(len(links) - 1, -1, -1):
        if links[node] < 0:
            links[node] = 0
            continue
        last = node + 1
        while links[last]:
            last += links[last] & _STEP_MASK
        links[node] = links[node] << _STEP_BITS | last + 1 - node


@jit
def fill_predictions(
    start: int,
    stop: int,
    X: np.ndarray,
    roots: np.ndarray,
    links: np.ndarray,
    values: np.ndarray,
    answers: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (trees, rows) with leaves' `answers`, from tree `start` to `stop`.

    A few rows step down together, without branches, so that the processor overlaps
    their loads. A row that has reached its leaf stays there.
    """
    reached = np.empty(_ROWS_ABREAST, np.uint32)
    for tree in range(start, stop):
        for first in range(0, len(X), _ROWS_ABREAST):
            rows, any_moved = X[first : first + _ROWS_ABREAST], 1
            for i in range(len(rows)):
                reached[i] = roots[tree]
            while any_moved:
                any_moved = 0
                for i in range(len(rows)):
                    node = reached[i]
                    link = links[node]
                    is_right = rows[i, np.uint32(link >> _STEP_BITS)] > values[node]
                    step = link & (is_right * _STEP_MASK)
                    reached[i] = node + (step | (link != 0) & ~is_right)
                    any_moved |= link
            for i in range(len(rows)):
                out[tree, first + i] = answers[reached[i]]


@saved("Forest")
@dataclass(frozen=True)
class Forest:
    """Trees, one after another, whose values count levels of x or of y."""

    roots: np.ndarray  # (trees,)
    column: np.ndarray  # (nodes,)
    value: np.ndarray  # (nodes,)
    x_origin: np.ndarray | float = 0.0  # (columns,)
    x_step: np.ndarray | float = 1.0  # (columns,)
    y_origin: np.ndarray | float = 0.0  # (trees,)
    y_step: float = 1.0

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, ...]:
        links = self.column.astype(np.int32)
        add_steps(links)
        return np.array(self.roots), links, self.value.astype(np.float32)

    def predict_per_tree(self, X: np.ndarray) -> np.ndarray:
        """Return each tree's prediction, (rows, trees)."""
        levels = _as_levels(X, self.x_origin, self.x_step)
        if len(X) < _ROWS_TO_SORT:
            return self._descend(levels).T * np.float64(self.y_step) + self.y_origin
        # Rows in the order of the first tree's leaves take like paths in the others.
        leaves = np.empty((1, len(X)), np.float32)
        out = np.empty((len(X), len(self.roots)))
        numbers = np.arange(self.roots[1], dtype=np.float32)
        fill_predictions(0, 1, levels, *self._nodes, numbers, leaves)
        order = np.argsort(leaves[0])
        out[order] = self._descend(levels[order]).T
        out *= self.y_step
        out += self.y_origin
        return out

    def _descend(self, levels: np.ndarray) -> np.ndarray:
        out = np.empty((len(self.roots), len(levels)), np.float32)
        arrays = levels, *self._nodes, self._nodes[-1], out
        run_over_rows(fill_predictions, len(out), 30 * len(levels), *arrays)
        return out


def _as_levels(
    X: np.ndarray, origin: np.ndarray | float, step: np.ndarray | float
) -> np.ndarray:
    return np.ascontiguousarray((X - origin) / step, np.float32)


def _origin_and_step(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    length = np.ptp(values, axis=0)
    return values.min(0), np.where(length > 0, length, 1.0) / _TOP_LEVEL


class _Grower:
    """Grows single trees, which take and return levels, on halves of the rows."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
    ) -> None:
        if X.shape[1] > (most := np.iinfo(np.int16).max):  # A link's high bits.
            raise ValueError(
                f"X has {X.shape[1]:,} columns, and the trees take {most:,}. "
                "Reduce them first, with TruncatedSVD for instance."
            )
        self.x_grid, self.y_grid = _origin_and_step(X), _origin_and_step(y)
        self.X = _as_levels(X, *self.x_grid)
        self.y = np.rint((y - self.y_grid[0]) / self.y_grid[1])
        self.codes = np.ascontiguousarray(np.ceil(self.X.T).clip(0, _TOP_LEVEL), "u2")
        # A leaf of one row would ignore its weight. So a light row is instead left out
        # of some trees, and has a typical weight in the others.
        typical = min(weights @ weights / weights.sum(), np.quantile(weights, 0.95))
        self.chances, self.weights = weights / typical, np.maximum(weights, typical)
        labels = np.arange(len(y)) if groups is None else groups
        self.groups = np.unique(labels, return_inverse=True)[1]

    def pair(
        self, seed: int, min_leaf: int, column_share: float
    ) -> Iterator[tuple[Forest, np.ndarray]]:
        """Yield the trees of two random halves, each with the rows of the other."""
        rng = np.random.default_rng(seed)
        is_first = (rng.permutation(self.groups.max() + 1) % 2 == 0)[self.groups]
        halves = np.flatnonzero(is_first), np.flatnonzero(~is_first)
        for rows, held_out in halves, halves[::-1]:
            chances = self.chances[rows] * min(_MAX_TREE_ROWS / len(rows), 1)
            kept = rows[rng.random(len(rows)) * min(chances.max(), 1) < chances]
            yield self.tree(kept, min_leaf, column_share, rng), held_out

    def tree(
        self,
        rows: np.ndarray,
        min_leaf: int,
        column_share: float,
        rng: np.random.Generator,
    ) -> Forest:
        n, n_columns = len(rows), len(self.codes)
        column, value = np.empty(2 * n, np.int32), np.empty(2 * n, np.uint16)
        n_nodes = grow_tree(
            self.codes,
            rows.astype(np.uint32),
            self.y[rows],
            self.weights[rows],
            max(min_leaf, round(n / _MAX_LEAVES)),
            max(int(column_share * n_columns), 1),
            rng.integers(2**63, size=1, dtype=np.uint64),
            np.arange(n_columns),
            np.empty((2, n + 1), np.int64),
            column,
            value,
        )
        column = column[:n_nodes].astype(np.min_scalar_type(-n_columns))
        return Forest(np.zeros(1, int), column, value[:n_nodes])


def fit_forest(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.RandomState,
    *,
    n_pairs: int,
    min_leaf: int = 1,
    column_share: float = 1.0,
    blur: float = 0.0,
    n_out_of_fold: int | None = None,
) -> tuple[Forest, np.ndarray]:
    """Return a forest of `n_pairs` pairs of trees, and its out-of-fold predictions.

    These are (rows, n_pairs), from the trees that saw neither the row nor its group,
    for the first `n_out_of_fold` rows. With half of the trees they are nearly as good
    as the whole forest's; with fewer, intervals come out too wide. `column_share` of
    the columns are tried at a split. Each pair is shifted by its own amount; these
    have mean 0 and standard deviation `blur`.
    """
    grower, n = _Grower(X, y, weights, groups), len(y[:n_out_of_fold])
    (y_origin, y_step), seeds = grower.y_grid, rng.randint(2**31 - 1, size=n_pairs)
    origins = y_origin + blur * ndtri((np.arange(n_pairs) + 0.5) / n_pairs)
    levels = np.empty((n_pairs, n))

    def grow(index: int) -> list[Forest]:
        pair = []
        for tree, held_out in grower.pair(seeds[index], min_leaf, column_share):
            held_out = held_out[held_out < n]
            levels[index, held_out] = tree._descend(grower.X[held_out])[0]
            pair.append(replace(tree))  # Without its cache.
        return pair

    trees = [tree for pair in parallel_map(grow, range(n_pairs)) for tree in pair]
    forest = Forest(
        np.cumsum([0] + [len(tree.value) for tree in trees[:-1]]),
        np.concatenate([tree.column for tree in trees]),
        np.concatenate([tree.value for tree in trees]),
        *grower.x_grid,
        origins.repeat(2),
        float(y_step),
    )
    return forest, levels.T * y_step + origins


def column_importances(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Return how much shuffling each column raises the trees' held-out error in `y`.

    A rise of under two standard errors counts as 0. If all do, all are small and equal.
    """
    if X.shape[1] == 1:
        return np.ones(1)
    first = slice(_SCREENING_ROWS)
    groups = None if groups is None else groups[first]
    grower = _Grower(X[first], y[first], weights[first], groups)
    rises = np.zeros(grower.X.shape)
    for seed in rng.randint(2**31 - 1, size=_SCREENING_PAIRS):
        for tree, held_out in grower.pair(seed, _SCREENING_LEAF, 1.0):
            rows, target = grower.X[held_out], grower.y[held_out]
            errors = np.abs(tree._descend(rows)[0] - target)
            shuffle = rng.permutation(held_out)
            for j in np.unique(tree.column[tree.column >= 0]):
                rows[:, j] = grower.X[shuffle, j]
                rises[held_out, j] += np.abs(tree._descend(rows)[0] - target) - errors
                rows[:, j] = grower.X[held_out, j]
    totals = np.zeros((grower.groups.max() + 1, X.shape[1]))
    np.add.at(totals, grower.groups, rises * weights[first, None])
    needed = totals.mean(0) * np.sqrt(len(totals)) > 2 * totals.std(0)
    sizes = totals.sum(0) / weights[first].sum() / _SCREENING_PAIRS * grower.y_grid[1]
    return needed * sizes if needed.any() else np.full(len(needed), 0.01)
