"""One column given others: from a user's values down to a stack, and back up."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._data import (
    N_IMPUTATIONS,
    Columns,
    Compression,
    FeatureEncoder,
    Folds,
    Imputing,
    Logarithms,
    Outcome,
    Responses,
    fit_encoder,
    fit_outcome,
    imputations,
    renumbered,
    rounded,
    spread_out,
    winsorized,
)
from .._learners import column_importances
from .._members import MIN_ROWS, QUICK, Features, Sample, Stages
from .._persistence import saved
from ..distributions import (
    Densities,
    Distribution,
    Pooled,
    Rows,
    Units,
)
from ._atoms import AtomModel, fit_atoms, ordered_classes
from ._far_atoms import FarAtoms, with_far_atoms
from ._novelty import Layout, Novelty
from ._saturation import saturates
from ._splits import MIN_HELD_OUT, n_held_out, with_forecasts
from ._stack import Stack
from ._stack_fit import fit_stack, importances
from ._warp import best_warp

# A kernel needs to tell levels apart, which their effects on y may not do.
_EXTRA_INDICATORS = 64
BITS, _FINE_BITS = 20, 36


class Recipe(NamedTuple):
    """What a preset asks of the engine."""

    stages: Stages = QUICK
    effort: float = 1.0
    warps: bool = True
    verbose: bool = False
    is_light: bool = False  # As in `Sample`.
    derived: tuple[int, ...] = ()  # Parents that are functions of the others.

    @property
    def is_thorough(self) -> bool:
        """Whether to take pains over the warp and the atoms' classifier."""
        return "networks" in self.stages[0] and not self.is_light


class Table(NamedTuple):
    """The training rows of a factor, in random order and in the user's units."""

    parents: Columns
    low: np.ndarray  # (rows, 1), and equal to `high` unless it is censored.
    high: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    splits: Folds | None = None
    offset: np.ndarray | None = None  # (rows,): a regressor's predictions, out of fold.
    places: np.ndarray | None = None  # (rows,): where they stand in the user's table.

    def take(self, rows: np.ndarray) -> "Table":
        """Return the `rows` that a mask selects."""
        groups, offset, places = (
            a if a is None else a[rows] for a in (self.groups, self.offset, self.places)
        )
        splits = self.splits and renumbered(self.splits, np.flatnonzero(rows))
        if not rows.all() and n_held_out(splits or []) < MIN_HELD_OUT:
            splits = None
        low, weights = self.low[rows], self.weights[rows]
        high = low if self.high is self.low else self.high[rows]
        return Table(
            self.parents[rows],
            low,
            high,
            weights / weights.mean(),
            groups,
            splits,
            offset,
            places,
        )

    @property
    def sizes(self) -> dict[int, int]:
        """How many categories each categorical parent has."""
        return {j: len(labels) for j, labels in self.parents.labels.items()}

    def encoded(
        self, Y: np.ndarray, extra_indicators: int = _EXTRA_INDICATORS
    ) -> tuple[FeatureEncoder, np.ndarray]:
        """Return the encoder of the parents for these targets, and their encoding."""
        rows = self.weights, self.groups, self.splits
        return fit_encoder(
            coded(self.parents.values, self.sizes), Y, *rows, False, extra_indicators
        )


def coded(values: np.ndarray, sizes: dict[int, int]) -> Columns:
    """Return `values` whose categories, of these `sizes`, are named by their codes."""
    values = values.copy()
    for j, size in sizes.items():
        values[values[:, j] < 0, j] = size  # One that training did not have.
    return Columns(values, {j: np.arange(size + 1) for j, size in sizes.items()})


def _precision(X: np.ndarray, y: np.ndarray) -> int:
    """Return the bits to keep of standardised values; more if a line is nearly exact.

    Rounding keeps a change of the user's units from leading to other trees.
    """
    design, y = np.column_stack([np.ones(len(X)), X])[:1000], y[:1000]
    if 2 * design.shape[1] < len(design):
        y = y - design @ np.linalg.lstsq(design, y)[0]
    is_fine = np.median(np.abs(y - np.median(y))) < 100 * 2.0**-BITS
    return _FINE_BITS if is_fine else BITS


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
        shifts = rounded(_standardised(offset, self.outcome, len(values)), self.bits)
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


def _warped(
    table: Table, outcome: Outcome, X: np.ndarray, zeros: np.ndarray, recipe: Recipe
) -> Outcome:
    is_fixed = not recipe.warps or outcome.support.periodic[0] or len(X) < MIN_ROWS
    if is_fixed or not np.array_equal(table.low, table.high):
        return outcome
    work = (750, max(round(25 * recipe.effort), 6)) if recipe.is_thorough else (400, 6)
    return best_warp(
        outcome, X, table.low[:, 0], table.weights, work, Logarithms.of(X, zeros)
    )


def _dequantized(table: Table, outcome: Outcome, rows: np.ndarray) -> Table:
    """Return it with undeclared ties among `rows` spread out, before any warp."""
    Y, low, high = (each[rows] for each in outcome.bounds(table.low, table.high))
    points = spread_out(Y, low, high, table.weights[rows], outcome.model_support)
    if not np.array_equal(low, high) or np.array_equal(points, Y):
        return table
    y = table.low.copy()
    y[rows] = outcome.support.fold(outcome.transform.restore(points))
    return table._replace(low=y, high=y)


def _standardised(
    offset: np.ndarray | None, outcome: Outcome, n_rows: int
) -> np.ndarray:
    if offset is None:
        return np.zeros(n_rows)
    return outcome.transform.standardise(offset[:, None])[:, 0]


