"""Every backward pass against finite differences, on tasks of unequal size."""

import numpy as np
import pytest

from skcde._nn import gradient_error
from skcde.distributions import Support
from skcde.meta._encoding import fit_encoding
from skcde.meta._energy import Energy
from skcde.meta._episodes import TaskTable
from skcde.meta._latent import LatentProcess
from skcde.meta._marginal import fit_marginal
from skcde.meta._objectives import ContrastiveObjective, LikelihoodObjective
from skcde.meta._scorers import ForwardEmbedding, MeanEmbedding, TwoWayEmbedding

SUPPORT = Support(np.array([-np.inf, -3.0]), np.array([np.inf, 3.0]), np.arange(2) == 1)


@pytest.fixture
def parts():
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(4), [1, 4, 12, 20])
    X, Y = rng.normal(size=(len(task), 3)), rng.normal(size=(len(task), 2))
    encode_x = fit_encoding(X, np.full(3, np.inf), 3, rng)
    encode_y = fit_encoding(Y, SUPPORT.length, 4, rng)
    episode = TaskTable(X, Y, task, rng).episode(np.arange(4), 7)
    return encode_x, encode_y, Y, episode, rng


def worst_error(objective, episode, rng):
    for parameter in objective.parameters:
        parameter.value += rng.normal(0, 0.05, parameter.value.shape)
    return gradient_error(
        lambda: objective(episode, np.random.default_rng(1), True), objective.parameters
    )


@pytest.mark.parametrize("loss", ["likelihood", "nce"])
@pytest.mark.parametrize(
    ("scorer", "options"),
    [
        (TwoWayEmbedding, {"alpha": None}),
        (TwoWayEmbedding, {"alpha": 0.1}),
        (ForwardEmbedding, {"alpha": None}),
        (MeanEmbedding, {}),
    ],
)
def test_energy_models(parts, scorer, options, loss):
    encode_x, encode_y, Y, episode, rng = parts
    sizes = encode_x.size, encode_y.size
    scorer = scorer(sizes, [6, 5], 4, rng=rng, dtype=np.float64, **options)
    base = fit_marginal(Y, encode_y, SUPPORT)
    energy = Energy(encode_x, encode_y, base, scorer, SUPPORT)
    if loss == "nce":
        objective = ContrastiveObjective(energy, [5], rng)
    else:
        objective = LikelihoodObjective(energy, rng)
    assert worst_error(objective, episode, rng) < 1e-5


def test_neural_process(parts):
    encode_x, encode_y, _, episode, rng = parts
    process = LatentProcess(encode_x, encode_y, SUPPORT, [6, 5], 4, rng, np.float64)
    assert worst_error(process, episode, rng) < 1e-5
