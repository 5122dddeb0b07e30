"""The law of a count or an amount about its known mean: a mixture of a few shapes.

Every part has that mean, so it stays in proportion to the exposure. Parts are added for
as long as they raise the penalised likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from .._linalg import log_sum_exp
from .._persistence import saved
from ..distributions import (
    POSITIVE,
    AmountShape,
    Counts,
    CountShape,
    Densities,
    Discretised,
    GammaMixtures,
    Steps,
    WithAtoms,
    gamma_logs,
)

_MAX_PARTS, _PRICE = 3, 1.2  # The latter in nats per parameter, as in AIC.
_PRIOR_ROWS = 2.0  # The weight of an extra, wider part, for values unlike any seen.
_N_TRIALS = 50  # Nelder-Mead evaluations per parameter.


class _KnownMoments:
    """Densities whose mean and variance, each (rows, 1), have a closed form."""

    known: tuple[np.ndarray, np.ndarray]

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.known


class _ExactSteps(_KnownMoments, Discretised):
    pass


class _ExactAtoms(_KnownMoments, WithAtoms):
    pass


@saved("AccrualLaw")
@dataclass(frozen=True)
class AccrualLaw:
    """`shapes` (parts, 3) are those of counts, or (parts, 5) those of amounts."""

    shapes: np.ndarray
    weights: np.ndarray
    steps: Steps | None

    @property
    def are_counts(self) -> bool:
        return self.shapes.shape[1] == len(CountShape._fields)

    @property
    def is_overdispersed(self) -> bool:
        """Whether counts vary more than Poisson's, and so may be sums of lumps."""
        dormant, frailty, dispersion = self.weights[:-1] @ self.shapes[:-1]
        return bool(dormant or frailty or dispersion > 1.2)

    def densities(
        self, mean: np.ndarray, events: np.ndarray, atoms: np.ndarray
    ) -> Densities:
        """Return densities with this `mean` and, for amounts, `events` (rows, 1)."""
        is_idle, steps = mean == 0, self.steps
        mean, events = (np.where(is_idle, 1e-30, each) for each in (mean, events))
        law: Any
        if steps is not None and self.are_counts:
            parts = [CountShape(*shape) for shape in self.shapes]
            counts = Counts(mean / steps.size, parts, self.weights, steps)
            law = _ExactSteps(counts, steps, POSITIVE)
            variance = counts.variance * steps.size**2
            law = _ExactAtoms.on_steps(law, atoms)
        else:
            pairs = list(
                zip(self.weights, map(AmountShape._make, self.shapes), strict=True)
            )
            table = np.concatenate(
                [
                    p.gammas(mean, events) + np.log([w, 1, 1])[:, None, None]
                    for w, p in pairs
                ],
                2,
            )
            some = logsumexp(table[0], axis=1, keepdims=True)
            rest: Densities = GammaMixtures(table[0] - some, *table[1:])
            rest = rest if steps is None else Discretised(rest, steps, POSITIVE)
            zero = sum(w * np.exp(part.log_zero(events)) for w, part in pairs)
            masses = np.hstack([zero + 1e-300, np.exp(some)])
            law = _ExactAtoms(rest, np.zeros(1), masses / masses.sum(1, keepdims=True))
            variance = sum(w * part.variance(mean, events) for w, part in pairs)
        law.known = mean * ~is_idle, variance * ~is_idle
        return law


def _shape(free: np.ndarray) -> np.ndarray:
    """Return a shape from free numbers, which at 0 give a plain Poisson process."""
    k = 2 + (len(free) > len(CountShape._fields))
    dormant, *others = np.square(free[:k])
    return np.r_[dormant / (1 + dormant), others, np.exp(free[k:].clip(-12, 14))]


