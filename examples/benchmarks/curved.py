"""Compare kernel HMC with adaptive Metropolis on curved two-dimensional targets.

In each target a is N(0, 1), and b is N(bend(a), 1). The samplers see (10 a, b), which
makes the parabolas the bananas of Haario et al. (2001), or a linear map of (a, b) with
a condition number of a million. Each chain makes 6,000 calls and discards 1,000. ESS is
the smaller of a's and b's, and the moments are pooled over the seeds::

    OMP_NUM_THREADS=1 python examples/benchmarks/curved.py
"""

import numpy as np
import pandas as pd
from _data import SEEDS
from scipy.stats import norm

from skcde.mcmc import adaptive_metropolis, kernel_hmc
from skcde.mcmc._chain import effective_sample_size

N_SAMPLES = 5000
PLAIN = np.diag([10.0, 1.0])
SKEWED = np.array([[0.6, 0.8], [-0.8, 0.6]]) @ np.diag([1e-3, 1e3])
TARGETS = {
    "0.3 a^2": (lambda a: 0.3 * a**2, PLAIN),
    "a^2": (lambda a: a**2, PLAIN),
    "3 a^2": (lambda a: 3 * a**2, PLAIN),
    "3 a^2, other units": (lambda a: 3 * a**2, SKEWED),
    "10 a^2": (lambda a: 10 * a**2, PLAIN),
    "10 sqrt(1 + a^2)": (lambda a: 10 * np.hypot(1, a), PLAIN),
    "5 sin(2 a)": (lambda a: 5 * np.sin(2 * a), PLAIN),
}


def run(sampler, bend, units):
    """Return the mean ESS, and a's and b's standard deviations over the true ones."""
    inverse = np.linalg.inv(units)

    def log_target(x):
        a, b = inverse @ x
        return -(a**2 + (b - bend(a)) ** 2) / 2

    start = units @ [0, bend(0)]
    results = [sampler(log_target, start, N_SAMPLES, random_state=s) for s in SEEDS]
    chains = np.array([result.samples[0] @ inverse.T for result in results])
    sizes = [min(effective_sample_size(draws[None]) for draws in c.T) for c in chains]
    mean = norm.expect(bend)
    true = np.sqrt([1, 1 + norm.expect(lambda a: (bend(a) - mean) ** 2)])
    return np.mean(sizes), *chains.std(axis=(0, 1)) / true


def main():
    rows = {
        name: [*run(kernel_hmc, *target), run(adaptive_metropolis, *target)[0]]
        for name, target in TARGETS.items()
    }
    columns = ["ESS", "sd of a / true", "sd of b / true", "adaptive Metropolis's ESS"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    table["ratio"] = table["ESS"] / table[columns[-1]]
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
