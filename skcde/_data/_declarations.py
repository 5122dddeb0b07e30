"""Check what a user says of y against its values, and make the `Outcome`."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from ..distributions import LogWarp, Steps, Support, Units, constant_columns
from ._outcome import Outcome, atom_positions, latent_support, typical_points
from ._scaling import bulk_units, quantiles, standard_units
from ._ties import are_levels, find_heaps, find_steps, is_discrete, tally

# Nats per row by which a normal law must fit log y better than y, for y to be warped.
# A log-normal law reaches it at sigma = 0.6, and a half-normal one never does.
_GAIN_OF_A_WARP = 0.25
_HIDDEN_TAIL = 0.2


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str | dict)


def per_column(value: Any, name: str, shape: tuple[int, ...], what: str) -> np.ndarray:
    """Return a parameter that is given once, or once per column, with this shape."""
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        array = None
    if array is None or array.shape not in (shape, shape[1:]):
        raise ValueError(
            f"{name} must be {what}, or one for each of the {shape[0]} column(s); "
            f"got {value!r}."
        )
    return np.broadcast_to(array, shape).copy()


def parsed_support(support: Any, periodic: Any, Y: np.ndarray) -> Support:
    """Return the `support` and `periodic` parameters for the columns of `Y`."""
    d = Y.shape[1]
    is_angle = per_column(periodic, "periodic", (d,), "True or False")
    if not np.isin(is_angle, (0, 1)).all():
        raise ValueError(f"periodic must be True or False, got {periodic!r}.")
    angles = is_angle.astype(bool)
    if support is None:
        if (np.abs(Y[:, angles]) > 4 * np.pi).any():
            raise ValueError(
                "periodic=True without a support means radians, but y reaches "
                f"{np.abs(Y[:, angles]).max():g}. Give one period as the support, "
                "such as support=(-180, 180) or support=(0, 24)."
            )
        high = np.where(angles, np.pi, np.inf)
        return Support(-high, high, angles)
    low, high = per_column(support, "support", (d, 2), "a pair (low, high)").T
    if not (low < high).all():
        raise ValueError(
            f"support must have low < high, with inf for no bound; got {support!r}."
        )
    if (np.isinf(low) | np.isinf(high))[angles].any():
        raise ValueError(f"A periodic column needs a finite support, got {support!r}.")
    return Support(low, high, angles)


def check_values(
    low: np.ndarray,
    high: np.ndarray,
    rows: np.ndarray,
    support: Support,
    steps: Steps | None,
    atoms: np.ndarray,
    name: str = "y",
) -> None:
    """Raise an error that names the first `rows` that contradict what is declared."""
    is_exact, shown = (low == high).all(1), np.where(np.isinf(low), high, low)

    def refuse(is_bad: np.ndarray, what: str) -> None:
        bad = np.flatnonzero(is_bad)
        if len(bad):
            first = bad[np.argsort(rows[bad])][:5]
            values = shown[first] if shown.shape[1] > 1 else shown[first, 0]
            raise ValueError(
                f"{len(bad)} value(s) of {name} {what}, such as {values.tolist()} in "
                f"row(s) {rows[first].tolist()}."
            )

    outside = (high < support.low) | (low > support.high)
    if steps is None:  # An interval that only touches a bound has no probability.
        outside |= ((high == support.low) | (low == support.high)) & (low < high)
    ends = np.column_stack([support.low, support.high]).squeeze().tolist()
    outside = (outside & ~support.periodic).any(1)
    refuse(outside, f"lie outside support={ends}")
    if support.periodic.any():
        refuse(~is_exact, "are censored, which an angle cannot be")
    if steps is not None:
        first, last = steps.edges(low[:, 0], high[:, 0])
        is_off = last - first < steps.size / 2
        refuse(is_off, f"are not on steps of resolution={steps.size:g}")
    holds_atom = ((low[:, :1] <= atoms) & (atoms <= high[:, :1])).any(1) & ~is_exact
    refuse(holds_atom, "are censored over one of the atoms")


@dataclass(frozen=True)
class Declaration:
    """An estimator's parameters that describe y."""

    support: Any = None
    periodic: Any = False
    resolution: Any = None
    atoms: Any = None

    @classmethod
    def of(cls, estimator: Any) -> "Declaration":
        """Return those that `estimator` has; the others keep their defaults."""
        return cls(*(getattr(estimator, f.name, f.default) for f in fields(cls)))

    def by_column(self, n_columns: int) -> list["Declaration"]:
        """Return it with one column's `resolution` and `atoms`, for each column."""
        sizes, atoms = self.resolution, self.atoms
        if not _is_list(sizes):
            sizes = [sizes] * n_columns
        is_shared = _is_list(atoms) and len(atoms) < 2 and np.ndim(atoms) == 1
        is_flat = _is_list(atoms) and all(isinstance(a, Real) for a in atoms)
        if not _is_list(atoms) or (is_flat and (is_shared or n_columns == 1)):
            atoms = [atoms] * n_columns
        for name, entries in ("resolution", sizes), ("atoms", atoms):
            if len(entries) != n_columns:
                raise ValueError(
                    f"{name} must have one entry for each of the {n_columns} column(s) "
                    f"of y; got {getattr(self, name)!r}."
                )
        for size in sizes:
            is_size = isinstance(size, Real) and 0 < float(size) < np.inf
            if not (is_size or size is None or is_auto(size)):
                raise ValueError(
                    'Each entry of resolution must be a positive number, "auto" or '
                    f"None; got {self.resolution!r}."
                )
        pairs = zip(sizes, atoms, strict=True)
        return [replace(self, resolution=size, atoms=own) for size, own in pairs]

    def _steps(
        self, values: np.ndarray, counts: np.ndarray, support: Support
    ) -> Steps | None:
        if self.resolution is None:
            return None
        if is_auto(self.resolution):
            steps = find_steps(values, counts)
        else:
            steps = Steps(float(self.resolution), 0.0)
            if len(values) and not steps.holds(values).any():
                steps = Steps.through(values[np.argmax(counts)], steps.size)
        is_angle = steps is not None and support.periodic[0]
        if steps and is_angle and not Steps(steps.size, 0.0).holds(support.length)[0]:
            if is_auto(self.resolution):
                return None
            raise ValueError(f"resolution={steps.size:g} must divide the period.")
        return steps

    def _atoms(self, steps: Steps | None, support: Support) -> np.ndarray:
        try:
            atoms = np.asarray(self.atoms, float).reshape(-1, 1)
        except (TypeError, ValueError):
            atoms = np.full((1, 1), np.nan)
        is_valid = np.isfinite(atoms).all() and support.contains(atoms).all()
        if not is_valid or (steps is not None and not steps.holds(atoms).all()):
            raise ValueError(
                "atoms must be finite numbers, inside the support and on the steps of "
                f"resolution; got {self.atoms!r}."
            )
        return support.wrap(atoms)[:, 0]

    def discreteness(
        self,
        low: np.ndarray,
        high: np.ndarray,
        counts: np.ndarray,
        support: Support,
        warps: bool = False,
    ) -> tuple[Steps | None, np.ndarray]:
        """Return one column's steps and atoms, in rows that each stand for `counts`.

        `warps` is as for `find_heaps`.
        """
        if self.resolution is None and self.atoms is None:
            return None, np.empty(0)
        is_exact = (low == high)[:, 0]
        values, counts = tally(support.wrap(low[is_exact])[:, 0], counts[is_exact])
        steps = self._steps(values, counts, support)
        is_uneven = (
            steps is None and is_auto(self.resolution) and not support.periodic[0]
        )
        if is_auto(self.atoms) and is_uneven and is_exact.all() and are_levels(counts):
            atoms = values
        elif is_auto(self.atoms):
            atoms = find_heaps(values, counts, steps, warps)
            is_covered = (low[~is_exact] <= atoms) & (atoms <= high[~is_exact])
            atoms = atoms[~is_covered.any(0)]
        elif self.atoms is not None:
            is_given = not is_auto(self.resolution)
            atoms = self._atoms(steps if is_given else None, support)
            steps = steps if steps and steps.holds(atoms).all() else None
        else:
            atoms = np.empty(0)
        return steps, np.unique(atoms if steps is None else steps.nearest(atoms))


