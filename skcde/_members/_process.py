"""Gaussian processes with learned kernels, and a Student-t law round their average."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from .._data import winsorized
from .._learners import ProcessEnsemble, fit_processes
from .._persistence import saved
from .._runtime import parallel_map
from ._member import Features, Fit, Prediction, Sample, as_mixtures

# Tuned on tables of 37, 750 and 3,750 rows: from how many rows a kernel gains by a
# projection, and from how many it no longer overfits it.
MIN_ROWS, SOME_ROWS, MANY_ROWS = 15, 120, 1500
_MAX_ROWS, _MAX_COLUMNS, _RANK = 20_000, 600, 8
_ROWS_FOR_VARIANCE, _PRECISION = 250, 1e-3
# A Student-t law with six degrees of freedom, as Gaussians of these shares and scales.
# Saved models depend on both.
_SHARES = np.array([0.005, 0.045, 0.25, 0.4, 0.3])
_SCALES = np.sqrt(6 / chi2.ppf(np.cumsum(_SHARES) - _SHARES / 2, 6))


def is_learnable(sample: Sample) -> bool:
    """Return whether processes and networks can take the sample."""
    n, d = sample.features.X.shape
    is_sized = n >= MIN_ROWS and d <= _MAX_COLUMNS
    return is_sized and sample.has_features and not sample.support.periodic[0]


def process_ranks(sample: Sample) -> tuple[int, ...]:
    """Return the rank of each process's projection."""
    n, d = sample.features.X.shape
    if not is_learnable(sample) or not sample.rows.are_closed or n > _MAX_ROWS:
        return ()
    if n < SOME_ROWS or d == 1:
        return (0,)
    return (_RANK, 0) if n < MANY_ROWS and not sample.is_light else (_RANK,)


def processes_of(
    sample: Sample, X: np.ndarray, Y: np.ndarray, rank: int
) -> tuple[ProcessEnsemble, np.ndarray]:
    """Return processes for `Y`, and their out-of-fold means and log scale."""
    rows, is_small = sample.rows, len(sample) < SOME_ROWS and sample.effort >= 1
    return fit_processes(
        X,
        Y,
        rows.weights,
        rows.groups,
        sample.splits or sample.folds(8 if is_small else 2 if sample.is_light else 4),
        independent=sample.splits is None and rows.groups is None,
        rank=rank,
        n_steps=sample.steps(70 if rank else 45),
        has_variance=len(sample) <= _ROWS_FOR_VARIANCE and not sample.is_light,
        seed=sample.seed + rank,
    )


@saved("ProcessMember")
@dataclass(frozen=True)
class Processes:
    """`log_factor` calibrates the processes' scale on their out-of-fold errors."""

    processes: tuple[ProcessEnsemble, ...]
    log_factor: float

    def prediction(self, summaries: list[np.ndarray]) -> Prediction:
        locations, log_scales = np.transpose(summaries)
        mean, log_scale = (a.mean(1, keepdims=True) for a in (locations, log_scales))
        parts = np.log(_SHARES), mean, log_scale + self.log_factor + np.log(_SCALES)
        return Prediction(
            locations, log_scales, mixtures=as_mixtures(len(mean), *parts)
        )

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        terms = self.processes[0].basis(features.X)  # They all have the same.
        return self.prediction([process.of_terms(terms) for process in self.processes])


def fit_process(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    if not (ranks := process_ranks(sample)):
        return None
    X, rows = sample.features.X, sample.rows
    Y = winsorized((rows.low + rows.high) / 2)[:, None]
    fits = parallel_map(lambda rank: processes_of(sample, X, Y, rank), ranks)
    processes, summaries = zip(*fits, strict=True)
    mean, log_scale = np.mean(summaries, axis=0).T
    known = np.isfinite(mean)
    sizes = (np.abs(rows.y - mean).clip(1e-5) / np.exp(log_scale))[known]
    size = np.average(np.minimum(sizes, 10 * np.median(sizes)), 0, rows.weights[known])
    model = Processes(
        processes, np.log(size / np.sqrt(2 / np.pi) / (_SHARES @ _SCALES))
    )
    # The fit is in single precision, so new rows' means are good to about three digits.
    rounding = sample.rng().normal(0, _PRECISION, (len(ranks), len(rows), 1)) * [1, 0]
    return Fit(model, model.prediction(list(summaries + rounding)), follows_splits=True)
