"""Draw the compared models' densities side by side."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.feature_selection import mutual_info_regression

from skcde.plot import ConditionalDensityDisplay, DistributionDisplay


def most_informative(X, y):
    """Return the name of the numeric feature that says most of y, if there is one."""
    numeric = X.select_dtypes("number")
    numeric = numeric.loc[:, numeric.nunique() > 1]
    if numeric.empty:
        return None
    filled = numeric.fillna(numeric.median())
    return numeric.columns[mutual_info_regression(filled, y, random_state=0).argmax()]


def picture(result, X, y):
    """Return a figure of each model, best first, as it was fitted in the last fold."""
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
            labels = [", ".join(map(str, row)) for row in rows.to_numpy()]
            DistributionDisplay.from_estimator(model, rows, labels=labels, ax=ax)
            ax.set_xlabel(y.name, parse_math=False)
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
