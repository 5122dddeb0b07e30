"""The tilts' base measure: a small Gaussian mixture with heavy tails, fitted by EM."""

from typing import NamedTuple

import numpy as np

from .._data import NORMAL_INTERDECILE_RANGE, Responses
from .._linalg import log_sum_exp
from .._normal import truncated_normal
from ..distributions import BaseMeasure, Support

_MAX_COMPONENTS, _MAX_INTERVAL_COMPONENTS = 8, 4
_MAX_VALUES, _MAX_INTERVALS = 600, 1500  # EM runs on this many summaries of the rows.
_MAX_STEPS, _TOLERANCE = 100, 0.03  # The latter in nats, over all rows.
_PARAMETERS = 3  # Per component: a weight, a mean and a scale.
_LEAST_SCALE = 1e-4
_GAP_DEPTH = 2.0  # Nats below the lower of the two modes.
# The tails, as (standard deviations, weight in rows), round each mode and round all the
# values. All but the first fade beyond `_FEW_ROWS`, as surprises become less likely.
_MODE_TAILS, _OVERALL_TAILS = ((2.0, 1.6), (6.0, 0.35)), ((3.0, 0.03), (18.0, 0.02))
_FEW_ROWS = 20.0


class Components(NamedTuple):
    """Each array (k,), and the log-likelihood less the number of parameters."""

    weights: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    merit: float


def _summary(rows: Responses) -> Responses:
    """Return few weighted rows with the same quantiles; exact ones keep their tails."""
    rows = rows[np.argsort(rows.y, kind="stable")]
    size = _MAX_VALUES if rows.are_exact else _MAX_INTERVALS
    if len(rows) <= size:
        return rows
    levels = np.linspace(0, 1, size + 1)
    if rows.are_exact:
        levels = np.sin(np.pi / 2 * levels) ** 2
    totals = np.cumsum(rows.weights)
    chosen = np.searchsorted(totals, (levels[1:] + levels[:-1]) / 2 * totals[-1])
    kept = rows[chosen]
    return Responses(kept.y, kept.low, kept.high, np.diff(levels) * totals[-1])


