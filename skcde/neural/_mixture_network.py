"""A network that maps x to a Gaussian mixture over y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._data import bulk_units
from .._nn import MLP
from .._persistence import saved
from ..base import ConditionalDensityEstimator, Dataset, Needs, layer_sizes
from ..distributions import GaussianMixtures, Support, Units
from ._training import (
    CONSTRAINTS,
    flat_network,
    initial_outputs,
    mixture_likelihood,
    mixture_parameters,
    scale_floor,
    single_precision,
    squashed,
    train_by_likelihood,
)

_WEIGHT_DECAY = 0.02  # Tuned on the conditional benchmarks.


@saved("MixtureNetworkModel")
@dataclass(frozen=True)
class MixtureNetworkModel:
    network: MLP
    x_units: Units
    floor: np.ndarray
    support: Support

    @property
    def floats_per_row(self) -> int:
        return 4 * sum(layer.bias.value.size for layer in self.network.layers)

    def densities(self, X: np.ndarray) -> GaussianMixtures:
        outputs = self.network(squashed(self.x_units.standardise(X)))
        outputs = outputs.reshape(len(X), 1 + 2 * len(self.floor), -1)
        logits, means, scales = mixture_parameters(outputs, self.floor)
        return GaussianMixtures(logits, means.mT, scales.mT, self.support)


@saved("MixtureDensityNetwork")
class MixtureDensityNetwork(ConditionalDensityEstimator):
    """A network that maps x to a Gaussian mixture over y (Bishop 1994).

    The components have diagonal covariance, and are reflected or wrapped into the
    support. Training by Adam maximises the likelihood of each value, step or censored
    interval, and stops when that of a held-out fifth of the rows or groups stalls.

    Parameters
    ----------
    n_components : int, default=5
        The number of Gaussians.
    hidden_layer_sizes : tuple of int, default=(64, 64)
        The widths of the hidden layers.
    learning_rate : float, default=0.005
        Adam's first step size, which then decays.
    max_iter : int, default=10000
        The most steps, each on one batch of rows.
    support : (low, high), a list of such pairs, or None, default=None
        The bounds of y; either may be infinite.
    periodic : bool or list of bool, default=False
        Whether y is an angle. The period is `support`, or else (-pi, pi).
    resolution : float, "auto", None or list of them, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto", None or list of them, default=None
        Values of y with a probability of their own, such as exact zeros.
    random_state : int, RandomState or None, default=None
        Draws the first weights, the held-out rows and the batches.
    verbose : bool, default=False
        Whether to show the progress of training.

    Attributes
    ----------
    n_iter_ : int
        The number of steps taken.

    Examples
    --------
    >>> import numpy as np
    >>> from skcde import MixtureDensityNetwork
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (300, 1))
    >>> y = X[:, 0] ** 2 + rng.normal(0, 0.3, 300)
    >>> model = MixtureDensityNetwork(max_iter=500, random_state=0).fit(X, y)
    >>> model.predict([[1.0], [-1.7]]).round()
    array([1., 3.])
    """

    _parameter_constraints = CONSTRAINTS

    def __init__(
        self,
        *,
        n_components: int = 5,
        hidden_layer_sizes: Any = (64, 64),
        learning_rate: float = 0.005,
        max_iter: int = 10_000,
        support: Any = None,
        periodic: Any = False,
        random_state: Any = None,
        verbose: bool = False,
        resolution: float | str | None = None,
        atoms: Any = None,
    ) -> None:
        self.n_components = n_components
        self.hidden_layer_sizes = hidden_layer_sizes
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.random_state = random_state
        self.verbose = verbose

    def _needs(self) -> Needs:
        return Needs(bulk_units=True, takes_censoring=True)

    def _fit(self, data: Dataset) -> MixtureNetworkModel:
        rng, x_units = check_random_state(self.random_state), bulk_units(data.X)
        X = single_precision(squashed(x_units.standardise(data.X)))
        Y, images = single_precision(data.points()), data.support.column_images()
        low, high = (
            (Y, Y) if data.is_exact else map(single_precision, (data.low, data.high))
        )
        floor = scale_floor(Y)
        start = initial_outputs(Y, data.weights, self.n_components)
        sizes = [X.shape[1], *layer_sizes(self.hidden_layer_sizes), start.size]
        network = flat_network(sizes, rng, np.float32)
        network.layers[-1].bias.value[:] = start.ravel()

        def log_likelihoods(rows: np.ndarray, backward: bool) -> np.ndarray:
            outputs, tape = network.forward(X[rows])
            outputs = outputs.reshape(len(rows), *start.shape)
            logs, slopes = mixture_likelihood(
                outputs, low[rows], high[rows], floor, images
            )
            if backward:
                network.backward(tape, slopes.reshape(len(rows), -1) / -len(rows))
            return logs

        self.n_iter_ = train_by_likelihood(
            network.parameters,
            log_likelihoods,
            data,
            rng,
            _WEIGHT_DECAY,
            max_iter=self.max_iter,
            learning_rate=self.learning_rate,
            verbose=self.verbose,
        ).n_iter
        return MixtureNetworkModel(network, x_units, floor, data.support)
