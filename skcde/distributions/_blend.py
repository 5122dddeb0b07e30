"""A stack's density: tilts and a mixture of Gaussians, with quick moments."""

from functools import cache

import numpy as np
from scipy.special import softmax

from ._densities import Densities, Rule
from ._gaussian_mixtures import GaussianMixtures
from ._located import Located
from ._mixture import Mixture
from ._tilted import Tilted

_N_HEAVY = 6  # The components that get a fine rule, by weight times scale.


@cache
def _normal_rules(count: int, step: float, reach: float) -> Rule:
    """Return trapezoid rules (count, nodes) for a standard normal.

    They take a fold or a kink better than Gauss's rule does. Each is shifted by its own
    part of a step, so that their errors there cancel.
    """
    shifts = (np.arange(count) * (np.sqrt(5) - 1) / 2 + 0.5) % 1 - 0.5
    nodes = np.arange(-reach, reach + step / 2, step) + step * shifts[:, None]
    weights = softmax(-np.square(nodes) / 2, axis=1)
    nodes -= np.vecdot(weights, nodes)[:, None]
    return nodes / np.sqrt(np.vecdot(weights, np.square(nodes)))[:, None], weights


def _gaussian_rules(law: GaussianMixtures) -> list[Rule]:
    light = [*np.broadcast_arrays(law.weights, law.means[..., 0], law.scales[..., 0])]
    heavy = np.argsort(-light[0] * light[2], axis=1, kind="stable")[:, :_N_HEAVY]
    light[0], rules = light[0].copy(), []
    fine = [np.take_along_axis(part, heavy, 1) for part in light]
    np.put_along_axis(light[0], heavy, 0, 1)
    for (shares, means, scales), grid in (fine, (0.2, 5)), (light, (1, 4)):
        nodes, weights = _normal_rules(shares.shape[1], *grid)
        points = means[..., None] + scales[..., None] * nodes
        weights = shares[..., None] * weights
        rules.append((points.reshape(len(law), -1), weights.reshape(len(law), -1)))
    return rules


def _unfolded_rules(law: Densities) -> list[Rule]:
    """Return points and weights, each (rows, m), which may lie beyond the support."""
    if isinstance(law, Located):
        ((z, weights),), support = _unfolded_rules(law.standard), law.support
        y = law.location + law.scale * z
        if np.isfinite(length := support.length[0]):  # It drops what lies farther out.
            weights = weights * (np.abs(y - support.low - length / 2) < 1.5 * length)
            weights /= weights.sum(1, keepdims=True)
        return [(y, weights)]
    if isinstance(law, Tilted):
        nodes, weights = law.family.rule(law.weights)
        return [(np.broadcast_to(nodes, weights.shape), weights)]
    assert isinstance(law, GaussianMixtures)
    return _gaussian_rules(law)


class Blend(Mixture):
    """Under a bound or a warp, its moments are good to 0.01 deviations."""

    def quick_rule(self) -> Rule:
        rules = [
            (points, share[:, None] * weights)
            for part, share in zip(self.parts, self.weights.T, strict=True)
            for points, weights in _unfolded_rules(part)
        ]
        points, weights = map(np.hstack, zip(*rules, strict=True))
        return self.support.fold(points[..., None]), weights

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return (Densities if self.support.is_bounded else Mixture).moments(self)
