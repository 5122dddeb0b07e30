"""The containers of `AutoCDE`'s model."""

from typing import Any

import numpy as np

from ..._learners import Mixtures
from ..._members import Features, Prediction, densities_of
from ..._members._networks import MixtureNetworks
from ..._members._process import Processes
from ...distributions import Densities, Mixture, Transformed
from .._registry import saved
from ._residual import Inputs


@saved("PooledAtoms")
class PooledAtoms:
    classifier: Any
    outcomes: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.classifier(X) @ self.outcomes


@saved("AutoLearners")
class Learners:
    processes: Any
    log_factor: float
    networks: Any

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
        """Return the locations and log scales (rows, learners), and the mixtures."""
        features, each = Features(X, X, X, X), {"": Prediction(X[:, :0], X[:, :0])}
        if self.processes:
            each["gaussian_process"] = Processes(self.processes, self.log_factor)(
                features, {}
            )
        if self.networks is not None:
            each["networks"] = MixtureNetworks(self.networks)(features, {})
        parts: list[Any] = list(zip(*each.values(), strict=True))
        locations, log_scales = np.hstack(parts[0]), np.hstack(parts[1])
        return (
            locations,
            log_scales,
            {name: p.mixtures for name, p in each.items() if name},
        )


@saved("Blend")
class Blend:
    weights: dict[str, float]
    columns: dict[str, Any]
    learners: Learners
    classifier: Any
    steps: np.ndarray
    warp: Any
    warped_support: Any
    support: Any
    box: np.ndarray

    @property
    def floats_per_row(self) -> int:
        return sum(column.floats_per_row for column in self.columns.values()) + 4000

    def _member(
        self, name: str, inputs: Inputs, X: np.ndarray, mixtures: dict
    ) -> Densities:
        support, warp = self.support, self.warp
        if name == "residual":
            if warp is not None:
                locations = warp.restore(inputs.locations[..., None])[..., 0]
                log_scales = inputs.log_scales - warp.log_slope(locations[..., None])
                inputs = inputs._replace(locations=locations, log_scales=log_scales)
            return self.columns[name].densities(inputs)
        if name == "uniform":
            parts = (
                np.zeros((len(X), 1)),
                support.low + support.length / 2,
                np.log(2 * support.length),
            )
        elif name == "classifier":
            parts = (
                np.log(self.classifier(X)),
                self.steps.mean(0),
                np.log(np.diff(self.steps, axis=0) / 12),
            )
        else:
            is_tilt = name == "warped_residual"
            inner = (
                self.columns[name].densities(inputs)
                if is_tilt
                else densities_of(mixtures[name], self.warped_support)
            )
            return inner if warp is None else Transformed(inner, warp, support)
        return densities_of(Mixtures(*np.array(np.broadcast_arrays(*parts))), support)

    def densities(self, inputs: Inputs) -> Densities:
        X = inputs.X.clip(-1e6, 1e6)
        (locations, log_scales, mixtures), nearest = self.learners(X), X.clip(*self.box)
        if (is_outside := (nearest != X).any(1)).any():
            locations[is_outside], log_scales[is_outside], _ = self.learners(
                nearest[is_outside]
            )
        inputs = inputs._replace(locations=locations, log_scales=log_scales)
        parts = [self._member(name, inputs, X, mixtures) for name in self.weights]
        if len(parts) == 1:
            return parts[0]
        gate, located = np.ones(len(X)), next(iter(self.columns.values())).located
        if located is not None and located.location.trend is not None:
            shift, distance = located.location.trend(X)[0], located.location.distance(X)
            moved = shift * np.exp(-log_scales.mean(1)) if mixtures else 0
            gate = np.exp(-np.square(distance / 0.5) - np.square(moved / 2))
        stays = np.isin(list(self.weights), list(self.columns))
        weights = np.where(stays, 1, gate[:, None]) * list(self.weights.values())
        return Mixture(parts, weights / weights.sum(1, keepdims=True))
