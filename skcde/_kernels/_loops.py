"""Compiled loops for a radial kernel k(y, c) = phi(s), s = sum_i p_i (y_i - c_i)^2 / 2.

With v = p (y - c), V = |v|^2 and P = sum(p), and e a direction at the centre c::

    D_e k         = -phi' v.e
    Lap k         = phi'' V + phi' P
    d_yi D_e k    = -phi'' v_i v.e - phi' p_i e_i
    d_yi Lap k    = v_i (phi''' V + phi'' (P + 2 p_i))
    d_ci Lap k    = -d_yi Lap k

Centres come transposed, (d, m), so that every inner loop runs over them and
vectorises. The public loops fill rows `start` to `stop` of their outputs.

numba's cache does not notice a change in another file, and `_quadrature` compiles
`negative_exp` into its own loops: after changing that, delete ``__pycache__``.
"""

import math

import numpy as np

from .._runtime import jit

GAUSSIAN, RATIONAL_QUADRATIC = 0, 1
_TAYLOR = tuple(math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1))


@jit
def negative_exp(s: float) -> float:
    """Return exp(-s) by a polynomial, since ``np.exp`` does not vectorise in numba.

    Values under 1e-130 become 0, so that their products are never subnormal (slow).
    """
    t = -1 / math.log(2) * (s if s < 300.0 else 300.0)
    whole = np.floor(t + 0.5)
    rest = t - whole
    square, even, odd = rest * rest, _TAYLOR[0], _TAYLOR[1]
    for i in range(2, 12, 2):  # Two short chains of products outrun one long one.
        even, odd = even * square + _TAYLOR[i], odd * square + _TAYLOR[i + 1]
    value = (even * rest + odd) * rest + _TAYLOR[12]
    value *= np.int64((np.int64(np.int32(whole)) + 1023) << 52).view(np.float64)
    return value if s < 300.0 else 0.0


@jit
def _profile(kind: int, s: np.ndarray, phi: np.ndarray) -> None:
    """Fill ``phi[r]`` with the r-th derivative of the profile at `s`, for r to 3."""
    p0, p1, p2, p3 = phi[0], phi[1], phi[2], phi[3]
    if kind == GAUSSIAN:
        for b in range(len(s)):
            k = negative_exp(s[b])
            p0[b], p1[b], p2[b], p3[b] = k, -k, k, -k
    else:
        for b in range(len(s)):
            t = 1.0 / (1.0 + 0.5 * s[b])
            k = t * t
            p0[b], p1[b], p2[b], p3[b] = k, -k * t, 1.5 * k * k, -3.0 * k * k * t


@jit
def _geometry(
    y: np.ndarray, centres: np.ndarray, p: np.ndarray, v: np.ndarray, sums: np.ndarray
) -> None:
    """Fill `v`, and `sums` with s and V, for one point against all the centres."""
    s, norm = sums[0], sums[1]
    for b in range(len(s)):
        s[b], norm[b] = 0.0, 0.0
    for i in range(len(y)):
        yi, pi, ci, vi = y[i], p[i], centres[i], v[i]
        for b in range(len(s)):
            u = yi - ci[b]
            w = pi * u
            vi[b] = w
            s[b] += 0.5 * u * w
            norm[b] += w * w


@jit
def _project(v: np.ndarray, directions: np.ndarray, along: np.ndarray) -> None:
    """Fill `along` with v.e, for one direction e per centre."""
    for b in range(len(along)):
        along[b] = 0.0
    for i in range(len(v)):
        vi, ei = v[i], directions[i]
        for b in range(len(along)):
            along[b] += vi[b] * ei[b]


@jit
def _weigh(phi: np.ndarray, weights: np.ndarray, row: int) -> None:
    """Multiply the profile by a row of `weights`, unless there are none."""
    if len(weights):
        w = weights[row]
        for r in range(1, 4):
            pr = phi[r]
            for b in range(len(w)):
                pr[b] *= w[b]


@jit
def fill_profile(start: int, stop: int, kind: int, order: int, s: np.ndarray) -> None:
    """Replace each s by the profile's derivative of the given order."""
    phi = np.empty((4, s.shape[1]))
    for a in range(start, stop):
        row, value = s[a], phi[order]
        _profile(kind, row, phi)
        for b in range(len(row)):
            row[b] = value[b]


@jit
def fill_values(
    start: int,
    stop: int,
    kind: int,
    p: np.ndarray,
    Y: np.ndarray,
    centres: np.ndarray,
    order: int,
    out: np.ndarray,
) -> None:
    """Fill `out` (n, m) with the profile's derivative of this order, or s for -1."""
    for a in range(start, stop):
        s = out[a]
        for b in range(len(s)):
            s[b] = 0.0
        for i in range(len(p)):
            yi, half, ci = Y[a, i], 0.5 * p[i], centres[i]
            for b in range(len(s)):
                s[b] += half * (yi - ci[b]) ** 2
        if order >= 0 and ((a - start) % 16 == 15 or a == stop - 1):
            fill_profile(a - (a - start) % 16, a + 1, kind, order, out)


