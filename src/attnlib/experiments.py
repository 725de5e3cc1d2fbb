"""Seeded experiments on random queries and keys.

Vectors are drawn a block of trials at a time, so memory does not grow with trials × d_k.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from attnlib._core import checks as check
from attnlib._core.checks import Array
from attnlib._core.measures import entropy, jacobian_norm
from attnlib._core.scores import spans
from attnlib._core.stable_softmax import softmax

__all__ = [
    "Sharpness",
    "gaussian_score_rows",
    "mean_and_error",
    "score_rows",
    "sharpness",
    "z_score",
]

_BLOCK_ENTRIES = 2**16  # Small enough to stay in the processor's cache.
_Draw = Callable[[tuple[int, int, int]], Array]


class Sharpness(NamedTuple):
    """Three measures of a row of weights. Each is an array with one entry for each trial.

    Attributes:
        max_weight: The largest weight.
        entropy: In nats.
        jacobian_norm: The Frobenius norm of the Jacobian of softmax.
    """

    max_weight: Array
    entropy: Array
    jacobian_norm: Array


def score_rows(
    d_k: int, n_keys: int, *, trials: int, rng: np.random.Generator, draw: _Draw | None = None
) -> Array:
    """Unscaled dot products of one random query with its own random keys, ``[trials, n_keys]``.

    Args:
        d_k: The width of the vectors.
        n_keys: The number of keys in each trial.
        trials: The number of queries.
        rng: The source of standard normal entries.
        draw: Replaces ``rng.standard_normal``. It is given a shape ``(block, 1 + n_keys, d_k)``
            and returns those vectors, with each trial's query first.

    Example:
        >>> score_rows(64, 8, trials=100, rng=np.random.default_rng(0)).shape
        (100, 8)
    """
    _check_sizes(d_k, n_keys, trials, rng)
    scores = np.empty((trials, n_keys))
    for block, q, keys in _vectors(d_k, n_keys, trials, draw or rng.standard_normal):
        scores[block] = np.vecdot(q, keys)
    return scores


def gaussian_score_rows(d_k: int, n_keys: int, *, trials: int, rng: np.random.Generator) -> Array:
    """Rows distributed exactly like those of `score_rows`, at a cost that ignores d_k.

    Given a query, its dot products with standard normal keys are independent normals whose
    standard deviation is the query's length, so only that length needs to be drawn.
    """
    _check_sizes(d_k, n_keys, trials, rng)
    query_lengths = np.sqrt(rng.chisquare(d_k, size=(trials, 1)))
    return query_lengths * rng.standard_normal((trials, n_keys))


def sharpness(scores: ArrayLike, scale: ArrayLike = 1.0) -> Sharpness:
    """Measure ``softmax(scale * scores)`` for each row of ``[trials, n_keys]`` scores.

    With a list of scales, each measure has the shape ``[scales, trials]``.

    Example:
        >>> sharpness([[1.0, 0.0]], scale=[0, 10]).max_weight.round(3)
        array([[0.5],
               [1. ]])
    """
    scores, scale = check.array("scores", scores), check.array("scale", scale)
    check.magnitude("scores", scores)
    check.magnitude("scale", scale)
    if scores.ndim != 2 or scores.shape[1] == 0:
        raise ValueError(f"scores needs the shape [trials, n_keys], got {scores.shape}")
    measures = np.empty((3, *scale.shape, len(scores)))
    for block in spans(len(scores), max(1, _BLOCK_ENTRIES // scores.shape[1])):
        for index in np.ndindex(scale.shape):
            scaled = np.multiply(scale[index], scores[block], dtype=np.float64)
            # NumPy reduces many short rows several times faster when they lie side by side.
            p = softmax(np.asfortranarray(scaled) if len(scaled) > scaled.shape[1] else scaled)
            measures[(slice(None), *index, block)] = p.max(axis=-1), entropy(p), jacobian_norm(p)
    return Sharpness(*measures)


def mean_and_error(samples: ArrayLike) -> tuple[Array, Array]:
    """The mean of independent samples along the last axis, and its standard error.

    Both are computed in float64, whatever the type of the samples.

    Example:
        >>> print(*mean_and_error([1, 3]))
        2.0 1.0
    """
    samples = check.array("samples", samples)
    check.magnitude("samples", samples)
    if samples.ndim == 0 or samples.shape[-1] < 2:
        raise ValueError(f"a standard error needs two samples or more, got shape {samples.shape}")
    samples = samples.astype(np.float64, copy=False)
    low, high = samples.min(axis=-1), samples.max(axis=-1)
    # Dividing by a power of two is exact, and keeps the squares from overflowing or vanishing.
    _, exponent = np.frexp(np.maximum(high, -low))
    samples = np.ldexp(samples, -exponent[..., None])
    mean, error = samples.mean(axis=-1), np.sqrt(samples.var(axis=-1, ddof=1) / samples.shape[-1])
    # Rounding in the sum would give equal samples a tiny spread, and a mean that is none of them.
    return np.clip(np.ldexp(mean, exponent), low, high), np.ldexp(error, exponent) * (low < high)


def z_score(samples: ArrayLike, expected: ArrayLike = 0.0) -> Array:
    """How many standard errors the mean along the last axis lies above ``expected``.

    Example:
        >>> print(z_score([1, 3], expected=0.5))
        1.5
    """
    mean, error = mean_and_error(samples)
    if not np.all(error > 0):
        raise ValueError("samples that are all equal have no standard error to measure by")
    expected = check.array("expected", expected)
    check.magnitude("expected", expected)
    return (mean - expected) / error


def _vectors(
    d_k: int, n_keys: int, trials: int, draw: _Draw
) -> Iterator[tuple[slice, Array, Array]]:
    for block in spans(trials, max(1, _BLOCK_ENTRIES // ((1 + n_keys) * d_k))):
        shape = (block.stop - block.start, 1 + n_keys, d_k)
        vectors = np.asarray(draw(shape), dtype=np.float64)
        if vectors.shape != shape:
            raise ValueError(f"draw was asked for the shape {shape} and gave {vectors.shape}")
        yield block, vectors[:, :1], vectors[:, 1:]


def _check_sizes(d_k: int, n_keys: int, trials: int, rng: object) -> None:
    for name, value in {"d_k": d_k, "n_keys": n_keys, "trials": trials}.items():
        check.integer(name, value, least=1)
    check.generator(rng)
    check.fits_in_memory("a table of scores", (trials, n_keys), instead="fewer trials")
