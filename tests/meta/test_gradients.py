"""Every backward pass against finite differences, on weighted tasks of any size."""

import numpy as np
import pytest
from gradients import gradient_error

from skcde.distributions import Support
from skcde.meta._energy import Energy
from skcde.meta._episodes import Rows, Tasks, TaskTable
from skcde.meta._neural_process import LatentProcess
from skcde.meta._objectives import ContrastiveObjective, LikelihoodObjective
from skcde.meta._scorers import ForwardEmbedding, MeanEmbedding, TwoWayEmbedding
from skcde.meta._training import Spaces

SUPPORT = Support(np.array([-np.inf, -3.0]), np.array([np.inf, 3.0]), np.arange(2) == 1)


@pytest.fixture(params=["points", "intervals"])
def parts(request):
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(4), [1, 4, 12, 20])
    X, Y = rng.normal(size=(len(task), 3)), rng.normal(size=(len(task), 2))
    weights, low, high = rng.uniform(0.5, 2, len(task)), Y, Y
    support = SUPPORT
    if request.param == "intervals":
        Y, support = Y[:, :1], Support.unbounded(1)
        low, high = (
            Y - rng.choice([0, 0.4], Y.shape),
            Y + rng.choice([0, 1, np.inf], Y.shape),
        )
    rows = Rows(X, Y, low, high, weights)
    spaces = Spaces.of(rows, 4, support, rng)
    episode = TaskTable(Tasks(rows, Y, task), rng).episode(np.arange(4), 7)
    baseline = rng.normal(size=(*episode.target.weights.shape, 2))
    return spaces, episode._replace(baseline=baseline), rng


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
    (encode_x, encode_y, base, support), episode, rng = parts
    sizes = encode_x.size, encode_y.size
    scorer = scorer(sizes, [6, 5], 4, rng=rng, dtype=np.float64, **options)
    if isinstance(scorer, TwoWayEmbedding):
        scorer.add_baseline([3], rng)
    energy = Energy(encode_x, encode_y, base, scorer, support)
    if loss == "nce":
        objective = ContrastiveObjective(energy, [5], rng)
    else:
        objective = LikelihoodObjective(energy, rng)
    assert worst_error(objective, episode, rng) < 1e-5


def test_neural_process(parts):
    (encode_x, encode_y, _, support), episode, rng = parts
    process = LatentProcess(encode_x, encode_y, support, [6, 5], 4, rng, np.float64)
    assert worst_error(process, episode, rng) < 1e-5
