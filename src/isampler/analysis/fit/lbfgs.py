"""Limited-memory BFGS for a convex function of which only the gradient is available.

SciPy's minimizers also need function values. Those would cost a second exact pass, and near the minimum
their differences fall below the rounding error long before the gradient does.
"""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from isampler.arrays import Array

HISTORY_LENGTH, MAX_LINE_SEARCH_STEPS = 40, 12
MAX_COORDINATE_STEP = 2.0  # or a quarter of the coordinate, if that is more
Operator = Callable[[Array], Array]


def iter_lbfgs_points(compute_gradient: Operator, point: Array, precondition: Operator) -> Iterator[Array]:
    """Yield iterates for as long as a descent direction exists.

    `precondition` approximates the inverse Hessian. Each iterate is `compute_gradient`'s last argument.
    """
    gradient, history = compute_gradient(point), deque[tuple[Array, Array]](maxlen=HISTORY_LENGTH)
    while True:
        yield point
        direction = -_apply_inverse_hessian(gradient, history, precondition)
        if (accepted := _search_line(compute_gradient, point, gradient, direction)) is None:
            gradient = compute_gradient(point)
            if not history:
                return
            history.clear()
            continue
        step, gradient_change = accepted[0] - point, accepted[1] - gradient
        if step @ gradient_change > -1e-6 * (step @ gradient):
            history.append((step, gradient_change))
        point, gradient = accepted


def _apply_inverse_hessian(
    gradient: Array, history: deque[tuple[Array, Array]], precondition: Operator
) -> Array:
    """Run the two-loop recursion on `history`, the pairs of a step and the gradient's change."""
    product, alphas = gradient.copy(), []
    for step, change in reversed(history):
        alphas.append((step @ product) / (step @ change))
        product -= alphas[-1] * change
    product = precondition(product)
    if history:
        step, change = history[-1]
        product *= (step @ change) / (change @ precondition(change))
    for (step, change), alpha in zip(history, reversed(alphas), strict=True):
        product += (alpha - (change @ product) / (step @ change)) * step
    return product


def _search_line(
    compute_gradient: Operator, start: Array, gradient: Array, direction: Array
) -> tuple[Array, Array] | None:
    """Return a point that meets the curvature condition or has the maximum step length, and its gradient."""
    if not (initial_slope := gradient @ direction) < 0:
        return None
    max_length = (np.maximum(MAX_COORDINATE_STEP, start / 4) / np.abs(direction).clip(1e-300)).min()
    length, low, high = min(1.0, max_length), 0.0, np.inf
    for _ in range(MAX_LINE_SEARCH_STEPS):
        point = start + length * direction
        slope = (gradient := compute_gradient(point)) @ direction
        if slope > -0.3 * initial_slope:
            high = length
        elif slope < 0.9 * initial_slope and length < max_length:
            low = length
        else:
            return point, gradient
        if high == length and not low:  # a secant step
            length *= max(initial_slope / (initial_slope - slope), 0.1)
        else:
            length = min(4 * length, max_length) if np.isinf(high) else (low + high) / 2
    return None
