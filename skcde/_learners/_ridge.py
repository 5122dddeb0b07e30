"""Ridge regression on any features, with its penalty chosen on out-of-fold errors.

Independent rows are left out one at a time, in closed form. Groups are left out a
fold of them at a time, by taking the fold's share out of the Gram matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from .._persistence import saved
from .._runtime import parallel_map, row_blocks, sums_over_blocks

_GROUP_FOLDS = 8
# A leverage this near to 1 leaves no digits for the row's error. A penalty is passed
# over if that holds for more than a small share of the rows.
_LEAST_FREEDOM, _MOST_INTERPOLATED = 1e-5, 0.02
_NEGLIGIBLE = 1e-3  # An axis with this share of the least penalty is not fitted.
_LINEAR_PENALTIES = np.exp(np.arange(-25.0, 5.0))  # Per unit of weight.
#: A line clips standardised values here: farther ones are likely codes such as 9999.
WILD = 30.0
_INTERCEPT = 100.0  # As a feature, so large that it is next to unpenalised.


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Return the triangular R for which R R' is the inverse of `matrix`."""
    return dtrtri(np.linalg.cholesky(matrix).T)[0]


def principal_axes(
    gram: np.ndarray, prior_root: np.ndarray, least_penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of squares (k,) and the axes (features, k) of a Gram matrix.

    Along these axes the features are uncorrelated and the penalty is Euclidean.
    """
    squares, axes = np.linalg.eigh(prior_root.T @ gram @ prior_root)
    kept = squares >= min(
        max(1e-14 * squares[-1], _NEGLIGIBLE * least_penalty), squares[-1]
    )
    return squares[kept], prior_root @ axes[:, kept]


class RidgeFit(NamedTuple):
    coefficients: np.ndarray
    penalty: float
    out_of_fold: np.ndarray
    #: Pairs of held-out row numbers and the Gram matrix that predicted them; the first
    #: is of all rows, and holds none out if there are groups.
    grams: list[tuple[np.ndarray, np.ndarray]]


def fit_ridge(
    features: Callable[[np.ndarray], np.ndarray],
    prior_root: np.ndarray,
    penalties: np.ndarray,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    n_out_of_fold: int | None = None,
) -> RidgeFit:
    """Return the fit, with out-of-fold predictions of the first `n_out_of_fold` rows.

    The coefficients are `prior_root` times a vector whose squared norm is penalised.
    """
    m, n, roots = len(prior_root), len(y[:n_out_of_fold]), np.sqrt(weights)

    def moments(rows: np.ndarray) -> list[np.ndarray]:
        def of_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
            at = rows[block]
            B = features(X[at]) * roots[at, None]
            return B.T @ B, (y[at] * roots[at]) @ B

        return sums_over_blocks(of_block, len(rows), m, m * m)

    fitted = np.empty((n, len(penalties)))
    interpolated = np.zeros(fitted.shape, bool)

    def path(rows: np.ndarray, gram: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """Fill `fitted` at `rows`, and return the coefficients at every penalty."""
        squares, axes = principal_axes(gram, prior_root, penalties[0])
        variances = 1 / (squares[:, None] + penalties)
        coefficients = axes @ ((moment @ axes)[:, None] * variances)

        def predict(block: slice) -> None:
            at = rows[block]
            B = features(X[at])
            fitted[at] = B @ coefficients
            if groups is None:
                leverages = np.square(B @ axes) @ variances * weights[at, None]
                free = np.maximum(1 - leverages, _LEAST_FREEDOM)
                fitted[at] = y[at, None] + (fitted[at] - y[at, None]) / free
                interpolated[at] = free == _LEAST_FREEDOM

        parallel_map(predict, row_blocks(len(rows), 4 * m))
        return coefficients

    if groups is None:
        parts = [(np.arange(n), *moments(np.arange(len(y))))]
    else:
        labels = np.unique(groups, return_inverse=True)[1] % _GROUP_FOLDS
        folds = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
        shares = parallel_map(moments, folds)
        gram, moment = map(sum, zip(*shares, strict=True))
        parts = [(np.arange(0), gram, moment)] + [
            (rows[rows < n], gram - share[0], moment - share[1])
            for rows, share in zip(folds, shares, strict=True)
        ]
    coefficients = parallel_map(lambda part: path(*part), parts)[0]
    losses = weights[:n] @ np.square(fitted - y[:n, None])
    losses[:-1][interpolated.mean(0)[:-1] > _MOST_INTERPOLATED] = np.inf
    best = losses.argmin()
    grams = [(part[0], part[1]) for part in parts]
    return RidgeFit(coefficients[:, best], penalties[best], fitted[:, best], grams)


@saved("LinearRidge")
@dataclass(frozen=True)
class LinearRidge:
    """A fitted linear regression."""

    slopes: np.ndarray
    intercept: float

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return X.clip(-WILD, WILD) @ self.slopes + self.intercept


def fit_linear_ridge(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> tuple[LinearRidge, np.ndarray]:
    """Return the fit to standardised columns, and its out-of-fold predictions."""

    def features(X: np.ndarray) -> np.ndarray:
        return np.column_stack([X.clip(-WILD, WILD), np.full(len(X), _INTERCEPT)])

    identity, penalties = np.eye(X.shape[1] + 1), weights.sum() * _LINEAR_PENALTIES
    fit = fit_ridge(features, identity, penalties, X, y, weights, groups)
    slopes, intercept = fit.coefficients[:-1], _INTERCEPT * fit.coefficients[-1]
    return LinearRidge(slopes, float(intercept)), fit.out_of_fold
