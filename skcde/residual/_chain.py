"""The fitted state of `ResidualKCEF`: a chain of one-column models.

A model's row is the standardised x, followed by the user's regressor's prediction of
each column of y (zeros without one).
"""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ..distributions import Chained, Densities, Support
from ._column import Column, fit_column


def _inputs_and_given(
    rows: np.ndarray, index: int, support: Support
) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs and the predictions for column `index`, from rows and y_<index.

    An earlier column enters as its residual, or as a point of the circle if an angle.
    """
    n_features = rows.shape[1] - support.n_columns - index
    X, given, earlier = np.split(rows, [n_features, n_features + support.n_columns], 1)
    inputs = [X]
    for j, y in enumerate(earlier.T):
        if support.periodic[j]:
            angle = 2 * np.pi * y / support.length[j]
            inputs += [np.cos(angle), np.sin(angle)]
        else:
            inputs.append(y - given[:, j])
    return np.column_stack(inputs), given[:, index]


@saved("ResidualFactor")
@dataclass(frozen=True)
class Link:
    """p(y_index | x, y_<index); its rows end with the earlier columns."""

    column: Column
    index: int
    support: Support

    @property
    def width(self) -> int:
        return self.column.width

    def densities(self, X: np.ndarray) -> Densities:
        return self.column.densities(*_inputs_and_given(X, self.index, self.support))


@saved("ResidualChain")
@dataclass(frozen=True)
class Links:
    """p(y | x) for y of several columns."""

    links: tuple[Link, ...]
    support: Support

    @property
    def width(self) -> int:
        return Chained.width(self.links)

    def densities(self, X: np.ndarray) -> Densities:
        return Chained(self.links, X, self.support)


def fit_links(
    rows: np.ndarray,
    Y: np.ndarray,
    groups: np.ndarray,
    support: Support,
    has_regressor: bool,
    rng: np.random.RandomState,
    verbose: bool,
) -> Link | Links:
    """Return the model of `Y`, from `rows` whose predictions were made without them.

    `groups`, shaped as `Y`, labels the copies of a row alike, and one of each is used.
    The user's regressor never sees earlier columns of y, so for a later column the
    default learners refine its prediction.
    """
    links = []
    for j in range(Y.shape[1]):
        used = rng.permutation(np.unique(groups[:, j], return_index=True)[1])
        X, given = _inputs_and_given(np.hstack([rows[used], Y[used, :j]]), j, support)
        refine, own = j > 0 or not has_regressor, support.column(j)
        column = fit_column(X, Y[used, j], given, refine, own, rng, verbose)
        links.append(Link(column, j, support))
    return links[0] if len(links) == 1 else Links(tuple(links), support)
