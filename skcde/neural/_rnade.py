"""The real-valued neural autoregressive density estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._nn import Parameter, check_network_memory
from .._persistence import saved
from .._runtime import row_blocks
from ..base import Dataset, DensityEstimator, Needs, layer_sizes
from ..distributions import GaussianMixtures, Support
from ._training import (
    CONSTRAINTS,
    initial_outputs,
    mixture_likelihood,
    mixture_parameters,
    scale_floor,
    single_precision,
    squashed,
    train_by_likelihood,
)

_WEIGHT_DECAY = 0.1  # Tuned on the joint benchmarks.
_INITIAL_SPREAD = 0.3  # of the hidden layer's weights
_NO_IMAGES = Support.unbounded(1).column_images()


@saved("AutoregressiveNetwork")
class AutoregressiveNetwork:
    """Column j's mixture is read from relu(gain_j (bias + sum_(i < j) x_i W_i))."""

    def __init__(
        self,
        X: np.ndarray,
        weights: np.ndarray,
        n_hidden: int,
        n_components: int,
        rng: np.random.RandomState,
    ) -> None:
        d = X.shape[1]
        start = np.hstack(
            [initial_outputs(x[:, None], weights, n_components).ravel() for x in X.T]
        )
        self.floor = scale_floor(X)
        self.weight = Parameter(
            rng.normal(0, _INITIAL_SPREAD, (d, 1, n_hidden)), X.dtype
        )
        self.bias = Parameter(rng.normal(0, _INITIAL_SPREAD, n_hidden), X.dtype)
        self.gain = Parameter(np.maximum(np.arange(d), 1) ** -0.5, X.dtype)
        self.heads = Parameter(np.zeros((d, n_hidden, 3 * n_components)), X.dtype)
        self.head_bias = Parameter(start, X.dtype)

    @property
    def parameters(self) -> list[Parameter]:
        return [self.weight, self.bias, self.gain, self.heads, self.head_bias]

    @property
    def floats_per_row(self) -> int:
        return 4 * (self.weight.value.size + self.head_bias.value.size)

    def _outputs(self, sums: np.ndarray, columns: slice) -> tuple[np.ndarray, ...]:
        """Return the hidden units and outputs, for `sums` (columns, rows, hidden)."""
        hidden = np.maximum(self.gain.value[columns, None, None] * sums, 0)
        outputs = hidden @ self.heads.value[columns]
        outputs += self.head_bias.value.reshape(len(self.floor), 1, -1)[columns]
        return hidden, outputs.reshape(-1, 3, outputs.shape[-1] // 3)

    def log_likelihoods(self, X: np.ndarray, backward: bool = False) -> np.ndarray:
        """Return log p(x); with `backward`, add the gradient of minus its mean."""
        n, d = X.shape
        inputs = squashed(X).T
        sums = np.empty((d, n, self.bias.value.size), X.dtype)
        sums[0] = self.bias.value
        for j in range(d - 1):
            np.add(sums[j], inputs[j, :, None] * self.weight.value[j], out=sums[j + 1])
        hidden, outputs = self._outputs(sums, slice(None))
        floor = np.repeat(self.floor, n)[:, None]
        values = X.T.reshape(-1, 1)
        logs, slopes = mixture_likelihood(outputs, values, values, floor, _NO_IMAGES)
        if backward:
            grad = slopes.reshape(d, n, -1) / -n
            self.head_bias.grad += grad.sum(1).ravel()
            self.heads.grad += hidden.mT @ grad
            grad = (grad @ self.heads.value.mT) * (hidden > 0)
            self.gain.grad += np.einsum("dnh,dnh->d", grad, sums)
            grad *= self.gain.value[:, None, None]
            for j in reversed(range(d - 1)):
                self.weight.grad[j] += inputs[j] @ grad[j + 1]
                grad[j] += grad[j + 1]
            self.bias.grad += grad[0].sum(0)
        return logs.reshape(d, n).sum(0)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """Return draws (rows, columns), for `uniforms` (rows, columns, 2)."""
        X = np.empty_like(uniforms[..., 0])
        sums = np.zeros((1, len(X), 1)) + self.bias.value
        for j in range(X.shape[1]):
            outputs = self._outputs(sums, slice(j, j + 1))[1]
            logits, means, scales = mixture_parameters(outputs, self.floor[[j]])
            mixtures = GaussianMixtures(
                logits, means.mT, scales.mT, Support.unbounded(1)
            )
            X[:, j] = mixtures.draw(uniforms[:, [j]])[:, 0, 0]
            sums += squashed(X[:, [j]]) * self.weight.value[j]
        return X


@saved("RNADEModel")
@dataclass(frozen=True)
class RNADEModel:
    network: AutoregressiveNetwork

    def logpdf(self, X: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(X), self.network.floats_per_row)
        return np.hstack([self.network.log_likelihoods(X[block]) for block in blocks])

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        uniforms = rng.random((n_samples, len(self.network.floor), 2))
        blocks = row_blocks(n_samples, self.network.floats_per_row)
        return np.vstack([self.network.draw(uniforms[block]) for block in blocks])


@saved("RNADE")
class RNADE(DensityEstimator):
    """The real-valued neural autoregressive density estimator (Uria et al. 2013).

    p(x) is a product over the columns, in their order, of Gaussian mixtures given
    the earlier columns. All the factors share the weights of one hidden layer.
    Training by Adam stops when the likelihood of a held-out fifth of the rows or groups
    stalls.

    Parameters
    ----------
    n_components : int, default=10
        The number of Gaussians in each factor.
    hidden_layer_sizes : tuple of one int, default=(64,)
        The width of the shared hidden layer.
    learning_rate : float, default=0.01
        Adam's first step size, which then decays.
    max_iter : int, default=10000
        The most steps, each on one batch of rows.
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
    >>> from skcde import RNADE
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:, 1] += 2 * X[:, 0] ** 2
    >>> model = RNADE(max_iter=300, random_state=0).fit(X)
    >>> on_curve, off_curve = model.log_density([[1.5, 4.5], [0.0, 4.5]])
    >>> bool(on_curve > off_curve)
    True
    """

    _parameter_constraints = CONSTRAINTS

    def __init__(
        self,
        *,
        n_components: int = 10,
        hidden_layer_sizes: Any = (64,),
        learning_rate: float = 0.01,
        max_iter: int = 10_000,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.hidden_layer_sizes = hidden_layer_sizes
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _needs(self) -> Needs:
        return Needs(bulk_units=True)

    def _fit(self, data: Dataset) -> RNADEModel:
        sizes = layer_sizes(self.hidden_layer_sizes)
        if len(sizes) != 1:
            raise ValueError(
                "RNADE has one hidden layer, so hidden_layer_sizes must be like (64,); "
                f"got {self.hidden_layer_sizes!r}."
            )
        rng, X = check_random_state(self.random_state), single_precision(data.points())
        check_network_memory([*sizes, 3 * self.n_components], X.shape[1])
        network = AutoregressiveNetwork(
            X, data.weights, sizes[0], self.n_components, rng
        )
        self.n_iter_ = train_by_likelihood(
            network.parameters,
            lambda rows, backward: network.log_likelihoods(X[rows], backward),
            data,
            rng,
            _WEIGHT_DECAY,
            max_iter=self.max_iter,
            learning_rate=self.learning_rate,
            verbose=self.verbose,
        ).n_iter
        return RNADEModel(network)
