"""One column given others: from a user's values down to a stack, and back up."""

from dataclasses import dataclass

import numpy as np

from .._data import (
    N_IMPUTATIONS,
    FeatureEncoder,
    Imputing,
    Outcome,
    imputations,
    rounded,
)
from .._persistence import saved
from ..distributions import Densities, Distribution, Pooled, Rows, Units
from ._atoms import AtomModel
from ._far_atoms import FarAtoms
from ._novelty import Novelty
from ._stack import Stack
from ._table import coded


@saved("Factor")
@dataclass(frozen=True)
class Factor:
    """p(y | parents). Parents are numbers, codes of categories of `sizes`, or NaN."""

    sizes: dict[int, int]
    encoder: FeatureEncoder
    outcome: Outcome
    stack: Stack
    atoms: AtomModel | FarAtoms | None
    novelty: Novelty
    bits: int

    @property
    def floats_per_row(self) -> int:
        return self.stack.floats_per_row + 1000 * (self.atoms is not None)

    @property
    def weights(self) -> dict[str, float]:
        """The members' weights, largest first, with the two tilts as one."""
        is_plain = isinstance(self.outcome.transform, Units)
        weights, tilts = dict(self.stack.weights), self.stack.tilts
        name = "residual" if is_plain else "warped_residual"
        weights[name] = sum(weights.pop(tilt) for tilt in tilts)
        return dict(sorted(weights.items(), key=lambda pair: -pair[1]))

    def inputs(self, values: np.ndarray, offset: np.ndarray | None = None) -> tuple:
        """Return the arguments of `densities`. The first has NaN if it has a gap."""
        shifts = rounded(
            standardised_offset(offset, self.outcome, len(values)), self.bits
        )
        X, raw = self.encoder(coded(values, self.sizes)), values.copy()
        if self.stack.far is not None:
            for j, is_new in self.stack.far.ways.tried_levels(raw).items():
                place = np.ix_(is_new, self.encoder.sources == j)
                X[place] = np.nan_to_num(X[place])
        # Any other new category is imputed, which is as vague as it should be.
        row, column = np.nonzero(np.isnan(X))
        raw[row, self.encoder.sources[column]] = np.nan
        return X, raw, shifts

    def densities(
        self, X: np.ndarray, raw: np.ndarray, offset: np.ndarray
    ) -> Densities:
        """If any row has a gap, each is the mixture of its imputations."""
        n, has_gaps = len(X), np.isnan(X).any()
        if has_gaps:
            X = np.concatenate(imputations(X, self.encoder.donors).swapaxes(0, 1))
            raw, offset = (each.repeat(N_IMPUTATIONS, 0) for each in (raw, offset))
        X = rounded(X, self.bits)
        masses = None if self.atoms is None else self.atoms(X, raw)
        law = self.stack.densities(X, raw, offset)
        if has_gaps:
            shares = np.ones(len(X)) if masses is None else masses[:, -1]
            shares = shares.reshape(n, -1)
            law = Pooled(law, shares / shares.sum(1, keepdims=True))
            if masses is not None:
                masses = masses.reshape(*shares.shape, -1).mean(1)
        return self.outcome.wrap(law, masses)

    def predict_distribution(
        self, values: np.ndarray, offset: np.ndarray | None = None
    ) -> Distribution:
        X, raw, shifts = self.inputs(values, offset)
        has_gap = np.isnan(X).any(1).astype(int)
        rows = Rows([self, Imputing(self)], has_gap, (X, raw, shifts))
        return Distribution(rows, self.outcome.kind)

    def novelty_of(self, values: np.ndarray) -> np.ndarray:
        X = self.inputs(values)[0]
        has_gap = np.isnan(X).any(1)
        X[has_gap] = imputations(X[has_gap], self.encoder.donors).mean(0)
        return self.novelty.ranks(self.novelty(rounded(X, self.bits), values))

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.predict_distribution(values).logpdf(y)


def standardised_offset(
    offset: np.ndarray | None, outcome: Outcome, n_rows: int
) -> np.ndarray:
    """Return a regressor's predictions in the members' units, or else zeros."""
    if offset is None:
        return np.zeros(n_rows)
    return outcome.transform.standardise(offset[:, None])[:, 0]
