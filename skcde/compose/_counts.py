"""Counts of a column's values among similar rows, backing off to another factor.

A smooth factor blurs a link such as that of a city to its country. So the values of
the training rows in a *neighbourhood* are counted: of those that agree in some parents
(a cell), and perhaps are nearest in others. Each neighbourhood's counts are shrunk
towards the next one's, and the last towards the factor, as in a hierarchical Dirichlet
model (MacKay and Peto 1995). Rows left out choose the neighbourhoods and the shrinkage.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._data import row_labels
from .._engine import Table
from .._persistence import saved
from ..distributions import Steps
from ._factors import Quantiles, chosen_parts
from ._levels import Levels, n_groups_of

# The search's grids and budgets.
_PRIOR_ROWS, _N_NEIGHBOURS = 4.0 ** np.arange(-6, 9), (1, 4, 16)
_MAX_DEPTH, _N_EXTENDED, JUDGED_ROWS = 4, 8, 3000
_APART = 1e9  # The least distance between cells, where a near column's deviation is 1.


class Sums(NamedTuple):
    """The total weight of each of some sorted integer `keys`."""

    keys: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, weights: np.ndarray) -> "Sums":
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(distinct, np.bincount(places, weights))

    def at(self, keys: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.totals[places] * (self.keys[places] == keys)


@saved("Neighbourhoods")
@dataclass(frozen=True)
class Neighbourhoods:
    """The training rows' distinct `points`: some `columns` times their `scales`.

    A key in `pairs` is a point's position times `n_levels`, plus a level that it has.
    """

    columns: list[int]
    scales: np.ndarray
    points: np.ndarray
    n_levels: int
    pairs: np.ndarray
    counts: np.ndarray

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The weight at each point, and then 0 for no point."""
        points = self.pairs // self.n_levels
        return np.bincount(points, self.counts, len(self.points) + 1)

    def nearest(self, X: np.ndarray, k: int) -> np.ndarray:
        """Return the points (rows, k) nearest in each row's cell. A gap has none."""
        placed = np.nan_to_num(_placed(X, self.columns, self.scales), nan=-1e150)
        return self._tree.query(placed, range(1, k + 1), 0, 2, _APART / 2)[1]

    def count(self, points: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return Sums(self.pairs, self.counts).at(points * self.n_levels + levels)

    def quantile(self, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return the level that lies these `shares` through the weight at `points`."""
        targets = np.cumsum(self.sizes)[points] - (1 - shares) * self.sizes[points]
        first, end = np.searchsorted(self.pairs // self.n_levels, [points, points + 1])
        places = np.searchsorted(np.cumsum(self.counts), targets).clip(first, end - 1)
        return self.pairs[places] % self.n_levels


def _placed(X: np.ndarray, columns: list[int], scales: np.ndarray) -> np.ndarray:
    """Return the rows as points. Without any columns, all are one point."""
    placed = (X[:, columns] * scales).clip(-1e100, 1e100)
    return placed if columns else np.zeros((len(X), 1))


@saved("CountedFactor")
@dataclass(frozen=True)
class CountedFactor:
    """Counts of the `levels`, which are categories' codes or lie on `steps`.

    `depths` has neighbourhoods, the number of points in one, and the rows that its
    prior is worth. The first backs off to `factor`, and each other to the one before.
    """

    factor: Any
    levels: Levels
    steps: Steps | None
    depths: list[tuple[Neighbourhoods, int, float]]

    @property
    def n_levels(self) -> int:
        """The categories, or the levels times the counts' usual share of the mass."""
        rest = 1.0
        for hoods, k, prior_rows in self.depths:
            usual = k * np.average(hoods.sizes, weights=hoods.sizes)
            rest *= prior_rows / (usual + prior_rows)
        share = 1.0 if self.steps is None else 1 - rest
        return round(share * len(self.levels.values))

    def _parts(self, X: np.ndarray) -> tuple[list[tuple], np.ndarray]:
        """Return each neighbour's points and weight per count, and `factor`'s share."""
        parts, rest = [], np.ones(len(X))
        for hoods, k, prior_rows in reversed(self.depths):
            points = hoods.nearest(X, k)
            unit = rest / (hoods.sizes[points].sum(1) + prior_rows)
            parts += [(hoods, each, unit) for each in points.T]
            rest = unit * prior_rows
        return parts, rest

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        (parts, rest), ranks = self._parts(X), self.levels.ranks(y)
        masses = sum(unit * hoods.count(points, ranks) for hoods, points, unit in parts)
        size = 1.0 if self.steps is None else self.steps.size
        masses = masses * (np.abs(y - self.levels.values[ranks]) < size / 2)
        with np.errstate(divide="ignore"):
            own = np.log(masses / size)
        return np.logaddexp(own, np.log(rest) + self.factor.log_density(X, y))

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        parts, rest = self._parts(X)
        masses = [unit * hoods.sizes[points] for hoods, points, unit in parts]

        def quantiles(levels: np.ndarray) -> np.ndarray:
            chosen, within = chosen_parts(np.column_stack([*masses, rest]), levels)
            y = np.empty(chosen.shape)
            for part, (hoods, points, _) in enumerate(parts):
                at = np.nonzero(chosen == part)
                y[at] = self.levels.values[hoods.quantile(points[at[0]], within[at])]
            is_rest = chosen == len(parts)
            rows = np.flatnonzero(is_rest.any(1))
            if levels.shape[1] > 1:
                for row in rows:
                    law = self.factor.predict_distribution(X[[row]])
                    y[row, is_rest[row]] = law.quantile(within[row, is_rest[row]])[0]
            elif len(rows):
                laws = self.factor.predict_distribution(X[rows])
                y[is_rest] = laws.ppf(within[is_rest])
            return y

        return Quantiles(quantiles)


class _Depth(NamedTuple):
    """What a neighbourhood says of the judged rows, each without its own group."""

    hoods: Neighbourhoods
    k: int
    alike: np.ndarray  # The weight of the neighbours that have the row's level.
    total: np.ndarray
    prior_rows: Any = _PRIOR_ROWS[:, None]


#: The columns in which neighbours are equal, and those in which they are near.
_Option = tuple[frozenset[int], frozenset[int]]


class _Search:
    """Forward selection of depths, by the likelihood of the `judged` rows."""

    def __init__(
        self, table: Table, levels: np.ndarray, judged: np.ndarray, chances: np.ndarray
    ) -> None:
        self.table, self.levels = table, levels
        self.judged, self.chances = judged, chances
        self.known: dict[_Option, list[_Depth]] = {}

    def singles(self) -> list[_Option]:
        options: list[_Option] = [(frozenset(), frozenset())]
        for j, x in enumerate(self.table.parents.values.T):
            x, is_category = x[~np.isnan(x)], j in self.table.parents.labels
            size = len(np.unique(x))
            if size > 1 and (is_category or size <= len(x) / 2):
                options.append((frozenset([j]), frozenset()))
            if size > _N_NEIGHBOURS[-1] and not is_category:
                options.append((frozenset(), frozenset([j])))
        return options

    def left_out(self, option: _Option) -> list[_Depth]:
        """Return the option's depth for each number of neighbours."""
        (equal, near), table, judged = option, self.table, self.judged
        X, columns = table.parents.values, sorted(equal | near)
        units = [
            np.nanmin(np.diff(np.unique(X[:, j]))) / _APART
            if j in equal
            else np.nanstd(X[:, j])
            for j in columns
        ]
        scales = 1 / np.maximum(units, 1e-150)
        placed = _placed(X, columns, scales)
        rows = np.flatnonzero(~np.isnan(placed).any(1))
        if not len(rows):
            return []
        _, first, point = np.unique(
            row_labels(placed[rows]), return_index=True, return_inverse=True
        )
        n_levels, weights = int(self.levels.max()) + 1, table.weights[rows]
        sums = Sums.of(point * n_levels + self.levels[rows], weights)
        hoods = Neighbourhoods(columns, scales, placed[rows[first]], n_levels, *sums)
        ks = _N_NEIGHBOURS if near else (1,)
        points = hoods.nearest(X[judged], ks[-1] + bool(near))

        def within(labels: np.ndarray) -> np.ndarray:
            keys = labels * len(hoods.sizes)
            return Sums.of(keys[rows] + point, weights).at(keys[judged, None] + points)

        unit = np.arange(len(X)) if table.groups is None else table.groups
        alike = hoods.count(points, self.levels[judged, None])
        alike = (alike - within(row_labels(np.c_[unit, self.levels]))).round(9)
        total = (hoods.sizes[points] - within(unit)).round(9)
        ranks = np.cumsum(total > 0, axis=1)
        return [
            _Depth(hoods, k, *((a * (ranks <= k)).sum(1) for a in (alike, total)))
            for k in ks
        ]

    def scores(self, depths: list[_Depth]) -> np.ndarray:
        """Return the log-likelihood, for each prior of a depth that has several.

        One imagined row is unlike all its neighbours, as in Laplace's rule.
        """
        chances, rest = self.chances, np.ones(len(self.chances))
        for _, _, alike, total, prior_rows in depths:
            chances = (alike + prior_rows * chances) / (total + prior_rows)
            rest = rest * prior_rows / (total + prior_rows)
        weights = self.table.weights[self.judged]
        return np.log(chances) @ weights + np.log(rest).mean(-1)

    def inserted(
        self, depths: list[_Depth], news: list[_Depth]
    ) -> tuple[float, list[_Depth]]:
        """Return the best score and depths with one of the `news` among them."""
        best = -np.inf, depths
        for new in news:
            for at in range(len(depths) + 1):
                scores = self.scores([*depths[:at], new, *depths[at:]])
                if scores.max() > best[0] + 1e-6:
                    chosen = new._replace(prior_rows=_PRIOR_ROWS[scores.argmax()])
                    best = scores.max(), [*depths[:at], chosen, *depths[at:]]
        return best

    def depths(self) -> list[_Depth]:
        """Add neighbourhoods for as long as they gain more than chance would."""
        depths: list[_Depth] = []
        score, options = float(self.scores(depths)), self.singles()
        for _ in range(_MAX_DEPTH):
            self.known = {o: self.known.get(o) or self.left_out(o) for o in options}
            tried = {o: self.inserted(depths, own) for o, own in self.known.items()}
            ranked = sorted(tried, key=lambda option: -round(tried[option][0], 6))
            if tried[ranked[0]][0] < score + np.log(3 * len(tried) * len(_PRIOR_ROWS)):
                break
            (score, depths), (equal, near) = tried[ranked[0]], ranked[0]
            for old in list(depths):  # The others' priors must suit the newcomer.
                others = [depth for depth in depths if depth is not old]
                free = old._replace(prior_rows=_PRIOR_ROWS[:, None])
                score, depths = self.inserted(others, [free])
            options = ranked[:_N_EXTENDED]
            options += [(equal | a, (near | b) - equal - a) for a, b in options]
        return depths


def with_counts(
    factor: Any, table: Table, chances: np.ndarray, steps: Steps | None = None
) -> Any:
    """Return `factor`, behind any counts that foretell the rows better than it does.

    `chances` are its probabilities of the first rows' values. If it has seen those
    rows, that errs in its favour. Without `steps` the values are codes of categories;
    it cannot make up a new one, so a category of a single group is no test.
    """
    values, levels = np.unique(table.low[:, 0], return_inverse=True)
    is_judged = np.isfinite(chances)
    if steps is None:
        is_judged &= n_groups_of(levels, table.groups)[levels[: len(chances)]] > 1
    judged = np.flatnonzero(is_judged)[:JUDGED_ROWS]
    if not len(judged) or len(values) in (1, len(levels)):
        return factor
    found = _Search(table, levels, judged, chances[judged].clip(1e-30)).depths()
    depths = [(depth.hoods, depth.k, float(depth.prior_rows)) for depth in found]
    return CountedFactor(factor, Levels(values), steps, depths) if depths else factor
