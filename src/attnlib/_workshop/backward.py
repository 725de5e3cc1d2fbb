"""The step that passes a gradient back through attention."""

from functools import partial

import numpy as np

from attnlib._core.checks import Array
from attnlib._core.scaled_attention import attention_weights
from attnlib._workshop.attending import qkv, with_integers
from attnlib._workshop.calling import Arguments
from attnlib._workshop.checking import Case, Step
from attnlib._workshop.rows import JACOBIAN, SOFTMAX


def _backward(
    *arrays: Array, forward: bool = True, back: bool = True, through: str = "all"
) -> tuple[Array, Array, Array]:
    """Right by default. `forward` and `back` say on which ways it divides."""
    q, k, v, to_output = arrays
    p, to_p = attention_weights(q, k, scale=None if forward else 1), to_output @ v.T
    to_scores = {
        "all": p * (to_p - np.vecdot(p, to_p)[:, None]),
        "diagonal": p * (1 - p) * to_p,
        "nothing": to_p,
    }[through]
    to_dots = to_scores / np.sqrt(q.shape[-1]) if back else to_scores
    return to_dots @ k, to_dots.T @ q, p.T @ to_output


def _arguments(n_q: int, n_k: int, d_k: int) -> Arguments:
    to_output = np.random.default_rng(2).standard_normal((n_q, 6))
    return qkv(n_q=n_q, n_k=n_k, d_k=d_k) | {"to_output": to_output}


BACKWARD = Step(
    _backward,
    [
        Case("3 queries and 5 keys of width 7, and values of width 6", _arguments(3, 5, 7)),
        Case("4 queries and 4 keys of width 16", _arguments(4, 4, 16)),
        Case("1 query and 2 keys of width 3", _arguments(1, 2, 3)),
        Case("q and v that hold integers", with_integers(_arguments(3, 5, 7), "q", "v")),
    ],
    {
        "The division by √d_k is missing on the way back. It acts in both directions.": (
            partial(_backward, back=False)
        ),
        "The weights are computed from dot products that were not divided by √d_k.": [
            partial(_backward, forward=False),
            partial(_backward, forward=False, back=False),
        ],
        "This uses only the diagonal of the Jacobian, but a score moves all its row's weights.": (
            partial(_backward, through="diagonal")
        ),
        "The gradient skips softmax. Multiply it by the Jacobian, row by row.": (
            partial(_backward, through="nothing")
        ),
    },
    results=("the gradient of q", "the gradient of k", "the gradient of v"),
    builds_on={"my_softmax": SOFTMAX, "my_jacobian": JACOBIAN},
)
