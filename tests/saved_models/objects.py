"""Everything that a user of 0.1.0 could save, and the answers of any saved object."""

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

import skcde
from skcde import datasets, mcmc

TINY = {"max_iter": 10, "hidden_layer_sizes": (8,), "n_components": 4}
CONDITIONAL = {
    "ResidualKCEF": {},
    "KCEF": {"bandwidth_x": 1.0, "bandwidth_y": 1.0},
    "LSCDE": {"bandwidth": 0.5},
    "EpsilonKDE": {},
    "DDE": {"max_iter": 2},
    "MixtureDensityNetwork": TINY,
    "MetaCDE": TINY,
    "MetaNN": TINY,
    "NeuralProcess": TINY,
}
UNCONDITIONAL = {
    "KernelExpFamily": {"bandwidth": 1.5, "alpha": 0.3},
    "NystromKEF": {"bandwidth": 1.5, "alpha": 0.3, "n_components": 10},
    "RNADE": TINY,
    "DensityChain": {},
}
SCORERS = "log_likelihood neg_crps neg_cde_loss neg_coverage_error neg_interval_width"


def make(name, **parameters):
    quick = (CONDITIONAL | UNCONDITIONAL)[name]
    return getattr(skcde, name)(random_state=0, **quick | parameters)


def rows(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, np.sin(X[:, 0]) + 0.4 * rng.normal(size=n)


def _every_estimator():
    X, y = rows(24)
    Y, wide = np.c_[np.abs(y), X[:, 1]], np.c_[X, y]
    box = {"support": [(0, np.inf), (-4, 4)], "periodic": [False, True]}
    for name in CONDITIONAL:
        yield f"{name}, unfitted", make(name), (X, y)
        yield name, make(name).fit(X, y), (X, y)
        yield f"{name}, bounded", make(name, support=(-2, 2)).fit(X, y), (X, y)
        yield f"{name}, angle", make(name, periodic=True).fit(X, 3 * y), (X, 3 * y)
        yield f"{name}, two columns", make(name, **box).fit(X, Y), (X, Y)
    for name in "KCEF", "DDE", "MetaCDE":
        yield f"{name}, three columns", make(name).fit(X, wide), (X, wide)
    for name in UNCONDITIONAL:
        yield f"{name}, unfitted", make(name), (X,)
        yield name, make(name).fit(X), (X,)
        yield f"{name}, three columns", make(name).fit(wide), (wide,)


def _other_settings():
    X, y = rows(70)
    modes, ridge = y + 30 * (np.arange(70) % 2), np.sin(2 * X @ [1, 1]) + 0.01 * y
    others = [
        ("modes", make("ResidualKCEF"), (X, modes)),
        ("oblique", make("ResidualKCEF"), (X, ridge)),
        ("regressor", make("ResidualKCEF", estimator=LinearRegression()), (X, y)),
        (
            "regressor, two columns",
            make("ResidualKCEF", estimator=LinearRegression()),
            (X[:24], np.c_[y, modes][:24]),
        ),
        ("centres", make("KCEF", n_components=9, base_measure="mixture"), (X, modes)),
        ("kernel", make("KCEF", kernel="rational_quadratic"), (X, y)),
        ("reweighted", make("KernelExpFamily", likelihood_weight=1.0), (X,)),
        ("paper", make("MetaCDE", embedding="forward", loss="nce"), (X, y)),
        ("factors", make("DensityChain", estimator=make("LSCDE")), (X,)),
    ]
    for label, model, data in others:
        yield f"{type(model).__name__}, {label}", model.fit(*data), data


def _tasks():
    X, y, truth = datasets.make_cosine_tasks(4, n_samples=12, random_state=0)
    for name in "MetaCDE", "MetaNN", "NeuralProcess":
        meta = make(name, task_column=0, support=(0, 1)).fit(X, y)
        yield f"{name}, tasks", meta, (X[::-5], y[::-5])
        yield f"{name}, adapted", meta.adapt(X[:9, 1:], y[:9]), (X[:, 1:], y)
    yield "Distribution, tasks", meta.predict_distribution(X[::-5][:3]), (y[:3],)
    many = np.resize(X[:, 1:], (300, 1)), np.resize(y, 300)
    yield "adapted to many rows", meta.adapt(*many), (X[:, 1:], y)
    yield "truth of cosine tasks", truth, ()
    yield "truth of two GPs", datasets.make_two_gp_tasks(2, random_state=0)[2], ()
    yield "truth of a ring", datasets.make_ring(5, random_state=0)[1], ()
    yield "truth of a grid", datasets.make_grid(5, random_state=0)[1], ()
    yield "FewShotSplit", skcde.model_selection.FewShotSplit(5), ()


def _wrappers_and_results():
    X, y = rows(24)
    Y = np.c_[y, X[:, 1] + y]
    pipeline = make_pipeline(StandardScaler(), make("ResidualKCEF"))
    yield "pipeline", pipeline.fit(X, y), (X, y)
    for name in [*SCORERS.split(), "neg_score_matching_loss"]:
        search = GridSearchCV(
            make_pipeline(StandardScaler(), make("LSCDE")),
            {"lscde__bandwidth": [0.5, 1.0]},
            scoring=skcde.metrics.get_scorer(name),
            cv=2,
        )
        yield f"search, {name}", search.fit(X, y), (X, y)
    region = skcde.ConformalRegion(make("LSCDE"), random_state=0)
    yield "ConformalRegion", region.fit(X, y), (X, y)
    yield "ConformalRegion, unfitted", skcde.ConformalRegion(make("KCEF")), (X, y)
    for name in "KCEF", "ResidualKCEF":
        pairs = make(name).fit(X, Y).predict_distribution(X[:3])
        yield f"Distribution, {name}", pairs, (Y,)
        yield f"Distribution, a marginal of {name}", pairs.marginal(0), (y,)
    located = make("ResidualKCEF", estimator=LinearRegression()).fit(X, y)
    yield "Distribution, regressor", located.predict_distribution(X[:3]), (y,)
    models = [make("LSCDE"), make("EpsilonKDE")]
    yield "Comparison", skcde.compare(models, X, y, cv=2, verbose=False), ()
    for sampler in mcmc.kernel_hmc, mcmc.adaptive_metropolis, mcmc.random_walk:
        result = sampler(lambda x: -x @ x / 2, [0, 0], 20, random_state=0)
        yield sampler.__name__, result, ()


def objects_of_0_1():
    """Yield a name, an object, and the data to fit or to ask it on."""
    for part in _every_estimator, _other_settings, _tasks, _wrappers_and_results:
        yield from part()


def is_fitted(model):
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def answers(thing, data):
    """Return some numbers that depend on all of an object's state."""
    data = [part[:3] for part in data]
    if type(thing).__name__ == "StatisticRegressor":
        return thing.predict(data[0])
    if type(thing).__name__ == "OutlierDetector":
        return np.r_[thing.decision_function(data[0]), thing.predict(data[0])]
    if isinstance(thing, skcde.Distribution):
        return thing.logpdf(*data)
    if isinstance(thing, skcde.Comparison):
        return np.ravel([list(each.values()) for each in thing.scores.values()])
    if isinstance(thing, mcmc.MCMCResult):
        return np.r_[thing.samples.ravel(), thing.ess, thing.acceptance_rate]
    if type(thing).__name__ == "_WeightedScorer":
        return answers(*vars(thing).values(), data)
    if type(thing).__name__ == "Scorer":
        return np.array(list(repr(thing).encode()))
    if type(thing).__name__.endswith("Display"):
        arrays = [v for v in vars(thing).values() if isinstance(v, np.ndarray)]
        return np.hstack([a.ravel()[:: a.size // 50 + 1] for a in arrays])
    if not hasattr(thing, "fit"):
        arrays = [np.ravel(v) for v in vars(thing).values() if v is not None]
        return np.hstack([a for a in arrays if a.dtype.kind in "if"])
    if not is_fitted(thing):
        return np.empty(0)
    logs = skcde.log_density(thing, *data)
    if isinstance(thing, skcde.ConformalRegion) and np.ndim(data[1]) == 1:
        return np.append(logs, np.vstack(thing.predict_region(data[0], 0.5)))
    return logs
