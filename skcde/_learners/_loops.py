"""The learners' compiled loops, in single precision.

Unlike BLAS, they give a row the same bits in any batch.
"""

import math

import numpy as np

from .._runtime import jit

f32 = np.float32
_TAYLOR = tuple(f32(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1))
_CHUNK = 256  # Training rows that stay in the nearest cache.


@jit
def _decay(s: np.float32) -> np.float32:
    """Return exp(-s) for s from 0 to 30, and that of 30 beyond."""
    t = f32(-1 / math.log(2)) * (s if s < f32(30) else f32(30))
    whole = np.floor(t + f32(0.5))
    value, rest = _TAYLOR[0], t - whole
    for k in range(1, 7):
        value = value * rest + _TAYLOR[k]
    return value * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@jit
def fill_silu(hidden: np.ndarray, factors: np.ndarray, slopes: np.ndarray) -> None:
    """Apply SiLU to a flat array. If it has `slopes` to fill, apply `factors` too."""
    if not len(slopes):
        for i in range(len(hidden)):
            x, tail = hidden[i], _decay(abs(hidden[i]))
            hidden[i] = x * (f32(1) if x > 0 else tail) / (f32(1) + tail)
    for i in range(len(slopes)):
        x, tail = hidden[i], _decay(abs(hidden[i]))
        sigmoid = (f32(1) if x > 0 else tail) / (f32(1) + tail)
        hidden[i] = x * sigmoid * factors[i]
        slopes[i] = (sigmoid + x * sigmoid * (f32(1) - sigmoid)) * factors[i]


@jit
def add_radial_sums(
    start: int,
    stop: int,
    new: np.ndarray,
    known: np.ndarray,
    squares: np.ndarray,
    variances: np.ndarray,
    dual: np.ndarray,
    own: np.ndarray,
    nearest: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the radial parts of a `LearnedKernel` times `dual` (outputs, n) to `out`.

    `new` is (rows, d) and `known` (d, n), where d is a multiple of 4. `squares` (2, d)
    weigh the squared differences in the smooth and in the rough part. `nearest` is
    raised to the bits of each row's largest term. The row that is its `own` is skipped.
    """
    r, q = np.empty(_CHUNK, np.float32), np.empty(_CHUNK, np.float32)
    for first in range(0, known.shape[1], _CHUNK):
        n = min(_CHUNK, known.shape[1] - first)
        for row in range(start, stop):
            for i in range(n):
                r[i] = q[i] = f32(1e-6)
            for j in range(0, len(known), 4):
                a, b = known[j, first:], known[j + 1, first:]
                c, d = known[j + 2, first:], known[j + 3, first:]
                x0, x1 = new[row, j], new[row, j + 1]
                x2, x3 = new[row, j + 2], new[row, j + 3]
                u, v = squares[0, j:], squares[1, j:]
                u0, u1, u2, u3 = u[0], u[1], u[2], u[3]
                v0, v1, v2, v3 = v[0], v[1], v[2], v[3]
                for i in range(n):
                    e0, e1, e2, e3 = a[i] - x0, b[i] - x1, c[i] - x2, d[i] - x3
                    e0, e1, e2, e3 = e0 * e0, e1 * e1, e2 * e2, e3 * e3
                    r[i] += u0 * e0 + u1 * e1 + u2 * e2 + u3 * e3
                    q[i] += v0 * e0 + v1 * e1 + v2 * e2 + v3 * e3
            smooth, rough = variances[0], variances[1]
            for i in range(n):
                root = np.sqrt(r[i])
                matern = (f32(1) + root + r[i] * f32(1 / 3)) * _decay(root)
                r[i] = smooth * matern + rough * _decay(np.sqrt(q[i]))
            if 0 <= own[row] - first < n:
                r[own[row] - first] = 0
            top = nearest[row]
            for i in range(n):  # Positive floats sort as their bits, which vectorise.
                bits = f32(r[i]).view(np.int32)
                top = bits if bits > top else top
            nearest[row] = top
            for k in range(len(dual)):
                total, weights = f32(0), dual[k, first:]
                for i in range(n):
                    total += r[i] * weights[i]
                out[row, k] += total
