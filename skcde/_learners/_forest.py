"""Extremely randomised trees (Geurts et al. 2006), kept as plain arrays.

scikit-learn grows the trees. Only their splits and leaf values are kept: a sixth of
the memory, in a form that does not depend on its version.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri
from sklearn.tree import ExtraTreeRegressor

from .._persistence import saved
from .._runtime import jit, run_over_rows

_FOLDS = 2
_MAX_TREE_ROWS = 30_000
_MAX_LEAVES = 10_000
_SCREENING_ROWS, _SCREENING_TREES = 8000, 16


@jit
def _fill_predictions(
    start: int,
    stop: int,
    X: np.ndarray,
    roots: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
) -> None:
    for tree in range(len(roots)):
        for row in range(start, stop):
            node = roots[tree]
            while column[node] >= 0:
                node += 1 if X[row, column[node]] <= value[node] else right[node]
            out[row, tree] = value[node]


@saved("Forest")
@dataclass(frozen=True)
class Forest:
    """Trees in depth-first order, so that a node's left child is the next node."""

    roots: np.ndarray  # (trees,)
    column: np.ndarray  # (nodes,), negative at a leaf
    value: np.ndarray  # (nodes,), a threshold or a leaf's mean
    right: np.ndarray  # (nodes,), the step to the right child

    @classmethod
    def joined(cls, trees: list["Forest"]) -> "Forest":
        roots = np.cumsum([0] + [len(tree.value) for tree in trees[:-1]])
        arrays = zip(*((t.column, t.value, t.right) for t in trees), strict=True)
        return cls(roots, *map(np.concatenate, arrays))

    def predict_per_tree(self, X: np.ndarray) -> np.ndarray:
        """Return each tree's prediction, (rows, trees)."""
        out = np.empty((len(X), len(self.roots)))
        X = np.ascontiguousarray(X, np.float32)
        arrays = X, self.roots, self.column, self.value, self.right, out
        run_over_rows(_fill_predictions, len(X), 100 * len(self.roots), *arrays)
        return out


def _tree(
    X: np.ndarray, y: np.ndarray, leaf: int, columns: float, rng: np.random.RandomState
) -> Forest:
    leaf = max(leaf, round(len(y) / _MAX_LEAVES))
    grower = ExtraTreeRegressor(
        min_samples_leaf=leaf, max_features=columns, random_state=rng
    )
    tree = grower.fit(X, y, check_input=False).tree_
    value = np.where(tree.feature < 0, tree.value[:, 0, 0], tree.threshold)
    right = tree.children_right - np.arange(tree.node_count)
    return Forest(
        np.zeros(1, int),
        tree.feature.astype(np.int32),
        value.astype(np.float32),
        right.astype(np.int32),
    )


def _splits(
    n_rows: int, n_trees: int, rng: np.random.RandomState
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each tree's training and held-out rows, from repeated cross-validation."""
    for _ in range(n_trees // _FOLDS):
        folds = rng.permutation(n_rows) % _FOLDS
        for fold in range(_FOLDS):
            train = np.flatnonzero(folds != fold)
            if len(train) > _MAX_TREE_ROWS:
                train = train[np.unique(rng.randint(len(train), size=_MAX_TREE_ROWS))]
            yield train, np.flatnonzero(folds == fold)


def fit_forest(
    X: np.ndarray,
    y: np.ndarray,
    n_honest: int,
    rng: np.random.RandomState,
    n_trees: int = 192,
    leaf: int = 1,
    columns: float = 1.0,
    blur: float = 0.0,
) -> tuple[Forest, np.ndarray]:
    """Return a forest, and its first `n_honest` rows' per_tree from trees without them.

    A tree grows on half of the rows, so that those per_tree, (n_honest, trees / 2), are
    nearly as good as the whole forest's: with fewer, intervals come out too wide.
    `columns` is the share of the columns that a split tries. Each tree is shifted by
    its own amount; these have mean 0 and standard deviation `blur`.
    """
    n_trees = min(n_trees, _FOLDS * len(y))
    pairs = n_trees // _FOLDS
    shifts = blur * ndtri((np.arange(pairs) + 0.5) / pairs).repeat(_FOLDS)
    X = X.astype(np.float32)
    trees, per_tree = [], np.empty((n_honest, pairs))
    for index, (train, held_out) in enumerate(_splits(len(y), n_trees, rng)):
        tree = _tree(X[train], y[train], leaf, columns, rng)
        trees.append(
            replace(
                tree, value=tree.value + (tree.column < 0) * np.float32(shifts[index])
            )
        )
        held_out = held_out[held_out < n_honest]
        per_tree[held_out, index // _FOLDS] = trees[-1].predict_per_tree(X[held_out])[
            :, 0
        ]
    return Forest.joined(trees), per_tree


def relevant_columns(
    X: np.ndarray, y: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """Return which columns trees need to predict `y`, or all if none stands out.

    Shuffling a needed column raises the held-out error by two standard errors.
    """
    if X.shape[1] == 1:
        return np.ones(1, bool)
    X, y = X[:_SCREENING_ROWS].astype(np.float32), y[:_SCREENING_ROWS]
    rises = np.zeros(X.shape)
    for train, held_out in _splits(len(y), _SCREENING_TREES, rng):
        tree, rows = _tree(X[train], y[train], 3, 1.0, rng), X[held_out]
        errors = np.abs(tree.predict_per_tree(rows)[:, 0] - y[held_out])
        for j in np.unique(tree.column[tree.column >= 0]):
            rows[:, j] = rng.permutation(rows[:, j])
            rises[held_out, j] += (
                np.abs(tree.predict_per_tree(rows)[:, 0] - y[held_out]) - errors
            )
            rows[:, j] = X[held_out, j]
    needed = rises.mean(0) * np.sqrt(len(y)) > 2 * rises.std(0)
    return needed if needed.any() else ~needed
