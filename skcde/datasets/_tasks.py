"""Families of small related tasks, from Ton et al. (2019)."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.utils import check_random_state, check_scalar, check_X_y, gen_batches

from .._persistence import saved

_N_FREQUENCIES = 64


@saved("CosineTasks")
@dataclass(frozen=True, eq=False)
class CosineTasks:
    """The true density of `make_cosine_tasks`; ``a`` and ``b`` are one per task."""

    a: np.ndarray
    b: np.ndarray
    noise: float

    def log_density(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return log p(y | x, task) for rows (task, x), of shape (n_samples,)."""
        task, x, y = _check_rows(X, y, len(self.a))
        n_nodes = int(20 * self.a.max() / min(self.noise, 0.1))
        nodes = (np.arange(n_nodes) + 0.5) / n_nodes
        out = self._exponent(task, x, y[:, None])[:, 0] + np.log(n_nodes)
        for rows in gen_batches(len(x), max(1, 2**20 // n_nodes)):
            out[rows] -= logsumexp(self._exponent(task[rows], x[rows], nodes), axis=1)
        return np.where((y >= 0) & (y <= 1), out, -np.inf)

    def _exponent(self, task: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        curve = np.cos(self.a[task, None] * y + self.b[task, None])
        return -0.5 * ((x[:, None] - curve) / self.noise) ** 2


@saved("TwoGPTasks")
@dataclass(frozen=True, eq=False)
class TwoGPTasks:
    """The true density of `make_two_gp_tasks`.

    A curve is a sum of sinusoids with Gaussian frequencies and amplitudes, which
    has the Gaussian kernel as its covariance and can be evaluated anywhere.
    """

    frequencies: np.ndarray  # (n_tasks, 2, n_frequencies)
    amplitudes: np.ndarray  # the same shape, complex
    gap: np.ndarray  # (n_tasks,)
    noise: float

    def curves(self, task: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return both curves of each row's task at its x, of shape (n_samples, 2)."""
        out = np.outer(self.gap[task], [0.0, 1.0])
        for rows in gen_batches(len(x), 4096):
            waves = np.exp(1j * self.frequencies[task[rows]] * x[rows, None, None])
            out[rows] += (self.amplitudes[task[rows]] * waves).real.sum(axis=2)
        return out

    def log_density(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return log p(y | x, task) for rows (task, x), of shape (n_samples,)."""
        task, x, y = _check_rows(X, y, len(self.gap))
        terms = norm.logpdf(y[:, None], self.curves(task, x), self.noise)
        return logsumexp(terms, axis=1) - np.log(2)


def make_cosine_tasks(
    n_tasks: int = 100,
    n_samples: int = 130,
    *,
    noise: float = 0.1,
    wide: bool = False,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[np.ndarray, np.ndarray, CosineTasks]:
    """Draw tasks with y ~ U(0, 1) and x = cos(a y + b) + noise (Ton et al. 2019).

    Given x, y has several sharp modes, whose places differ from task to task.

    Parameters
    ----------
    n_tasks : int, default=100
        Number of tasks.
    n_samples : int, default=130
        Number of rows per task.
    noise : float, default=0.1
        Standard deviation of the noise on x.
    wide : bool, default=False
        Draw a from U(4, 14) and b from U(-pi, pi), not U(8, 12) and U(0, pi).
    random_state : int, RandomState or None, default=None
        Seeds the tasks and the draws.

    Returns
    -------
    X : ndarray of shape (n_tasks * n_samples, 2)
        The task's number (for ``task_column=0``) and x.
    y : ndarray of shape (n_tasks * n_samples,)
        The target, in (0, 1).
    truth : object
        Has ``log_density(X, y)``, and each task's ``a`` and ``b``.

    Examples
    --------
    >>> from skcde.datasets import make_cosine_tasks
    >>> X, y, truth = make_cosine_tasks(20, random_state=0)
    >>> print(truth.log_density(X, y).mean().round(1))
    1.7
    """
    task = _task_numbers(n_tasks, n_samples, noise)
    rng = check_random_state(random_state)
    a = rng.uniform(*((4, 14) if wide else (8, 12)), n_tasks)
    b = rng.uniform(-np.pi if wide else 0, np.pi, n_tasks)
    y = rng.uniform(0, 1, len(task))
    x = rng.normal(np.cos(a[task] * y + b[task]), noise)
    return np.column_stack([task, x]), y, CosineTasks(a, b, noise)


def make_two_gp_tasks(
    n_tasks: int = 100,
    n_samples: int = 130,
    *,
    noise: float = 0.1,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[np.ndarray, np.ndarray, TwoGPTasks]:
    """Draw tasks whose y follows one of two random curves (Ton et al. 2019).

    Both curves come from a Gaussian process with a Gaussian kernel of length scale
    1, and one is raised by a U(1, 3) amount. Each row takes either with equal
    chance. The paper gives no range for x; here it is U(-2, 2).

    Parameters
    ----------
    n_tasks : int, default=100
        Number of tasks.
    n_samples : int, default=130
        Number of rows per task.
    noise : float, default=0.1
        Standard deviation of the noise on y.
    random_state : int, RandomState or None, default=None
        Seeds the tasks and the draws.

    Returns
    -------
    X : ndarray of shape (n_tasks * n_samples, 2)
        The task's number (for ``task_column=0``) and x.
    y : ndarray of shape (n_tasks * n_samples,)
        The target.
    truth : object
        Has ``log_density(X, y)``.

    Examples
    --------
    >>> from skcde.datasets import make_two_gp_tasks
    >>> X, y, truth = make_two_gp_tasks(3, n_samples=10, random_state=0)
    >>> truth.log_density(X, y).shape
    (30,)
    """
    task = _task_numbers(n_tasks, n_samples, noise)
    rng = check_random_state(random_state)
    frequencies, real, imaginary = rng.standard_normal((3, n_tasks, 2, _N_FREQUENCIES))
    amplitudes = (real + 1j * imaginary) / np.sqrt(_N_FREQUENCIES)
    truth = TwoGPTasks(frequencies, amplitudes, rng.uniform(1, 3, n_tasks), noise)
    x = rng.uniform(-2, 2, len(task))
    mean = truth.curves(task, x)[np.arange(len(x)), rng.randint(2, size=len(x))]
    return np.column_stack([task, x]), rng.normal(mean, noise), truth


def _task_numbers(n_tasks: int, n_samples: int, noise: float) -> np.ndarray:
    """Check the generators' common arguments and return each row's task."""
    check_scalar(n_tasks, "n_tasks", Integral, min_val=1)
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(noise, "noise", Real, min_val=0, include_boundaries="neither")
    return np.repeat(np.arange(n_tasks), n_samples)


def _check_rows(
    X: ArrayLike, y: ArrayLike, n_tasks: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, target = check_X_y(X, y, dtype=np.float64, y_numeric=True)
    if rows.shape[1] != 2 or not np.isin(rows[:, 0], np.arange(n_tasks)).all():
        raise ValueError(
            f"X must have two columns: a task's number below {n_tasks}, and x."
        )
    return rows[:, 0].astype(int), rows[:, 1], target
