"""The optimiser that several chapters train with."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from attnlib._core.checks import Array

__all__ = ["adam"]


def adam(
    betas: tuple[float, float] = (0.9, 0.999), epsilon: float = 1e-8
) -> Callable[[Array, Array, float], Array]:
    """Adam for one array of weights. Call the result at each step, to get the new weights.

    Example:
        >>> update = adam()
        >>> update(np.zeros(2), np.array([300.0, -0.01]), 0.1).round(3)  # w, gradient, rate
        array([-0.1,  0.1])
    """
    (b1, b2), steps = betas, itertools.count(1)
    mean: Any = 0  # the recent average of the gradient
    square: Any = 0  # and that of its square

    def update(w: Array, gradient: Array, rate: float) -> Array:
        nonlocal mean, square
        mean = b1 * mean + (1 - b1) * gradient
        square = b2 * square + (1 - b2) * gradient * gradient
        step = next(steps)  # Both began at 0, which 1 - b**step makes up for.
        size = np.sqrt(square / (1 - b2**step)) + epsilon
        return w - rate / (1 - b1**step) * mean / size

    return update
