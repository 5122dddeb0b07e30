"""A chain's density, draws and imputations amid gaps, by importance sampling."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp, softmax

from .._data import row_labels
from .._engine import Chain
from .._quadrature import effective_size, sobol
from .._runtime import row_blocks

# For a row with gaps. Later columns may rule out all levels of a gap but one.
_MIN_PARTICLES, _PARTICLES_PER_LEVEL, _MAX_PARTICLES = 128, 8, 8192
_LIKELY = 0.95  # The weight of the levels that a mean may be moved to.
_MAX_POOL = 50_000  # Draws to choose from under a condition, or four for each wanted.
_MIN_EFFECTIVE = 10


def _needed(chain: Chain, is_known: np.ndarray) -> np.ndarray:
    """Return the cells (rows, columns) that are known, or an ancestor of one."""
    needed = is_known.copy()
    for j in reversed(chain.order):
        needed[:, chain.parents[j]] |= needed[:, [j]]
    return needed


def _particles(
    chain: Chain, X: np.ndarray, drawn: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the cells marked `drawn`, and weigh each draw by the known cells.

    `levels` is (particles, columns). Returns the particles and the known cells' log
    densities, both (rows, particles, columns).
    """
    k, is_known = len(levels), ~np.isnan(X)
    particles = X[:, None].repeat(k, axis=1)
    logs = np.zeros(particles.shape)
    for j in chain.order:
        varies = drawn[:, chain.parents[j]].any(1)
        if (rows := ~varies & is_known[:, j]).any():
            logs[rows, :, j] = chain.logs(X[rows], j)[:, None]
        if (rows := ~varies & drawn[:, j]).any():
            particles[rows, :, j] = chain.given_parents(X[rows], j).quantile(
                levels[:, j]
            )
        if (rows := varies & is_known[:, j]).any():
            table = np.vstack(particles[rows])
            labels = row_labels(table[:, [*chain.parents[j], j]])
            distinct = table[np.unique(labels, return_index=True)[1]]
            logs[rows, :, j] = chain.logs(distinct, j)[labels].reshape(-1, k)
        if (rows := varies & drawn[:, j]).any():
            laws = chain.given_parents(np.vstack(particles[rows]), j)
            particles[rows, :, j] = laws.ppf(np.tile(levels[:, j], rows.sum())).reshape(
                -1, k
            )
    return particles, logs


def _n_levels(chain: Chain) -> np.ndarray:
    """Return how many categories or counted values each column has, or else 0."""
    return np.array([getattr(factor, "n_levels", 0) for factor in chain.factors])


