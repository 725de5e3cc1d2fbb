"""One head learns, by plain gradient descent, to find the right key and fetch its value.

Every step brings new tokens of 16 standard normal entries, each with a random value. A query is
made from a noisy copy of one token, and the head should output that token's value. Only W_Q and
W_K learn. They start at the size that gives queries and keys entries of variance 1.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from attnlib._core import checks as check
from attnlib._core.checks import Array
from attnlib._core.stable_softmax import softmax_in_place

__all__ = ["learn", "race"]

_D_MODEL = 16
_GOAL = 0.5  # From here on, the right key outweighs all the others together.


class _Task(NamedTuple):
    tokens: Array  # [runs, keys, 16]
    values: Array  # [runs, keys, 16]
    copies: Array  # [runs, queries, 16]
    is_right: Array  # [runs, queries, keys]: 1 at the token that was copied, and 0 elsewhere


def learn(
    d_k: int, scale: float, rate: float, *, steps: int, runs: int, rng: np.random.Generator
) -> Array:
    """The right key's mean weight among 64 keys, from the start on: ``[steps + 1, runs]``.

    The arguments are as in `race`. A run that has diverged has the weight NaN.

    Example:
        >>> weights = learn(64, 1 / 8, 10, steps=20, runs=1, rng=np.random.default_rng(0))
        >>> print(weights[0] < 0.05, weights[-1] > 0.5)
        [ True] [ True]
    """
    scale, rate = check.number("scale", scale), check.positive("rate", rate)
    w, history = _fresh_matrices(d_k, runs, rng), []
    for _ in range(check.integer("steps", steps, least=0) + 1):
        found, gradient = attend_and_correct(w, scale, _draw_task(runs, 64, 64, rng))
        history.append(found)
        with np.errstate(all="ignore"):
            w = w - rate * gradient
    return np.array(history)


def race(
    d_k: int,
    scale: float,
    rates: Sequence[float],
    *,
    steps: int,
    runs: int,
    rng: np.random.Generator,
    n_keys: int = 64,
    n_queries: int = 64,
    loss: Literal["values", "log"] = "values",
) -> Iterator[tuple[float, int]]:
    """Train at every rate side by side, and yield each rate with its steps as it arrives.

    A run has learned once the right key's mean weight has reached ½. A rate arrives when more
    than half of its runs have, so its steps are their median. If that takes more than ``steps``,
    it is never yielded.

    Args:
        d_k: The width of queries and keys.
        scale: Multiplies the dot products.
        rates: The learning rates. All start from the same matrices, and meet the same tokens.
        steps: The most that any run takes.
        runs: How many runs each rate has, each with its own start and its own tokens.
        rng: The source of both.
        n_keys: The tokens in a step.
        n_queries: The queries in a step.
        loss: ``"values"`` is the mean of ½|output − the right value|². ``"log"`` is the mean
            of −ln p, where p is the right key's weight.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> arrivals = race(64, 1 / 8, [0.01, 3, 10], steps=50, runs=3, rng=rng)
        >>> [rate for rate, steps in arrivals]
        [10, 3]
    """
    if loss not in ("values", "log"):
        raise ValueError(f"loss must be 'values' or 'log', got {loss!r}")
    check.integer("n_keys", n_keys, least=1)
    check.integer("n_queries", n_queries, least=1)
    scale = check.number("scale", scale)
    rate = np.array([check.positive("rates", r) for r in rates], np.float32)
    w = _fresh_matrices(d_k, runs, rng)[:, None].repeat(len(rates), axis=1)
    racing, learned = np.arange(len(rates)), np.zeros((len(rates), runs), bool)
    for step in range(check.integer("steps", steps, least=0) + 1):
        task = _draw_task(runs, n_keys, n_queries, rng)
        found, gradient = attend_and_correct(w, scale, task, loss)
        learned[racing] |= found >= _GOAL
        arrived = learned[racing].mean(axis=1) > 0.5
        yield from ((rates[index], step) for index in racing[arrived])
        with np.errstate(all="ignore"):
            w = (w - rate[racing, None, None, None] * gradient)[:, ~arrived]
        racing = racing[~arrived]
        if not racing.size:
            return


@np.errstate(all="ignore")  # Too high a rate diverges, which is a result.
def attend_and_correct(
    w: Array, scale: float, task: _Task, loss: str = "values"
) -> tuple[Array, Array]:
    """The right key's mean weight, and the gradient of the loss for w = [W_Q, W_K]."""
    (w_q, w_k), (tokens, values, copies, is_right) = w, task
    m = scale * w_q @ w_k.mT  # [16, 16], however wide the head is
    p = softmax_in_place(copies @ m @ tokens.mT)  # [queries, keys]
    if loss == "values":
        error = p @ values - is_right @ values  # [queries, 16]
        to_p = error @ values.mT
        to_scores = p * (to_p - np.vecdot(p, to_p)[..., None])  # the Jacobian
    else:
        to_scores = p - is_right  # the logarithm has cancelled the slope
    to_m = scale * copies.mT @ to_scores @ tokens / p.shape[-2]
    found = np.vecdot(p, is_right).mean(axis=-1)
    return found, np.stack([to_m @ w_k, to_m.mT @ w_q])


def _fresh_matrices(d_k: int, runs: int, rng: np.random.Generator) -> Array:
    """W_Q and W_K for each run, as ``[2, runs, 16, at most 32]``."""
    check.generator(rng)
    shape = check.integer("runs", runs, least=1), check.integer("d_k", d_k, least=1), 2 * _D_MODEL
    both = rng.standard_normal(shape, np.float32) * _D_MODEL**-0.5
    # Rotating queries and keys together changes neither a score nor a step of gradient descent.
    # The two matrices have 32 rows, so some rotation leaves only 32 columns that are not zero.
    narrowed = np.asarray(np.linalg.qr(both, mode="r")).mT
    return np.stack(np.split(narrowed, 2, axis=1))


def _draw_task(runs: int, n_keys: int, n_queries: int, rng: np.random.Generator) -> _Task:
    tokens, values = rng.standard_normal((2, runs, n_keys, _D_MODEL), np.float32)
    right = rng.integers(n_keys, size=(runs, n_queries, 1))
    is_right = (np.arange(n_keys) == right).astype(np.float32)
    noise = rng.standard_normal((runs, n_queries, _D_MODEL), np.float32)
    return _Task(tokens, values / 4, 0.95 * (is_right @ tokens) + 0.31 * noise, is_right)
