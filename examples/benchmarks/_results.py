"""Benchmark results in a file of JSON lines, so that parts can be run separately."""

import json
import time
from pathlib import Path

import pandas as pd

KEY = ["data", "model", "seed"]


def add_arguments(parser, name, models, default_models, data, default_data):
    """Add the options that choose what to run and where to keep it."""
    parser.add_argument("--models", nargs="*", choices=models, default=default_models)
    parser.add_argument("--data", nargs="+", choices=data, default=default_data)
    parser.add_argument(
        "--results",
        type=Path,
        default=Path("build", f"{name}.jsonl"),
        help="results found here are shown, and not computed again (%(default)s)",
    )
    parser.add_argument("--again", action="store_true", help="replace earlier results")


def read_results(path):
    """Return the latest record of each run, as a data frame."""
    lines = path.read_text().splitlines() if path.exists() else []
    table = pd.DataFrame(map(json.loads, lines), columns=None if lines else KEY)
    return table.drop_duplicates(KEY, keep="last")


def timed_fit(model, *data):
    """Fit `model`, and return the processor seconds that it took."""
    start = time.process_time()
    model.fit(*data)
    return time.process_time() - start


def run_missing(options, data_names, seeds, measure):
    """Record ``measure(data, model, seed)`` where needed, and return the results."""
    path = options.results
    path.parent.mkdir(parents=True, exist_ok=True)
    done = set(read_results(path)[KEY].itertuples(index=False, name=None))
    for run in ((d, m, s) for s in seeds for d in data_names for m in options.models):
        if options.again or run not in done:
            line = json.dumps(dict(zip(KEY, run, strict=True)) | measure(*run))
            with path.open("a") as file:
                print(line, file=file)
            print(line, flush=True)
    results = read_results(path)
    return results[results["data"].isin(data_names)]


def means(results, value, n_seeds):
    """Return the mean of `value` by data and model, where every split has been run."""
    groups = results.groupby(["data", "model"], sort=False)[value]
    return groups.mean()[groups.count() == n_seeds].unstack()
