"""Score error and time against dimension, on 500 points of the ring and of the grid.

    OMP_NUM_THREADS=1 python examples/benchmarks/ring_and_grid.py

The error is the Fisher divergence: half the mean squared distance from the true score,
on 2,000 new points. No method sees the true score. The exact, Nystrom and autoencoder
estimates are tuned by the score-matching loss of 500 further points; the first two are
pure score matching on a broad Gaussian base measure. "default" is KernelExpFamily(),
which tunes itself on the 500 alone. It may take a fitted Gaussian mixture as its base
measure, which for the grid is the true model.
"""

import argparse
from functools import cache

import numpy as np
from _autoencoder import AutoencoderScore, score_matching_loss
from _data import SEEDS
from _results import add_arguments, means, run_missing, timed_fit

from skcde import KernelExpFamily, NystromKEF
from skcde.datasets import make_grid, make_ring

N_TRAIN, N_HELD_OUT, N_TEST = 500, 500, 2000
SHAPES = {"ring": make_ring, "grid": make_grid}
DATA = [f"{shape}-{d}" for shape in SHAPES for d in (2, 8, 16)]
MODELS = ["exact", "nystrom", "autoencoder", "default"]
TITLES = {
    "error": "Fisher divergence",
    "zero": "Fisher divergence of a score of zero",
    "seconds": "Seconds of the chosen fit; the default's include its tuning",
}


def kernel_fits(name, train, held_out, seed):
    """Return each bandwidth's best (loss, seconds, model), walking along alpha."""
    results = []
    for sigma in 0.3, 0.6, 1.2, 2.4:  # One for all columns, in the data's own units.
        bandwidth = sigma / train.std(axis=0)

        @cache
        def fit(power, bandwidth=bandwidth):
            options = {
                "bandwidth": bandwidth,
                "alpha": 3.0**power * np.mean(bandwidth**-2.0),
                "base_measure": "gaussian",
                "random_state": seed,
            }
            if name == "exact":
                return scored(KernelExpFamily(**options), train, held_out)
            return scored(
                NystromKEF(300, dimensions="random", **options), train, held_out
            )

        power = -6
        for step in 1, -1:
            while -14 < power < 2 and fit(power + step)[0] < fit(power)[0]:
                power += step
        results.append(fit(power))
    return results


def scored(model, train, held_out):
    seconds = timed_fit(model, train)
    return score_matching_loss(model, held_out), seconds, model


def measure(data, name, seed):
    shape, d = data.split("-")
    X, truth = SHAPES[shape](N_TRAIN + N_HELD_OUT + N_TEST, int(d), random_state=seed)
    train, held_out, test = np.split(X, [N_TRAIN, N_TRAIN + N_HELD_OUT])
    if name == "default":
        fits = [scored(KernelExpFamily(random_state=seed), train, held_out)]
    elif name == "autoencoder":
        models = [AutoencoderScore(s, held_out, seed) for s in (0.03, 0.07, 0.16)]
        fits = [scored(model, train, held_out) for model in models]
    else:
        fits = kernel_fits(name, train, held_out, seed)
    _, seconds, model = min(fits, key=lambda fit: fit[0])
    score = truth.grad_log_density(test)
    return {
        "error": np.square(model.grad_log_density(test) - score).sum(axis=1).mean() / 2,
        "zero": np.square(score).sum(axis=1).mean() / 2,
        "seconds": seconds,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, "ring_and_grid", MODELS, MODELS, DATA, DATA)
    options = parser.parse_args()
    results = run_missing(options, options.data, SEEDS, measure)
    for value, title in TITLES.items():
        print(f"\n{title}\n{means(results, value, len(SEEDS)).round(2).to_string()}")
