"""The step that attends in several heads."""

from functools import partial
from itertools import compress, product
from typing import Any

import numpy as np

from attnlib._core.checks import Array
from attnlib._core.heads import multi_head_attention
from attnlib._core.scaled_attention import attention
from attnlib._workshop.attending import ATTENTION, with_integers
from attnlib._workshop.calling import Arguments, Function
from attnlib._workshop.checking import Case, Step
from attnlib._workshop.facts import listed
from attnlib._workshop.rows import SOFTMAX


def _cut(x: Array, w: Array, heads: int) -> Array:
    return np.array(np.hsplit(x @ w, heads))


def _only_reshaped(x: Array, w: Array, heads: int) -> Array:
    return (x @ w).reshape(heads, len(x), -1)


def _dealt(x: Array, w: Array, heads: int) -> Array:
    return np.array([(x @ w)[:, head::heads] for head in range(heads)])


def _sliced_first(block: Function) -> Function:
    """`block` takes a head's part of a matrix, given the head's columns and their number."""

    def cut(x: Array, w: Array, heads: int) -> Array:
        slices = np.split(np.arange(len(w)), heads)
        return np.array([x[:, own] @ block(w, own, len(own)) for own in slices])

    return partial(_layer, cut=cut)


def _layer(
    *layer: Any, cut: Function = _cut, join: Function = np.hstack, divisor: Function | None = None
) -> Array:
    """Right by default."""
    x, w_q, w_k, w_v, w_o, heads = layer
    q, k, v = (cut(x, w, heads) for w in (w_q, w_k, w_v))
    return join(attention(q, k, v, scale=divisor and 1 / divisor(len(w_q), heads))) @ w_o


def _unswapped(each: Array) -> Array:
    return each.reshape(each.shape[1], -1)


def _with_other_matrices() -> dict[str, Function]:
    """Every way to paste one of w_q, w_k and w_v where another belongs."""
    names, roles = ["w_q", "w_k", "w_v"], ["queries", "keys", "values"]

    def layer(used: tuple[int, ...], x: Array, *rest: Any) -> Array:
        return _layer(x, *(rest[index] for index in used), *rest[3:])

    mistakes: dict[str, Function] = {}
    for used in product(range(3), repeat=3):
        if wrong := [f"the {roles[i]} with {names[j]}" for i, j in enumerate(used) if i != j]:
            mistakes[f"This makes {listed(wrong)}. Each has its own matrix."] = partial(layer, used)
    return mistakes


def _with_transposed_matrices() -> dict[str, Function]:
    """PyTorch's layers store their matrices the other way round."""
    names = ["w_q", "w_k", "w_v", "w_o"]

    def layer(turned: tuple[bool, ...], x: Array, *rest: Any) -> Array:
        matrices = (w.T if turn else w for w, turn in zip(rest, turned, strict=False))
        return _layer(x, *matrices, rest[-1])

    mistakes: dict[str, Function] = {}
    for turned in product([False, True], repeat=4):
        if wrong := list(compress(names, turned)):
            verb = "are" if len(wrong) > 1 else "is"
            hint = f"In effect {listed(wrong)} {verb} transposed. Multiply by each as it is given."
            mistakes[hint] = partial(layer, turned)
    return mistakes


def _with_mistakes_of_attention() -> dict[str, list[Function]]:
    """Those that step 3 names, and that a layer with no mask can make in the same way."""
    openings = (
        "This divides by d_k",
        "This multiplies",
        "This divides by √n, the number of keys",
        "This divides after",
        "There is no softmax",
        "This runs softmax",
        "A plain transpose",
    )

    def layer(attend: Function, x: Array, *rest: Any) -> Array:
        return np.hstack(attend(*(_cut(x, w, rest[-1]) for w in rest[:3]))) @ rest[3]

    return {
        hint: [partial(layer, way) for way in (ways if isinstance(ways, list) else [ways])]
        for hint, ways in ATTENTION.mistakes.items()
        if hint.startswith(openings)
    }


def _arguments(n: int, d_model: int, heads: int) -> Arguments:
    normal = np.random.default_rng(3).standard_normal
    matrices = {w: normal((d_model, d_model)) / d_model**0.5 for w in ("w_q", "w_k", "w_v", "w_o")}
    return {"x": normal((n, d_model)), **matrices, "heads": heads}


_SWAP = "A reshape alone mixes up the tokens: cut each token's row first, and then swap the axes."
MULTI_HEAD = Step(
    multi_head_attention,
    [
        Case("5 tokens of width 12 in 3 heads", _arguments(5, 12, 3)),
        Case("4 tokens of width 16 in 2 heads", _arguments(4, 16, 2)),
        Case("3 tokens of width 6 in 6 heads", _arguments(3, 6, 6)),
        Case("tokens that hold integers", with_integers(_arguments(5, 12, 3), "x")),
    ],
    {
        "This divides by √d_model; each head's dot product has only d_k terms.": (
            partial(_layer, divisor=lambda d_model, heads: d_model**0.5)
        ),
        "This divides by the root of the number of heads; you want that of a head's width.": (
            partial(_layer, divisor=lambda d_model, heads: heads**0.5)
        ),
        "There is no division: each head's dot products go into softmax as they are.": (
            partial(_layer, divisor=lambda d_model, heads: 1)
        ),
        "This is one wide head. Cut q, k and v into slices first.": (
            lambda *layer: _layer(*layer[:5], 1)
        ),
        "This slices x before projecting it, so each head sees only a part of each token. "
        "Project whole tokens, and cut the results.": [
            _sliced_first(lambda w, own, d_k: w[own][:, own]),
            _sliced_first(lambda w, own, d_k: w[:d_k, own]),
            _sliced_first(lambda w, own, d_k: w[own, :d_k]),
            _sliced_first(lambda w, own, d_k: w[:d_k, :d_k]),
        ],
        "Something one head wide meets a matrix as wide as the layer. Project whole tokens before "
        "you cut them, and join the heads side by side, along the last axis, before w_o.": (
            _sliced_first(lambda w, own, d_k: w)
        ),
        "The columns are dealt out to the heads in turn. Each head takes d_k neighbouring ones.": [
            partial(_layer, cut=_dealt),
            partial(
                _layer, cut=_dealt, join=lambda each: np.dstack(each).reshape(len(each[0]), -1)
            ),
        ],
        f"The heads are cut wrongly. {_SWAP}": partial(_layer, cut=_only_reshaped),
        f"The heads are cut and joined wrongly. {_SWAP}": (
            partial(_layer, cut=_only_reshaped, join=_unswapped)
        ),
        "The heads are joined wrongly: each row must hold one token's outputs from every head.": (
            partial(_layer, join=_unswapped)
        ),
        "The joined heads are never multiplied by w_o.": (
            lambda *layer: _layer(*layer[:4], np.eye(len(layer[4])), layer[5])
        ),
        f"Each token attends over its own heads, and not over the tokens. {_SWAP}": partial(
            _layer,
            cut=lambda x, w, heads: _cut(x, w, heads).swapaxes(0, 1),
            join=lambda each: each.reshape(len(each), -1),
        ),
        **_with_other_matrices(),
        **_with_transposed_matrices(),
        **_with_mistakes_of_attention(),
    },
    builds_on={"my_softmax": SOFTMAX, "my_attention": ATTENTION},
)