def is_tied(
    low: np.ndarray, high: np.ndarray, counts: np.ndarray, atoms: np.ndarray
) -> bool:
    """Return whether one column's exact values are discrete, apart from the atoms."""
    rows = ((low == high) & ~np.isin(low, atoms))[:, 0]
    return bool(rows.any() and is_discrete(*tally(low[rows, 0], counts[rows])))


def _log_warp(
    y: np.ndarray,
    weights: np.ndarray,
    latent: Support,
    steps: Steps | None,
    open_share: float,
) -> LogWarp | None:
    """Return a warp from y's one finite bound, if log y is much the more normal.

    If a large `open_share` of the rows is censored, the tail that would tell is hidden,
    and the log is taken as usual for times.
    """
    low, high = latent.low[0], latent.high[0]
    if np.isfinite(low) == np.isfinite(high) or np.abs(y).max() > 1e100:
        return None
    sign, bound = (1.0, low) if np.isfinite(low) else (-1.0, high)
    sizes = sign * (y - bound)
    inside = sizes > 0
    if inside.sum() < 8 or inside.mean() < 0.1:
        return None
    levels = np.arange(0.01, 1, 0.02).tolist()
    typical = quantiles(sizes[inside], levels, weights[inside])
    logs = np.log(typical / typical[-1])
    spread = logs.std()
    if spread < 0.01 or typical[-1] < 1e-100:
        return None
    gain = np.log(np.exp(logs).std() / spread) - logs.mean()
    if gain < _GAIN_OF_A_WARP and open_share < _HIDDEN_TAIL:
        return None
    if steps is not None:
        start = steps.size / 2
    elif inside.all():
        start = max(sizes.min(), typical[0] * np.exp(-2 * spread)) / np.exp(spread)
    else:
        start = typical[2]
    # Mass beyond the data must not be exponentiated, or the mean would be all tail.
    stop = min(sizes.max(), typical[-1] * np.exp(3 * spread))
    stop = max(stop * np.exp(0.6 * min(spread, 20)), start)
    return LogWarp(sign, bound, start, stop, Units.identity(1))


