"""Gaussian processes and mixture networks, as locations, scales and densities."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import chi2

from .._data import winsorized
from .._learners import MixtureHead, Mixtures, NetworkEnsemble, ProcessEnsemble
from .._persistence import saved
from .._runtime import parallel_map, row_blocks
from ..distributions import Densities, GaussianMixtures, Support
from ..residual import Responses
from ._plan import Plan

_N_COMPONENTS, _MIN_SCALE = 6, 0.003  # Of each network's mixture.
_MAX_SCORED_ROWS = 40_000
# A Student-t law with six degrees of freedom, as Gaussians of these shares and scales.
_SHARES = np.array([0.005, 0.045, 0.25, 0.4, 0.3])
_SCALES = np.sqrt(6 / chi2.ppf(np.cumsum(_SHARES) - _SHARES / 2, 6))
_MEAN_SIZE = np.sqrt(2 / np.pi) * _SHARES @ _SCALES


class Outputs(NamedTuple):
    """Each learner's location and log scale (rows, learners), and whole mixtures."""

    locations: np.ndarray
    log_scales: np.ndarray
    mixtures: dict[str, Mixtures]


def gaussian_mixtures(mixtures: Mixtures, support: Support) -> Densities:
    log_weights, means, log_scales = mixtures
    scales = np.exp(log_scales)[..., None]
    return GaussianMixtures(log_weights, means[..., None], scales, support)


def log_likelihoods(densities: Densities, rows: Responses) -> np.ndarray:
    """Return log densities of exact rows, and log probabilities of the others."""
    logs = densities.logpdf(densities.support.fold(rows.y[:, None, None]))[:, 0]
    if rows.are_exact:
        return logs
    masses = densities.log_mass(rows.low[:, None], rows.high[:, None])[:, 0]
    return np.where(rows.low == rows.high, logs, masses)


def _mean_and_log_scale(mixtures: Mixtures) -> np.ndarray:
    weights = np.exp(mixtures.log_weights)
    mean = (weights * mixtures.means).sum(1, keepdims=True)
    sizes = np.hypot(mixtures.means - mean, np.exp(mixtures.log_scales))
    return np.column_stack([mean, np.log((weights * sizes).sum(1))])


def _student(summaries: list[np.ndarray], log_factor: float) -> Mixtures:
    """Return Student-t laws round the average of the processes."""
    mean, log_scale = np.mean(summaries, axis=0).T[..., None]
    parts = np.log(_SHARES), mean, log_scale + log_factor + np.log(_SCALES)
    return Mixtures(*np.broadcast_arrays(*parts))


def _stacked(summaries: list[np.ndarray], n_rows: int) -> np.ndarray:
    return np.reshape(summaries, (len(summaries), n_rows, 2)).T


@saved("AutoLearners")
@dataclass(frozen=True)
class Learners:
    """`log_factor` calibrates the processes' scale on their out-of-fold errors."""

    processes: tuple[ProcessEnsemble, ...]
    log_factor: float
    networks: NetworkEnsemble | None

    def __call__(self, X: np.ndarray) -> Outputs:
        summaries, mixtures = [process(X) for process in self.processes], {}
        if summaries:
            mixtures["gaussian_process"] = _student(summaries, self.log_factor)
        if self.networks is not None:
            mixtures["networks"] = self.networks(X)
            summaries.append(_mean_and_log_scale(mixtures["networks"]))
        locations, log_scales = _stacked(summaries, len(X))
        return Outputs(locations, log_scales, mixtures)


class LearnersFit(NamedTuple):
    """The learners and their out-of-fold results, with NaN where a row has none."""

    learners: Learners
    outputs: Outputs  # With no mixtures.
    logs: dict[str, np.ndarray]


def _scored(
    mixtures: Mixtures, held_out: np.ndarray, rows: Responses, support: Support
) -> np.ndarray:
    logs = np.full(len(rows), np.nan)
    held_out = held_out[:_MAX_SCORED_ROWS]
    for block in row_blocks(len(held_out), 50 * mixtures.means.shape[1]):
        densities = gaussian_mixtures(Mixtures(*(m[block] for m in mixtures)), support)
        logs[held_out[block]] = log_likelihoods(densities, rows[held_out[block]])
    return logs


def fit_learners(
    plan: Plan, rows: Responses, support: Support, seed: int
) -> LearnersFit:
    """Return the learners that `plan` allows, fitted side by side to `rows`."""

    def fit(rank: int | None) -> Any:
        if rank is not None:
            middles = winsorized((rows.low + rows.high) / 2)
            return plan.processes(middles[:, None], rank, seed + rank)
        head = MixtureHead(_N_COMPONENTS, _MIN_SCALE, np.empty(0), np.empty(0))
        networks, folds = plan.networks(rows.low, rows.high, head, seed)
        return networks, networks.out_of_fold(plan.X, folds)

    fits = parallel_map(fit, [*plan.ranks, *[None] * plan.has_networks])
    processes = tuple(process for process, _ in fits[: len(plan.ranks)])
    summaries = [summary for _, summary in fits[: len(plan.ranks)]]
    logs, log_factor, networks = {}, 0.0, None
    if processes:
        held_out = np.flatnonzero(np.isfinite(summaries[0][:, 0]))
        known = [summary[held_out] for summary in summaries]
        mean, log_scale = np.mean(known, axis=0).T
        sizes = np.abs(rows.y[held_out] - mean).clip(1e-5) / np.exp(log_scale)
        sizes = np.minimum(sizes, 10 * np.median(sizes))
        log_factor = np.log(
            np.average(sizes, weights=rows.weights[held_out]) / _MEAN_SIZE
        )
        student = _student(known, log_factor)
        logs["gaussian_process"] = _scored(student, held_out, rows, support)
    if plan.has_networks:
        networks, (held_out, mixtures) = fits[-1]
        summaries.append(np.full((len(rows), 2), np.nan))
        summaries[-1][held_out] = _mean_and_log_scale(mixtures)
        logs["networks"] = _scored(mixtures, held_out, rows, support)
    locations, log_scales = _stacked(summaries, len(rows))
    learners = Learners(processes, float(log_factor), networks)
    return LearnersFit(learners, Outputs(locations, log_scales, {}), logs)
