"""What a column of y is told of the earlier ones, so that exact links hold.

An amount that is zero just when its count is makes a jump that no smooth model follows.
So an earlier column also comes as indicators of its special values, and a step that
goes with one of those is modelled as an atom, by a classifier.
"""

import numpy as np

from .._data import tally
from ..distributions import Kind


def _is_special(y: np.ndarray, kind: Kind) -> np.ndarray:
    """Return whether each value is at each atom, or is a count's zero, (rows, k)."""
    values = kind.atoms if kind.steps is None else np.union1d(kind.atoms, 0)
    return y[:, None] == values


def as_parents(earlier: np.ndarray, kind: Kind) -> np.ndarray:
    """Return the first columns of y as features: an angle is a point on a circle."""
    columns = [earlier[:, :0]]
    for j, y in enumerate(np.nan_to_num(earlier).T):
        if kind.support.periodic[j]:
            angle = 2 * np.pi * y / kind.support.length[j]
            columns += [np.cos(angle), np.sin(angle)]
        else:
            columns.append(y)
        if kind.each:
            columns.append(_is_special(y, kind.take([j])))
    return np.column_stack(columns)


def linked_atoms(Y: np.ndarray, weights: np.ndarray, kind: Kind) -> list[np.ndarray]:
    """Return the atoms to model in each column: its own, and any linked steps.

    A step is linked if most rows at a special value of an earlier column have it, and
    most other rows do not. At least two steps are left to the density.
    """
    found, flags = [], np.empty((len(Y), 0), bool)
    for j, y in enumerate(Y.T):
        own = kind.take([j])
        atoms = own.atoms
        for rows in flags.T if own.steps else []:
            values, totals = tally(y[rows], weights[rows])
            step = values[totals.argmax()]
            inside, outside = (
                np.average(y[r] == step, weights=weights[r]) for r in (rows, ~rows)
            )
            more = np.union1d(atoms, step)
            if inside > 0.5 > outside and len(np.setdiff1d(y, more)) > 1:
                atoms = more
        found.append(atoms)
        new = _is_special(y, own)
        flags = np.hstack([flags, new[:, new.any(0) & ~new.all(0)]])
    return found
