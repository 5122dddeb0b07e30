"""An average of small mixture density networks."""

from dataclasses import dataclass

import numpy as np

from .._learners import MixtureHead, Mixtures, NetworkEnsemble, fit_networks
from .._persistence import saved
from ._member import Features, Fit, Prediction, Sample
from ._process import MANY_ROWS, SOME_ROWS, is_learnable

_VERY_MANY_ROWS = 50_000  # From here the networks are fewer and wider.


def has_networks(sample: Sample) -> bool:
    return len(sample) >= SOME_ROWS and is_learnable(sample)


def networks_of(
    sample: Sample, X: np.ndarray, low: np.ndarray, high: np.ndarray, head: MixtureHead
) -> tuple[NetworkEnsemble, Mixtures] | None:
    """Return networks for a standardised y, and their mixtures out of fold."""
    n = len(sample)
    if not has_networks(sample):
        return None
    size, growth = (n >= MANY_ROWS) + (n >= _VERY_MANY_ROWS), max(n / 750, 0.25)
    plan = min(size + sample.is_light, 2) if sample.effort >= 1 else 2
    folds = sample.folds(*[(6, 2), (6, 1), (4, 1)][plan])
    networks = fit_networks(
        X,
        low,
        high,
        sample.rows.weights,
        folds,
        head,
        width=64 + 32 * size,
        n_steps=sample.steps(350 * min(growth**0.7, 2 * growth**0.45)),
        batch=min(round(128 * growth**0.25), 512),
        seed=sample.seed,
    )
    rows, held_out = networks.out_of_fold(X, folds)
    table = np.full((3, n, held_out.means.shape[1]), np.nan)
    table[:, rows] = held_out
    return networks, Mixtures(*table)


def _prediction(mixtures: Mixtures) -> Prediction:
    weights = np.exp(mixtures.log_weights)
    mean = (weights * mixtures.means).sum(1, keepdims=True)
    sizes = np.hypot(mixtures.means - mean, np.exp(mixtures.log_scales))
    log_scale = np.log((weights * sizes).sum(1, keepdims=True))
    return Prediction(mean, log_scale, mixtures=mixtures)


@saved("NetworkMember")
@dataclass(frozen=True)
class MixtureNetworks:
    networks: NetworkEnsemble

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        return _prediction(self.networks(features.X))


def fit_mixture_networks(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    head, rows = MixtureHead.gaussians(6), sample.rows
    found = networks_of(sample, sample.features.X, rows.low, rows.high, head)
    return found and Fit(MixtureNetworks(found[0]), _prediction(found[1]), True)