def _sample(
    table: Table, outcome: Outcome, X: np.ndarray, bits: int, recipe: Recipe, seed: int
) -> tuple[Sample, Compression]:
    """Return the rows in the members' units, given their encoded parents `X`."""
    support = outcome.model_support
    Y, low, high = outcome.bounds(table.low, table.high)
    if not np.array_equal(low, high):
        Y = spread_out(Y, low, high, table.weights, support)
    y, low, high = (rounded(each[:, 0], bits) for each in (Y, low, high))
    rows = Responses(y, low, high, table.weights, table.groups).regrouped()
    X = rounded(X, bits)
    offset = rounded(_standardised(table.offset, outcome, len(X)), bits)
    compression = Compression.of(X)
    features = Features(X, compression(X), table.parents.values, offset)
    sample = Sample(features, rows, support, table.splits, recipe.effort, seed)
    return replace(sample, is_light=recipe.is_light), compression


def layout_of(table: Table, encoder: FeatureEncoder, bits: int) -> Layout:
    parents, sources = table.parents, encoder.sources
    X = rounded(np.nan_to_num(encoder(coded(parents.values, table.sizes))), bits)
    is_first = np.append(True, sources[1:] > np.maximum.accumulate(sources)[:-1])
    cycles = [k for pairs in parents.times.values() for pair in pairs for k in pair]
    is_open = (
        is_first & ~np.isin(sources, [*table.sizes, *cycles]) & (np.ptp(X, axis=0) > 0)
    )
    times = np.flatnonzero(is_open & np.isin(sources, list(parents.times))).tolist()
    return Layout(
        X, {j: np.flatnonzero(sources == j) for j in table.sizes}, times, is_open
    )


def _without_rare_gaps(X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the mask `rows`, less those that have NaN in the encoding `X`.

    New rows with such gaps are imputed, and these would pass their errors off as noise.
    Columns that go with y come first, and at most a tenth of the rows is given up.
    """
    kept, ranks = rows, rankdata(y)
    columns = np.flatnonzero(np.isnan(X[rows]).any(0))
    links = np.abs((ranks - ranks.mean()) @ winsorized(np.nan_to_num(X[:, columns])))
    for column in columns[np.argsort(-links.round(6), kind="stable")]:
        fewer = kept & ~np.isnan(X[:, column])
        if fewer.sum() >= 0.9 * rows.sum() and np.ptp(y[fewer]):
            kept = fewer
    return kept


def _with_heaps(table: Table, outcome: Outcome) -> Outcome:
    """Return the outcome whose atoms are modelled as steps like any other."""
    rows, kind = table[1:4], (outcome.support, outcome.steps, outcome.atoms[:0])
    plain = fit_outcome(*rows, kind, outcome.names, warp=True, bulk=True)
    return replace(plain, heaps=outcome.atoms)


def fit_factor(table: Table, outcome: Outcome, recipe: Recipe, seed: int) -> Factor:
    """Return the model of one column, which is recorded as `outcome` says."""
    atom = outcome.atom_of(table.low, table.high)
    is_rest = atom == len(outcome.atoms)
    table = _dequantized(table, outcome, is_rest)
    targets = outcome.encoding_targets(table.low, table.high)
    encoder, X = table.encoded(targets)
    if len(outcome.atoms) and outcome.steps and recipe.is_thorough:
        labels = ordered_classes(atom, outcome.atoms, table.low[:, 0])[0]
        whole = _with_heaps(table, outcome)
        if saturates(_sample(table, whole, X, BITS, recipe, seed)[0], labels):
            return fit_factor(table, whole, recipe, seed)
    as_new = encoder(coded(table.parents.values, table.sizes))
    numbers = as_new[:, ~np.isin(encoder.sources, list(table.sizes))]
    is_rest = _without_rare_gaps(numbers, targets[:, 0], is_rest)
    rest = table.take(is_rest)
    outcome = _warped(rest, outcome, X[is_rest], encoder.zeros, recipe)
    if table.sizes:
        encoder, X = table.encoded(outcome.encoding_targets(table.low, table.high))
    y = outcome.bounds(rest.low, rest.high)[0][:, 0]
    y = y - _standardised(rest.offset, outcome, len(y))
    logarithms = Logarithms.of(X[is_rest], encoder.zeros)
    designs = [X[is_rest], *([logarithms(X[is_rest])] if logarithms else [])]
    bits = max(_precision(design, y) for design in designs)
    layout = layout_of(table, encoder, bits)
    sample, compression = _sample(rest, outcome, X[is_rest], bits, recipe, seed)
    derived = np.flatnonzero(np.isin(encoder.sources, recipe.derived)).tolist()
    sample = replace(sample, derived=tuple(derived), logarithms=logarithms)
    own = layout._replace(X=layout.X[is_rest])
    stack = fit_stack(
        sample, own, compression, recipe.stages, outcome.unwarped, recipe.verbose
    )
    weights, raw = importances(stack.ensemble, sample), table.parents.values
    atoms: AtomModel | FarAtoms | None = None
    if len(outcome.atoms):
        sample, compression = _sample(table, outcome, X, bits, recipe, seed)
        values = table.low[:, 0] if recipe.is_thorough else None
        near = fit_atoms(sample, compression, atom, outcome.atoms, values)
        rows = 1.0 * (atom < len(outcome.atoms)), table.weights, sample.rows.groups
        of_atoms = column_importances(sample.features.U, *rows, sample.rng())
        weights = np.maximum(weights, 2 * of_atoms)
        layout = with_forecasts(layout, table.splits)
        novelty = Novelty.of(layout, raw, weights, sample.rows.groups)
        atoms = with_far_atoms(near, atom, sample, layout, novelty)
    elif stack.far is None:
        novelty = Novelty.of(layout, raw, weights, sample.rows.groups)
    else:
        novelty = stack.far.ways.novelty
    return Factor(table.sizes, encoder, outcome, stack, atoms, novelty, bits)
