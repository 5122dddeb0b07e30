"""An average of small mixture networks, each trained without the rows of its fold.

A column is embedded by cosines of learned frequency (Gorishniy et al. 2022) and gated
by a learned scale. Two SiLU layers then give a mixture of Gaussians that move with x,
and of *anchors*, which stay in place. With an anchor on every value of y, the mixture
is a softmax classifier. Networks run along an array's first axis, and rows its last.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._normal import LOG_ROOT_TWO_PI, log_mass_and_slopes
from .._persistence import saved
from .._runtime import jit, parallel_map, row_blocks
from ._gaussian_process import Folds
from ._loops import fill_silu
from ._rank_basis import RankBasis

_N_FREQUENCIES, _EMBEDDING_SIZE = 6, 2
_FREQUENCY_SPREAD = 0.7

# Training and regularisation. Tuned on simulated and real small tables.
_LEARNING_RATE = 0.025
_DROPOUT = 0.08
_WEIGHT_DECAY = 0.15
_GATE_LASSO = 0.002
_AVERAGING = 0.15  # The share of the current weights in each update of their average.
_REFERENCE_ROWS = 750  # With more rows, the penalties above are weaker.
# The learning rate's factor and the weight decay's, for each field of `Networks`.
_RATES = np.array([3, 1, 1, 5, 5, 1, 1, 1, 1, 0.5, 1], np.float32)
_DECAYS = np.array([0, 0, 1, 0, 0, 1, 0, 1, 0, 1, 0], np.float32)

_NOTHING = np.empty(0, np.float32)
_NARROW = 0.1  # In its own scale, an interval that a component takes for a point.
_CACHED_FLOATS = 60_000
_AT_ONCE = 4  # Networks in one array: few enough for the cache.
_N_CHECKS = 20
_MAX_CHECKED_ROWS = 2000
_WORST_LOG = -8.0  # So that one outlier does not choose when to stop.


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
        angles = (self.frequencies * x + self.phases).astype(
            self.phases.dtype, copy=False
        )
        waves = np.cos(angles)
        embedded = self.embedding[..., 1:] @ waves + self.embedding[..., :1] * x
        gated = (embedded * self.gates).reshape(len(angles), -1, x.shape[-1])
        hidden = np.concatenate([gated, inputs.binary * self.binary_gates], axis=1)
        tape = [angles, waves, embedded, hidden]
        layers = (self.first, self.first_bias), (self.second, self.second_bias)
        for depth, (matrix, bias) in enumerate(layers):
            hidden = (matrix @ hidden).astype(np.float32, copy=False)
            hidden += bias
            slope = _NOTHING if dropout is None else np.empty_like(hidden)
            factors = _NOTHING if dropout is None else dropout[depth]
            fill_silu(hidden.reshape(-1), factors.reshape(-1), slope.reshape(-1))
            tape += [slope, hidden]
            hidden = hidden.astype(x.dtype, copy=False)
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

    @classmethod
    def gaussians(cls, count: int) -> "MixtureHead":
        return cls(count, 0.003, np.empty(0), np.empty(0))

    @classmethod
    def softmax(cls, n_classes: int) -> "MixtureHead":
        return cls(0, 0.0, np.arange(float(n_classes)), np.full(n_classes, 0.05))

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
        widths = (high - low)[:, None]
        z = (low.clip(-1e6)[:, None] - means) * precisions
        lengths = widths * precisions
        middle = z + np.minimum(lengths, _NARROW) / 2
        squares = middle * middle
        offsets = np.log(np.where(widths > 0, widths, 1)) - LOG_ROOT_TWO_PI
        terms = [offsets - squares / 2 - log_scales, middle, squares - 1]
        if (wide := lengths > _NARROW).any():
            upper = ((high[:, None] - means) * precisions)[wide]
            for term, own in zip(
                terms, log_mass_and_slopes(z[wide], upper), strict=True
            ):
                term[wide] = own
        log_shares, values = _log_normalised(log_weights + terms[0])
        shares = np.exp(log_shares.clip(-60))
        by_means = (shares * terms[1] * precisions)[:, :k]
        by_scales = (shares * terms[2] * (1 - self.min_scale * precisions))[:, :k]
        sums = by_means.sum(1, keepdims=True), by_scales.sum(1, keepdims=True)
        by_logits = shares - np.exp(log_weights.clip(-60))
        return values, np.concatenate([by_logits, by_means, by_scales, *sums], axis=1)


@jit
def _adam_step(
    values: np.ndarray,
    gradient: np.ndarray,
    moments: np.ndarray,
    rates: np.ndarray,
    decays: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Climb `gradient`. `factors` are the schedule's, and the two bias corrections."""
    rate, first, second = factors[0], factors[1], factors[2]
    for net in range(len(values)):
        w, g = values[net], gradient[net]
        mean, square = moments[0, net], moments[1, net]
        for i in range(len(w)):
            # The tiny terms keep idle units clear of slow subnormal numbers.
            mean[i] += np.float32(0.1) * (g[i] + np.float32(1e-20) - mean[i])
            square[i] += np.float32(0.04) * (
                g[i] * g[i] + np.float32(1e-14) - square[i]
            )
            move = first * mean[i] / np.sqrt(second * square[i])
            w[i] += rate * rates[i] * (move - decays[i] * w[i])


