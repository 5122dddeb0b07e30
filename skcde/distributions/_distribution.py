"""The distribution object that every conditional estimator returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_scalar

from .._optional import optional_module
from .._persistence import saved
from .._runtime import row_blocks, serial_blas
from . import _joint, _summaries
from ._densities import Densities
from ._joint_level_sets import JointLevelSets
from ._kind import Kind
from ._observations import (
    check_coverage,
    checked_levels,
    is_censored,
    read_observations,
)
from ._rows import KNOT_FLOATS, Rows, without_nan

_FLOATS_PER_DRAW = 32


def _inner(levels: np.ndarray) -> np.ndarray:
    return np.where((levels > 0) & (levels < 1), levels, 0.5)


@saved("Distribution")
@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """The distributions of y that a fitted model predicts, one per row of X.

    Get one from ``predict_distribution``. It has a length and is indexed by rows, as
    an array is; an integer index gives a distribution of one row. Results are in the
    units of y, and are computed on demand in blocks, so any number of rows fits in
    memory. Refitting the estimator does not change it.

    If y has several columns, `quantile`, `interval` and `hdr` are asked of
    ``marginal(column)``; see :doc:`/joint`. For a periodic y, `cdf` and `quantile`
    count from the low end of the support, and an interval across the seam ends above
    its high end: (170, 190) is the arc from 170 to -170 degrees.

    A distribution of one row takes any vector of y, so SciPy's tests accept
    ``dist[0].cdf``.

    Examples
    --------
    >>> import numpy as np
    >>> from skcde import EpsilonKDE
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(2, 4, (500, 1))
    >>> y = rng.choice([-1, 1], 500) * X[:, 0] + rng.normal(0, 0.3, 500)
    >>> dist = EpsilonKDE().fit(X, y).predict_distribution([[2.5], [3.0], [3.5]])
    >>> dist.quantile([0.05, 0.95]).shape
    (3, 2)
    >>> dist.hdr(0.9)[1].mean(axis=1).round()
    array([-3.,  3.])
    """

    _rows: Rows
    _kind: Kind

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> "Distribution":
        index = np.atleast_1d(np.arange(len(self))[rows])
        return Distribution(self._rows[index], self._kind)

    def __repr__(self) -> str:
        return f"Distribution(rows={len(self)}, columns={self.n_columns})"

    @property
    def n_columns(self) -> int:
        """The number of columns of y."""
        return self._kind.support.n_columns

    @property
    def columns(self) -> list[Any]:
        """The names of y's columns, or their positions if they had no names."""
        return list(self._kind.names or range(self.n_columns))

    @property
    def support(self) -> np.ndarray:
        """The low and high ends of each column of y, of shape (columns, 2)."""
        return np.column_stack([self._kind.support.low, self._kind.support.high])

    @property
    def periodic(self) -> np.ndarray:
        """Whether each column of y is an angle, of shape (columns,)."""
        return self._kind.support.periodic.copy()

    @property
    def resolution(self) -> Any:
        """The size of the steps that y falls on, or None.

        If any of several columns has steps or atoms, this is a list with one entry for
        each, and so is `atoms`.
        """
        return self._kind.step_sizes

    @property
    def atoms(self) -> Any:
        """The values that have a probability of their own, of shape (atoms,)."""
        return self._kind.all_atoms

    def _at(self, method: str, points: np.ndarray) -> np.ndarray:
        """Return a method of the densities at (rows or 1, k, ...) points, (rows, k)."""

        def answer(densities: Densities, points: np.ndarray) -> np.ndarray:
            blocks = row_blocks(points.shape[1], _FLOATS_PER_DRAW * len(densities))
            return np.hstack([getattr(densities, method)(points[:, b]) for b in blocks])

        return self._rows.collect(points.shape[1:2], answer, points)

    def _ordered(self, y: ArrayLike, what: str) -> np.ndarray:
        self._kind.require_one_column(what)
        return self._kind.ordered(self._kind.per_row(y, len(self)))[..., 0]

    def _log_orthants(self, y: ArrayLike, above: bool) -> np.ndarray:
        Y = self._kind.ordered(self._kind.per_row(y, len(self)))
        rows = self._rows[np.arange(len(self)).repeat(Y.shape[1])]
        Y = np.broadcast_to(Y, (len(self), *Y.shape[1:])).reshape(-1, self.n_columns)
        return _joint.log_orthants(rows, self._kind, Y, above)

    def _summary(self, function: Callable[..., np.ndarray], width: int) -> np.ndarray:
        return self._rows.collect((width,), function, floats_per_row=KNOT_FLOATS)

    def _squeezed(self, values: np.ndarray) -> np.ndarray:
        return values[..., 0] if self.n_columns == 1 else values

    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """Return the log density in nats, which is -inf outside the support.

        On steps it is the log of the nearest step's probability over its size. At an
        atom, or for a censored value, it is the log probability.

        Parameters
        ----------
        y : array-like of shape (rows,) or (rows, columns)
            One value per row, or a single value for all.

        Returns
        -------
        ndarray of shape (rows,)
        """
        if not is_censored(y):
            return self._at("logpdf", self._kind.per_row(y, len(self))).ravel()
        self._kind.require_one_column("Censoring", ordered=True)
        bounds = read_observations(y, kind=self._kind)[:2]
        low, high = (self._ordered(bound, "logpdf") for bound in bounds)
        shape = low.shape[1:]
        return self._rows.collect(shape, _summaries.log_likelihoods, low, high).ravel()

    def pdf(self, y: ArrayLike) -> np.ndarray:
        """Return the density, of shape (rows,), at `y` as for `logpdf`."""
        return np.exp(self.logpdf(y))

    def pdf_grid(self, grid: ArrayLike) -> np.ndarray:
        """Return every row's density at every point of a grid.

        Parameters
        ----------
        grid : array-like of shape (points,) or (points, columns)

        Returns
        -------
        ndarray of shape (rows, points)
        """
        logs = self._at("logpdf", self._kind.grid(grid))
        return np.exp(logs, out=logs)

    def pmf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability of exactly `y`, (rows,): 0 but at steps and atoms."""
        return self._at("pmf", self._ordered(y, "pmf")).ravel()

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability of `y` or less.

        Of several columns it is the chance that all are at most `y`, and ``np.inf``
        leaves a column out. Unless the model is a mixture of Gaussians, that comes
        from fixed quasi-random points: the same on every call, and good to 0.005.

        Parameters
        ----------
        y : array-like of shape (rows,) or (rows, columns)
            One value per row, or a single value for all.

        Returns
        -------
        ndarray of shape (rows,)
        """
        if self.n_columns > 1:
            return np.exp(self._log_orthants(y, above=False))
        return self._at("cdf", self._ordered(y, "cdf")).ravel().clip(0, 1)

    def cdf_grid(self, grid: ArrayLike) -> np.ndarray:
        """Return every row's `cdf` at a `grid` (points,), of shape (rows, points)."""
        self._kind.require_one_column("cdf_grid")
        points = self._kind.ordered(self._kind.grid(grid))[..., 0]
        return self._at("cdf", points).clip(0, 1)

    def logsf(self, y: ArrayLike) -> np.ndarray:
        """Return the log of `sf`, (rows,). It keeps its digits where `sf` is 0."""
        if self.n_columns > 1:
            return self._log_orthants(y, above=True)
        return np.minimum(self._at("logsf", self._ordered(y, "logsf")).ravel(), 0)

    def sf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability above `y`, (rows,), accurate in the far tail.

        Of several columns it is the chance that all are above `y`, with the error of
        `cdf`, and ``-np.inf`` leaves a column out.
        """
        return np.exp(self.logsf(y))

    def _with_ends(self, levels: np.ndarray, y: np.ndarray) -> np.ndarray:
        low, high = self._kind.ends
        return np.where(levels == 0, low, np.where(levels == 1, high, y))

    def _quantiles(self, levels: np.ndarray, what: str) -> np.ndarray:
        self._kind.require_one_column(what)
        return self._with_ends(levels, self._at("quantile", _inner(levels)))

    def quantile(self, levels: ArrayLike) -> np.ndarray:
        """Return quantiles. Levels 0 and 1 give the ends of the support.

        Parameters
        ----------
        levels : float or array-like of shape (levels,)

        Returns
        -------
        ndarray of shape (rows, levels)
        """
        return self._quantiles(checked_levels(levels, "levels")[None], "quantile")

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """Return the inverse of `cdf`, (rows,), at one level per row or one for all."""
        levels = checked_levels(q, "q")
        if len(self) != 1 and len(levels) not in (1, len(self)):
            raise ValueError(
                f"q must have one level, or one for each of the {len(self)} rows; got "
                f"{len(levels)}. For many levels per row, use quantile."
            )
        shape = (1, -1) if len(self) == 1 else (-1, 1)
        return self._quantiles(levels.reshape(shape), "ppf").ravel()

    def median(self) -> np.ndarray:
        """Return the quantiles at one half, of shape (rows,)."""
        return self._quantiles(np.full((1, 1), 0.5), "median")[:, 0]

    def interval(self, coverage: float = 0.9) -> np.ndarray:
        """Return central intervals, of shape (rows, 2), that hold `coverage`.

        With steps or atoms they hold at least that, counting both ends. For a periodic
        y the tails meet opposite the circular mean.
        """
        self._kind.require_one_column("interval")
        check_coverage(coverage)
        levels = np.array([1 - coverage, 1 + coverage]) / 2
        if not self.periodic[0]:
            return self.quantile(levels)
        return self._summary(lambda d: _summaries.central_arcs(d, levels), 2)

    def hdr(self, coverage: float = 0.9) -> list[np.ndarray]:
        """Return highest-density regions: the shortest sets that hold `coverage`.

        Parameters
        ----------
        coverage : float, default=0.9

        Returns
        -------
        list of ndarray of shape (k, 2)
            Each row's disjoint intervals, in increasing order. Their ends count as
            inside, and a lone step or atom is an interval of no length.
        """
        self._kind.require_one_column("hdr")
        check_coverage(coverage)
        return regions_of(self, lambda sets: sets.highest, coverage)

    def mean(self) -> np.ndarray:
        """Return the means, (rows,) or (rows, columns); circular for an angle.

        A later column of a model that takes them in order is averaged over 128 fixed
        draws of the earlier ones: good to about 0.02 deviations, and `std` to 5%.
        """
        return self._squeezed(self._summary(lambda d: d.moments()[0], self.n_columns))

    def std(self) -> np.ndarray:
        """Return the standard deviations, (rows,) or (rows, columns).

        For an angle, deviations go the short way round from the circular mean.
        """
        return self._squeezed(self._summary(lambda d: d.deviations(), self.n_columns))

    def var(self) -> np.ndarray:
        """Return the squares of `std`, (rows,) or (rows, columns)."""
        return np.square(self.std())

    def cov(self) -> np.ndarray:
        """Return the covariances of y's columns, with `var` on the diagonals.

        Unless the model is a mixture of Gaussians, the correlations come from fixed
        quasi-random points: the same on every call, and good to about 0.02.

        Returns
        -------
        ndarray of shape (rows, columns, columns)
        """

        def of_block(densities: Densities) -> np.ndarray:
            roots = densities.deviations()[:, None]
            return roots * roots.mT * (densities.correlations() if d > 1 else 1)

        d = self.n_columns
        return self._rows.collect((d, d), of_block, floats_per_row=KNOT_FLOATS)

    def skew(self) -> np.ndarray:
        """Return the third standardised moments, of shape (rows,)."""
        self._kind.require_one_column("skew", ordered=True)
        return self._summary(_summaries.skewness, 1)[:, 0]

    def mode(self) -> np.ndarray:
        """Return the points of highest density, (rows,) or (rows, columns).

        An atom counts as higher than any continuous value. Among several columns it
        counts as a peak a hundredth as wide as its column's other values.
        """

        def of_block(densities: Densities) -> np.ndarray:
            if self._kind.each:
                return JointLevelSets(densities, self._kind).mode()
            return densities.mode()

        return self._squeezed(self._summary(of_block, self.n_columns))

    def expect(self, function: Callable[[np.ndarray], ArrayLike]) -> np.ndarray:
        """Return the mean of a function of y.

        Parameters
        ----------
        function : callable
            Maps an array of shape (points,), or (points, columns), to (points,). Where
            it jumps, the result is good to about 0.01 of the jump.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._summary(lambda d: _summaries.expectations(d, function), 1)[:, 0]

    def tail_mean(self, level: float) -> np.ndarray:
        """Return the expected shortfall, (rows,): the mean quantile above `level`."""
        self._kind.require_one_column("tail_mean", ordered=True)
        if np.ndim(level) == 0 and level == 0:
            return self.mean()
        check_coverage(level, "level")
        return self._summary(lambda d: _summaries.tail_means(d, level), 1)[:, 0]

    def to_frame(self, levels: ArrayLike = (0.05, 0.5, 0.95)) -> Any:
        """Return a pandas table of each row's mean, deviation and quantiles.

        Parameters
        ----------
        levels : array-like of shape (levels,), default=(0.05, 0.5, 0.95)

        Returns
        -------
        DataFrame of shape (rows, 2 + levels)
            With the columns ``mean``, ``std``, and ``q0.05`` and so on. Several
            columns of y each have these under their name: ``frame["amount"]["mean"]``.
        """
        pandas = optional_module("pandas", "examples")
        u, d = checked_levels(levels, "levels"), self.n_columns
        names = ["mean", "std", *(f"q{level:.10g}" for level in u)]

        def of_block(densities: Densities) -> np.ndarray:
            moments = _summaries.means_and_deviations(densities)
            return np.hstack([moments, densities.quantile(_inner(u)[None])])

        if d == 1:
            table = self._summary(of_block, len(names))
            table[:, 2:] = self._with_ends(u, table[:, 2:])
            return pandas.DataFrame(table, columns=names)
        moments = self._summary(_summaries.means_and_deviations, 2 * d)
        tables = [
            np.c_[moments[:, j::d], self.marginal(j).quantile(u)] for j in range(d)
        ]
        frames = [pandas.DataFrame(table, columns=names) for table in tables]
        return pandas.concat(frames, axis=1, keys=self.columns)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw from each row's distribution.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState or None, default=None

        Returns
        -------
        ndarray of shape (rows, n_samples) or (rows, n_samples, columns)
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rng, d = check_random_state(random_state), self.n_columns
        out, width = np.empty((len(self), n_samples, d)), _FLOATS_PER_DRAW * d
        with serial_blas():
            for rows in self._rows.blocks(width * n_samples):
                densities = self._rows.densities(rows)
                for some in row_blocks(n_samples, width * len(rows)):
                    uniforms = rng.random((len(rows), some.stop - some.start, 2 * d))
                    out[rows, some] = without_nan(densities.draw(uniforms))
        return self._squeezed(out)

    def marginal(self, columns: Any) -> "Distribution":
        """Return the distributions of some of y's columns.

        They are exact for a mixture of Gaussians, and for the first columns of a model
        that takes them in order. Others come from fixed quasi-random points: the same
        on every call, with probabilities good to 0.005 and densities to about 10%.

        Parameters
        ----------
        columns : str, int or list of them
            Names or positions, in the order that the result is to have.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> import pandas as pd
        >>> from skcde import EpsilonKDE
        >>> Y = pd.DataFrame({"low": [1.0, 3.0], "high": [10.0, 14.0]})
        >>> dist = EpsilonKDE(epsilon=9, bandwidth=0.1).fit([[0], [1]], Y)
        >>> dist.predict_distribution([[0]]).marginal("high").mean()
        array([12.])
        """
        kept = self._kind.positions(columns)
        return self._part(kept, np.full((len(self), self.n_columns), np.nan))

    def condition(self, given: Mapping[Any, ArrayLike]) -> "Distribution":
        """Return the distributions of the other columns of y, given some.

        They are exact for a mixture of Gaussians, and if the given columns are the
        first of a model that takes them in order. Otherwise they come from adaptive
        importance sampling: the same on every call, with probabilities good to about
        0.02 and means to 0.05 standard deviations, also for a value far in a tail.
        A link that is exact, such as a total, holds to 0.5% of the column's spread.

        Parameters
        ----------
        given : dict
            From a column's name or position to one value, or to one per row. A
            distribution of one row takes any number, and gives a row for each.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> import pandas as pd
        >>> from skcde import EpsilonKDE
        >>> Y = pd.DataFrame({"low": [1.0, 3.0], "high": [10.0, 14.0]})
        >>> dist = EpsilonKDE(epsilon=9, bandwidth=0.1).fit([[0], [1]], Y)
        >>> dist.predict_distribution([[0]]).condition({"high": [10, 14]}).mean()
        array([1., 3.])
        """
        values = _joint.given_values(self._kind, given, len(self))
        named = {self._kind.position(column) for column in given}
        kept = [j for j in range(self.n_columns) if j not in named]
        rows = self if len(values) == len(self) else self[np.zeros(len(values), int)]
        return rows._part(kept, values)

    def _part(self, kept: list[int], values: np.ndarray) -> "Distribution":
        if kept == list(range(self.n_columns)):
            return self
        return Distribution(self._rows.conditional(kept, values), self._kind.take(kept))


def regions_of(
    distribution: Distribution, method: Callable[..., Any], value: float
) -> list[np.ndarray]:
    """Return each row's intervals (k, 2), from a method of its level sets."""
    kind, regions = distribution._kind, [np.empty((0, 2))] * len(distribution)
    gap = 0.0 if kind.steps is None else kind.steps.size

    def fill(rows: np.ndarray, densities: Densities) -> None:
        owner, ends = method(densities.level_sets())(np.full(len(rows), float(value)))
        parts = np.split(ends, np.searchsorted(owner, np.arange(1, len(rows))))
        for row, intervals in zip(rows, parts, strict=True):
            regions[row] = kind.support.joined_at_seam(intervals, gap)

    distribution._rows.each_block(fill, KNOT_FLOATS)
    return regions
