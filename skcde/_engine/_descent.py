"""Limited-memory BFGS (Liu and Nocedal 1989) with a few variables kept non-negative.

With thousands of variables, SciPy's spends several times longer on its own bookkeeping
than the tilt's likelihood takes, and holds the GIL meanwhile.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

_MEMORY, _MAX_HALVINGS, _SUFFICIENT_DECREASE = 8, 20, 1e-4


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    x: np.ndarray,
    n_bounded: int,
    max_steps: int,
    tolerance: float,
) -> np.ndarray:
    """Return the minimum, with x[:n_bounded] >= 0, if the Hessian is roughly 1.

    The search ends when a step gains less than `tolerance`.
    """
    value, gradient = objective(x)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
    for _ in range(max_steps):
        stuck = np.flatnonzero((x[:n_bounded] <= 0) & (gradient[:n_bounded] > 0))
        direction, amounts = -gradient, []
        direction[stuck] = 0
        for step, change, curvature in reversed(history):
            amounts.append(step @ direction / curvature)
            direction -= amounts[-1] * change
        if history:
            _, change, curvature = history[-1]
            direction *= curvature / (change @ change)
        for step, change, curvature in history:
            direction += (amounts.pop() - change @ direction / curvature) * step
        direction[stuck] = 0
        for _ in range(_MAX_HALVINGS):
            new = x + direction
            new[:n_bounded] = np.maximum(new[:n_bounded], 0)
            new_value, new_gradient = objective(new)
            if new_value <= value + _SUFFICIENT_DECREASE * min(gradient @ (new - x), 0):
                break
            direction /= 2
        else:
            break
        step, change, gain = new - x, new_gradient - gradient, value - new_value
        x, value, gradient = new, new_value, new_gradient
        if gain < tolerance:
            break
        change[stuck] = 0
        if step @ change > 0:
            history.append((step, change, step @ change))
    return x
