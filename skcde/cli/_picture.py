"""Draw the compared models' densities side by side."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .._compare import Comparison
from .._optional import literal_text
from ..plot import ConditionalDensityDisplay, DistributionDisplay

_LONG_TAIL = 5  # The 99th percentile of the positive values over their median.
_N_BINS, _N_CELLS = 8, 100


def most_informative(X: pd.DataFrame, y: pd.Series) -> str | None:
    """Return the numbers or dates that say most of y's level and spread, if any."""
    level = y.rank(pct=True)
    both = pd.concat([level, (level - 0.5).abs()], axis=1)

    def explained(name: str) -> float:
        bins = both.groupby((_N_BINS * X[name].rank(pct=True)).round().fillna(-1))
        return bins.transform("mean").var().sum() * (X[name].nunique() > 2 or 0.1)

    names = [name for name in X if X[name].dtype.kind in "fM" and X[name].nunique() > 1]
    return max(names, key=explained, default=None)


def _is_on_log_scale(x: pd.Series, y: pd.Series) -> bool:
    has_long_tail = y[y > 0].quantile(0.99) > _LONG_TAIL * y[y > 0].median()
    return bool(x.dtype == float and y.min() >= 0 and has_long_tail)


def _bulk(values: pd.Series, limits: Any) -> Any:
    """Return an axis's limits, drawn in if a few far values take up much of it."""
    low, high = values.quantile([0.02, 0.98])
    margin = 0.25 * (high - low)
    if not 0 < 8 * margin < np.ptp(limits):
        return limits
    return np.clip([low - margin, high + margin], *limits)


def _log_heat_map(
    model: Any, X: pd.DataFrame, y: pd.Series, feature: str, ax: Any
) -> Any:
    """Draw the rows' densities of log(1 + y / unit), averaged along the feature."""
    X = X.dropna(subset=feature)
    x, unit = X[feature].to_numpy(), y[y > 0].quantile(0.1)
    dist = model.predict_distribution(X)

    def logs(values: Any) -> np.ndarray:
        return np.log1p(np.asarray(values) / unit)

    edges = unit * np.expm1(np.linspace(0, 1.05 * logs(y.max()), _N_CELLS))
    if step := dist.resolution:  # Cells hold whole steps.
        edges = y.min() + step * (np.unique(((edges - y.min()) / step).round()) - 0.5)
        edges = edges.clip(-unit / 2)
    low, high = np.quantile(x, [0.005, 0.995])
    x_grid = np.linspace(low, high, 60)
    gaps = np.abs(x_grid[:, None] - x)
    widths = np.quantile(gaps, 0.05, axis=1, keepdims=True) + np.ptp(x) / 100
    weights = np.exp(-np.square(gaps / widths))
    weights /= weights.sum(1, keepdims=True)
    density = weights @ np.diff(dist.cdf_grid(edges)).clip(0) / np.diff(logs(edges))
    centres, zeros = logs((edges[1:] + edges[:-1]) / 2), None
    if 0 in dist.atoms and not step:
        zeros = np.zeros(1), weights @ dist.pmf(0)[:, None]
    points = np.column_stack([x, logs(y[X.index])])
    display = ConditionalDensityDisplay(x_grid, centres, density, points, atoms=zeros)
    display.plot(ax, colorbar=False)
    powers = np.arange(np.ceil(np.log10(unit / 3)), np.log10(y.max()))
    ticks = [0, *10**powers]
    ax.set_yticks(logs(ticks), [f"{tick:g}" for tick in ticks])
    ax.set_xlabel(feature, parse_math=False)
    ax.set_ylabel(f"{y.name} (log scale)", parse_math=False)
    return display


def draw_density(
    model: Any, X: pd.DataFrame, y: pd.Series, feature: str, ax: Any
) -> Any:
    """Draw a heat map along a feature, and return its mesh."""
    if _is_on_log_scale(X[feature], y):
        return _log_heat_map(model, X, y, feature, ax).mesh_
    display = ConditionalDensityDisplay.from_estimator(
        model, X, y, feature, ax=ax, colorbar=False
    )
    if X[feature].dtype == float:
        ax.set_xlim(_bulk(X[feature], ax.get_xlim()))
    ax.set_ylim(_bulk(y, ax.get_ylim()))
    return display.mesh_


def picture(result: Comparison, X: pd.DataFrame, y: pd.Series) -> Figure:
    """Return a figure of each model, best first, as it was fitted in the last fold."""
    assert result.estimators is not None
    feature, n = most_informative(X, y), len(result.scores)
    figure = Figure(layout="constrained")
    n_rows = -(-n // 4)
    n_columns = -(-n // n_rows)
    figure.set_size_inches(4 * n_columns + 1, 3.4 * n_rows)
    axes = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
    meshes = []
    for ax, (name, scores) in zip(axes, result.scores.items(), strict=False):
        model = result.estimators[name][-1]
        if feature is None:
            rows = X.drop_duplicates()[:8]
            labels = [
                literal_text(", ".join(map(str, r))[:40]) for r in rows.to_numpy()
            ]
            DistributionDisplay.from_estimator(model, rows, labels=labels, ax=ax)
            ax.set_xlabel(y.name, parse_math=False)
        else:
            meshes.append(draw_density(model, X, y, feature, ax))
        ax.set_title(f"{name}: {scores['log_likelihood'].mean():.2f} nats")
    for ax in axes[n:]:
        ax.remove()
    if meshes:
        top = np.median([mesh.norm.vmax for mesh in meshes])
        for mesh in meshes:
            mesh.set_clim(0, top)
        label = "density" + " on the log scale" * _is_on_log_scale(X[feature], y)
        figure.colorbar(meshes[0], ax=axes[:n], label=label, extend="max", aspect=40)
    return figure