def _mixing_weights(logs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    heights, shares = np.exp(logs - logs.max(0)), np.full(len(logs), 1 / len(logs))
    for _ in range(50):
        shares *= heights @ (weights / (shares @ heights)) / weights.sum()
    return shares.clip(1e-9) / shares.clip(1e-9).sum()


class _Search(NamedTuple):
    """`logs_of` gives the rows' log-likelihoods under a shape."""

    logs_of: Callable[[np.ndarray], np.ndarray]
    weights: np.ndarray

    def logs(self, free: np.ndarray) -> np.ndarray:
        return self.logs_of(_shape(free)).clip(-1e4)

    def best(
        self, start: np.ndarray, others: np.ndarray | float = -np.inf
    ) -> tuple[np.ndarray, float]:
        """Return the likeliest part to add to `others`. Zeros in `start` are fixed."""
        moving = np.flatnonzero(start)

        def whole(x: np.ndarray) -> np.ndarray:
            return np.bincount(moving, x, len(start)).astype(float)

        def loss(x: np.ndarray) -> float:
            return -self.weights @ np.logaddexp(others, self.logs(whole(x)))

        if not len(x := start[moving]):
            return start, -loss(x)
        simplex = np.vstack([x, x + 0.4 * np.eye(len(x))])
        options = {
            "maxfev": _N_TRIALS * len(x),
            "fatol": 0.05,
            "xatol": np.inf,
            "initial_simplex": simplex,
        }
        result = minimize(loss, x, method="Nelder-Mead", options=options)
        return whole(result.x), -result.fun

    def first(self, start: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the best single part, trying its first three parameters at 0 too."""
        fits = []
        for kept in product([0, 1], repeat=3):
            part, value = self.best(start * np.r_[kept, np.ones(len(start) - 3)])
            fits.append((part, value - 2 * _PRICE * np.count_nonzero(part)))
        return max(fits, key=lambda fit: fit[1])

    def grown(
        self, parts: list[np.ndarray]
    ) -> tuple[list[np.ndarray], np.ndarray, float]:
        """Return one part more, the weights, and the penalised log-likelihood."""
        parts = [*parts, 1.3 * parts[0]]
        table = np.array([*map(self.logs, parts)])
        shares = np.ones(len(parts)) / len(parts)
        for j in [*reversed(range(len(parts)))] * 2:
            others = np.delete(table + np.log(shares / shares[j])[:, None], j, 0)
            parts[j] = self.best(parts[j], np.logaddexp.reduce(others))[0]
            table[j] = self.logs(parts[j])
            shares = _mixing_weights(table, self.weights)
        price = _PRICE * (2 * np.count_nonzero(parts) + len(parts))
        return (
            parts,
            shares,
            self.weights @ logsumexp(table, 0, shares[:, None]) - price,
        )

    def mixture(self, start: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return shapes, their weights, and the log-likelihood less its price."""
        part, merit = self.first(start)
        parts, shares = [part], np.ones(1)
        while len(parts) < _MAX_PARTS and (more := self.grown(parts))[2] > merit:
            parts, shares, merit = more
        return np.array([*map(_shape, parts)]), shares, merit


def _with_part(
    shapes: np.ndarray, shares: np.ndarray, wider: tuple[float, ...], n_rows: float
) -> tuple[np.ndarray, np.ndarray]:
    shares = np.append(shares * n_rows, _PRIOR_ROWS)
    return np.vstack([shapes, wider]), shares / shares.sum()


def fit_counts(
    y: np.ndarray, mean: np.ndarray, weights: np.ndarray, steps: Steps
) -> tuple[AccrualLaw, float]:
    """Return the law, and its log-likelihood as a density."""
    k, mean = np.rint(y / steps.size), mean / steps.size
    dispersion = np.average(np.square(k - mean) / mean, weights=weights) + 1e-6
    search = _Search(lambda shape: CountShape(*shape).log_pmf(k, mean), weights)
    shapes, shares, merit = search.mixture(np.r_[0.1, 0.1, np.log(dispersion) / 2])
    dormant, frailty, dispersion = shapes[shares.argmax()]
    wider = dormant, 4 * frailty, max(4 * dispersion, 1)  # No count is impossible.
    law = AccrualLaw(*_with_part(shapes, shares, wider, weights.sum()), steps)
    return law, merit - weights @ (y > 0) * np.log(steps.size)


def fit_amounts(
    y: np.ndarray,
    mean: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    steps: Steps | None,
) -> tuple[AccrualLaw, float]:
    """Return the law and its log-likelihood, given the `events` of each row."""
    is_some = y > 0
    # This much more variance keeps a density from giving one step a mass above 1.
    blur = steps.size**2 / 6 if steps else 0
    values, means, counts = (each[is_some, None] for each in (y, mean, events))

    def logs_of(shape: np.ndarray) -> np.ndarray:
        part = AmountShape(*shape)
        logs, (chances, *gammas) = part.log_zero(events), part.gammas(means, counts)
        centres = gammas[0] * gammas[1]
        scales = gammas[1] + blur / centres
        logs[is_some] = log_sum_exp(
            chances + gamma_logs(values, centres / scales, scales)
        )
        return logs

    # Without zeros, only the errors' size says how often claims come.
    lumps = np.average(np.square(y / mean - 1) * events, weights=weights) + 1e-9
    frequency = np.log(max(2 / lumps, 1)) * is_some.all()
    start = np.r_[0.1, 0.1, 0.3, frequency + 0.01, 0.5]
    shapes, shares, merit = _Search(logs_of, weights).mixture(start)
    dormant, frailty, heaviness, frequency, shape = shapes[shares.argmax()]
    wider = dormant, 4 * frailty, heaviness, frequency / 4, min(shape, 2)
    law = AccrualLaw(*_with_part(shapes, shares, wider, weights.sum()), steps)
    if steps is not None:  # It must beat the counts' law by its exact probabilities.
        densities = law.densities(mean[:, None], events[:, None], np.zeros(1))
        merit = (
            weights @ densities.logpdf(y[:, None, None])[:, 0]
            - 2 * _PRICE * shapes.size
        )
    return law, merit
