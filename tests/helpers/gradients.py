"""Check a backward pass of skcde._nn by finite differences."""

import numpy as np


def gradient_error(loss, parameters, step=1e-6):
    """Return the worst relative error of a backward pass against finite differences.

    ``loss`` must be deterministic, work in float64 and add to the gradients. Each
    parameter is checked along one random direction.
    """
    rng = np.random.default_rng(0)
    for parameter in parameters:
        parameter.grad[...] = 0
    loss()
    errors = []
    for parameter, grad in [(p, p.grad.copy()) for p in parameters]:
        direction = rng.standard_normal(grad.shape)
        parameter.value += step * direction
        above = loss()
        parameter.value -= 2 * step * direction
        slope = (above - loss()) / (2 * step)
        parameter.value += step * direction
        errors.append(abs(slope - np.sum(grad * direction)) / max(abs(slope), 1e-3))
    return float(np.max(errors))
