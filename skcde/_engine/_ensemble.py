"""The members of one column, fitted in stages, and the location that they agree on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data import Compression, Responses
from .._members import (
    Features,
    Fit,
    Prediction,
    Sample,
    Stages,
    sparing_weights,
    working_response,
)
from .._persistence import saved
from .._runtime import spread_map
from ..distributions import Support
from ._trend import Trend

_FORESTS = "forest", "residual_forest"


class Summary(NamedTuple):
    """What the members say at the nearest point of the training box.

    Rows are on the first axis of each array.
    """

    candidates: np.ndarray  # Locations: the pilot, both forests, then the others.
    per_tree: np.ndarray  # (rows, 2, trees): values of y, from each forest
    variance: np.ndarray  # The kernel regression's, over that of the noise.
    log_scales: np.ndarray  # (rows, k)
    shift: np.ndarray  # From there to the row itself.
    log_stretch: np.ndarray

    def take(self, rows: np.ndarray) -> "Summary":
        return Summary(*(array[rows] for array in self))


def summary_of(predictions: dict[str, Prediction], support: Support) -> Summary:
    """Summarise rows inside the box: as many as the forests have predicted."""
    per_tree = np.stack([np.asarray(predictions[name].draws) for name in _FORESTS], 1)
    n, names = len(per_tree), dict.fromkeys(["pilot", *_FORESTS, *predictions])
    each = [predictions[name].take(slice(n)) for name in names]
    table = np.hstack([p.locations for p in each if p.locations is not None])
    table = np.where(np.isnan(table), table[:, :1], table)
    return Summary(
        support.wrap(table[..., None], table[:, :1, None])[..., 0],
        per_tree,
        sum((p.variance for p in each if p.variance is not None), np.zeros(n)),
        np.hstack(
            [table[:, :0], *(p.log_scales for p in each if p.log_scales is not None)]
        ),
        *np.zeros((2, n)),
    )


@saved("Ensemble")
@dataclass(frozen=True)
class Ensemble:
    """`weights` average a summary's candidates. With no `trend`, x says nothing."""

    members: dict[str, Any]
    locating: list[str]  # The members that the summary needs.
    compression: Compression
    support: Support
    weights: np.ndarray
    trend: Trend | None = None
    offset_range: tuple[float, float] = (-np.inf, np.inf)

    def __call__(
        self,
        X: np.ndarray,
        raw: np.ndarray,
        offset: np.ndarray,
        given: dict[str, Prediction] | None = None,
    ) -> tuple[Features, dict[str, Prediction], Summary | None]:
        """Ask each member once, but for those whose predictions are `given`."""
        nearest = X if self.trend is None else X.clip(*self.trend.box)
        inside = offset.clip(*self.offset_range)
        features = Features(nearest, self.compression(nearest), raw, inside)
        predictions: dict[str, Prediction] = {}
        for name, model in self.members.items():
            predictions[name] = (given or {}).get(name) or model(features, predictions)
        if self.trend is None:
            return features, predictions, None
        shift, log_stretch = self.trend(X)
        summary = summary_of(predictions, self.support)._replace(
            shift=shift + (offset - inside), log_stretch=log_stretch
        )
        return features, predictions, summary

    def reweighted(
        self, summary: Summary, rows: Responses, n_used: int | None
    ) -> "Ensemble":
        """Return it with the best average of the first `n_used` held-out candidates."""
        if "kernel_ridge" not in self.members:  # The location is the user's regressor.
            return self
        candidates = summary.candidates + summary.shift[:, None]
        y, weights = working_response(rows, candidates[:, 0])
        y = self.support.wrap(y[:, None], candidates[:, :1])
        is_smooth = ~np.isin(np.arange(candidates.shape[1]), (1, 2))
        errors = (candidates - y) * np.sqrt(weights / rows.weights)[:, None]
        weights, shares = rows.counted(errors[:, 0]).weights, np.zeros(len(is_smooth))
        shares[:n_used] = sparing_weights(
            errors[:, :n_used], weights, is_smooth[:n_used]
        )
        return replace(self, weights=shares)


def _fitted_members(
    sample: Sample, stages: Stages, given: dict[str, Fit]
) -> dict[str, Fit]:
    fits: dict[str, Fit] = {}

    def fit(job: tuple) -> Fit | None:
        name, member = job
        # A member's seed depends on its name alone, so that adding one moves no other.
        seed = np.random.SeedSequence([sample.seed, *name.encode()]).generate_state(1)
        return given.get(name) or member(replace(sample, seed=int(seed[0]) // 2), fits)

    for stage in stages:
        results = zip(stage, spread_map(fit, stage.items()), strict=True)
        fits = fits | {name: result for name, result in results if result}
    return fits


def fit_ensemble(
    sample: Sample, compression: Compression, stages: Stages, given: dict[str, Fit]
) -> tuple[Ensemble, dict[str, Fit], Summary | None]:
    """Return the ensemble, and its members' fits and summary on rows left out."""
    fits, offset = _fitted_members(sample, stages, given), sample.features.offset
    members = {name: fit.model for name, fit in fits.items()}
    locating = [
        name for name, fit in fits.items() if fit.held_out.locations is not None
    ]
    ensemble = Ensemble(members, locating, compression, sample.support, np.empty(0))
    if "forest" not in fits:
        return ensemble, fits, None
    summary = summary_of({n: fit.held_out for n, fit in fits.items()}, sample.support)
    # Where the pilot has corrected for optimism, smooth members enter through it alone.
    is_corrected = any(fit.follows_splits for fit in fits.values())
    n_used = 3 if is_corrected or sample.rows.groups is not None else None
    ensemble = replace(ensemble, weights=np.eye(summary.candidates.shape[1])[0])
    ensemble = ensemble.reweighted(summary, sample.rows[sample.first], n_used)
    trend = Trend.flat(sample.features.X)
    return (
        replace(ensemble, trend=trend, offset_range=(offset.min(), offset.max())),
        fits,
        summary,
    )
