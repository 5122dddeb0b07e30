"""The distribution object that every conditional estimator returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_scalar

from .._persistence import saved
from .._runtime import row_blocks
from ._densities import Densities
from ._support import Support
from ._units import Units

_KNOT_FLOATS = 8192  # What a row takes in the methods that tabulate it.


class ConditionalModel(Protocol):
    """A conditional estimator's fitted state, in standardised units."""

    @property
    def width(self) -> int:
        """The floats of memory that one row of `densities` takes."""

    def densities(self, X: np.ndarray) -> Densities:
        """Return the density of y for each row of a block."""


@saved("MarginalModel")
@dataclass(frozen=True)
class _Marginal:
    model: ConditionalModel
    column: int

    @property
    def width(self) -> int:
        return self.model.width

    def densities(self, X: np.ndarray) -> Densities:
        return self.model.densities(X).marginal(self.column)


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    if np.asarray(values).dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or times. Convert them to numbers first.")
    array = np.asarray(values, dtype=float)
    if np.isnan(array).any():
        raise ValueError(f"Input {name} contains NaN.")
    return array


def check_coverage(coverage: float) -> None:
    if np.ndim(coverage) or not 0 < coverage < 1:
        raise ValueError(
            f"coverage must be one number between 0 and 1, got {coverage!r}."
        )


