"""The factors of `DensityChain`, which read categories as text."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..._data import censored, read_columns
from ..._optional import optional_module
from ...compose._factors import UNSEEN, Categories, Quantiles, at_levels, chosen_parts
from ...distributions import ScoreWarp
from .._registry import saved


@saved("ChainFactors")
class Factors:
    """Holds `estimators`, `parents` and `order`, until its holder is migrated."""

    schema = None


@saved("ColumnType")
@dataclass(frozen=True)
class ColumnType:
    name: str  # pandas' name for the dtype, or else narwhals'; none for an array.
    is_integer: bool = False
    categories: list[Any] | None = None
    is_ordered: bool = False

    def spelled(self, value: Any) -> Any:
        return round(value) if self.is_integer else value

    def series(self, name: Any, values: list[Any], library: str) -> Any:
        listed = self.categories and list(dict.fromkeys([*self.categories, *values]))
        if library == "pandas":
            pandas = optional_module("pandas", "examples")
            column, dtype = pandas.Series(values, dtype=object), self.name
            if listed:
                dtype = pandas.CategoricalDtype(listed, self.is_ordered)
            return column.astype(dtype) if self.name else column.infer_objects()
        column = nw.new_series(name, values, backend=library)  # type: ignore[arg-type]
        if self.name not in ("Unknown", "Object"):
            column = column.cast(nw.Enum(listed) if listed else getattr(nw, self.name))
        return column.to_native()


@saved("CategoryFactor")
class CategoryFactor(Categories):
    encoder: Any
    classifier: Any

    def of_classes(self, values: np.ndarray) -> np.ndarray:
        F = np.nan_to_num(
            self.encoder(read_columns(values, {*self.encoder.categories}))
        )
        return getattr(self.classifier, "predict_proba", self.classifier)(F)


@dataclass(frozen=True)
class _Law(Quantiles):
    sf: Any


@saved("HeapedFactor")
class HeapedFactor:
    estimator: Any
    steps: Any
    support: tuple[float, float]
    knots: np.ndarray
    scores: np.ndarray

    def _bounds(self, y: np.ndarray) -> np.ndarray:
        y, half = self.steps.nearest(y).clip(*self.support), self.steps.size / 2
        low, high = map(
            ScoreWarp(self.knots, self.scores).standardise, (y - half, y + half)
        )
        return censored(
            np.where(y == self.support[0], -np.inf, low),
            np.where(y == self.support[1], np.inf, high),
        )

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        logs = self.estimator.log_density(X, self._bounds(y)) - np.log(self.steps.size)
        step = self.steps.nearest(y)
        return np.where(step == step.clip(*self.support), logs, -np.inf)

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        latent = self.estimator.predict_distribution(X)

        def quantiles(levels: np.ndarray) -> np.ndarray:
            y = ScoreWarp(self.knots, self.scores).restore(at_levels(latent, levels))
            return self.steps.nearest(y).clip(*self.support)

        def sf(y: np.ndarray) -> np.ndarray:
            """Return the mass above points that lie halfway between steps."""
            y = y + self.steps.size / 2
            return np.where(
                y > self.support[1], 0, latent.sf(self._bounds(y)["low"].clip(-1e6))
            )

        return _Law(quantiles, sf)


@saved("HurdleFactor")
class HurdleFactor:
    values: np.ndarray
    choice: CategoryFactor
    rest: HeapedFactor

    @property
    def steps(self) -> Any:
        return self.rest.steps

    def _masses(self, X: np.ndarray) -> np.ndarray:
        return self.choice.of_classes(X)[:, self.choice.classes] * self.choice.shares

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        masses = self._masses(X)
        own = (masses[:, :-1] * (self.steps.nearest(y)[:, None] == self.values)).sum(1)
        with np.errstate(divide="ignore"):
            rest = np.log(masses[:, -1].clip(UNSEEN)) + self.rest.log_density(X, y)
            return np.logaddexp(np.log(own / self.steps.size), rest)

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        masses = self._masses(X)

        def quantiles(levels: np.ndarray) -> np.ndarray:
            codes, within = chosen_parts(masses, levels)
            y, is_rest = np.append(self.values, 0)[codes], codes == len(self.values)
            if is_rest.any():
                laws = self.rest.predict_distribution(X[np.nonzero(is_rest)[0]])
                y[is_rest] = laws.ppf(within[is_rest])
            return y

        return Quantiles(quantiles)