@jit
def fill_terms(
    start: int,
    stop: int,
    kind: int,
    p: np.ndarray,
    Y: np.ndarray,
    centres: np.ndarray,
    directions: np.ndarray,
    curvature: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (n, m) with the terms D_e k + curvature Lap k."""
    d, m = centres.shape
    s, norm, along, total = np.empty(m), np.empty(m), np.empty(m), p.sum()
    for a in range(start, stop):
        for i in range(d):
            yi, pi, ci, ei = Y[a, i], p[i], centres[i], directions[i]
            if i == 0:
                for b in range(m):
                    u = yi - ci[b]
                    v = pi * u
                    s[b], norm[b], along[b] = u * v, v * v, v * ei[b]
            else:
                for b in range(m):
                    u = yi - ci[b]
                    v = pi * u
                    s[b] += u * v
                    norm[b] += v * v
                    along[b] += v * ei[b]
        row = out[a]
        if kind == GAUSSIAN:  # The profile is written out, which saves a pass.
            for b in range(m):
                k = negative_exp(0.5 * s[b])
                row[b] = k * (curvature[b] * (norm[b] - total) + along[b])
        else:
            for b in range(m):
                t = 1.0 / (1.0 + 0.25 * s[b])
                bend = curvature[b] * (1.5 * t * norm[b] - total)
                row[b] = t * t * t * (bend + along[b])


@jit
def fill_gradient(
    start: int,
    stop: int,
    kind: int,
    p: np.ndarray,
    Y: np.ndarray,
    centres: np.ndarray,
    directions: np.ndarray,
    curvature: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (n, d) with the gradient of the weighted sum of the terms."""
    d, m = centres.shape
    v, sums, phi = np.empty((d, m)), np.empty((2, m)), np.empty((4, m))
    along, total = np.empty(m), p.sum()
    p1, p2, p3, norm = phi[1], phi[2], phi[3], sums[1]
    for a in range(start, stop):
        _geometry(Y[a], centres, p, v, sums)
        _profile(kind, sums[0], phi)
        _weigh(phi, weights, a)
        _project(v, directions, along)
        for b in range(m):
            along[b] = (
                curvature[b] * (p3[b] * norm[b] + p2[b] * total) - p2[b] * along[b]
            )
        for i in range(d):
            vi, ei, pi, result = v[i], directions[i], p[i], 0.0
            for b in range(m):
                bend = 2.0 * curvature[b] * pi
                result += vi[b] * (along[b] + bend * p2[b]) - p1[b] * pi * ei[b]
            out[a, i] = result


@jit
def fill_gram(
    start: int,
    stop: int,
    kind: int,
    p: np.ndarray,
    Y: np.ndarray,
    centres: np.ndarray,
    directions: np.ndarray,
    used: np.ndarray,
    weights: np.ndarray,
    roots: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Fill `out` (d, n, k, m) with d_yi D_e k; return the rows' sum of d_ci Lap k.

    `used` (k, d) marks the components of the directions that are not all zero. A row of
    `out` is multiplied by its entry of `roots`, and its term of the sum by the square.
    """
    d, m = centres.shape
    v, sums, phi = np.empty((d, m)), np.empty((2, m)), np.empty((4, m))
    along, total = np.empty((len(directions), m)), p.sum()
    p1, p2, p3, norm = phi[1], phi[2], phi[3], sums[1]
    gradient = np.zeros((d, m))
    for a in range(start, stop):
        _geometry(Y[a], centres, p, v, sums)
        _profile(kind, sums[0], phi)
        _weigh(phi, weights, a)
        root = roots[a]
        for b in range(m):
            p1[b], p2[b], p3[b] = root * p1[b], root * p2[b], root * p3[b]
        for j in range(len(directions)):
            aj = along[j]
            for b in range(m):
                aj[b] = 0.0
            for i in range(d):
                if used[j, i]:
                    vi, ei = v[i], directions[j, i]
                    for b in range(m):
                        aj[b] -= p2[b] * vi[b] * ei[b]
        for i in range(d):
            vi, gi, bend = v[i], gradient[i], total + 2.0 * p[i]
            for j in range(len(directions)):
                row, aj = out[i, a, j], along[j]
                for b in range(m):
                    row[b] = vi[b] * aj[b]
            for b in range(m):
                gi[b] -= root * vi[b] * (p3[b] * norm[b] + p2[b] * bend)
            for j in range(len(directions)):
                if used[j, i]:
                    row, ei, pi = out[i, a, j], directions[j, i], p[i]
                    for b in range(m):
                        row[b] -= pi * p1[b] * ei[b]
    return gradient
