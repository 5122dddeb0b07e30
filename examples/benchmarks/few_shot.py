"""Few-shot conditional densities: the comparisons of Ton et al. (2019).

Usage: python examples/benchmarks/few_shot.py [EXPERIMENT ...] [--only NAME ...]

Every estimator has its defaults, apart from ``support`` or ``periodic``. A figure is
the mean over unseen tasks of the log density of a target row, in nats, with its
standard error; p is that of a one-sided Wilcoxon test, over tasks, that the default
MetaCDE is higher. The real data are read from the folder named by SKCDE_DATA.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import _few_shot_data as families
import joblib
import numpy as np
from _few_shot_plots import plot_cosine, plot_taxi
from scipy.stats import sem, wilcoxon
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score

import skcde
from skcde import MetaCDE, MetaNN, NeuralProcess
from skcde.model_selection import FewShotSplit

META = {
    "MetaCDE": MetaCDE(),
    "MetaCDE, forward and NCE": MetaCDE(embedding="forward", loss="nce"),
    "MetaNN": MetaNN(),
    "NeuralProcess": NeuralProcess(),
}
PAPER_SIZES = {
    "the same, with the paper's sizes": MetaCDE(
        embedding="forward",
        loss="nce",
        alpha=0.1,
        hidden_layer_sizes=(64, 64, 64),
        n_components=32,
        learning_rate=1e-3,
    )
}
CLASSIC = ("DDE", "LSCDE", "KCEF", "EpsilonKDE")
ORDINARY = (*CLASSIC, "ResidualKCEF", "MixtureDensityNetwork")
#: Context sizes, meta-learners, estimators fitted on the context, and pooled ones.
EXPERIMENTS = {
    "cosine": ((15, 30, 50), META | PAPER_SIZES, CLASSIC, ()),
    "wide_cosine": ((50,), META, (), ()),
    "two_gp": ((50,), META, CLASSIC, ()),
    "dihedrals": ((20,), META, ORDINARY, (*ORDINARY, "MetaCDE")),
    "taxi": ((50,), META, ORDINARY, (*ORDINARY, "MetaCDE")),
}


class Experiment:
    """One family of tasks. Fits and scores are kept in ``cache``, if it is given."""

    def __init__(self, name, cache):
        self.name, self.cache, self._results = name, cache, {}
        self.tasks = X, y, unseen, _, _ = getattr(families, name)()
        self.task, self.X, self.y = X[unseen, 0], X[unseen, 1:], y[unseen]

    def kept(self, key, compute):
        if self.cache is None:
            if key not in self._results:
                self._results[key] = compute()
            return self._results[key]
        path = self.cache / f"{self.name} {key}.joblib"
        if not path.exists():
            joblib.dump(compute(), path)
        return joblib.load(path)

    def prepared(self, estimator):
        seed = {"random_state": 0} if "random_state" in estimator.get_params() else {}
        return clone(estimator).set_params(**self.tasks.options, **seed)

    def trained(self, name, meta):
        """Return a meta-learner trained on the seen tasks, and its CPU seconds."""

        def train():
            X, y, unseen, _, _ = self.tasks
            model, start = self.prepared(meta), time.process_time()
            model.set_params(task_column=0).fit(X[~unseen], y[~unseen])
            return model, time.process_time() - start

        return self.kept(name, train)

    def splits(self, n_context):
        return list(FewShotSplit(n_context).split(self.X, groups=self.task))

    def scores(self, estimator, n_context):
        """Return each unseen task's score after a fit to its context."""
        splits = self.splits(n_context)
        return cross_val_score(
            estimator, self.X, self.y, cv=splits, error_score="raise"
        )

    def pooled_scores(self, name, n_context):
        """Return the scores of one fit to all seen tasks, which ignores the context."""
        X, y, unseen, _, _ = self.tasks
        model = self.prepared(getattr(skcde, name)()).fit(X[~unseen, 1:], y[~unseen])
        return self.scores(FrozenEstimator(model), n_context)

    def rows(self, only):
        """Yield each method's name and its tasks' scores at every context size."""
        sizes, metas, on_context, pooled = EXPERIMENTS[self.name]

        if only:
            metas = {name: meta for name, meta in metas.items() if name in only}
            on_context, pooled = (
                [n for n in names if f"{n}, {kind}" in only]
                for names, kind in [(on_context, "context only"), (pooled, "pooled")]
            )

        def row(label, scores):
            return label, [self.kept(f"{label} {n}", partial(scores, n)) for n in sizes]

        for name, meta in metas.items():
            model, seconds = self.trained(name, meta)
            adapted = model.adapt(self.X[:1], self.y[:1])
            yield (
                f"{name} ({seconds:.0f} s)",
                row(name, partial(self.scores, adapted))[1],
            )
        if self.tasks.truth is not None:
            logs = self.tasks.truth.log_density(np.c_[self.task, self.X], self.y)
            yield row(
                "true density", lambda n: [logs[t].mean() for _, t in self.splits(n)]
            )
        for name in on_context:
            estimator = self.prepared(getattr(skcde, name)())
            yield row(f"{name}, context only", partial(self.scores, estimator))
        for name in pooled:
            yield row(f"{name}, pooled", partial(self.pooled_scores, name))

    def report(self, only):
        sizes = EXPERIMENTS[self.name][0]
        print(f"\n{self.name}: {len(self.splits(sizes[0]))} unseen tasks")
        print(f"{'context rows':42}", *(f"{n:<27}" for n in sizes))
        default = None
        for label, columns in self.rows(only):
            default = default or columns
            print(f"{label:42}", *map(cell, columns, default), flush=True)

    def report_speed(self, n_context=50, n_tasks=10):
        """Time adapting and scoring a task against only fitting KCEF to its context."""
        meta, _ = self.trained("MetaCDE", META["MetaCDE"])
        kcef, X, y, times = self.prepared(skcde.KCEF()), self.X, self.y, []
        for context, target in self.splits(n_context)[:n_tasks]:
            start = time.process_time()
            meta.adapt(X[context], y[context]).score(X[target], y[target])
            middle = time.process_time()
            kcef.fit(X[context], y[context])
            times.append((middle - start, time.process_time() - middle))
        ours, theirs = 1e3 * np.median(times, axis=0)
        print(f"adapt and score {ours:.1f} ms; KCEF fit {theirs:.0f} ms", end=" ")
        print(f"({theirs / ours:.0f} times as long)")