def _em(
    images: np.ndarray,
    counts: np.ndarray,
    shares: np.ndarray,
    bounds: np.ndarray | None,
    least: float,
    bulk: float,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Return the log-likelihood, counts, means and scales reached from `shares`.

    Each value, which stands for `counts` rows, came from one of its `images` (images,
    values). If they are intervals, these have `bounds` (2, images, values).
    """
    last, points, spreads, middle = -np.inf, images, 0.0, np.median(images[0])
    for _ in range(_MAX_STEPS):
        shares = shares * counts
        sizes = shares.sum((1, 2)) + 1e-9
        means = ((shares * points).sum((1, 2)) / sizes)[:, None, None]
        squares = np.square(points - means)
        variances = (shares * (squares + spreads)).sum((1, 2)) / sizes
        # A component of few values is widened, as if by one more from all the data,
        # and one of very few by its distance from them.
        variances += least**2 + np.square(bulk / (1 + sizes) / (1 + sizes / _FEW_ROWS))
        variances += np.square((means.ravel() - middle) / np.maximum(sizes, 1) ** 3 / 2)
        scales = np.sqrt(variances)[:, None, None]
        if bounds is None:
            logs = squares * (-0.5 / scales**2) - np.log(np.sqrt(2 * np.pi) * scales)
        else:
            logs, mean, variance = truncated_normal(*(bounds[:, None] - means) / scales)
            logs -= np.log(scales) * (bounds[0] == bounds[1])
            points, spreads = means + scales * mean, variance * scales**2
        logs += np.log(sizes / sizes.sum())[:, None, None]
        totals = log_sum_exp(logs.reshape(-1, len(counts)).T)
        likelihood = totals @ counts
        if likelihood < last + _TOLERANCE * max(counts.sum() / 2000, 1):
            break
        last, shares = likelihood, np.exp(np.maximum(logs - totals, -200))
    return likelihood, sizes, means.ravel(), scales.ravel()


def _seeds(values: np.ndarray, counts: np.ndarray, k: int) -> np.ndarray:
    """Return `k` centres, each added where it lowers the squared distances most."""
    options = values[np.linspace(0, len(values) - 1, 40).astype(int)]
    distances, nearest = np.square(values - options[:, None]), np.inf
    chosen = [len(options) // 2]
    for _ in range(k - 1):
        nearest = np.minimum(nearest, distances[chosen[-1]])
        chosen.append(int((np.minimum(nearest, distances) @ counts).argmin()))
    return options[chosen]


def _without_outlier(rows: Responses) -> Responses:
    """Leave out a single value that is so far from all others that none foretells it.

    No held-out row could gain by a component there. Two such values stay.
    """
    sizes = np.abs(rows.y - np.median(rows.y))
    second, first = np.sort(sizes)[-2:]
    return rows[sizes < first] if first > 30 * second > 0 and len(rows) > 10 else rows


def fit_mixture(rows: Responses, support: Support) -> Components:
    """Return the mixture of as many components as BIC chooses; weights count rows."""
    rows = _without_outlier(rows)
    bulk = np.ptp(np.quantile(rows.y, [0.1, 0.9])) / NORMAL_INTERDECILE_RANGE
    steps = np.diff(np.unique(rows.y))
    widths = (rows.high - rows.low)[np.isfinite(rows.high - rows.low)]
    least = max(np.median(steps) / 2 if len(steps) else 0.5, _LEAST_SCALE)
    least = max(least, np.median(widths) / 5 if len(widths) else 0)
    rows = _summary(rows)
    if not support.periodic[0]:
        rows = rows.moved_to(support.fold(rows.y[:, None])[:, 0])
    signs, shifts = support.images(support.length)
    images, bounds = signs * rows.y + shifts, None
    if not rows.are_exact:
        bounds = np.sort(
            [signs * rows.low + shifts, signs * rows.high + shifts], axis=0
        )
    most = _MAX_COMPONENTS if bounds is None else _MAX_INTERVAL_COMPONENTS
    seeds = _seeds(rows.y, rows.weights, min(most, len(steps) + 1))
    price, fits, scores = _PARAMETERS / 2 * np.log(max(rows.weights.sum(), 8)), [], []
    for k in range(1, len(seeds) + 1):
        shares = np.zeros((k, *images.shape))
        shares[np.abs(rows.y - seeds[:k, None]).argmin(0), 0, np.arange(len(rows))] = 1
        likelihood, sizes, means, scales = _em(
            images, rows.weights, shares, bounds, least, bulk
        )
        fits.append(Components(sizes, means, scales, likelihood - _PARAMETERS * k))
        scores.append(likelihood - price * k)
        if k > np.argmax(scores) + 2:
            break
    return fits[np.argmax(scores)]


def _gaps(base: BaseMeasure, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the deep valleys between neighbouring `modes`, and how long each is."""
    modes = np.unique(modes)
    paths = np.linspace(modes[:-1], modes[1:], 33, axis=1)
    if base.density.support.periodic[0] or not len(paths):
        return np.empty(0), np.empty(0)
    logs = base(base.density.support.fold(paths.reshape(-1, 1))).reshape(paths.shape)
    deep = logs.min(1) < logs[:, [0, -1]].min(1) - _GAP_DEPTH
    floors = logs < logs.min(1, keepdims=True) + 1
    middles = (paths * floors).sum(1) / floors.sum(1)
    return middles[deep], (np.diff(modes) * floors.mean(1))[deep]


def fit_base_measure(
    rows: Responses, support: Support, far_tails: float = 1.0
) -> tuple[BaseMeasure, np.ndarray, np.ndarray]:
    """Return the mixture with its tails, and the middles and lengths of its gaps."""
    counts, means, scales, _ = fit_mixture(rows, support)
    total = counts.sum()
    fade = far_tails * min(_FEW_ROWS / total, 1)

    def with_tails(modes: np.ndarray) -> BaseMeasure:
        components = [*zip(counts, means, scales, strict=True)]
        parts = [(modes == mode, _MODE_TAILS) for mode in np.unique(modes)]
        for members, tails in [*parts, (modes >= 0, _OVERALL_TAILS)]:
            w = counts * members
            mean = np.average(means, weights=w)
            spread = np.sqrt(np.average(scales**2 + (means - mean) ** 2, weights=w))
            spread = max(spread, scales[members].max())
            for factor, weight in tails:
                weight *= w.sum() / total * (1 if factor == _MODE_TAILS[0][0] else fade)
                components.append((weight, mean, factor * spread))
        weights, centres, widths = np.transpose(components)
        return BaseMeasure.gaussians(
            weights / weights.sum(), centres[:, None], widths[:, None], support
        )

    gaps = _gaps(with_tails(np.zeros(len(means))), means)[0]
    base = with_tails(np.searchsorted(gaps, means))
    return base, *_gaps(base, means)
