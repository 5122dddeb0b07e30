"""Compiled loops that grow and descend extremely randomised trees.

A tree is two arrays in depth-first order, so that a node's left child is the next
node: `column`, negative at a leaf, and `value`, a threshold or a leaf's mean.
"""

import numpy as np

from .._runtime import jit

# A link holds a column in its high bits, and the step to the right child in its low.
_STEP_BITS, _STEP_MASK = 16, 0xFFFF
# Knuth's 64-bit linear congruential generator, of which the high bits are used.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_ROWS_ABREAST = 16  # Rows that descend a tree together.


@jit
def _below(state: np.ndarray, bound: int) -> int:
    """Return a random whole number from 0 to `bound` - 1, and advance `state`."""
    state[0] = state[0] * _MULTIPLIER + _INCREMENT
    high_bits = np.int64(state[0] >> np.uint64(32))
    return (high_bits * bound) >> 32  # type: ignore[return-value]


@jit
def grow_tree(
    codes: np.ndarray,
    rows: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    min_leaf: int,
    n_tries: int,
    state: np.ndarray,
    order: np.ndarray,
    scratch: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
) -> int:
    """Fill `column` and `value` with a tree, and return its number of nodes.

    `codes` is (columns, all rows) of whole numbers. `rows`, with their `y` and
    `weights`, are reordered in place, as is `order`, which lists the columns. A node
    takes the best of random splits on `n_tries` columns that vary in it. `scratch` is
    (2, rows + 1), for a column's values and for the ends of the nodes that wait.
    """
    x, ends = scratch[0], scratch[1]
    n_nodes, start, n_waiting = 0, 0, 1
    ends[0] = len(rows)
    while n_waiting:
        stop = ends[n_waiting - 1]
        at, target, weight = rows[start:stop], y[start:stop], weights[start:stop]
        size, total, mass, varies = len(at), 0.0, 0.0, False
        for i in range(size):
            total += weight[i] * target[i]
            mass += weight[i]
            varies |= target[i] != target[0]
        mean, best, chosen, threshold = total / mass, -1.0, -1, 0
        tries = (n_tries if size > 2 else 1) * (varies and size >= 2 * min_leaf)
        for k in range(len(order)):
            if not tries:
                break
            other = k + _below(state, len(order) - k)
            order[k], order[other] = order[other], order[k]
            source, low, high = codes[order[k]], 65535, 0
            for i in range(size):
                code = int(source[at[i]])
                x[i], low, high = code, min(low, code), max(high, code)
            if low == high:
                continue
            tries -= 1
            cut = low + _below(state, high - low)
            n_left, left_mass, left_sum = 0, 0.0, 0.0
            for i in range(size):
                is_left = x[i] <= cut
                n_left += is_left
                left_mass += is_left * weight[i]
                left_sum += is_left * weight[i] * target[i]
            gain = (left_sum - left_mass * mean) ** 2 / (left_mass * (mass - left_mass))
            if gain > best and min_leaf <= n_left <= size - min_leaf:
                best, chosen, threshold = gain, order[k], cut
        column[n_nodes] = chosen
        if chosen < 0:
            value[n_nodes], start = mean + 0.5, stop
            n_waiting -= 1
        else:
            source, n_left = codes[chosen], 0
            for i in range(size):
                is_left = source[at[i]] <= threshold
                at[i], at[n_left] = at[n_left], at[i]
                target[i], target[n_left] = target[n_left], target[i]
                weight[i], weight[n_left] = weight[n_left], weight[i]
                n_left += is_left
            value[n_nodes], ends[n_waiting] = threshold, start + n_left
            n_waiting += 1
        n_nodes += 1
    return n_nodes


@jit
def add_steps(links: np.ndarray) -> None:
    """Turn each node's column into its link: 0 at a leaf, else column and step."""
    for node in range(len(links) - 1, -1, -1):
        if links[node] < 0:
            links[node] = 0
            continue
        last = node + 1
        while links[last]:
            last += links[last] & _STEP_MASK
        links[node] = links[node] << _STEP_BITS | last + 1 - node


@jit
def fill_predictions(
    start: int,
    stop: int,
    X: np.ndarray,
    roots: np.ndarray,
    links: np.ndarray,
    values: np.ndarray,
    answers: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (trees, rows) with leaves' `answers`, from tree `start` to `stop`.

    A few rows step down together, without branches, so that the processor overlaps
    their loads. A row that has reached its leaf stays there.
    """
    reached = np.empty(_ROWS_ABREAST, np.uint32)
    for tree in range(start, stop):
        for first in range(0, len(X), _ROWS_ABREAST):
            rows, any_moved = X[first : first + _ROWS_ABREAST], 1
            for i in range(len(rows)):
                reached[i] = roots[tree]
            while any_moved:
                any_moved = 0
                for i in range(len(rows)):
                    node = reached[i]
                    link = links[node]
                    is_right = rows[i, np.uint32(link >> _STEP_BITS)] > values[node]
                    step = link & (is_right * _STEP_MASK)
                    reached[i] = node + (step | (link != 0) & ~is_right)
                    any_moved |= link
            for i in range(len(rows)):
                out[tree, first + i] = answers[reached[i]]