@saved("Distribution")
@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """The distributions of y that a fitted model predicts, one a row of X.

    Get one from ``predict_distribution``. It has a length and is indexed by rows, as
    an array is; an integer index gives a distribution of one row. Results are in the
    units of y, and are computed on demand in blocks, so any number of rows fits in
    memory. Refitting the estimator does not change it.

    If y has several columns, `cdf`, `quantile`, `interval` and `hdr` are asked of
    ``marginal(column)``. For a periodic y, `cdf` and `quantile` count from the low end
    of the support, and an interval across the seam ends above its high end: (170, 190)
    is the arc from 170 to -170 degrees.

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

    _models: Sequence[ConditionalModel]
    _model_of_row: np.ndarray
    _X: np.ndarray
    _units: Units
    _support: Support

    def __len__(self) -> int:
        return len(self._X)

    def __getitem__(self, rows: Any) -> "Distribution":
        index = np.atleast_1d(np.arange(len(self))[rows])
        return replace(self, _model_of_row=self._model_of_row[index], _X=self._X[index])

    def __repr__(self) -> str:
        return f"Distribution(rows={len(self)}, columns={self.n_columns})"

    @property
    def n_columns(self) -> int:
        """The number of columns of y."""
        return self._support.n_columns

    @property
    def support(self) -> np.ndarray:
        """The low and high ends of each column of y, of shape (columns, 2)."""
        return np.column_stack([self._support.low, self._support.high])

    @property
    def periodic(self) -> np.ndarray:
        """Whether each column of y is an angle, of shape (columns,)."""
        return self._support.periodic.copy()

    def _blocks(self, row_floats: int = 0) -> Iterator[tuple[np.ndarray, Densities]]:
        order = np.argsort(self._model_of_row, kind="stable")
        used, starts = np.unique(self._model_of_row[order], return_index=True)
        for index, rows in zip(used, np.split(order, starts[1:]), strict=False):
            model = self._models[index]
            for block in row_blocks(len(rows), model.width + row_floats):
                yield rows[block], model.densities(self._X[rows[block]])

    def _collect(
        self,
        shape: tuple[int, ...],
        function: Callable[..., np.ndarray],
        *arguments: np.ndarray,
        row_floats: int = 0,
    ) -> np.ndarray:
        """Return ``function(densities, *arguments)`` for all rows, block by block."""
        out = np.empty((len(self), *shape))
        if out.size:
            for rows, densities in self._blocks(2 * out[0].size + row_floats):
                parts = (a if len(a) == 1 else a[rows] for a in arguments)
                out[rows] = function(densities, *parts)
        if np.isnan(out).any():
            raise FloatingPointError(
                "The fitted density is not a number for some rows. Refit with more "
                "regularisation."
            )
        return out

    def _one_a_row(self, y: ArrayLike) -> np.ndarray:
        """Return `y` as (rows or 1, 1, columns)."""
        values, n, d = _numbers(y, "y"), len(self), self.n_columns
        shapes = [(n,), (), (1,), (n, 1)] if d == 1 else [(n, d), (d,), (1, d)]
        if values.shape not in shapes:
            raise ValueError(
                f"y must have shape {shapes[0]}, or {shapes[1]} for one value that all "
                f"rows share; got {values.shape}. For many values a row, use pdf_grid."
            )
        return values.reshape(-1, 1, d)

    def _inside(self, Y: np.ndarray) -> np.ndarray:
        support = self._support
        Y = np.clip(support.wrap(np.nan_to_num(Y)), support.low, support.high)
        return self._units.standardise(Y)

    def _restored(self, Y: np.ndarray) -> np.ndarray:
        """Return `Y` in the user's units. What is on a bound stays exactly on it."""
        support, inner = self._support, self._support.standardised(self._units)
        values = np.clip(self._units.restore(Y), support.low, support.high)
        for bound, standard in (support.low, inner.low), (support.high, inner.high):
            if np.isfinite(bound).any():
                values = np.where(np.isclose(Y, standard, 1e-14, 1e-14), bound, values)
        return values

    def _squeezed(self, values: np.ndarray) -> np.ndarray:
        return values[..., 0] if self.n_columns == 1 else values

    def _require_one_column(self, method: str) -> None:
        if self.n_columns > 1:
            raise ValueError(
                f"{method} has no joint meaning for y of {self.n_columns} columns. "
                f"Use marginal(column).{method}(...)."
            )

    def _logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = self._collect(Y.shape[1:2], lambda d, Z: d.logpdf(Z), self._inside(Y))
        possible = self._support.contains(Y) & np.isfinite(Y).all(-1)
        logs += np.where(possible, self._units.log_jacobian, -np.inf)
        return logs

    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """Return the log density in nats, which is -inf outside the support.

        Parameters
        ----------
        y : array-like of shape (rows,) or (rows, columns)
            One value a row, or a single value for all.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._logpdf(self._one_a_row(y))[:, 0]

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
        points, d = _numbers(grid, "grid"), self.n_columns
        if d == 1 and points.ndim < 2:
            points = points.reshape(-1, 1)
        if points.ndim != 2 or points.shape[1] != d:
            raise ValueError(f"grid must have shape (points, {d}), got {points.shape}.")
        logs = self._logpdf(points[None])
        return np.exp(logs, out=logs)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """Return the probability below `y`, of shape (rows,); `y` as for `logpdf`."""
        self._require_one_column("cdf")
        Y = self._one_a_row(y)
        mass = self._collect((1,), lambda d, z: d.cdf(z), self._inside(Y)[..., 0])
        ends = Y[..., 0] == self._support.high, np.isposinf(Y[..., 0])
        mass = np.where(np.isneginf(Y[..., 0]), 0.0, mass)
        return np.where(ends[0] | ends[1], 1.0, mass.clip(0, 1))[:, 0]

    def quantile(self, levels: ArrayLike) -> np.ndarray:
        """Return quantiles. Levels 0 and 1 give the ends of the support.

        Parameters
        ----------
        levels : float or array-like of shape (levels,)

        Returns
        -------
        ndarray of shape (rows, levels)
        """
        self._require_one_column("quantile")
        u = np.atleast_1d(_numbers(levels, "levels"))
        if u.ndim != 1 or ((u < 0) | (u > 1)).any():
            raise ValueError(
                f"levels must be a list of numbers in [0, 1], got {levels!r}."
            )
        inner = np.where((u > 0) & (u < 1), u, 0.5)[None]
        y = self._restored(self._collect(u.shape, lambda d: d.quantile(inner)))
        y[:, u == 0], y[:, u == 1] = self._support.low, self._support.high
        return y

    def interval(self, coverage: float = 0.9) -> np.ndarray:
        """Return central intervals, of shape (rows, 2), that hold `coverage`.

        For a periodic y the tails meet opposite the circular mean.
        """
        self._require_one_column("interval")
        check_coverage(coverage)
        levels = np.array([1 - coverage, 1 + coverage]) / 2
        if not self._support.periodic[0]:
            return self.quantile(levels)

        def ends(densities: Densities) -> np.ndarray:
            support = densities.support
            cut = support.wrap(densities.moments()[0] + support.length / 2)
            shifted = (densities.cdf(cut) + levels) % 1
            return densities.quantile(shifted.clip(1e-15, 1 - 1e-15))

        y = self._restored(self._collect((2,), ends, row_floats=_KNOT_FLOATS))
        y[y[:, 1] < y[:, 0], 1] += self._support.length[0]
        return y

    def hdr(self, coverage: float = 0.9) -> list[np.ndarray]:
        """Return highest-density regions: the shortest sets that hold `coverage`.

        Parameters
        ----------
        coverage : float, default=0.9

        Returns
        -------
        list of ndarray of shape (k, 2)
            Each row's disjoint intervals, in increasing order.
        """
        self._require_one_column("hdr")
        check_coverage(coverage)
        regions = [np.empty((0, 2))] * len(self)
        for rows, densities in self._blocks(_KNOT_FLOATS):
            for row, region in zip(rows, densities.hdr(coverage), strict=True):
                regions[row] = self._support.joined_at_seam(self._restored(region))
        return regions

    def _moment(self, which: int) -> np.ndarray:
        return self._collect(
            (self.n_columns,),
            lambda d: d.moments()[which],
            row_floats=_KNOT_FLOATS * self._support.is_bounded,
        )

    def mean(self) -> np.ndarray:
        """Return the means, (rows,) or (rows, columns); circular for an angle."""
        return self._squeezed(self._restored(self._moment(0)))

    def std(self) -> np.ndarray:
        """Return the standard deviations, (rows,) or (rows, columns).

        For an angle, deviations go the short way round from the circular mean.
        """
        return self._squeezed(np.sqrt(self._moment(1)) * self._units.scale)

    def var(self) -> np.ndarray:
        """Return the squares of `std`, (rows,) or (rows, columns)."""
        return np.square(self.std())

    def mode(self) -> np.ndarray:
        """Return the points of highest density, (rows,) or (rows, columns)."""
        modes = self._collect(
            (self.n_columns,), lambda d: d.mode(), row_floats=_KNOT_FLOATS
        )
        return self._squeezed(self._restored(modes))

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

        def draw(densities: Densities) -> np.ndarray:
            return densities.draw(rng.random((len(densities), n_samples, 2 * d)))

        return self._squeezed(self._restored(self._collect((n_samples, d), draw)))

    def marginal(self, column: int) -> "Distribution":
        """Return the distributions of one column of y, given by its position."""
        d = self.n_columns
        check_scalar(column, "column", Integral, min_val=-d, max_val=d - 1)
        if d == 1:
            return self
        return replace(
            self,
            _models=[_Marginal(model, column % d) for model in self._models],
            _units=self._units.column(column),
            _support=self._support.column(column),
        )