def fit_outcome(
    low: np.ndarray,
    high: np.ndarray,
    weights: np.ndarray,
    kind: tuple[Support, Steps | None, np.ndarray],
    names: list[str] | None,
    *,
    warp: bool,
    bulk: bool,
) -> Outcome:
    """Return the target whose units suit the rows that are at no atom.

    With `warp`, a y that spans decades is seen on a log scale. With `bulk`, the unit is
    the spread of the middle of y where that is below its standard deviation.
    """
    support, steps, atoms = kind
    Y, levels = typical_points(low, high, support), np.empty(0)
    if steps is None and len(atoms) > 1 and np.isin([low, high], atoms).all():
        levels, atoms = atoms, levels
    if len(atoms):
        wrapped = support.wrap(low)[:, 0], support.wrap(high)[:, 0]
        rows = atom_positions(*wrapped, atoms, steps) == len(atoms)
        Y, weights = Y[rows], weights[rows]
        if len(np.unique(Y)) < 2:
            raise ValueError(
                f"y is constant apart from atoms={atoms.tolist()}, so the rest has no "
                "density. Declare its resolution instead, or use a classifier."
            )
    if support.periodic.any():
        Y = support.wrap(Y, support.circular_mean(Y, weights / weights.sum()))
    latent = latent_support(support, steps, atoms)
    units_of = bulk_units if bulk else standard_units
    is_warpable = warp and Y.shape[1] == 1 and not constant_columns(Y)[0]
    is_open = np.isinf(np.minimum(high, support.high) - np.maximum(low, support.low))
    log = None
    if is_warpable:
        log = _log_warp(Y[:, 0], weights, latent, steps, is_open.mean())
    transform = (
        units_of(Y, weights)
        if log is None
        else log.with_units(units_of(log.standardise(Y), weights))
    )
    return Outcome(support, transform, names, steps, atoms, levels, 1 / (len(Y) + 1))
