"""A standard normal vector given a likelihood, by adaptive importance sampling.

Each round's proposal is fitted to all points so far, and every point is weighed against
the mixture of all proposals (Cornuet et al. 2012). So the points find a likelihood that
is narrow, has several modes, or lies far in a tail. Nothing in it is random.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._linalg import log_sum_exp
from ._gaussians import Gaussians, fit_gaussians
from ._panels import effective_size, sobol
from ._roots import chosen_indices

_MAX_ROUNDS = 10
_WIDENING = 1.2  # A proposal must have heavier tails than its target.

#: From normal vectors (k, m) to what they stand for (k, d), and log likelihoods
#: (k, stages). The last stage counts; any before it are blurred, and lead the way.
Likelihood = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Posterior(NamedTuple):
    """Weighted `normals`, the `points` that they stand for, and the last proposal."""

    likelihood: Likelihood
    normals: np.ndarray
    points: np.ndarray
    logs: np.ndarray  # Of the likelihood.
    weights: np.ndarray
    log_evidence: float
    proposal: Gaussians

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """Resample the points, and part the copies by three Metropolis steps.

        Two go to fresh draws of the proposal, and the last is a short one. `uniforms`
        is (k, 1 + 3 (m + 2)).
        """
        at = chosen_indices(self.weights[None], uniforms[None, :, 0])[0]
        z, points, logs = self.normals[at], self.points[at], self.logs[at]
        prior, proposal = Gaussians.standard(z.shape[1]), self.proposal
        short = proposal._replace(means=0 * proposal.means, roots=proposal.roots / 20)
        for step, u in enumerate(np.hsplit(uniforms[:, 1:], 3)):
            if step < 2:
                trial = proposal.draw(u[:, 1:])
                gain = proposal.logpdf(z) - proposal.logpdf(trial)
            else:
                trial, gain = z + short.draw(u[:, 1:]), np.zeros(len(z))
            moved, stages = self.likelihood(trial)
            own = stages[:, -1]
            gain += own + prior.logpdf(trial) - logs - prior.logpdf(z)
            kept = gain > np.log(u[:, 0])
            z[kept], points[kept], logs[kept] = trial[kept], moved[kept], own[kept]
        return points


def _tempered(ratios: np.ndarray, size: float) -> np.ndarray:
    """Return weights from log `ratios`, flattened until they are worth `size` rows."""
    for power in 0.7 ** np.arange(60):
        weights = softmax(power * ratios)
        if effective_size(weights) >= size:
            break
    return weights


def posterior(likelihood: Likelihood, m: int, n_points: int) -> Posterior:
    """Sample `m` dimensions in rounds, until the effective size is 0.6 `n_points`.

    Its `log_evidence` is -inf if no point was possible.
    """
    prior = Gaussians.standard(m)
    proposals, rounds = [prior], []
    uniforms = sobol(n_points * 16, 1 + m).reshape(16, n_points, -1)
    for count, u in enumerate(uniforms[:_MAX_ROUNDS]):
        fresh = proposals[-1].draw(u)
        rounds.append((fresh, *likelihood(fresh)))
        z, points, logs = map(np.concatenate, zip(*rounds, strict=True))
        proposed = log_sum_exp(np.column_stack([q.logpdf(z) for q in proposals]))
        stages = logs.T + prior.logpdf(z) - proposed - np.log(n_points)
        ratios, guide = stages[-1], stages[min(count, len(stages) - 1)]
        if is_impossible := np.isneginf(ratios).all():
            proposals.append(prior._replace(roots=proposals[-1].roots * 1.5))
            continue
        is_found = log_sum_exp(guide) < log_sum_exp(ratios) + 0.05
        if is_found and effective_size(softmax(ratios)) >= 0.6 * n_points:
            break
        fitted = fit_gaussians(z, _tempered(guide, 30 + 10 * m))
        proposals.append(fitted._replace(roots=fitted.roots * _WIDENING))
    weights = softmax(np.zeros(len(z)) if is_impossible else ratios)
    total = -np.inf if is_impossible else float(log_sum_exp(ratios))
    return Posterior(likelihood, z, points, logs[:, -1], weights, total, proposals[-1])
