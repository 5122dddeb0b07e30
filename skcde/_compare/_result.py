"""The result of a comparison, as text, HTML, a frame and a plot."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from .._optional import literal_text, new_axes, optional_module
from .._persistence import saved


def _mean_and_error(scores: np.ndarray) -> tuple[float, float]:
    if len(scores) < 2 or not np.isfinite(scores).all():
        return float(scores.mean()), np.nan
    return float(scores.mean()), float(scores.std(ddof=1) / np.sqrt(len(scores)))


def _score_cells(columns: list[np.ndarray]) -> list[str]:
    """Return "mean +/- error" per model, to two digits of the top row's error."""
    pairs = list(map(_mean_and_error, columns))
    size = next((e for _, e in pairs if e > 0), abs(pairs[0][0]) / 100)
    decimals = 1 - int(np.floor(np.log10(size))) if 0 < size < np.inf else 3

    def shown(value: float) -> str:
        plain = decimals <= 8 and abs(value) < 1e9
        return f"{value:.{max(decimals, 0)}f}" if plain else f"{value:.3g}"

    errors = ["" if np.isnan(error) else f" +/- {shown(error)}" for _, error in pairs]
    width = max(map(len, errors))
    return [shown(m) + e.ljust(width) for (m, _), e in zip(pairs, errors, strict=True)]


def _p_cell(p_value: float) -> str:
    if np.isnan(p_value):
        return "n/a"
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


@saved("Comparison")
@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What :func:`compare` found. It prints as a table, with the best model first.

    Attributes
    ----------
    scores : dict of name to dict of metric to ndarray of shape (splits,)
        The held-out scores of each model that did not fail, best first.
    fit_times : dict of name to ndarray of shape (splits,)
        In seconds. The table has the median, which leaves out compilation.
    p_values : dict of name to float
        The two-sided paired test of each other model against the best, on the first
        metric. They are not adjusted for the number of models.
    test : str
        The Wilcoxon signed-rank test if no two splits share a row, as with
        ``FewShotSplit``, or the paired t-test if ranks and means then disagree.
        Otherwise the corrected resampled t-test of Nadeau and Bengio (2003), which
        allows for overlapping training rows.
    errors : dict of name to str
        Why each failed model failed.
    estimators : dict of name to list of estimators, or None
        With ``return_estimator=True``, each model as it was fitted on each split.
    """

    scores: dict[str, dict[str, np.ndarray]]
    fit_times: dict[str, np.ndarray]
    p_values: dict[str, float]
    test: str
    errors: dict[str, str]
    estimators: dict[str, list[Any]] | None = None

    @property
    def best(self) -> str:
        """The name of the model with the highest mean of the first metric."""
        return next(iter(self.scores))

    @property
    def _metrics(self) -> list[str]:
        return list(self.scores[self.best])

    def _table(self) -> list[tuple[str, ...]]:
        """Return the header, and a row of text per model."""
        names = list(self.scores)
        columns = [
            ["model", *names],
            *(
                [metric, *_score_cells([self.scores[n][metric] for n in names])]
                for metric in self._metrics
            ),
            ["fit (s)", *(f"{np.median(self.fit_times[n]):.2f}" for n in names)],
            ["p vs best", "best", *(_p_cell(self.p_values[n]) for n in names[1:])],
        ]
        blanks = [""] * (len(columns) - 2)
        failed = [(name, "failed", *blanks) for name in self.errors]
        return [*zip(*columns, strict=True), *failed]

    def _notes(self) -> list[str]:
        n_splits = len(self.fit_times[self.best])
        notes = ["One split, so no standard error and no test; higher is better."]
        if n_splits > 1:
            notes = [
                f"Mean +/- standard error over {n_splits} splits; higher is better.",
                f"p: two-sided {self.test} on {self._metrics[0]}.",
            ]
        return notes + [f"{name} failed on {why}" for name, why in self.errors.items()]

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        table.insert(1, tuple("-" * width for width in widths))
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in table
        ]
        return "\n".join([*map(str.rstrip, lines), "", *self._notes()])

    def _repr_html_(self) -> str:
        def text(cell: str) -> str:
            return escape(cell).replace("+/-", "&plusmn;")

        def row(cells: tuple[str, ...], tag: str) -> str:
            sides = ["left"] + ["right"] * (len(cells) - 1)
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align: {side}">{text(cell)}</{tag}>'
                    for cell, side in zip(cells, sides, strict=True)
                )
            )

        header, *rows = self._table()
        return (
            f'<table class="dataframe"><thead>{row(header, "th")}</thead>'
            f"<tbody>{''.join(row(cells, 'td') for cells in rows)}</tbody></table>"
            f"<p><small>{'<br>'.join(map(text, self._notes()))}</small></p>"
        )

    def to_frame(self) -> Any:
        """Return the table as numbers.

        Returns
        -------
        pandas.DataFrame
            One row per model. Each metric has a column and one with ``_se`` appended;
            ``fit_time``, ``p_value`` and ``error`` follow.
        """
        pandas = optional_module("pandas", "examples")
        rows = [
            [
                *(x for values in scores.values() for x in _mean_and_error(values)),
                np.median(self.fit_times[name]),
                self.p_values.get(name, np.nan),
            ]
            for name, scores in self.scores.items()
        ]
        columns = [metric + end for metric in self._metrics for end in ("", "_se")]
        frame = pandas.DataFrame(
            rows, list(self.scores), [*columns, "fit_time", "p_value"]
        ).reindex([*self.scores, *self.errors])
        frame["error"] = [self.errors.get(name) for name in frame.index]
        return frame.rename_axis("model")

    def plot(self, metric: str | None = None, *, ax: Any = None) -> Any:
        """Draw each model's mean and standard error, over its score on each split.

        Parameters
        ----------
        metric : str, optional
            By default the first.
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Axes
        """
        metric = self._metrics[0] if metric is None else metric
        if metric not in self._metrics:
            raise ValueError(f"metric must be one of {self._metrics}, got {metric!r}.")
        ax = new_axes() if ax is None else ax
        for at, scores in enumerate(model[metric] for model in self.scores.values()):
            ax.plot(scores, np.full(len(scores), at + 0.2), "|", color="0.6")
            mean, error = _mean_and_error(scores)
            if np.isfinite(mean):
                style = {"fmt": "o", "capsize": 3, "color": "C0" if at else "C3"}
                ax.errorbar(mean, at, xerr=np.nan_to_num(error), **style)
        names = [*self.scores, *(f"{name} (failed)" for name in self.errors)]
        ax.set_yticks(range(len(names)), [literal_text(name) for name in names])
        ax.set(xlabel=f"{metric} (higher is better)", ylim=(len(names) - 0.4, -0.6))
        return ax
