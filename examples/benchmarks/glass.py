"""Sample the nine length scales of a Gaussian-process classifier of the Glass data.

Every sampler starts at zero and makes 6,000 noisy calls of the target, of which the
first 1,000 are discarded. The plain random walk runs at several step sizes, and the
ratios are against whichever turns out best::

    SKCDE_DATA=folder OMP_NUM_THREADS=1 python examples/benchmarks/glass.py
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from _data import SEEDS
from _gp_classifier import LengthScalePosterior, whitened_glass

from skcde.mcmc import adaptive_metropolis, kernel_hmc, random_walk

N_WARMUP, N_SAMPLES = 1000, 5000
WALKS = {
    f"random walk, step {step}": partial(random_walk, step_size=step)
    for step in ("auto", 0.6, 1.0)
}
SAMPLERS = {
    "kernel HMC": kernel_hmc,
    "kernel HMC, score matching": partial(kernel_hmc, surrogate="score_matching"),
    "adaptive Metropolis": adaptive_metropolis,
    **WALKS,
}


def run(name, seed):
    """Return the figures of one chain."""
    X, y = whitened_glass()
    target, start = LengthScalePosterior(X, y, seed), np.zeros(X.shape[1])
    began = time.process_time()
    result = SAMPLERS[name](
        target, start, N_SAMPLES, n_warmup=N_WARMUP, random_state=seed
    )
    seconds = time.process_time() - began
    means = result.samples[0].mean(axis=0).round(1)
    print(name, seed, f"min ESS {result.ess.min():.0f}, means", means, file=sys.stderr)
    return {
        "sampler": name,
        "acceptance": result.acceptance_rate,
        "min ESS": result.ess.min(),
        "CPU seconds": seconds,
    }


def main():
    runs = pd.DataFrame([run(name, seed) for name in SAMPLERS for seed in SEEDS])
    table = runs.groupby("sampler", sort=False).mean()
    table["min ESS a second"] = table["min ESS"] / table["CPU seconds"]
    table["ratio"] = table["min ESS"] / table.loc[list(WALKS), "min ESS"].max()
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
