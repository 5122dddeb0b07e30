"""What a sampler returns, and the effective sample size."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import ndtri
from scipy.stats import rankdata

from .._persistence import saved


def effective_sample_size(draws: np.ndarray) -> float:
    """Return the bulk effective size of `draws` (chains, draws) of one quantity.

    As in Vehtari et al. (2021): ranks become normal scores, chains are split in two,
    and autocorrelations are summed over Geyer's initial monotone sequence. Draws that
    never move, or are too few to judge, count as one.
    """
    n = draws.shape[1] // 2
    halves = np.vstack([draws[:, :n], draws[:, draws.shape[1] - n :]])
    if n < 2 or np.ptp(halves) == 0:
        return 1.0
    ranks = rankdata(halves).reshape(halves.shape)
    scores = ndtri((ranks - 3 / 8) / (ranks.size + 1 / 4))
    means, length = scores.mean(1), next_fast_len(2 * n)
    power = np.abs(rfft(scores - means[:, None], length)) ** 2
    covariances = irfft(power, length)[:, :n].mean(0) / n
    within, total = covariances[0] * n / (n - 1), covariances[0] + means.var(ddof=1)
    correlations = 1 - (within - covariances) / total
    correlations[0] = 1
    pairs = correlations[: n - n % 2].reshape(-1, 2).sum(1)
    time = 2 * np.minimum.accumulate(pairs).clip(0).sum() - 1
    return float(ranks.size / max(time, 1 / np.log10(ranks.size)))


@saved("MCMCResult")
@dataclass(frozen=True, eq=False)
class MCMCResult:
    """The draws of a sampler, without its warm-up.

    Attributes
    ----------
    samples : ndarray of shape (chains, n_samples, dimensions)
        The layout that ArviZ reads. There is one chain for each row of `x0`.
    log_target : ndarray of shape (chains, n_samples)
        The value that the target returned for each draw.
    acceptance_rate : float
        The share of proposals that were accepted.
    ess : ndarray of shape (dimensions,)
        The bulk effective sample size of each coordinate, over all chains.

    Examples
    --------
    >>> from skcde.mcmc import random_walk
    >>> result = random_walk(lambda x: -x @ x / 2, [0, 0], 500, random_state=0)
    >>> result.samples.shape, result.ess.shape
    ((1, 500, 2), (2,))
    """

    samples: np.ndarray
    log_target: np.ndarray
    acceptance_rate: float
    ess: np.ndarray
