"""The pilot: a first estimate of the location, whose residuals a forest then learns."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ._errors import convex_weights
from ._intervals import working_response
from ._member import Features, Fit, Prediction, Sample

# The kernel ridge's metric has seen every row, so beside cross-fitted members its
# errors look too small. They are scaled up, and a ridge penalty evens out the weights.
# Tuned on the tables of doc/accuracy.rst.
_OPTIMISM, _RIDGE, _RIDGE_ROWS = 1.05, 0.05, 10


def _locations(predictions: list[Prediction]) -> np.ndarray:
    """Return them as columns. The first stands in where another has none."""
    table = np.hstack([np.asarray(each.locations) for each in predictions])
    return np.where(np.isnan(table), table[:, :1], table)


@saved("PilotMember")
@dataclass(frozen=True)
class Pilot:
    """A weighted mean of the locations of the members with these `names`.

    Without any, it is the user's regressor.
    """

    names: list[str]
    weights: np.ndarray

    def __call__(
        self, features: Features, earlier: dict[str, Prediction]
    ) -> Prediction:
        if not self.names:
            return Prediction(features.offset[:, None])
        table = _locations([earlier[name] for name in self.names])
        return Prediction(table @ self.weights[:, None])


def fit_regressor(sample: Sample, earlier: dict[str, Fit]) -> Fit:
    """Return the user's regressor as the pilot. Its estimator has cross-fitted it."""
    model = Pilot([], np.empty(0))
    return Fit(model, model(sample.features, {}))


def fit_pilot(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    if "kernel_ridge" not in earlier:
        return None
    rows, first, names = sample.rows, sample.first, ["kernel_ridge"]
    if not sample.support.periodic[0]:  # The others know nothing of the seam.
        locating = (
            n for n, fit in earlier.items() if fit.held_out.locations is not None
        )
        names += [name for name in locating if name not in names]
    table = _locations([earlier[name].held_out for name in names])
    y, weights = working_response(rows, table[:, 0])
    errors = (table - y[:, None]) * np.sqrt(weights / rows.weights)[:, None]
    ridge = 0.0
    if any(earlier[name].follows_splits for name in names):
        errors[:, 0] *= _OPTIMISM
        ridge = max(_RIDGE, _RIDGE_ROWS / len(rows))
    if rows.groups is not None:  # Few groups flatter the metric as few rows would.
        size = rows.counted(errors[:, 0]).weights.sum()
        errors[:, 0] *= np.exp(min((sample.features.U.shape[1] + 1) / size, 0.2))
    shares = convex_weights(errors[first], rows.weights[first], ridge)
    return Fit(Pilot(names, shares), Prediction(table @ shares[:, None]))
