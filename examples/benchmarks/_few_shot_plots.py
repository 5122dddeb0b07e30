"""The pictures of the few-shot benchmark."""

import numpy as np
from _few_shot_data import taxi_trips
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from skcde import KCEF

N_COSINE_ROWS, N_TAXI_ROWS = 15, 50
TIPS = (1.0, 2.0, 4.0, 10.0)
MAP = (-74.03, -73.76, 40.63, 40.85)


def plot_cosine(experiment, meta):
    """The first unseen task: its true density, and two estimates from a few rows."""
    context = experiment.splits(N_COSINE_ROWS)[0][0]
    X, y = experiment.X[context], experiment.y[context]
    xs, ys = np.linspace(-1.2, 1.2, 120), np.linspace(0, 1, 150)
    rows = np.column_stack([np.full(120 * 150, experiment.task[0]), np.repeat(xs, 150)])
    truth = np.exp(experiment.tasks.truth.log_density(rows, np.tile(ys, 120)))
    panels = {"True density": truth.reshape(120, 150)}
    estimates = {
        "MetaCDE": meta.adapt(X, y),
        "KCEF": experiment.prepared(KCEF()).fit(X, y),
    }
    for name, model in estimates.items():
        density = model.predict_distribution(xs[:, None]).pdf_grid(ys)
        panels[f"{name}, from {N_COSINE_ROWS} rows"] = density
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    axes = figure.subplots(1, 3, sharey=True)
    for ax, (title, density) in zip(axes, panels.items(), strict=True):
        image = ax.pcolormesh(xs, ys, density.T, vmin=0, vmax=12, cmap="Blues")
        ax.scatter(X, y, s=14, color="tab:orange", edgecolor="black", linewidth=0.4)
        ax.set(title=title, xlabel="x")
    axes[0].set_ylabel("y")
    figure.colorbar(image, label="p(y | x)", extend="max")
    return figure


def plot_taxi(experiment, meta):
    """The drop-off density of the busiest unseen cell, as the tip grows."""
    trips = taxi_trips().query("unseen")
    busiest = trips["task"].mode()[0]
    pickup = trips[trips["task"] == busiest][["pickup_longitude", "pickup_latitude"]]
    context = np.flatnonzero(experiment.task == busiest)[:N_TAXI_ROWS]
    adapted = meta.adapt(experiment.X[context], experiment.y[context])
    mesh = np.meshgrid(np.linspace(*MAP[:2], 220), np.linspace(*MAP[2:], 220))
    distribution = adapted.predict_distribution(np.array(TIPS)[:, None])
    stretch = 1 / np.cos(np.radians(40.75))
    per_km2 = (
        distribution.pdf_grid(np.stack(mesh, -1).reshape(-1, 2)) * stretch / 111.2**2
    )
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    axes = figure.subplots(1, len(TIPS), sharey=True)
    for ax, tip, density in zip(axes, TIPS, per_km2, strict=True):
        image = ax.pcolormesh(
            *mesh, density.reshape(220, 220), norm=LogNorm(1e-4, 0.3), cmap="magma"
        )
        ax.plot(*pickup.mean(), "o", color="cyan", markeredgecolor="black")
        ax.set(title=f"Tip ${tip:.0f}", xlabel="longitude", aspect=stretch)
    axes[0].set_ylabel("latitude")
    figure.colorbar(image, ax=axes, label="drop-off probability per km²", shrink=0.8)
    return figure
