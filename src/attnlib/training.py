"""One attention head that learns to average the values whose keys resemble its query."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from attnlib._core import checks as check
from attnlib._core.checks import Array
from attnlib._core.stable_softmax import softmax_in_place

__all__ = ["Batch", "adam", "draw_batch", "initial_weights", "loss_and_gradients", "train"]

_D_MODEL, _N_KEYS, _MATCHES, _D_V, _LIKENESS = 16, 8, 4, 8, 0.9


class Batch(NamedTuple):
    """Examples of the task.

    Attributes:
        x: The query's input, ``[size, 16]``.
        y: The keys' inputs, ``[size, 8, 16]``. The matching ones come first.
        values: ``[size, 8, 8]``.
        target: The mean of the matching values, ``[size, 8]``.
    """

    x: Array
    y: Array
    values: Array
    target: Array


def draw_batch(size: int, *, rng: np.random.Generator) -> Batch:
    """Draw float32 examples in which 4 of the 8 keys are noisy copies of the query."""
    check.generator(rng)
    check.integer("size", size, least=1)
    x = rng.standard_normal((size, _D_MODEL), np.float32)
    y = rng.standard_normal((size, _N_KEYS, _D_MODEL), np.float32)
    y[:, :_MATCHES] = _LIKENESS * x[:, None] + (1 - _LIKENESS**2) ** 0.5 * y[:, :_MATCHES]
    values = rng.standard_normal((size, _N_KEYS, _D_V), np.float32)
    return Batch(x, y, values, values[:, :_MATCHES].mean(axis=1))


def initial_weights(d_k: int, *, rng: np.random.Generator) -> tuple[Array, Array]:
    """W_Q and W_K, each ``[16, d_k]``, drawn so that q and k have entries of variance 1."""
    check.generator(rng)
    shape = (2, _D_MODEL, check.integer("d_k", d_k, least=1))
    w_q, w_k = rng.standard_normal(shape, np.float32) * _D_MODEL**-0.5
    return w_q, w_k


def _forward(w_q: Array, w_k: Array, batch: Batch, scale: float) -> tuple[Array, Array, Array]:
    w_q, w_k = check.array("w_q", w_q), check.array("w_k", w_k)
    if w_q.shape[-2:] != w_k.shape[-2:] or w_q.shape[-2:-1] != (_D_MODEL,) or w_q.ndim > 3:
        raise ValueError(
            "w_q and w_k need the shape [16, d_k] or [runs, 16, d_k], "
            f"got {w_q.shape} and {w_k.shape}"
        )
    m = scale * (w_q @ w_k.mT).reshape(-1, _D_MODEL, _D_MODEL)  # [runs, 16, 16], whatever d_k is
    scores = batch.y @ (batch.x @ m).transpose(1, 2, 0)  # [size, keys, runs]
    p = softmax_in_place(scores.swapaxes(0, 1).copy(), axis=0).swapaxes(0, 1)
    error = batch.values.mT @ p - batch.target[..., None]  # [size, d_v, runs]
    return p, error, np.einsum("bvr,bvr->r", error, error) / (2 * len(error))


def loss_and_gradients(
    w_q: Array, w_k: Array, batch: Batch, scale: float
) -> tuple[Array, Array, Array]:
    """The mean of ``½ |output - target|²``, and its gradients with respect to W_Q and W_K.

    The weights have the shape ``[16, d_k]``, or ``[runs, 16, d_k]`` for several heads that see
    the same batch side by side. Each gradient has the shape of its weights.
    """
    p, error, loss = _forward(w_q, w_k, batch, scale)
    to_p = batch.values @ error  # step 1
    to_scores = p * (to_p - np.einsum("bkr,bkr->br", p, to_p)[:, None])  # step 2
    to_m = batch.x.T @ (to_scores.mT @ batch.y).swapaxes(0, 1) / len(error)  # step 3
    if np.ndim(w_q) == np.ndim(w_k) == 2:  # a single run
        loss, to_m = loss[0], to_m[0]
    return loss, (scale * to_m) @ w_k, (scale * to_m.mT) @ w_q  # step 4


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


def train(
    w_q: ArrayLike,
    w_k: ArrayLike,
    batches: Iterable[Batch],
    *,
    scale: float,
    rates: ArrayLike,
    optimizer: Literal["SGD", "Adam", "Adafactor"],
    test: Batch,
    steps: Iterable[int],
) -> Iterator[Array]:
    """Train one copy of the head at each learning rate, and yield their losses on ``test``.

    Args:
        w_q: The starting W_Q, ``[16, d_k]``. It is not changed.
        w_k: The starting W_K, likewise.
        batches: One batch for each step.
        scale: Multiplies the dot products.
        rates: The learning rates.
        optimizer: Plain SGD; Adam, with betas 0.9 and 0.999 and an epsilon of 1e-8; or Adafactor,
            with no momentum, whose step is the rate times each matrix's root mean square
            (or times 0.001, if that is more).
        test: Examples to measure the loss on. A run that has diverged has the loss ``inf``.
        steps: Yield after each of these numbers of steps, which must rise.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> batches = [draw_batch(64, rng=rng) for _ in range(20)]
        >>> before, after = train(*initial_weights(16, rng=rng), batches, scale=0.25, rates=[0.3],
        ...                       optimizer="SGD", test=draw_batch(256, rng=rng), steps=[0, 20])
        >>> after < before / 2
        array([ True])
    """
    if optimizer not in ("SGD", "Adam", "Adafactor"):
        raise ValueError(f"optimizer must be 'SGD', 'Adam' or 'Adafactor', got {optimizer!r}")
    w_q, w_k, scale = check.array("w_q", w_q), check.array("w_k", w_k), check.number("scale", scale)
    if w_q.shape != w_k.shape or w_q.shape[:-1] != (_D_MODEL,):
        raise ValueError(f"w_q and w_k need the shape [16, d_k], got {w_q.shape} and {w_k.shape}")
    rate = np.array([check.positive("rates", r) for r in np.ravel(rates)], np.float32)
    rate = rate.reshape(-1, 1, 1, 1)
    weights = np.tile(np.stack([w_q, w_k]).astype(np.float32), (len(rate), 1, 1, 1))
    check.magnitude("w_q, w_k or scale", weights * scale)
    update = {"SGD": _sgd, "Adam": _adam, "Adafactor": _adafactor}[optimizer](weights)
    stream, done = iter(batches), 0
    for stop in steps:
        check.integer("each of steps", stop, least=done)
        with np.errstate(all="ignore"):  # Too high a rate diverges, which is a result.
            for batch in itertools.islice(stream, stop - done):
                _, *gradients = loss_and_gradients(weights[:, 0], weights[:, 1], batch, scale)
                step = update(np.stack(gradients, axis=1))
                weights -= np.multiply(step, rate, out=step)
                done += 1
            loss = _forward(weights[:, 0], weights[:, 1], test, scale)[2]
        if done < stop:
            raise ValueError(f"{stop} steps need as many batches, got {done}")
        yield np.where(np.isnan(loss), np.inf, loss)


def _sgd(weights: Array) -> Callable[[Array], Array]:
    return lambda gradient: gradient


def _adam(weights: Array) -> Callable[[Array], Array]:
    """The direction of `adam`, written over each gradient, since a sweep has large arrays."""
    mean, square, count = np.zeros_like(weights), np.zeros_like(weights), itertools.count(1)

    def update(gradient: Array) -> Array:
        step = next(count)
        # Both averages are kept without their factors 0.1 and 0.001, to save passes over memory.
        np.add(np.multiply(mean, 0.9, out=mean), gradient, out=mean)
        gradient *= gradient
        np.add(np.multiply(square, 0.999, out=square), gradient, out=square)
        to_mean, to_root = 0.1 / (1 - 0.9**step), (0.001 / (1 - 0.999**step)) ** 0.5
        np.sqrt(square, out=gradient)
        gradient += 1e-8 / to_root
        np.divide(mean, gradient, out=gradient)
        gradient *= to_mean / to_root
        return gradient

    return update


def _adafactor(weights: Array) -> Callable[[Array], Array]:
    """The same for Adafactor, which reads the size of ``weights`` as they change in place."""
    rows, columns = np.zeros_like(weights[..., :1]), np.zeros_like(weights[..., :1, :])
    count = itertools.count(1)

    def update(gradient: Array) -> Array:
        share, square = next(count) ** -0.8, gradient**2 + 1e-30
        rows[:] = (1 - share) * rows + share * square.mean(axis=-1, keepdims=True)
        columns[:] = (1 - share) * columns + share * square.mean(axis=-2, keepdims=True)
        gradient /= np.sqrt(rows / rows.mean(axis=-2, keepdims=True)) * np.sqrt(columns)
        gradient *= np.maximum(_rms(weights), 1e-3) / np.maximum(_rms(gradient), 1)
        return gradient

    return update


def _rms(matrices: Array) -> Array:
    return np.sqrt(np.mean(matrices**2, axis=(-2, -1), keepdims=True))