def _completions(
    chain: Chain, X: np.ndarray, drawn: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield blocks of the rows that have cells to draw, with their `_particles`."""
    wanted = _PARTICLES_PER_LEVEL * (drawn * _n_levels(chain)).max(1)
    sizes = 2 ** np.ceil(np.log2(wanted.clip(_MIN_PARTICLES, _MAX_PARTICLES)))
    n_rough = 0
    for k in np.unique(sizes[drawn.any(1)]).astype(int):
        levels = (np.floor(sobol(k, X.shape[1]) * k) + 0.5) / k
        todo = np.flatnonzero(drawn.any(1) & (sizes == k))
        for block in row_blocks(len(todo), 16 * levels.size):
            rows = todo[block]
            particles, logs = _particles(chain, X[rows], drawn[rows], levels)
            n_rough += (effective_size(_weights(logs)) < 1.5).sum()
            yield rows, particles, logs
    if n_rough:
        warnings.warn(
            f"In {n_rough} row(s), one of the draws of the gaps "
            "outweighs all others, so the result is rough. The known values are "
            "unusual, or nearly fix a missing one.",
            stacklevel=5,
        )


def terms(chain: Chain, X: np.ndarray) -> np.ndarray:
    """Return each cell's log density given the known ones before it; 0 at a gap."""
    is_known = ~np.isnan(X)
    drawn, terms = _needed(chain, is_known) & ~is_known, np.zeros(X.shape)
    for j in chain.order:
        if (rows := is_known[:, j] & ~drawn.any(1)).any():
            terms[rows, j] = chain.logs(X[rows], j)
    for rows, _, logs in _completions(chain, X, drawn):
        so_far = logsumexp(np.cumsum(logs[..., chain.order], 2), 1, 1 / logs.shape[1])
        before = np.nan_to_num(np.pad(so_far[:, :-1], ((0, 0), (1, 0))), neginf=0)
        terms[rows[:, None], chain.order] = so_far - before
    return terms


def _likely_level(draws: np.ndarray, weights: np.ndarray, is_category: bool) -> float:
    """Return the mode of a category, or else the likely value nearest to the mean."""
    values, places = np.unique(draws, return_inverse=True)
    votes = np.bincount(places, weights)
    if is_category:
        return draws[votes[places].argmax()]
    ranked = np.argsort(-votes, kind="stable")
    likely = values[ranked[: np.searchsorted(np.cumsum(votes[ranked]), _LIKELY) + 1]]
    return likely[np.abs(likely - weights @ draws).argmin()]


def imputed(chain: Chain, X: np.ndarray) -> np.ndarray:
    """Return `X` with each gap at its mean, or at a likely level if it has levels."""
    gaps, filled, has_levels = np.isnan(X), X.copy(), _n_levels(chain) > 0
    has_levels[list(chain.labels)] = True
    for rows, particles, logs in _completions(chain, X, gaps):
        weights = _weights(logs)
        guesses = np.einsum("nk,nkd->nd", weights, particles)
        for i, j in np.argwhere(gaps[rows] & has_levels):
            draws = particles[i, :, j]
            guesses[i, j] = _likely_level(draws, weights[i], j in chain.labels)
        filled[rows] = np.where(gaps[rows], guesses, X[rows])
    return filled


def _chosen(
    chain: Chain, row: np.ndarray, n: int, rng: np.random.RandomState
) -> np.ndarray:
    """Return `n` draws of the ancestors of the known cells of `row`."""
    drawn = _needed(chain, ~np.isnan(row)) & np.isnan(row)
    most = max(_MAX_POOL, 4 * n)
    pool, logs, size = np.empty((0, row.shape[1])), np.empty(0), max(2 * n, 2000)
    while size > 0:
        levels = rng.random((size if drawn.any() else 1, row.shape[1]))
        more, own = _particles(chain, row, drawn, levels)
        pool, logs = np.vstack([pool, more[0]]), np.append(logs, own[0].sum(1))
        if np.isneginf(logs).all():
            raise ValueError("The condition in given is impossible under this model.")
        if not drawn.any():
            return pool.repeat(n, axis=0)
        weights = softmax(logs)
        enough = max(n * weights.max(), 500 / effective_size(weights))
        size = (
            min(int(np.ceil(1.2 * enough * len(pool))), most) - len(pool)
            if enough > 1
            else 0
        )
    n_effective = effective_size(weights)
    if n_effective < _MIN_EFFECTIVE:
        raise ValueError(
            f"The condition in given is so unlikely that {len(pool):,} draws are "
            f"worth {n_effective:.1f}. Give fewer columns, or put them first."
        )
    # Systematic resampling repeats a draw only if its weight is over 1 / n.
    chosen = np.searchsorted(np.cumsum(weights), (np.arange(n) + rng.random()) / n)
    if (n_distinct := len(np.unique(chosen))) < 0.9 * n:
        warnings.warn(
            f"The condition in given leaves {n_effective:.0f} effective draws, so "
            f"the columns before it take only {n_distinct} values in {n} rows. Ask "
            "for fewer rows, or put those columns first.",
            stacklevel=4,
        )
    return pool[rng.permutation(chosen.clip(max=len(pool) - 1))]


def sample(
    chain: Chain,
    n_samples: int,
    rng: np.random.RandomState,
    row: np.ndarray | None = None,
) -> np.ndarray:
    """Return draws that agree with the known cells of `row` (1, columns)."""
    X = np.full((n_samples, len(chain.order)), np.nan)
    if row is not None:
        X = _chosen(chain, row, n_samples, rng)
    for j in chain.order:
        if np.isnan(X[0, j]):
            levels = rng.random(n_samples)
            if chain.parents[j]:
                X[:, j] = chain.given_parents(X, j).ppf(levels)
            else:
                X[:, j] = chain.given_parents(X[:1], j).quantile(levels)[0]
    return X


def _weights(logs: np.ndarray) -> np.ndarray:
    """Return the particles' weights; a value outside its support favours none."""
    return softmax(
        np.where(np.isneginf(logs).all(1, keepdims=True), 0, logs).sum(2).clip(-1e300),
        axis=1,
    )
