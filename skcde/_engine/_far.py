"""The density of rows that are unlike the training rows.

It is a mixture of *options*: the stack's own density, y's marginal, a forest that
ignores what is new, and normal errors about that forest and about the stack's location.
"""

from dataclasses import dataclass

import numpy as np

from .._learners import Mixtures
from .._persistence import saved
from ._ways import Ways

# Saved models depend on both of these.
#: That of a kernel estimate, in deviations of its values.
BANDWIDTH = 0.15
_USUAL_SHARPNESS = 10.0  # A typical ratio of y's spread to the noise.


@saved("FarOptions")
@dataclass(frozen=True)
class Options:
    """The options other than the stack, as Gaussians.

    `blurs` are the normal errors' deviations at the remoteness `unit`, beside the
    noise. They grow with its root at first, as a random walk's do, and level off a
    little above the last of them, which is y's own, as a stationary process's do.
    """

    blurs: np.ndarray
    unit: float

    @property
    def vaguer(self) -> np.ndarray:
        """For each option, that which is one step less sure of itself."""
        steps = np.minimum(np.arange(len(self.blurs)) + 1, len(self.blurs) - 1)
        steps[0] = 0  # It is made for rows past the folds.
        about_blind, about_centre = 3 + steps, 3 + len(steps) + steps
        return np.r_[about_centre[0], 1, 2, about_blind, about_centre]

    def __call__(
        self,
        marginal: np.ndarray,
        noise: float,
        centre: np.ndarray,
        blind: np.ndarray,
        far: np.ndarray,
    ) -> tuple[Mixtures, np.ndarray]:
        """Return the Gaussians at the remoteness `far`, and each one's option."""
        n, n_trees = blind.shape
        room = max(1.5 * self.blurs[-1] ** 2 - noise**2, 0.2 * noise**2)
        rates = np.log1p(-np.minimum(self.blurs**2 / room, 0.8)) / self.unit
        growth = -room * np.expm1(rates * far[:, None])
        normal = np.log(noise**2 + growth) / 2
        spread = 0.1 * blind.var(1, keepdims=True) + (BANDWIDTH * self.blurs[-1]) ** 2
        k, m = marginal.shape[1], len(self.blurs)
        table = np.zeros((3, n, k + n_trees + 2 * m))
        table[..., :k], trees = marginal[:, None], table[..., k : -2 * m]
        trees[0], trees[1], trees[2] = -np.log(n_trees), blind, np.log(spread) / 2
        table[1, :, -2 * m : -m] = blind.mean(1, keepdims=True)
        table[1, :, -m:] = centre[:, None]
        table[2, :, -2 * m : -m] = table[2, :, -m:] = normal
        option = np.array([*[1] * k, *[2] * n_trees, *range(3, 3 + 2 * m)])
        return Mixtures(*table), option


@saved("Far")
@dataclass(frozen=True)
class Far:
    ways: Ways
    options: Options
    marginal: np.ndarray  # Log weights, means and log scales, (3, components).
    noise: float

    def __call__(
        self,
        X: np.ndarray,
        raw: np.ndarray,
        U: np.ndarray,
        centre: np.ndarray,
        trust: np.ndarray,
    ) -> tuple[np.ndarray, Mixtures] | None:
        """Return the stack's weight and the other options, unless no row is far.

        `U` is the nearest point of the box, `centre` the stack's location there, and
        `trust` a factor on its weight. No trend has been added yet.
        """
        stake = (self.options.blurs[-1] / self.noise / _USUAL_SHARPNESS) ** 2
        if (verdict := self.ways(X, raw, U, stake)) is None:
            return None
        weights, blind, far = verdict
        trust = np.where(far > 0, trust, 1)
        centre = trust * centre + (1 - trust) * blind.mean(1)
        weights[:, 2] += (1 - trust) * weights[:, 0]
        mixtures, option = self.options(self.marginal, self.noise, centre, blind, far)
        logs = mixtures.log_weights + np.log(weights[:, option] + 1e-200)
        return trust * weights[:, 0].clip(0, 1), mixtures._replace(log_weights=logs)
