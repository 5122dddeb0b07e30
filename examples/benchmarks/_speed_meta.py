"""A training step of the default MetaCDE's networks, here and written in PyTorch.

Both start from the same weights and take the same episodes in float32. A step is
the encoding of the rows, the loss, its gradient, clipping and Adam. The mixed model,
which has no gradient, is left out of both.
"""

import copy
import time

import numpy as np

from skcde import MetaCDE
from skcde._nn import Adam
from skcde.datasets import make_cosine_tasks
from skcde.distributions import Support
from skcde.meta._encoding import fit_encoding
from skcde.meta._energy import Energy
from skcde.meta._episodes import Rows, Tasks, TaskTable
from skcde.meta._marginal import fit_marginal
from skcde.meta._objectives import LikelihoodObjective
from skcde.meta._scorers import TwoWayEmbedding

RATE = 1e-3


def training_step_seconds(n_steps=40, n_rounds=5):
    """Return the seconds that a step takes in skcde and in PyTorch: the best round."""
    rng = np.random.default_rng(0)
    X, y, _ = make_cosine_tasks(16, random_state=0)
    task, rows = X[:, 0].astype(int), np.column_stack([X[:, 1], y])
    X, Y = np.hsplit(((rows - rows.mean(0)) / rows.std(0)).astype(np.float32), 2)
    rows, line = Rows(X, Y, Y, Y, np.ones(len(Y), np.float32)), Support.unbounded(1)
    encode_x = fit_encoding(X, line.period, 16, rng)
    encode_y = fit_encoding(Y, line.period, 32, rng)
    default, sizes = MetaCDE(), (encode_x.size, encode_y.size)
    hidden, k = default.hidden_layer_sizes, default.n_components
    scorer = TwoWayEmbedding(sizes, hidden, k, None, rng)
    base = fit_marginal(rows, 16, encode_y, line)
    objective = LikelihoodObjective(Energy(encode_x, encode_y, base, scorer, line), rng)
    table = TaskTable(Tasks(rows, Y, task), rng)
    episodes = [table.episode(np.arange(16), 50) for _ in range(n_steps)]

    steps = numpy_step(objective), torch_step(copy.deepcopy(objective))
    losses = [
        [step(episodes[i], np.random.default_rng(i)) for i in range(3)]
        for step in steps
    ]
    np.testing.assert_allclose(*losses, atol=2e-3, err_msg="The steps differ.")
    best = [np.inf, np.inf]
    for _ in range(n_rounds):
        for index, step in enumerate(steps):
            start = time.perf_counter()
            for episode in episodes:
                step(episode, rng)
            best[index] = min(best[index], (time.perf_counter() - start) / n_steps)
    return tuple(best)


def numpy_step(objective):
    adam = Adam(objective.parameters)

    def step(episode, rng):
        loss = objective(episode, rng, True)
        adam.step(RATE)
        return loss

    return step


def torch_step(objective):
    import torch
    from torch import nn

    energy, k = objective.learner, objective.learner.scorer.k

    def linear(layer):
        module = nn.Linear(*layer.weight.value.shape)
        module.weight.data = torch.tensor(layer.weight.value.T.copy())
        module.bias.data = torch.tensor(layer.bias.value)
        return module

    def network(mlp):
        activation = nn.Tanh() if mlp.activation == "tanh" else nn.ReLU()
        parts = [part for layer in mlp.layers for part in (linear(layer), activation)]
        return nn.Sequential(*parts[:-1])

    def encoder(encoding):
        centres = torch.tensor(encoding.centres[:, 0], dtype=torch.float32)
        factor = torch.tensor(-0.5 / encoding.widths**2, dtype=torch.float32)

        def encode(points):
            points = torch.from_numpy(points)
            radial = (factor * (points - centres) ** 2).clamp(min=-20).exp()
            return torch.cat([4 * torch.tanh(points.asinh() / 4), radial], dim=2)

        return encode

    scorer, strata = energy.scorer, torch.tensor(objective._strata)
    phi_x, phi_y, refine = map(network, (scorer.phi_x, scorer.phi_y, scorer.refine))
    log_values = linear(scorer.log_hyperparameters)
    encode_x, encode_y = encoder(energy.encode_x), encoder(energy.encode_y)
    parameters = list(nn.ModuleList([phi_x, phi_y, refine, log_values]).parameters())
    adam = torch.optim.Adam(parameters, RATE, fused=True)

    def step(episode, rng):
        context, target, _ = episode
        mask, n_targets = torch.from_numpy(context.weights), target.weights.shape[1]
        F = phi_x(encode_x(context.X))[..., :k] * mask[..., None]
        G = phi_y(encode_y(context.Y)) * mask[..., None]
        size = (mask.sum(1, keepdim=True).log1p() - 3) / 2
        alpha_x, alpha_y, a, b, c = (5 * log_values(size)).exp().T[..., None, None]
        cross = F.mT @ G
        to_y = torch.linalg.solve(F.mT @ F + alpha_x * torch.eye(k), cross)
        inverse = torch.linalg.inv(G.mT @ G + alpha_y * torch.eye(k))

        phi, shared = phi_x(encode_x(target.X)).split(k, dim=2)
        w = a * (phi @ to_y) + shared
        ones = torch.ones_like(phi[..., :1])
        halves = -torch.cat([phi.square().sum(2, keepdim=True), ones], dim=2) / 2
        weights = torch.cat([w + refine(w), b * phi, b * halves, c * ones], dim=2)

        negatives = phi_y(strata[:, rng.integers(strata.shape[1])]).expand(
            len(F), -1, -1
        )
        psi = torch.cat([phi_y(encode_y(target.Y)), negatives], dim=1)
        m = psi @ (inverse @ cross.mT)
        t = 1 / (1 + (psi @ inverse * psi).sum(2, keepdim=True))
        square = m.square().sum(2, keepdim=True)
        basis = torch.cat([psi, t * m, t, t * square, t.log()], dim=2)

        true = (weights * basis[:, :n_targets]).sum(2, keepdim=True)
        scores = torch.cat([true, weights @ basis[:, n_targets:].mT], dim=2)
        losses = -scores.log_softmax(2)[..., 0] - np.log(scores.shape[2])
        loss = (losses * torch.from_numpy(target.weights / target.weights.sum())).sum()
        adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        adam.step()
        return loss.item()

    return step


if __name__ == "__main__":
    ours, theirs = training_step_seconds()
    print(f"skcde {1e3 * ours:.2f} ms, PyTorch {1e3 * theirs:.2f} ms a step")
