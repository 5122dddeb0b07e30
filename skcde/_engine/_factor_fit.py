"""Fit a factor: encode its parents, choose the warp, and fit its atoms and stack."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._data import (
    Compression,
    Logarithms,
    Outcome,
    Responses,
    fit_outcome,
    rounded,
    spread_out,
    winsorized,
)
from .._learners import column_importances
from .._members import MIN_ROWS, QUICK, Features, Sample, Stages
from ._atoms import AtomModel, fit_atoms, ordered_classes
from ._factor import Factor, standardised_offset
from ._far_atoms import FarAtoms, with_far_atoms
from ._novelty import Novelty
from ._saturation import saturates
from ._splits import with_forecasts
from ._stack_fit import fit_stack, importances
from ._table import BITS, Table, coded, layout_of
from ._warp import best_warp

_FINE_BITS = 36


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


def _precision(X: np.ndarray, y: np.ndarray) -> int:
    """Return the bits to keep of standardised values: more if a line fits closely."""
    design, y = np.column_stack([np.ones(len(X)), X])[:1000], y[:1000]
    if 2 * design.shape[1] < len(design):
        y = y - design @ np.linalg.lstsq(design, y)[0]
    is_fine = np.median(np.abs(y - np.median(y))) < 100 * 2.0**-BITS
    return _FINE_BITS if is_fine else BITS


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
    """Return the table with undeclared ties among `rows` spread out."""
    Y, low, high = (each[rows] for each in outcome.bounds(table.low, table.high))
    points = spread_out(Y, low, high, table.weights[rows], outcome.model_support)
    if not np.array_equal(low, high) or np.array_equal(points, Y):
        return table
    y = table.low.copy()
    y[rows] = outcome.support.fold(outcome.transform.restore(points))
    return table._replace(low=y, high=y)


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
    offset = rounded(standardised_offset(table.offset, outcome, len(X)), bits)
    compression = Compression.of(X)
    features = Features(X, compression(X), table.parents.values, offset)
    sample = Sample(features, rows, support, table.splits, recipe.effort, seed)
    return replace(sample, is_light=recipe.is_light), compression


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
    rows = table.low, table.high, table.weights
    kind = outcome.support, outcome.steps, outcome.atoms[:0]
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
    y = y - standardised_offset(rest.offset, outcome, len(y))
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
