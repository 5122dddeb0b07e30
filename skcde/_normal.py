"""The mass and the moments of a standard normal in an interval, even far out."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)
_NARROW = 1e-4  # Over a narrower interval, the density is taken as constant.
_FAR = 1e3  # Farther out, the variance in a tail has no digits left.
_ROUNDING = 1e-6  # The least width that single precision can tell from a point.


class TruncatedNormal(NamedTuple):
    """Of a standard normal in an interval; `log_mass` is a log density at a point."""

    log_mass: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


def lower_tail(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return signs, and the intervals mirrored so that they lean to the left."""
    signs = np.where(low > -high, -1.0, 1.0)
    a, b = np.where(signs > 0, low, -high), np.where(signs > 0, high, -low)
    b = b.clip(-_FAR, _FAR)
    return signs, np.minimum(np.maximum(a, -2 * _FAR), b - _NARROW), b


def truncated_normal(low: np.ndarray, high: np.ndarray) -> TruncatedNormal:
    signs, a, b = lower_tail(low, high)
    top = log_ndtr(b)
    log_mass = top + np.log(-np.expm1(log_ndtr(a) - top))
    at_a, at_b = (np.exp(-(end**2) / 2 - LOG_ROOT_TWO_PI - log_mass) for end in (a, b))
    mean = (at_a - at_b).clip(a, b)
    variance = (1 + a * at_a - b * at_b - mean**2).clip(0, 1)
    width = np.where(low == high, 1.0, np.minimum(high - low, _NARROW))
    return TruncatedNormal(log_mass + np.log(width / _NARROW), signs * mean, variance)


def log_mass_and_slopes(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return log P(low < z < high), and its slopes in the mean and in the log scale."""
    low = low.astype(float)
    log_mass, mean, variance = truncated_normal(low, np.maximum(high, low + _ROUNDING))
    return np.array([log_mass, mean, variance + mean**2 - 1])
