"""Five tasks of the benchmark for simulation-based inference (Lueckmann et al. 2021).

Each takes a generator and a number of rows, and returns the data and the parameters.
"""

import numpy as np


def two_moons(rng, n):
    theta = rng.uniform(-1, 1, (n, 2))
    angles = rng.uniform(-np.pi / 2, np.pi / 2, n)
    arc = rng.normal(0.1, 0.01, n) * np.exp(1j * angles)
    first, second = theta.T / np.sqrt(2)
    x = arc + 0.25 - np.abs(first + second) + 1j * (second - first)
    return np.column_stack([x.real, x.imag]), theta


def gaussian_mixture(rng, n):
    theta = rng.uniform(-10, 10, (n, 2))
    scales = rng.choice([1, 0.1], (n, 1))
    return theta + scales * rng.normal(size=(n, 2)), theta


def gaussian_linear(rng, n):
    theta, noise = np.sqrt(0.1) * rng.normal(size=(2, n, 10))
    return theta + noise, theta


def slcp(rng, n):
    theta = rng.uniform(-3, 3, (n, 5))
    z = rng.normal(size=(2, n, 4))
    z[1] = np.tanh(theta[:, 4:]) * z[0] + z[1] / np.cosh(theta[:, 4:])
    points = theta.T[:2, :, None] + theta.T[2:4, :, None] ** 2 * z
    x = points.transpose(1, 2, 0).reshape(n, 8)
    return x + 1e-3 * rng.normal(size=x.shape), theta


def lotka_volterra(rng, n):
    theta = rng.lognormal([-0.125, -3, -0.125, -3], 0.5, (n, 4))
    rates, meetings = theta[:, [0, 2]] * [1, -1], theta[:, [1, 3]] * [-1, 1]
    logs, step, seen = np.tile(np.log([30.0, 1.0]), (n, 1)), 0.01, []
    for tick in range(9 * 210 + 1):  # Runge-Kutta steps, of log prey and log predators.
        if tick % 210 == 0:
            seen.append(logs)
        slopes = [0.0]
        for share in 0, 0.5, 0.5, 1:
            others = np.exp(logs + share * step * slopes[-1])[:, ::-1]
            slopes.append(rates + meetings * others)
        logs = logs + step * np.average(slopes[1:], 0, [1, 2, 2, 1])
    means = np.dstack(seen).reshape(n, 20).clip(np.log(1e-10), np.log(1e4))
    return rng.lognormal(means, 0.1), theta


#: The support of each simulator's prior.
SUPPORTS = {
    two_moons: (-1, 1),
    gaussian_mixture: (-10, 10),
    gaussian_linear: None,
    slcp: (-3, 3),
    lotka_volterra: (0, np.inf),
}
