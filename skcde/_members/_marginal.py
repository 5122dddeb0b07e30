"""Members that ignore x: the marginal density of y, and a flat one between bounds."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ._intervals import completed
from ._kernels import kernel_estimate, shifted
from ._member import Features, Fit, Prediction, Sample


@saved("MarginalMember")
@dataclass(frozen=True)
class Marginal:
    """`parts` (3, components) are a mixture's log weights, means and log scales."""

    parts: np.ndarray

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        return Prediction(mixtures=shifted(self.parts, np.zeros(len(features.X))))


def fit_marginal(sample: Sample, earlier: dict[str, Fit]) -> Fit:
    rows = sample.rows[sample.first]
    rows = completed(rows, np.full(len(rows), np.median(rows.y)), sample.rng())
    parts, held_out = kernel_estimate(rows, np.zeros(len(rows)), sample.support)
    return Fit(Marginal(parts), Prediction(mixtures=held_out))


def fit_uniform(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    """Return a Gaussian so wide that, folded into a finite support, it is flat."""
    low, length = sample.support.low, sample.support.length
    if np.isinf(length[0]):
        return None
    model = Marginal(np.array([[0.0], low + length / 2, np.log(length)]))
    return Fit(model, model(sample.features.take(sample.first), {}))
