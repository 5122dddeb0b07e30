"""Check what a user says of y against its values, and find its steps and atoms."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from ..distributions import Steps, Support
from ._ties import are_levels, find_heaps, find_steps, tally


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
