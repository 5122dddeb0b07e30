"""The neural process as a conditional density estimator."""

import numpy as np

from .._data import Dataset, Needs, winsorized
from .._persistence import saved
from ._base import MetaLearner
from ._episodes import Rows
from ._latent import LatentProcess
from ._networks import Objective
from ._training import Spaces


@saved("NeuralProcess")
class NeuralProcess(MetaLearner):
    """The neural process of Garnelo et al. (2018), used as `MetaCDE` is.

    The context gives a Gaussian over a latent z, and y is Gaussian given x and z.
    Training raises the evidence lower bound. The predicted density is the mixture
    over 32 fixed draws of z. Since one z serves a whole task, it suits tasks in which
    y is a function of x plus noise. Its output has, in effect, one mode at each x.

    Parameters
    ----------
    task_column : str, int or None, default=None
        The name or position of the column of X that labels each row's task. With
        None, all rows are one task.
    n_context : int, default=20
        The rows of a new task on which `score` conditions. Training covers every
        context size up to 128, or up to this number if it is larger.
    hidden_layer_sizes : sequence of int, default=(64, 64)
        The hidden layers of each network.
    n_components : int, default=32
        The size of z.
    learning_rate : float, default=0.004
        Adam's first rate, which decays along a cosine.
    max_iter : int or "auto", default="auto"
        The most steps, each on up to 16 tasks. "auto" grows with the rows, to 5,000.
        Training stops sooner when the loss on held-out tasks stalls.
    support : (low, high), one such pair per column, or None, default=None
        The bounds of y; either may be infinite.
    periodic : bool or one per column, default=False
        Whether y is an angle, in radians unless `support` gives the period.
    resolution : float, "auto" or None, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto" or None, default=None
        Values of y with a probability of their own, such as exact zeros.
    random_state : int, RandomState or None, default=None
        Seeds the weights and the episodes.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    tasks_ : list
        The labels seen in `fit`.
    loss_curve_, validation_curve_ : ndarray of shape (checks,)
        The mean training loss between checks, and the held-out loss at each.
    n_iter_ : int
        The steps taken.

    Examples
    --------
    >>> from skcde import NeuralProcess
    >>> from skcde.datasets import make_cosine_tasks
    >>> X, y, _ = make_cosine_tasks(30, n_samples=60, random_state=0)
    >>> meta = NeuralProcess(task_column=0, max_iter=100, random_state=0)
    >>> X_new, y_new, _ = make_cosine_tasks(1, random_state=1)
    >>> task = meta.fit(X, y).adapt(X_new[:20, 1:], y_new[:20])
    >>> task.log_density(X_new[20:, 1:], y_new[20:]).shape
    (110,)
    """

    _chance_gain = 0.0  # Untrained, it is no estimate of anything.

    def _needs(self) -> Needs:
        return Needs(takes_censoring=True)

    def _rows(self, data: Dataset) -> Rows:
        """Draw in far values, one of which would widen the Gaussian of every row."""
        rows = super()._rows(data)
        Y = winsorized(rows.Y)
        is_far = Y != rows.Y
        low, high = (np.where(is_far, Y, bound) for bound in (rows.low, rows.high))
        return rows._replace(Y=Y, low=low, high=high)

    def _objective(self, spaces: Spaces, rng: np.random.Generator) -> Objective:
        encode_x, encode_y, _, support = spaces
        hidden = list(self.hidden_layer_sizes)
        return LatentProcess(
            encode_x, encode_y, support, hidden, self.n_components, rng
        )