def _flattened(networks: Networks) -> np.ndarray:
    parts = [part.reshape(len(part), -1) for part in vars(networks).values()]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _viewed(values: np.ndarray, like: Networks) -> Networks:
    shapes = [part.shape[1:] for part in vars(like).values()]
    parts = np.split(values, np.cumsum([np.prod(s) for s in shapes])[:-1], axis=1)
    pairs = zip(parts, shapes, strict=True)
    return Networks(*(part.reshape(len(values), *shape) for part, shape in pairs))


def _columns(basis: RankBasis, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numeric and the binary inputs, each (rows, columns)."""
    blended = basis(X, n_terms=2).mean(2).T
    return blended[:, ~basis.is_binary], blended[:, basis.is_binary]


@dataclass(frozen=True)
class _NetworkRows:
    """Training rows in single precision."""

    numeric: np.ndarray
    binary: np.ndarray
    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray

    def inputs(self, rows: np.ndarray) -> Inputs:
        """Return each network's own `rows`, which is (networks, rows)."""
        parts = self.numeric[rows], self.binary[rows]
        return Inputs(*(np.ascontiguousarray(part.swapaxes(1, 2)) for part in parts))


def _train(
    data: _NetworkRows,
    folds: Folds,
    head: MixtureHead,
    width: int,
    n_steps: int,
    batch: int,
    rng: np.random.Generator,
) -> Networks:
    """Return one network per fold, as it was when it suited its held-out rows best."""
    count, sizes = len(folds), (data.numeric.shape[1], data.binary.shape[1])
    start = Networks.initial(count, *sizes, width, head.initial_bias, rng)
    values, ease = _flattened(start), min(1, _REFERENCE_ROWS / len(data.low)) ** 0.5
    average, best, best_scores = values.copy(), values.copy(), np.full(count, -np.inf)
    networks, averaged = _viewed(values, start), _viewed(average, start)
    lengths = [part[0].size for part in vars(start).values()]
    rates = np.repeat(_LEARNING_RATE * ease**0.5 * _RATES, lengths)
    decays = np.repeat(_WEIGHT_DECAY * ease * _DECAYS, lengths)
    moments = np.zeros((2, *values.shape), np.float32)

    n_checked = min(max(len(test) for _, test in folds), _MAX_CHECKED_ROWS)
    checked = np.array([np.resize(test, n_checked) for _, test in folds])
    checked_inputs = data.inputs(checked)
    size, dropout = 2 * count * width * batch, _DROPOUT * ease
    masks = ((rng.random(2 * size) > dropout) / (1 - dropout)).astype(np.float32)
    queues = [np.empty(0, int)] * count
    for step in range(1, n_steps + 1):
        for net, (train, _) in enumerate(folds):
            queues[net] = queues[net][batch:]
            while len(queues[net]) < batch:
                queues[net] = np.append(queues[net], rng.permutation(train))
        rows = np.array([queue[:batch] for queue in queues])
        inputs, offset = data.inputs(rows), rng.integers(size)
        mask = masks[offset : offset + size].reshape(2, count, width, batch)
        outputs, tape = networks.forward(inputs, mask)
        slopes = head.log_likelihood(outputs, data.low[rows], data.high[rows])[1]
        slopes *= data.weights[rows][:, None]
        # Normalise each batch's gradient, which grows as the densities narrow.
        slopes /= np.sqrt(batch * np.square(slopes).sum((1, 2), keepdims=True) + 1e-6)
        gradient = networks.backward(inputs, tape, slopes)
        gradient.gates[:] -= _GATE_LASSO * ease * np.sign(networks.gates)
        gradient.binary_gates[:] -= _GATE_LASSO * ease * np.sign(networks.binary_gates)
        rate = min(step / 20, 1, 2 * (1 - (step - 1) / n_steps))
        factors = np.array(
            [rate, 1 / (1 - 0.9**step), 1 / (1 - 0.96**step)], np.float32
        )
        _adam_step(values, _flattened(gradient), moments, rates, decays, factors)
        if step % 4 == 0:
            average += max(_AVERAGING * ease, 8 / (step + 4)) * (values - average)
        if (n_steps - step) % max(n_steps // _N_CHECKS, 4) == 0:
            outputs = averaged.forward(checked_inputs)[0]
            bounds = data.low[checked], data.high[checked]
            logs = head.log_likelihood(outputs, *bounds)[0]
            scores = (logs.clip(_WORST_LOG) * data.weights[checked]).sum(1)
            better = scores > best_scores
            best[better], best_scores[better] = average[better], scores[better]
    return _viewed(best, start)


@saved("NetworkEnsemble")
@dataclass(frozen=True)
class NetworkEnsemble:
    """Networks of a standardised y."""

    basis: RankBasis
    networks: Networks
    head: MixtureHead

    @cached_property
    def _double(self) -> Networks:
        """Products in double precision give a row the same answer in any batch."""
        names = "embedding", "first", "second", "last"
        nets = self.networks
        return replace(nets, **{n: getattr(nets, n).astype(float) for n in names})

    def __call__(self, X: np.ndarray, members: slice = slice(None)) -> Mixtures:
        """Return the `members`' average mixture, each array (rows, components)."""
        networks = Networks(*(part[members] for part in vars(self._double).values()))
        blocks, count = [], len(networks.gates)
        columns = [part.T[None] for part in _columns(self.basis, X)]
        step = max(_CACHED_FLOATS // networks.first_bias.size, 16)
        for at in range(0, len(X), step):
            inputs = Inputs(*(part[..., at : at + step] for part in columns))
            blocks.append(np.array(self.head(networks.forward(inputs)[0])))
        logs, means, log_scales = np.concatenate(blocks, axis=3).transpose(0, 3, 1, 2)
        parts = logs - np.log(count), means, log_scales
        return Mixtures(*(part.reshape(len(X), -1) for part in parts))

    def out_of_fold(self, X: np.ndarray, folds: Folds) -> tuple[np.ndarray, Mixtures]:
        """Return the rows of `X` that are held out, and their networks' mixtures.

        `X` is the training rows, or the first of them. A row that is held out more
        often than others keeps only as many networks as they have.
        """
        tests = [test[test < len(X)] for _, test in folds]
        each = [
            np.array(self(X[test], slice(net, net + 1)))
            for net, test in enumerate(tests)
            if len(test)
        ]
        order = np.argsort(np.hstack(tests), kind="stable")
        rows, first, counts = np.unique(
            np.hstack(tests)[order], return_index=True, return_counts=True
        )
        kept = order[first[:, None] + np.arange(counts.min())]
        parts = np.concatenate(each, axis=1)[:, kept].reshape(3, len(rows), -1)
        return rows, Mixtures(parts[0] - np.log(counts.min()), parts[1], parts[2])


def fit_networks(
    X: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    weights: np.ndarray,
    folds: Folds,
    head: MixtureHead,
    *,
    width: int,
    n_steps: int,
    batch: int,
    seed: int,
) -> NetworkEnsemble:
    """Return one network per fold, for a y that lies between `low` and `high`.

    y is standardised, and the rows are in random order.
    """
    basis = RankBasis.of(X[:20_000], weights[:20_000])
    blocks = [_columns(basis, X[b]) for b in row_blocks(len(X), 4 * X.shape[1])]
    columns = (np.concatenate(p, dtype=np.float32) for p in zip(*blocks, strict=True))
    data = _NetworkRows(*columns, *(a.astype(np.float32) for a in (low, high, weights)))

    def train(group: np.ndarray) -> Networks:
        rng, own = np.random.default_rng([seed, group[0]]), [folds[k] for k in group]
        return _train(data, own, head, width, n_steps, batch, rng)

    groups = np.array_split(np.arange(len(folds)), -(-len(folds) // _AT_ONCE))
    trained = parallel_map(train, groups)
    fields = zip(*(vars(networks).values() for networks in trained), strict=True)
    networks = Networks(*map(np.concatenate, fields))
    return NetworkEnsemble(basis, networks, head)
