"""Small mixture networks, several at once along the first axis of every array.

A column is embedded by cosines of learned frequency (Gorishniy et al. 2022) and gated
by a learned scale. Two SiLU layers then give a mixture of Gaussians that move with x,
and of *anchors*, which stay in place. With an anchor on every value of y, the mixture
is a softmax classifier. Rows run along the last axis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._normal import LOG_ROOT_TWO_PI, log_mass_and_slopes
from .._persistence import saved

_N_FREQUENCIES, _EMBEDDING_SIZE = 6, 2
_FREQUENCY_SPREAD = 0.7


class Inputs(NamedTuple):
    """Columns to embed and binary ones, each (networks or 1, columns, rows)."""

    numeric: np.ndarray
    binary: np.ndarray


class Mixtures(NamedTuple):
    """Gaussian components along axis 1."""

    log_weights: np.ndarray
    means: np.ndarray
    log_scales: np.ndarray


def _transposed(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(-1, -2)


@saved("Networks")
@dataclass(frozen=True)
class Networks:
    """The networks' weights, or a gradient in them."""

    frequencies: np.ndarray  # (networks, numeric, frequencies, 1)
    phases: np.ndarray
    embedding: np.ndarray  # (networks, numeric, size, 1 + frequencies)
    gates: np.ndarray  # (networks, numeric, 1, 1)
    binary_gates: np.ndarray  # (networks, binary, 1)
    first: np.ndarray  # (networks, width, inputs)
    first_bias: np.ndarray
    second: np.ndarray
    second_bias: np.ndarray
    last: np.ndarray
    last_bias: np.ndarray

    @classmethod
    def initial(
        cls,
        count: int,
        n_numeric: int,
        n_binary: int,
        width: int,
        bias: np.ndarray,
        rng: np.random.Generator,
    ) -> "Networks":
        """Return `count` random networks whose outputs are close to `bias`."""

        def matrix(*shape: int) -> np.ndarray:
            return rng.normal(0, shape[-1] ** -0.5, (count, *shape))

        waves = (count, n_numeric, _N_FREQUENCIES, 1)
        return cls(
            rng.normal(0, _FREQUENCY_SPREAD, waves),
            rng.uniform(0, 2 * np.pi, waves),
            matrix(n_numeric, _EMBEDDING_SIZE, 1 + _N_FREQUENCIES),
            np.ones((count, n_numeric, 1, 1)),
            np.ones((count, n_binary, 1)),
            matrix(width, n_numeric * _EMBEDDING_SIZE + n_binary),
            0.3 * matrix(width, 1),
            matrix(width, width),
            0.3 * matrix(width, 1),
            0.1 * matrix(len(bias), width),
            np.tile(bias[:, None], (count, 1, 1)),
        )

    def forward(
        self, inputs: Inputs, dropout: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the outputs (networks, outputs, rows), and what `backward` needs.

        `dropout` is (2, networks, width, rows): a factor on each hidden unit.
        """
        x = inputs.numeric[:, :, None]
        angles = self.frequencies * x + self.phases
        waves = np.cos(angles)
        embedded = self.embedding[..., 1:] @ waves + self.embedding[..., :1] * x
        gated = (embedded * self.gates).reshape(len(angles), -1, x.shape[-1])
        hidden = np.concatenate([gated, inputs.binary * self.binary_gates], axis=1)
        tape = [angles, waves, embedded, hidden]
        layers = (self.first, self.first_bias), (self.second, self.second_bias)
        for depth, (matrix, bias) in enumerate(layers):
            hidden = matrix @ hidden
            hidden += bias
            sigmoid = np.tanh(hidden / 2)
            sigmoid += 1
            sigmoid /= 2
            hidden *= sigmoid
            if dropout is not None:
                slope = (sigmoid + hidden * (1 - sigmoid)) * dropout[depth]
                hidden *= dropout[depth]
                tape += [slope, hidden]
        return self.last @ hidden + self.last_bias, tape

    def backward(
        self, inputs: Inputs, tape: list[np.ndarray], by_outputs: np.ndarray
    ) -> "Networks":
        """Return the gradient in the weights, after a `forward` with dropout."""
        angles, waves, embedded, gated, slope_1, hidden_1, slope_2, hidden_2 = tape
        by_second = _transposed(self.last) @ by_outputs * slope_2
        by_first = _transposed(self.second) @ by_second * slope_1
        by_gated, by_binary = np.split(
            _transposed(self.first) @ by_first,
            [embedded.shape[1] * embedded.shape[2]],
            axis=1,
        )
        by_gated, x = by_gated.reshape(embedded.shape), inputs.numeric[..., None]
        by_embedded = by_gated * self.gates
        by_angles = -_transposed(self.embedding[..., 1:]) @ by_embedded
        by_angles *= np.sin(angles)
        return Networks(
            by_angles @ x,
            by_angles.sum(3, keepdims=True),
            np.concatenate([by_embedded @ x, by_embedded @ _transposed(waves)], 3),
            (by_gated * embedded).sum((2, 3), keepdims=True),
            (by_binary * inputs.binary).sum(2, keepdims=True),
            by_first @ _transposed(gated),
            by_first.sum(2, keepdims=True),
            by_second @ _transposed(hidden_1),
            by_second.sum(2, keepdims=True),
            by_outputs @ _transposed(hidden_2),
            by_outputs.sum(2, keepdims=True),
        )


def _log_normalised(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `logs` less the log of their sum along axis 1, and that log."""
    top = logs.max(1, keepdims=True)
    total = top + np.log(np.exp((logs - top).clip(-60)).sum(1, keepdims=True))
    return logs - total, total[:, 0]


@saved("MixtureHead")
@dataclass(frozen=True)
class MixtureHead:
    """Reads outputs as logits, means, log scales, and a shift of each of the last two.

    No moving component is narrower than `min_scale`.
    """

    n_moving: int
    min_scale: float
    anchors: np.ndarray
    anchor_scales: np.ndarray

    @property
    def initial_bias(self) -> np.ndarray:
        k = self.n_moving
        logits = np.zeros(k + len(self.anchors))
        return np.r_[logits, np.linspace(-0.5, 0.5, k), np.full(k, -0.3), 0, 0]

    def __call__(self, outputs: np.ndarray) -> Mixtures:
        k, total = self.n_moving, self.n_moving + len(self.anchors)
        means, log_scales = np.empty((2, *outputs[:, :total].shape), outputs.dtype)
        means[:, :k] = outputs[:, total : total + k] + outputs[:, -2:-1]
        free = (outputs[:, total + k : -2] + outputs[:, -1:]).clip(-20, 3)
        log_scales[:, :k] = np.log(np.exp(free) + self.min_scale)
        means[:, k:] = self.anchors[:, None]
        log_scales[:, k:] = np.log(self.anchor_scales)[:, None]
        return Mixtures(_log_normalised(outputs[:, :total])[0], means, log_scales)

    def log_likelihood(
        self, outputs: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return it (networks, rows), and its gradient in `outputs`.

        It is a log density where the bounds are equal, and a log probability elsewhere.
        """
        log_weights, means, log_scales = self(outputs)
        precisions, k = np.exp(-log_scales), self.n_moving
        z = (low.clip(-1e6)[:, None] - means) * precisions
        terms = np.array([-z * z / 2 - log_scales - LOG_ROOT_TWO_PI, z, z * z - 1])
        if (low < high).any():
            wide = np.broadcast_to((low < high)[:, None], z.shape)
            upper = (high[:, None] - means) * precisions
            terms[:, wide] = log_mass_and_slopes(z[wide], upper[wide])
        log_shares, values = _log_normalised(log_weights + terms[0])
        shares = np.exp(log_shares.clip(-60))
        by_means = (shares * terms[1] * precisions)[:, :k]
        by_scales = (shares * terms[2] * (1 - self.min_scale * precisions))[:, :k]
        sums = by_means.sum(1, keepdims=True), by_scales.sum(1, keepdims=True)
        by_logits = shares - np.exp(log_weights.clip(-60))
        return values, np.concatenate([by_logits, by_means, by_scales, *sums], axis=1)
