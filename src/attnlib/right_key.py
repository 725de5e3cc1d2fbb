"""One head learns to find the right key and fetch its value.

Every step brings new tokens of 16 standard normal entries, each with a random value. A query is
made from a noisy copy of one token, and the head should output that token's value. Only W_Q and
W_K learn. Several runs go side by side, along each array's first axis.
"""

import copy
import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from attnlib._core import checks as check
from attnlib._core.checks import Array
from attnlib._core.stable_softmax import softmax_in_place

__all__ = ["Task", "attend_and_correct", "draw_task", "fresh_matrices", "learn", "race"]

_D_MODEL = 16


class Task(NamedTuple):
    """One step's examples.

    Attributes:
        tokens: What the keys are made from, ``[runs, keys, 16]``.
        values: One for each token, ``[runs, keys, 16]``.
        copies: What the queries are made from, ``[runs, queries, 16]``.
        wanted: The ideal weights, ``[runs, queries, keys]``: 1 on the token that was copied.
    """

    tokens: Array
    values: Array
    copies: Array
    wanted: Array


def draw_task(
    runs: int, rng: np.random.Generator, *, n_keys: int = 64, n_queries: int = 64
) -> Task:
    """Draw one step's examples."""
    check.generator(rng)
    for name, count in {"runs": runs, "n_keys": n_keys, "n_queries": n_queries}.items():
        check.integer(name, count, least=1)
    tokens, values = rng.standard_normal((2, runs, n_keys, _D_MODEL))
    right = rng.integers(n_keys, size=(runs, n_queries, 1))
    noise = rng.standard_normal((runs, n_queries, _D_MODEL))
    copies = 0.95 * np.take_along_axis(tokens, right, axis=1) + 0.31 * noise
    return Task(tokens, values / 4, copies, (np.arange(n_keys) == right).astype(float))


def fresh_matrices(d_k: int, runs: int, rng: np.random.Generator) -> Array:
    """W_Q and W_K as ``[2, runs, 16, d_k]``, drawn so that q and k have entries of variance 1."""
    check.generator(rng)
    shape = 2, check.integer("runs", runs, least=1), _D_MODEL, check.integer("d_k", d_k, least=1)
    return rng.standard_normal(shape) * _D_MODEL**-0.5


def attend_and_correct(m: Array, task: Task) -> tuple[Array, Array]:
    """The weights, and the gradient of the loss for ``m = scale * W_Q @ W_K.mT``.

    The loss is the mean over the queries of ½ times the squared distance from the output to the
    values averaged by the wanted weights.
    """
    tokens, values, copies, wanted = task
    p = softmax_in_place(copies @ m @ tokens.mT)
    to_p = (p - wanted) @ values @ values.mT
    to_p -= np.vecdot(p, to_p)[..., None]
    to_scores = np.multiply(p, to_p, out=to_p)
    return p, copies.mT @ to_scores @ tokens / p.shape[-2]


def learn(
    d_k: int, scale: float, rate: float, *, runs: int, seed: int, n_queries: int = 64
) -> Iterator[Array]:
    """Train by gradient descent, and yield each run's mean weight on the right key at every step.

    This is the loop of the chapter on the Jacobian, on the same draws, in a form whose steps take
    no longer as the head widens. It never ends by itself. A run that has diverged gives NaN.

    Example:
        >>> weights = learn(64, 1 / 8, 10, runs=1, seed=0)
        >>> first, *_, last = (next(weights) for _ in range(20))
        >>> print(first < 0.05, last > 0.5)
        [ True] [ True]
    """
    scale, rate = check.number("scale", scale), check.positive("rate", rate)
    (w_q, w_k), rng = _start(d_k, runs, seed)
    while True:
        task, rng = _next_task(rng, runs, n_queries)
        with np.errstate(all="ignore"):  # Too high a rate diverges, which is a result.
            p, g = attend_and_correct(scale * w_q @ w_k.mT, task)
            w_q, w_k = w_q - rate * scale * g @ w_k, w_k - rate * scale * g.mT @ w_q
        yield np.vecdot(p, task.wanted).mean(axis=-1)


def race(
    curves: Mapping[float, Iterator[ArrayLike]], *, limit: int, goal: float = 0.5
) -> tuple[float, float]:
    """The rate that is first to reach the goal and stay there, and its number of steps.

    A rate has stayed if the median of its runs is at the goal or above from some step until
    ten steps after twice that one. If none arrives within ``limit``, the steps are ``inf``.

    Args:
        curves: For each rate, an iterator that gives the results of its runs, step after step.
        limit: The latest step at which a rate may arrive.
        goal: The level to reach.

    Example:
        >>> hasty, steady = [0, 0.9, 0.8] + [0.1] * 20, [0, 0.3] + [0.6] * 20
        >>> race({10: iter(hasty), 1: iter(steady)}, limit=50)
        (1, 2)
    """
    if not curves:
        raise ValueError("curves needs at least one rate")
    seen, earliest = dict.fromkeys(curves, 0), dict.fromkeys(curves, 0)
    # Only the rate that could still arrive soonest takes a step, so losers cost little.
    while earliest[rate := min(earliest, key=earliest.__getitem__)] <= limit:
        if seen[rate] > 2 * earliest[rate] + 10:
            return rate, earliest[rate]
        seen[rate] += 1
        if np.median(np.nan_to_num(next(curves[rate]), nan=-np.inf)) < goal:
            earliest[rate] = seen[rate]
    return rate, math.inf


# The rates in a race meet the same draws at about the same time, so each is made only once.
@lru_cache(maxsize=1, typed=True)
def _start(d_k: int, runs: int, seed: int) -> tuple[Array, np.random.Generator]:
    rng = np.random.default_rng(seed)
    return _narrowed(fresh_matrices(d_k, runs, rng)), rng


@lru_cache(maxsize=32, typed=True)
def _next_task(
    rng: np.random.Generator, runs: int, n_queries: int
) -> tuple[Task, np.random.Generator]:
    rng = copy.deepcopy(rng)
    return draw_task(runs, rng, n_queries=n_queries), rng


def _narrowed(w: Array) -> Array:
    """Rotating queries and keys together changes neither a score nor a step of gradient descent.

    The two matrices have 32 rows, so some rotation leaves only 32 columns that are not zero.
    Adam treats each entry alone, so this would be wrong for it.
    """
    both = np.asarray(np.linalg.qr(np.concatenate(list(w), axis=1).mT, mode="r")).mT
    return np.stack(np.split(both, 2, axis=1))
