"""Scaled dot-product attention: softmax(q kᵀ / √d_k) v."""

import numpy as np
from numpy.typing import ArrayLike

from attnlib._core.checks import Array
from attnlib._core.inputs import checked, finished
from attnlib._core.scores import score
from attnlib._core.stable_softmax import softmax_in_place


@np.errstate(all="ignore")  # `score` reports the overflow that matters.
def attention_weights(
    q: ArrayLike,
    k: ArrayLike,
    *,
    scale: float | None = None,
    mask: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    causal: bool = False,
    softcap: float | None = None,
) -> Array:
    """The weights ``softmax(q kᵀ · scale)``, of shape ``[..., n_q, n_k]``.

    Leading axes broadcast. The order is scale, soft cap, bias, mask, softmax.
    A query that sees no key gets a row of zeros.

    Args:
        q: Queries, ``[..., n_q, d_k]``.
        k: Keys, ``[..., n_k, d_k]``.
        scale: Multiplies the dot products. The default is ``d_k ** -0.5``.
        mask: True (or 1) where a query may attend. Broadcasts to ``[..., n_q, n_k]``.
        bias: Added to the scores, and broadcasts like ``mask``. ``-inf`` hides a key.
        causal: Hide later keys. Needs ``n_q == n_k``; otherwise use `causal_mask`.
        softcap: Replace each score s by ``softcap * tanh(s / softcap)``.

    Example:
        >>> attention_weights([[1, 1, 1, 1]], [[1, 1, 1, 1], [0, 0, 0, 0]]).round(4)
        array([[0.8808, 0.1192]])
    """
    (q, k), options = checked({"q": q, "k": k}, scale, mask, bias, causal, softcap)
    return softmax_in_place(score(q, k, options)).astype(options.result_dtype, copy=False)


@np.errstate(all="ignore")
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    *,
    scale: float | None = None,
    mask: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    causal: bool = False,
    softcap: float | None = None,
) -> Array:
    """The weighted averages ``attention_weights(q, k) @ v``, of shape ``[..., n_q, d_v]``.

    ``v`` has shape ``[..., n_k, d_v]``. The other arguments are those of `attention_weights`.

    Example:
        >>> attention([[0, 0]], [[1, 0], [0, 1]], [[10], [20]])
        array([[15.]])
    """
    (q, k, v), options = checked({"q": q, "k": k, "v": v}, scale, mask, bias, causal, softcap)
    weights = softmax_in_place(score(q, k, options))  # [queries, keys]: rows sum to 1
    return finished(weights @ v, options)
