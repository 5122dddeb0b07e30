"""The second level of a stack: the scale and the tilts, from held-out predictions."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data import LEAST_ERROR, Responses, differences
from .._members import Sample, imputed, normal_scale
from .._runtime import parallel_map
from ..distributions import Densities, Located, Support
from ._ensemble import Ensemble
from ._scale import Scale, fit_scale
from ._splits import HeldOut
from ._stack import standardised_trees
from ._tilt import Tilt, fit_tilt


class Entry(NamedTuple):
    """A density on the held-out rows: its logs, gate, rule for moments, and law."""

    logs: np.ndarray
    gate: np.ndarray
    points: np.ndarray  # (rows or 1, nodes)
    masses: np.ndarray  # (rows, nodes)
    law: Callable[[slice, float], Densities]  # Of some rows, widened by a factor.


def _optimism(n_rows: int, n_columns: int) -> float:
    """Return the optimism of the located tilt's held-out log-likelihood, per row.

    Its predictions leave a row out, but its bandwidths and averages have seen them all.
    Each such hyperparameter gains about 0.7 nats (Akaike 1974 would say 1).
    """
    return min(0.7 * (min(n_columns, 30) + 5) / n_rows, 0.3)


def fit_tilts(
    ensemble: Ensemble, held: HeldOut, sample: Sample, rng: np.random.RandomState
) -> tuple[Scale | None, dict[str, Tilt], dict[str, Entry], Responses]:
    """Return the scale and the tilts, their entries, and the rows as they counted."""
    summary, rows, support = held.summary, held.rows, ensemble.support
    U, folds = sample.features.U[held.numbers], rows.tuning_folds()
    scored = np.hstack([test for _, test in folds])
    ones = np.ones(len(scored))

    def direct_part(per_tree: np.ndarray) -> tuple[Tilt, Entry]:
        tilt, logs = fit_tilt(U, rows, per_tree, support, folds)

        def law(some: slice, factor: float) -> Densities:
            return tilt.densities(U[scored[some]], per_tree[scored[some]])

        return tilt, Entry(
            logs, ones, *tilt.quadrature(U[scored], per_tree[scored]), law
        )

    if summary is None:
        rows = rows.counted(rows.y)
        tilt, entry = direct_part(np.empty((len(rows), 0, 1)))
        return None, {"direct": tilt}, {"direct": entry}, rows
    location = summary.candidates @ ensemble.weights
    centre, optimism = location + summary.shift, _optimism(*U.shape)
    if not rows.are_exact:
        near = rows.y - differences(rows.y, centre, support)
        rows = imputed(rows, near, normal_scale(rows, near), rng)
    errors = differences(rows.y, centre, support)
    errors += rng.normal(0, LEAST_ERROR, len(rows))  # An exact fit needs a density too.
    rows = rows.counted(errors)

    def located_part() -> tuple[Tilt, Entry, Scale]:
        residuals, inputs = rows.moved_to(errors), ensemble.members["forest"].inputs
        scale, scales = fit_scale(U, location, summary, residuals, inputs, rng)
        trees = standardised_trees(summary, location, scales, support)
        z = residuals.moved_to(errors / scales, scales)
        tilt, logs = fit_tilt(
            U, z, trees, Support.unbounded(1), folds, sample.far_tails
        )
        logs -= np.where(rows.low == rows.high, np.log(scales), 0)[scored] + optimism
        nodes, masses = tilt.quadrature(U[scored], trees[scored])
        points = centre[scored, None] + scales[scored, None] * nodes
        # Stretching would move separate modes, and a user's regressor is cross-fitted.
        if not len(tilt.basis.gaps) and "kernel_ridge" in ensemble.members:
            share = ensemble.members["pilot"].weights[0]  # The kernel ridge's.
            scale = replace(scale, widening=np.exp(0.7 * share * optimism))

        def law(some: slice, factor: float) -> Densities:
            at = scored[some]
            standard = tilt.densities(U[at], trees[at])
            return Located(standard, centre[at], factor * scales[at], support)

        return tilt, Entry(logs, ones, points, masses, law), scale

    if sample.is_light:
        located, own, scale = located_part()
        return scale, {"located": located}, {"located": own}, rows
    jobs: list[Callable] = [located_part, lambda: direct_part(summary.per_tree)]
    (located, own, scale), (direct, other) = parallel_map(lambda f: f(), jobs)
    entries = {"located": own, "direct": other}
    return scale, {"located": located, "direct": direct}, entries, rows
