"""The distribution object that every conditional estimator returns."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_scalar

from .._optional import optional_module
from .._persistence import saved
from .._runtime import row_blocks, serial_blas
from . import _summaries
from ._densities import Densities
from ._observations import (
    Kind,
    check_coverage,
    checked_levels,
    is_censored,
    read_observations,
)
from ._rows import KNOT_FLOATS, MarginalModel, Rows, without_nan

_FLOATS_PER_DRAW = 32


@saved("Distribution")
@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """The distributions of y that a fitted model predicts, one per row of X.

    Get one from ``predict_distribution``. It has a length and is indexed by rows, as
    an array is; an integer index gives a distribution of one row. Results are in the
    units of y, and are computed on demand in blocks, so any number of rows fits in
    memory. Refitting the estimator does not change it.

    If y has several columns, `cdf`, `quantile`, `interval` and `hdr` are asked of
    ``marginal(column)``. For a periodic y, `cdf` and `quantile` count from the low end
    of the support, and an interval across the seam ends above its high end: (170, 190)
    is the arc from 170 to -170 degrees.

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
    def support(self) -> np.ndarray:
        """The low and high ends of each column of y, of shape (columns, 2)."""
        return np.column_stack([self._kind.support.low, self._kind.support.high])

    @property
    def periodic(self) -> np.ndarray:
        """Whether each column of y is an angle, of shape (columns,)."""
        return self._kind.support.periodic.copy()

    @property
    def resolution(self) -> float | None:
        """The size of the steps that y falls on, or None."""
        return None if self._kind.steps is None else self._kind.steps.size

    @property
    def atoms(self) -> np.ndarray:
        """The values that have a probability of their own, of shape (atoms,)."""
        return self._kind.atoms.copy()

    def _at(self, method: str, points: np.ndarray) -> np.ndarray:
        """Return a method of the densities at (rows or 1, k, ...) points, (rows, k)."""

        def answer(densities: Densities, points: np.ndarray) -> np.ndarray:
            blocks = row_blocks(points.shape[1], _FLOATS_PER_DRAW * len(densities))
            return np.hstack([getattr(densities, method)(points[:, b]) for b in blocks])

        return self._rows.collect(points.shape[1:2], answer, points)

    def _ordered(self, y: ArrayLike, what: str) -> np.ndarray:
        self._kind.require_one_column(what)
        return self._kind.ordered(self._kind.per_row(y, len(self)))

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
        low, high = (self._ordered(b, "logpdf") for b in read_observations(y)[:2])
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
        """Return the probability of `y` or less, (rows,); `y` as for `logpdf`."""
        return self._at("cdf", self._ordered(y, "cdf")).ravel().clip(0, 1)

    def cdf_grid(self, grid: ArrayLike) -> np.ndarray:
        """Return every row's `cdf` at a `grid` (points,), of shape (rows, points)."""
        self._kind.require_one_column("cdf_grid")
        return self._at("cdf", self._kind.ordered(self._kind.grid(grid))).clip(0, 1)

    def logsf(self, y: ArrayLike) -> np.ndarray:
        """Return the log of `sf`, (rows,). It keeps its digits where `sf` is 0."""
        return np.minimum(self._at("logsf", self._ordered(y, "logsf")).ravel(), 0)

    def sf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability above `y`, (rows,), accurate in the far tail."""
        self._kind.require_one_column("sf")
        return np.exp(self.logsf(y))

    def _quantiles(self, levels: np.ndarray, what: str) -> np.ndarray:
        self._kind.require_one_column(what)
        y = self._at("quantile", np.where((levels > 0) & (levels < 1), levels, 0.5))
        low, high = self._kind.ends
        return np.where(levels == 0, low, np.where(levels == 1, high, y))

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
        """Return the means, (rows,) or (rows, columns); circular for an angle."""
        return self._squeezed(self._summary(lambda d: d.moments()[0], self.n_columns))

    def std(self) -> np.ndarray:
        """Return the standard deviations, (rows,) or (rows, columns).

        For an angle, deviations go the short way round from the circular mean.
        """
        return self._squeezed(self._summary(lambda d: d.deviations(), self.n_columns))

    def var(self) -> np.ndarray:
        """Return the squares of `std`, (rows,) or (rows, columns)."""
        return np.square(self.std())

    def skew(self) -> np.ndarray:
        """Return the third standardised moments, of shape (rows,)."""
        self._kind.require_one_column("skew", ordered=True)
        return self._summary(_summaries.skewness, 1)[:, 0]

    def mode(self) -> np.ndarray:
        """Return the points of highest density, (rows,) or (rows, columns).

        An atom counts as higher than any continuous value.
        """
        return self._squeezed(self._summary(lambda d: d.mode(), self.n_columns))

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
            With the columns ``mean``, ``std``, and ``q0.05`` and so on.
        """
        pandas = optional_module("pandas", "examples")
        u = checked_levels(levels, "levels")
        quantiles = self._quantiles(u[None], "to_frame")
        return pandas.DataFrame(
            np.column_stack([self.mean(), self.std(), quantiles]),
            columns=["mean", "std", *(f"q{level:.10g}" for level in u)],
        )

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

    def marginal(self, column: int) -> "Distribution":
        """Return the distributions of one column of y, given by its position."""
        d = self.n_columns
        check_scalar(column, "column", Integral, min_val=-d, max_val=d - 1)
        if d == 1:
            return self
        rows = self._rows.wrapped(lambda model: MarginalModel(model, column % d))
        return Distribution(rows, Kind(self._kind.support.column(column)))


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
