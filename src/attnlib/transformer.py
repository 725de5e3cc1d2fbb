"""A two-layer transformer that learns to continue a repeating sequence of tokens."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from autograd import extend, grad  # type: ignore[import-untyped]

from attnlib._core import checks as check
from attnlib._core.checks import Array
from attnlib.training import adam

__all__ = ["draw_sequences", "evaluate", "initial_model", "train"]

VOCABULARY, LENGTH, D_MODEL, BATCH = 16, 12, 32, 32
ONE_HOT = np.eye(VOCABULARY, dtype=np.float32)
LATER_KEYS = np.tril(np.full((LENGTH, LENGTH), -np.inf, np.float32), -1)[:, None]

Model = dict[str, Array]
primitive: Callable[[Any], Callable[..., Any]] = extend.primitive


def draw_sequences(count: int, *, rng: np.random.Generator) -> Array:
    """Draw ``[count, 13]`` tokens from 0 to 15. Each row repeats 3 to 6 different tokens."""
    check.generator(rng)
    periods = rng.integers(3, 7, (check.integer("count", count, least=1), 1))
    shuffled = rng.random((count, VOCABULARY)).argsort()
    return np.take_along_axis(shuffled, np.arange(LENGTH + 1) % periods, axis=1)


def initial_model(d_k: int, *, rng: np.random.Generator) -> Model:
    """Draw the float32 matrices of a model of width 32, with one head in each of two layers.

    The embeddings ``"token"`` and ``"position"`` have entries of variance 1. The matrices
    ``"Q1"``, ``"K1"``, ``"V1"``, ``"Q2"``, ``"K2"``, ``"V2"`` and ``"out"`` have variance 1/32,
    so that queries and keys have variance 1.
    """
    check.generator(rng)
    widths = {"Q": check.integer("d_k", d_k, least=1), "K": d_k, "V": D_MODEL}
    shapes = {"token": (VOCABULARY, D_MODEL), "position": (LENGTH, D_MODEL)}
    shapes |= {name + layer: (D_MODEL, widths[name]) for layer in "12" for name in widths}
    shapes["out"] = (D_MODEL, VOCABULARY)
    stds = dict.fromkeys(shapes, D_MODEL**-0.5) | {"token": 1.0, "position": 1.0}
    return {name: stds[name] * rng.standard_normal(shapes[name], np.float32) for name in shapes}


def evaluate(
    model: Model, tokens: Array, *, scale: float, qk_norm: bool = False
) -> tuple[float, Array, Array]:
    """The loss on sequences from `draw_sequences`, and the queries and keys that they produce.

    The loss is the mean cross-entropy of the next token, in nats, once the first token has come
    round again. Queries and keys have the shape ``[2 layers, count, 12, d_k]``. ``scale``
    and ``qk_norm`` are as in `train`.
    """
    tokens = check.array("tokens", tokens)
    if tokens.shape[1:] != (LENGTH + 1,) or not np.isin(tokens, range(VOCABULARY)).all():
        raise ValueError(f"tokens must be [count, 13] and run from 0 to 15, got {tokens.shape}")
    if not _repeating(tokens).any():
        raise ValueError("tokens must hold a sequence whose first token comes round again")
    scale = check.positive("scale", scale)
    logits, heads = forward(model, tokens[:, :-1].astype(int), scale, qk_norm)
    q, k = np.swapaxes(heads, 0, 1)
    return float(cross_entropy(logits, tokens.astype(int))), q, k


def train(
    model: Model,
    rate: float,
    *,
    scale: float,
    qk_norm: bool = False,
    steps: int = 300,
    rng: np.random.Generator,
) -> Iterator[Model]:
    """Train on fresh batches of 32 sequences, and yield a new model after every step.

    Args:
        model: From `initial_model`. It is not changed.
        rate: Adam's highest learning rate. A cosine falls from it to 0, after a warm-up over the
            first tenth of the steps. The betas are 0.9 and 0.95, and gradients are clipped at 1.
        scale: Multiplies the dot products, and must be above 0.
        qk_norm: Whether to give each query and key a mean square of 1 first.
        steps: How many steps to take.
        rng: Draws the batches.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> start, test = initial_model(16, rng=rng), draw_sequences(64, rng=rng)
        >>> *_, end = train(start, 0.01, scale=0.25, steps=20, rng=rng)
        >>> evaluate(end, test, scale=0.25)[0] < evaluate(start, test, scale=0.25)[0]
        True
    """
    check.generator(rng)
    rate, scale = check.positive("rate", rate), check.positive("scale", scale)
    steps = check.integer("steps", steps, least=1)

    def loss(model: Model) -> Any:
        tokens = draw_sequences(BATCH, rng=rng)
        return cross_entropy(forward(model, tokens[:, :-1], scale, qk_norm)[0], tokens)

    return descend(loss, model, rate, steps)


def forward(model: Model, tokens: Array, scale: float, qk_norm: bool) -> Any:
    x = project(ONE_HOT[tokens], model["token"]) + model["position"]
    heads = []
    for layer in "12":
        h = normalise(x)
        q, k, v = (project(h, model[name + layer]) for name in "QKV")
        if qk_norm:
            q, k = normalise(q), normalise(k)
        scores = q @ k.swapaxes(1, 2) * scale  # [sequences, queries, keys]
        x = x + causal_softmax(scores) @ v
        heads.append((q, k))  # so that we can look at them later
    return project(normalise(x), model["out"]), heads


def descend(loss: Any, model: Model, rate: float, steps: int) -> Iterator[Model]:
    updates = {name: adam(betas=(0.9, 0.95)) for name in model}
    for step in range(1, steps + 1):
        gradient = grad(loss)(model)
        length = math.sqrt(sum(np.vdot(g, g) for g in gradient.values()))
        done = step / steps
        pace = rate * min(10 * done, (1 + math.cos(math.pi * done)) / 2)
        model = model.copy()
        for name, update in updates.items():
            clipped = gradient[name] / max(length, 1)
            model[name] = update(model[name], clipped, pace)
        yield model


# Autograd could differentiate these four unaided, but their own rules make a step much quicker.
@primitive
def project(x: Array, matrix: Array) -> Array:
    """``x @ matrix``, as one product for all tokens."""
    return (_rows(x) @ matrix).reshape(*x.shape[:-1], -1)


@primitive
def normalise(x: Array) -> Array:
    return x * _inverse_rms(x)


@primitive
def causal_softmax(scores: Array) -> Array:
    # Keys go first, since NumPy is slow to reduce a short last axis.
    z = np.add(scores.transpose(2, 0, 1), LATER_KEYS, order="C")
    z -= z.max(axis=0)
    p = np.exp(np.maximum(z, -30)) * (z > -30)  # Tinier weights lead to slow, subnormal numbers.
    return (p / p.sum(axis=0)).transpose(1, 2, 0).copy()


@primitive
def cross_entropy(logits: Array, tokens: Array) -> Any:
    return -np.vdot(_log_softmax(logits), ONE_HOT[tokens[:, 1:]] * _shares(tokens))


extend.defvjp(
    project,
    lambda _, x, matrix: lambda g: project(g, matrix.T),
    lambda _, x, matrix: lambda g: _rows(x).T @ _rows(g),
)
extend.defvjp(
    normalise, lambda y, x: lambda g: (g - y * (_dot(y, g) / x.shape[-1])) * _inverse_rms(x)
)
extend.defvjp(causal_softmax, lambda p, _: lambda g: p * (g - _dot(p, g)))
extend.defvjp(
    cross_entropy,
    lambda _, z, t: lambda g: g * _shares(t) * (np.exp(_log_softmax(z)) - ONE_HOT[t[:, 1:]]),
)


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i", a, b)[..., None]


def _inverse_rms(x: Array) -> Array:
    return (_dot(x, x) / x.shape[-1] + 1e-8) ** -0.5


def _log_softmax(logits: Array) -> Array:
    z = logits - logits.max(axis=-1, keepdims=True)
    return z - np.log(np.exp(z).sum(axis=-1, keepdims=True))


def _repeating(tokens: Array) -> Array:
    return np.cumsum(tokens[:, :-1] == tokens[:, :1], axis=1) > 1


def _shares(tokens: Array) -> Array:
    """Each position's share of the loss."""
    scored = _repeating(tokens)[..., None].astype(np.float32)
    return scored / scored.sum()
