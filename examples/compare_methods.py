"""Compare skcde's conditional estimators on a table, and draw their densities.

With no file, the table is scikit-learn's wine data: flavanoids given alcohol, which
has one mode among weak wines and two among strong ones.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from _cells import TableError, key
from _kind_of_y import described, kind_of
from _picture import picture
from _predictions import out_of_fold, write_predictions
from _read_table import Table, read_table
from _rows import FEWEST_ROWS, chosen_rows, folds_of
from joblib import cpu_count
from sklearn.datasets import load_wine
from sklearn.model_selection import TimeSeriesSplit

import skcde

METHODS = [
    "AutoCDE",
    "ResidualKCEF",
    "KCEF",
    "LSCDE",
    "EpsilonKDE",
    "MixtureDensityNetwork",
    "DDE",
]


def argument_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="a CSV or TSV file with a header")
    add("--target", metavar="COLUMN", help="the column to predict from the others")
    add("--drop", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--decimal", choices=[".", ","], metavar="MARK", help="if the file is unclear")
    add("--missing", nargs="+", default=[], metavar="CODE",
        help="values that mean missing in every column, such as -999")  # fmt: skip
    add("--weights", metavar="COLUMN", help="each row's weight in fits and scores")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--groups", metavar="COLUMN", help="predict for new patients, shops...")
    either("--time", metavar="COLUMN", help="predict later rows from earlier ones")
    add("--continuous", action="store_true",
        help="do not look for steps, point masses or bounds in the target")  # fmt: skip
    add("--methods", nargs="+", choices=METHODS, default=METHODS, metavar="NAME",
        help=f"some of: {', '.join(METHODS)}")  # fmt: skip
    add("--max-rows", type=int, default=2000, help="sample larger files (%(default)s)")
    add("--jobs", type=int, default=min(cpu_count(), 4),
        help="fits to run at once (%(default)s)")  # fmt: skip
    add("--output", type=Path, default="compare_methods.png", help="the picture")
    add("--predictions", type=Path, metavar="CSV",
        help="write the best method's out-of-fold means and quantiles")  # fmt: skip
    return parser


def parse_arguments(argv):
    parser = argument_parser()
    options = parser.parse_args(argv)
    if (options.file is None) != (options.target is None):
        parser.error("FILE and --target COLUMN go together")
    roles = options.weights, options.groups or options.time, options.target
    named = [key(name) for name in roles if name]
    if named and options.file is None:
        parser.error("--weights, --groups and --time need a FILE")
    if len(set(named)) < len(named):
        parser.error("--target, --weights and --groups or --time must differ")
    for name in filter(None, (options.weights, options.time)):
        if key(name) in map(key, options.drop):
            parser.error(f"--drop: {name!r} is needed for --weights or --time")
    if options.max_rows < FEWEST_ROWS:
        parser.error(f"--max-rows must be at least {FEWEST_ROWS}")
    if options.jobs == 0:
        parser.error("--jobs must be positive, or -1 for all cores")
    if options.output.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        parser.error("--output must end in .png, .pdf, .svg or .jpg")
    taken = [Path(options.file).resolve()] if options.file else []
    for flag in "output", "predictions":
        if path := getattr(options, flag):
            if not path.parent.is_dir():
                parser.error(f"--{flag}: there is no folder {str(path.parent)!r}")
            if path.is_dir() or path.resolve() in taken:
                parser.error(f"--{flag}: {str(path)!r} must not be overwritten")
            taken.append(path.resolve())
    return options


def load(options):
    if options.file is None:
        wines = load_wine(as_frame=True).data[["alcohol", "flavanoids"]]
        return Table(wines[["alcohol"]], wines["flavanoids"], wines.astype(str))
    # Groups are no feature, and their labels stay text.
    drop = [*options.drop, *filter(None, [options.groups])]
    return read_table(
        options.file, options.target, options.decimal, drop, missing=options.missing
    )


def coverage(model, X, y, sample_weight=None):
    """Return the share of y in its central 90%, with part of a step at either end."""
    levels = skcde.metrics.pit_values(y, model.predict_distribution(X), random_state=0)
    return np.average(np.abs(levels - 0.5) <= 0.45, weights=sample_weight)


def estimator(name, kind, is_series):
    model = getattr(skcde, name)(random_state=0, **kind)
    if is_series and "cv" in model.get_params():
        model.set_params(cv=TimeSeriesSplit())
    return model


def run(options):
    table = load(options)
    rows = chosen_rows(table, options)
    X, y = rows.used(rows.X), rows.y
    print(f"Density of {y.name!r} given {list(X)}, from {len(y):,} rows.")
    kind = {"support": None, "resolution": None, "atoms": None}
    if not options.continuous:
        kind = kind_of(y)
        print(described(y, **kind), flush=True)
    can_tie = y.isin(kind["atoms"] or []) | (kind["resolution"] is not None)
    folds, fold_of = folds_of(rows, can_tie)
    result = skcde.compare(
        {name: estimator(name, kind, bool(options.time)) for name in options.methods},
        X,
        y,
        folds,
        rows.used(rows.groups),
        ["log_likelihood", "neg_crps", coverage],
        options.jobs,
        sample_weight=rows.used(rows.weights),
        return_estimator=True,
    )
    print(f"\n{result}\ncoverage: of 90% intervals, so 0.9 is best.\n", flush=True)
    if options.predictions:
        print(f"Predicting {len(rows.X):,} rows.", flush=True)
        predictions = out_of_fold(result.estimators[result.best], rows.X, fold_of)
        write_predictions(options.predictions, table, predictions)
        print(f"Saved {result.best}'s predictions to {options.predictions}.")
        if n_blank := (fold_of < 0).sum():
            print(f"The {n_blank:,} earliest row(s) have none: every model saw them.")
    picture(result, X, y).savefig(options.output, dpi=110)
    print(f"Saved the fitted densities to {options.output}.")


def main(argv=None):
    options = parse_arguments(argv)
    try:
        run(options)
    except TableError as error:
        sys.exit(f"{options.file}: {error}")
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"
    sys.stdout.reconfigure(errors="backslashreplace")  # Names may be in any script.
    main()
