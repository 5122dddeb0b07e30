"""Compare skcde's conditional estimators on a table, and draw their densities.

With no file, the table is scikit-learn's wine data: flavanoids given alcohol, which
has one mode among weak wines and two among strong ones.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from _features import encoder, usable_features
from _read_table import TableError, read_table
from matplotlib.figure import Figure
from sklearn.datasets import load_wine
from sklearn.feature_selection import mutual_info_regression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

import skcde
from skcde.plot import ConditionalDensityDisplay, DistributionDisplay

METHODS = [
    "ResidualKCEF",
    "KCEF",
    "LSCDE",
    "EpsilonKDE",
    "MixtureDensityNetwork",
    "DDE",
]
N_FOLDS, FEWEST_ROWS = 5, 10


def parse_arguments(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="a CSV or TSV file with a header")
    add("--target", metavar="COLUMN", help="the column to predict from the others")
    add("--drop", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--decimal", choices=[".", ","], metavar="MARK", help="if the file is unclear")
    add("--missing", nargs="+", default=[], metavar="CODE",
        help="values that mean missing in every column, such as -999")  # fmt: skip
    add("--methods", nargs="+", choices=METHODS, default=METHODS, metavar="NAME",
        help=f"some of: {', '.join(METHODS)}")  # fmt: skip
    add("--max-rows", type=int, default=2000, help="sample larger files (%(default)s)")
    add("--jobs", type=int, default=1, help="fits to run at once (%(default)s)")
    add("--output", type=Path, default="compare_methods.png", help="the picture")
    options = parser.parse_args(argv)
    if (options.file is None) != (options.target is None):
        parser.error("FILE and --target COLUMN go together")
    if options.max_rows < FEWEST_ROWS:
        parser.error(f"--max-rows must be at least {FEWEST_ROWS}")
    if options.jobs == 0:
        parser.error("--jobs must be positive, or -1 for all cores")
    if not options.output.parent.is_dir():
        parser.error(f"--output: there is no folder {str(options.output.parent)!r}")
    if options.output.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        parser.error("--output must end in .png, .pdf, .svg or .jpg")
    return options


def load(options):
    """Return the features, the target, and labels that copies of a row share."""
    if options.file is None:
        wines = load_wine(as_frame=True).data
        X, y = wines[["alcohol"]], wines["flavanoids"]
    else:
        X, y = read_table(
            options.file,
            options.target,
            options.decimal,
            options.drop,
            missing=options.missing,
        )
    if len(y) > options.max_rows:
        print(f"Using {options.max_rows:,} of {len(y):,} rows; see --max-rows.")
        y = y.sample(options.max_rows, random_state=0)
    X = usable_features(X.loc[y.index])
    copies = X.join(y).groupby([*X, y.name], sort=False, dropna=False).ngroup()
    if copies.nunique() < FEWEST_ROWS:
        raise TableError(
            f"It has {copies.nunique()} distinct usable row(s), and a comparison needs "
            f"{FEWEST_ROWS}."
        )
    if y.nunique() < 2:
        raise TableError(f"The target {y.name!r} is constant, so it has no density.")
    return X, y, copies


def most_informative(X, y):
    """Return the name of the numeric feature that says most of y, if there is one."""
    numeric = X.select_dtypes("number")
    if numeric.empty:
        return None
    filled = numeric.fillna(numeric.median())
    return numeric.columns[mutual_info_regression(filled, y, random_state=0).argmax()]


def picture(result, models, X, y):
    """Return a figure of each model, best first, fitted on all the rows."""
    feature, n = most_informative(X, y), len(result.scores)
    figure = Figure(layout="constrained")
    n_rows, n_columns = -(-n // 3), min(n, 3)
    figure.set_size_inches(4 * n_columns + 1, 3.4 * n_rows)
    axes = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
    meshes = []
    for ax, (name, scores) in zip(axes, result.scores.items(), strict=False):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = models[name].fit(X, y)  # The comparison has given its warnings.
        if feature is None:
            rows = X.drop_duplicates()[:8]
            labels = [", ".join(row) for row in rows.to_numpy()]
            DistributionDisplay.from_estimator(model, rows, labels=labels, ax=ax)
            ax.set_xlabel(y.name)
        else:
            display = ConditionalDensityDisplay.from_estimator(
                model, X, y, feature, ax=ax, colorbar=False
            )
            meshes.append(display.mesh_)
        ax.set_title(f"{name}: {scores['log_likelihood'].mean():.2f} nats")
    for ax in axes[n:]:
        ax.remove()
    if meshes:
        top = np.median([mesh.norm.vmax for mesh in meshes])
        for mesh in meshes:
            mesh.set_clim(0, top)
        figure.colorbar(
            meshes[0], ax=axes[:n], label="density", extend="max", aspect=40
        )
    return figure


def main(argv=None):
    options = parse_arguments(argv)
    try:
        X, y, copies = load(options)
    except TableError as error:
        sys.exit(f"{options.file}: {error}")
    print(f"Density of {y.name!r} given {list(X)}, from {len(y):,} rows.", flush=True)
    models = {
        name: make_pipeline(encoder(X), getattr(skcde, name)(random_state=0))
        for name in options.methods
    }
    # Copies of a row stay in one fold, where they cannot reward a spike.
    folds = GroupKFold(N_FOLDS, shuffle=True, random_state=0)
    scoring = ["log_likelihood", "neg_crps"]
    try:
        result = skcde.compare(models, X, y, folds, copies, scoring, options.jobs)
    except ValueError as error:
        sys.exit(str(error))
    print(f"\n{result}\n", flush=True)
    picture(result, models, X, y).savefig(options.output, dpi=110)
    print(f"Saved the fitted densities to {options.output}.")


if __name__ == "__main__":
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"
    main()
