"""Pictures of calibration, each with the band that chance alone explains."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from .._persistence import saved
from .._wrappers import predict_distribution
from ..conformal import ConformalRegion
from ..distributions import conforms
from ..metrics import hpd_values, interval_coverage, pit_values
from ._base import Display, exact_points

_NOMINAL = np.arange(1, 20) / 20
_BAND = {"color": "0.5", "alpha": 0.2, "lw": 0, "label": "95% range if calibrated"}


def _chance_band(n_rows: int, shares: Any) -> np.ndarray:
    return np.array(binom.interval(0.95, n_rows, shares)) / n_rows


def _has_band(ax: Any) -> bool:
    return _BAND["label"] in ax.get_legend_handles_labels()[1]


@saved("PITDisplay")
@dataclass(eq=False, repr=False)
class PITDisplay(Display):
    """A histogram of PIT values, which is flat for a calibrated model.

    A U shape means that the densities are too narrow, a hump that they are too wide,
    and a slope that they are off centre. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    values : ndarray of shape (rows,)
        From :func:`skcde.metrics.pit_values`.
    name : str, optional
        The model's name in the legend.

    Attributes
    ----------
    ax_, figure_, stairs_ : matplotlib objects

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skcde import EpsilonKDE
    >>> from skcde.plot import PITDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = EpsilonKDE().fit(X[:300], y[:300])
    >>> PITDisplay.from_estimator(model, X[300:], y[300:]).values.shape
    (142,)
    """

    values: np.ndarray
    name: str | None = None

    def plot(self, ax: Any = None, *, bins: int = 10, **style: Any) -> Self:
        """Draw the histogram. Several models can share the axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        bins : int, default=10
        **style
            Passed to ``stairs``.

        Returns
        -------
        self
        """
        ax = self._use(ax)
        heights, edges = np.histogram(self.values, bins, (0, 1), density=True)
        if not _has_band(ax):
            ax.axhspan(*bins * _chance_band(len(self.values), 1 / bins), **_BAND)
        style = {"label": self.name, "linewidth": 2, "baseline": None} | style
        self.stairs_ = ax.stairs(heights, edges, **style)
        top = max(2, 1.35 * ax.dataLim.y1)
        ax.set(xlabel="PIT value", ylabel="density", xlim=(0, 1), ylim=(0, top))
        ax.legend(frameon=False, loc="upper center")
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        name: str | None = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw the PIT values of rows that the model has not seen.

        Parameters
        ----------
        estimator : fitted estimator
            Conditional; bare, or in a pipeline or search.
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,)
        name : str, optional
        ax : matplotlib Axes, optional
        **style
            Passed to :meth:`plot`.

        Returns
        -------
        PITDisplay
        """
        values = pit_values(y, predict_distribution(estimator, X))
        return cls(values, name).plot(ax, **style)


@saved("CoverageDisplay")
@dataclass(eq=False, repr=False)
class CoverageDisplay(Display):
    """The share of rows that regions hold, against the share that they claim.

    A curve below the diagonal means that the regions are too small. Make one with
    :meth:`from_estimator`.

    Parameters
    ----------
    nominal, actual : ndarray of shape (levels,)
    n_rows : int
        The number of rows behind `actual`.
    name : str, optional
        The model's name in the legend.

    Attributes
    ----------
    ax_, figure_, line_ : matplotlib objects

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skcde import EpsilonKDE
    >>> from skcde.plot import CoverageDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = EpsilonKDE().fit(X[:400], y[:400])
    >>> CoverageDisplay.from_estimator(model, X[400:], y[400:]).actual.shape
    (19,)
    """

    nominal: np.ndarray
    actual: np.ndarray
    n_rows: int
    name: str | None = None

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the curve. Several models can share the axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        **style
            Passed to the curve's ``plot``.

        Returns
        -------
        self
        """
        ax = self._use(ax)
        if not _has_band(ax):
            shares = np.linspace(0, 1, 41)
            ax.fill_between(shares, *_chance_band(self.n_rows, shares), **_BAND)
        style = {"label": self.name, "marker": "."} | style
        [self.line_] = ax.plot(self.nominal, self.actual, **style)
        ax.set(xlabel="stated coverage", ylabel="actual coverage")
        ax.set(xlim=(0, 1), ylim=(0, 1))
        ax.legend(frameon=False, loc="upper left")
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        kind: str = "hdr",
        name: str | None = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw the coverage of rows that the model has not seen.

        Parameters
        ----------
        estimator : fitted estimator
            Conditional; bare, or in a pipeline or search. A ``ConformalRegion`` shows
            its calibrated regions, for ``kind="hdr"``.
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,) or (rows, columns)
        kind : {"hdr", "interval"}, default="hdr"
            Highest-density regions, or central intervals of a one-column y.
        name : str, optional
        ax : matplotlib Axes, optional
        **style
            Passed to :meth:`plot`.

        Returns
        -------
        CoverageDisplay
        """
        if kind not in ("hdr", "interval"):
            raise ValueError(f"kind must be 'hdr' or 'interval', got {kind!r}.")
        distribution = predict_distribution(estimator, X)
        actual: Any
        if kind == "interval":
            actual = [interval_coverage(y, distribution, c) for c in _NOMINAL]
        elif isinstance(estimator, ConformalRegion):
            thresholds = [estimator._threshold(c) for c in _NOMINAL]
            Y, own = exact_points(y, distribution), estimator._distribution(X)
            actual = conforms(Y, own, thresholds).mean(0)
        else:
            actual = (hpd_values(y, distribution)[:, None] <= _NOMINAL).mean(0)
        display = cls(_NOMINAL.copy(), np.array(actual), len(distribution), name)
        return display.plot(ax, **style)
