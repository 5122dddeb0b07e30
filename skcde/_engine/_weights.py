"""The weights of a mixture of densities, from their scores on held-out rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

# Of the moments' score, beside the log-likelihood. Tuned on the breadth tables.
_MOMENT_SHARE = 0.25


class Scores(NamedTuple):
    """What each member said of each held-out row, every array (rows, members).

    `gates` are factors on the weights. `errors` are the means less y and `variances`
    the variances, in the units that users ask them in.
    """

    logs: np.ndarray
    gates: np.ndarray | float = 1.0
    errors: np.ndarray | None = None
    variances: np.ndarray | None = None

    def take(self, index: Any) -> "Scores":
        """Return some rows, or with a pair as the `index` some members."""
        parts: list[Any] = [np.asarray(a)[index] if np.ndim(a) else a for a in self]  # type: ignore[arg-type]
        return Scores(*parts)


def _moment_losses(shares: np.ndarray, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' Dawid-Sebastiani (1999) scores, and their slopes in `shares`.

    A sliver of mass far away costs no likelihood, but this sees what it does to the
    mean and the variance. It has a Student-t's tails, so that no single row rules it.
    """
    assert scores.errors is not None and scores.variances is not None
    error = np.vecdot(shares, scores.errors)[:, None]
    spreads = scores.variances + np.square(scores.errors - error)
    variance, degrees = np.vecdot(shares, spreads)[:, None], max(len(shares) / 2, 4)
    losses = np.log(variance) + (degrees + 1) * np.log1p(error**2 / variance / degrees)
    precision = (degrees + 1) / (degrees * variance + error**2)
    by_variance = (1 - precision * error**2) / (2 * variance)
    return losses[:, 0] / 2, precision * error * scores.errors + by_variance * spreads


def mixture_loss(
    logits: np.ndarray, scores: Scores, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the held-out loss of the mixture with these `logits`, and its gradient."""
    shares = np.broadcast_to(softmax(logits) * scores.gates, scores.logs.shape)
    shares = shares / shares.sum(1, keepdims=True)
    logs = scores.logs.clip(-1e4)  # A row that all rule out favours none.
    top = logs.max(1, keepdims=True)
    heights = np.exp(np.maximum(logs - top, -300))
    totals = np.vecdot(shares, heights)
    losses, slopes = -np.log(totals) - top[:, 0], -heights / totals[:, None]
    if scores.errors is not None:
        own, by_shares = _moment_losses(shares, scores)
        losses = losses + _MOMENT_SHARE * own
        slopes = slopes + _MOMENT_SHARE * by_shares
    slopes = shares * (slopes - np.vecdot(shares, slopes)[:, None])
    return weights @ losses, weights @ slopes


def merits(scores: Scores, weights: np.ndarray) -> np.ndarray:
    """Return how well each member does alone, in nats per row, moments included."""
    logs = np.maximum(scores.logs - scores.logs.max(1, keepdims=True), -10)
    if scores.errors is not None:
        alone = np.eye(logs.shape[1])[:, None].repeat(len(logs), axis=1)
        logs -= _MOMENT_SHARE * np.column_stack(
            [_moment_losses(shares, scores)[0] for shares in alone]
        )
    return np.average(logs, 0, weights)


def fit_weights(scores: Scores, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the members' weights, given the rows' and each member's `prior` rows."""

    def objective(logits: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = mixture_loss(logits, scores, weights)
        logs = log_softmax(logits)
        return loss - prior @ logs, slope - prior + prior.sum() * np.exp(logs)

    # The moments' score is not convex: a sliver may go only if several members do.
    starts = [np.zeros(len(prior)), -8.0 * (prior < prior.max())]
    bounds, options = [(-20, 5)] * len(prior), {"ftol": 1e-13, "gtol": 1e-4}
    results = [
        minimize(objective, x, jac=True, bounds=bounds, options=options) for x in starts
    ]
    return softmax(min(results, key=lambda result: round(result.fun, 2)).x)
