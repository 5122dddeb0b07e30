"""Find a target's steps, point masses and bounds, to declare them to the estimators."""

from typing import Any

import numpy as np
import pandas as pd

from ..smoothers import EpsilonKDE
from ._text import Say

# A first or last step with this share of the rows, and this many, ends the scale.
_END_SHARE, _END_ROWS = 0.05, 5


def _bounds(y: pd.Series, resolution: float | None, atoms: list[float]) -> Any:
    """Return the ends at which y heaps up; else 0 if y is positive, 1 if a share."""

    def is_heap(end: float) -> bool:
        is_full = (y == end).sum() >= max(_END_SHARE * len(y), _END_ROWS)
        return end in atoms or (resolution is not None and is_full)

    least, most = float(y.min()), float(y.max())
    low = 0.0 if least >= 0 else -np.inf
    high = 1.0 if least >= 0 and 0.95 < most <= 1 else np.inf
    return least if is_heap(least) else low, most if is_heap(most) else high


def kind_of_y(y: pd.Series) -> dict[str, Any]:
    """Return the estimators' parameters that describe `y`.

    All methods get the same ones, or their likelihoods would not compare.
    """
    probe = EpsilonKDE(epsilon=1, bandwidth=1, resolution="auto", atoms="auto")
    probe.fit(np.arange(len(y))[:, None], y)
    resolution, atoms = probe.resolution_, probe.atoms_.tolist()
    support = _bounds(y, resolution, atoms)
    return {"support": support, "resolution": resolution, "atoms": atoms or None}


def described(y: pd.Series, support: Any, resolution: Any, atoms: Any) -> str:
    """Return a sentence on the kind of y, and the parameters that say it in code."""
    low, high = support
    if resolution is None:
        words = ["continuous"]
    elif resolution == 1 and low >= 0 and (y % 1 == 0).all():
        words = ["a count or another whole number"]
    else:
        words = [f"rounded to steps of {resolution:g}"]
    words += [f"at least {low:g}"] * (low > -np.inf)
    words += [f"at most {high:g}"] * (high < np.inf)
    if atoms:
        masses = "point masses" if atoms[1:] else f"a point mass at {atoms[0]:g}"
        words.append(f"with {masses} ({y.isin(atoms).mean():.0%} of rows)")
    return (
        f"Took {y.name!r} to be {', '.join(words)}: {support=}, {resolution=}, "
        f"{atoms=}. --continuous turns that off."
    )


def declared_kind(y: pd.Series, is_continuous: bool, say: Say) -> dict[str, Any]:
    """Return `kind_of_y` and say it, or declare nothing of a continuous y."""
    if is_continuous:
        return {"support": None, "resolution": None, "atoms": None}
    kind = kind_of_y(y)
    say(described(y, **kind))
    return kind
