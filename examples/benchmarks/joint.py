"""Joint negative log-likelihood on red wine and Parkinsons, at defaults.

    SKCDE_DATA=... OMP_NUM_THREADS=1 python examples/benchmarks/joint.py

A conditional estimator's name stands for a ``DensityChain`` of it over the columns in
file order. A tenth of the rows is held out.
"""

import argparse

from _data import SEEDS, joint_split, read_table
from _results import add_arguments, means, run_missing, timed_fit
from sklearn.mixture import GaussianMixture

import skcde

MODELS = ["Gaussian", "LSCDE", "KCEF", "RNADE", "ResidualKCEF"]
DATA = ["wine_red", "parkinsons15"]
WITH_REPEATS = "+repeats"


def make_model(name, seed):
    if name == "Gaussian":
        return GaussianMixture(1)
    if name == "RNADE":
        return skcde.RNADE(random_state=seed)
    return skcde.DensityChain(getattr(skcde, name)(), random_state=seed)


def measure(data, name, seed):
    table = read_table(data.removesuffix(WITH_REPEATS))
    table = table.drop(columns="quality", errors="ignore")
    if not data.endswith(WITH_REPEATS):
        table = table.drop_duplicates()
    train, test = joint_split(table.to_numpy(float), seed)
    model = make_model(name, seed)
    return {"seconds": timed_fit(model, train), "loss": -model.score(test)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, "joint", MODELS, MODELS, DATA, DATA)
    parser.add_argument(
        "--keep-repeats",
        action="store_true",
        help="keep repeated rows, so that test rows have copies in the training set",
    )
    options = parser.parse_args()
    names = [name + WITH_REPEATS * options.keep_repeats for name in options.data]
    results = run_missing(options, names, SEEDS, measure)
    for value, title in ("loss", "Negative log-likelihood"), ("seconds", "Seconds"):
        print(f"\n{title}\n{means(results, value, len(SEEDS)).round(2).to_string()}")