def cell(scores, default):
    text = f"{np.mean(scores):6.3f} +- {sem(scores):.3f}"
    if scores is not default:
        text += f" p={wilcoxon(default, scores, alternative='greater').pvalue:.0e}"
    return f"{text:27}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("experiments", nargs="*", help=f"of {', '.join(EXPERIMENTS)}")
    parser.add_argument("--only", nargs="+", help="these rows, such as MetaNN")
    parser.add_argument("--cache", type=Path, help="keep fits and scores here")
    parser.add_argument("--pictures", type=Path, help="draw the pictures here")
    arguments = parser.parse_args()
    if unknown := set(arguments.experiments) - set(EXPERIMENTS):
        parser.error(f"unknown experiment(s): {', '.join(unknown)}")
    for folder in filter(None, (arguments.cache, arguments.pictures)):
        folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.experiments or EXPERIMENTS:
        experiment = Experiment(name, arguments.cache)
        experiment.report(arguments.only)
        if name == "cosine" and not arguments.only:
            experiment.report_speed()
        if arguments.pictures and name in ("cosine", "taxi"):
            plot = plot_cosine if name == "cosine" else plot_taxi
            figure = plot(experiment, experiment.trained("MetaCDE", META["MetaCDE"])[0])
            figure.savefig(arguments.pictures / f"few_shot_{name}.png", dpi=90)


if __name__ == "__main__":
    main()
