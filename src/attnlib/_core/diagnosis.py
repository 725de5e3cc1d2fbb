"""Statistics that say, for each head, how sharp its attention is."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from attnlib._core.checks import Array
from attnlib._core.inputs import checked, converted, converted_if_shared, scale_first
from attnlib._core.mask_levels import hidden_by
from attnlib._core.row_statistics import row_statistics
from attnlib._core.scores import Options, score, spans, unbroadcast
from attnlib._core.stable_softmax import SATURATED
from attnlib._core.text_grid import text_grid

BLOCK_ENTRIES = 2**17


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """Statistics for each head. Every field is an array shaped like the heads' axes.

    Scores are taken as softmax receives them: after scale, soft cap and bias. A row that sees
    one key has no choice to make, so it counts only toward ``entropy`` and ``max_score``.
    A statistic with no row to count is 0. Printing the result gives a table.

    Attributes:
        score_std: The square root of the mean variance of the visible scores within a row.
            A row of n keys has its variance taken over n, not n - 1, so independent scores read
            low, by (n - 1) / n in variance. Under a causal mask, noise of standard deviation 1
            reads about 0.87 with 8 tokens and 0.98 with 128. Compare texts of the same length.
        entropy: The mean entropy of a row, in nats.
        normalized_entropy: The mean of entropy / ln(visible keys): 0 is one-hot, 1 is uniform.
        max_score: The largest visible score.
        saturated_share: The share of rows whose largest weight is above 0.99.
        median_jacobian_norm: The median of `jacobian_norm` over rows.
        first_key_share: The mean weight of the first key that a row sees. It is high in a sink.
    """

    score_std: Array
    entropy: Array
    normalized_entropy: Array
    max_score: Array
    saturated_share: Array
    median_jacobian_norm: Array
    first_key_share: Array

    def __repr__(self) -> str:
        return text_grid(as_lines(self))


STATISTICS = tuple(field.name for field in fields(Diagnosis))


def formatted(diagnosis: Diagnosis, head: tuple[int, ...]) -> list[str]:
    return [f"{getattr(diagnosis, name)[head]:#.3g}".rstrip(".") for name in STATISTICS]


def as_lines(diagnosis: Diagnosis) -> list[list[str]]:
    """A header, and a row for each head."""
    return [["head", *STATISTICS]] + [
        [",".join(map(str, head)) or "0", *formatted(diagnosis, head)]
        for head in np.ndindex(diagnosis.entropy.shape)
    ]


@np.errstate(all="ignore")  # `score` reports the overflow that matters.
def diagnose(
    q: ArrayLike,
    k: ArrayLike,
    *,
    scale: float | None = None,
    mask: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    causal: bool = False,
    softcap: float | None = None,
) -> Diagnosis:
    """Measure how sharp each head is, a block of queries at a time.

    The arguments are those of `attention_weights`, and every index of the leading axes counts
    as a head. PyTorch tensors may be bfloat16 or track gradients. A key is hidden by ``mask``,
    or by a bias of -9,000 or less. A bias of -80 is enough if none lies between -80 and -20, as
    some would in one that fades with distance.

    Example:
        >>> result = diagnose([[[1.0]], [[9.0]]], [[1.0], [-1.0]])  # two heads, one query each
        >>> result.score_std, result.saturated_share
        (array([1., 9.]), array([0., 1.]))
    """
    vectors = {"q": q, "k": k}
    (q, k), options = checked(vectors, scale, mask, bias, causal, softcap, in_blocks=True)
    k, options = converted_if_shared(k, options.dtype), _with_masks_hidden(options)
    results = np.zeros((len(STATISTICS), *q.shape[:-2]))
    if q.size and k.size:
        for head in np.ndindex(q.shape[:-2]):
            rows = _measure_rows(q[head], converted(k[head], options.dtype), options, head)
            results[(slice(None), *head)] = _summarise(rows)
    return Diagnosis(*(results[index, ...] for index in range(len(STATISTICS))))


def _measure_rows(q: Array, k: Array, options: Options, head: tuple[int, ...]) -> Array:
    blocks = []
    for rows in spans(len(q), max(1, BLOCK_ENTRIES // len(k))):
        keys = options.visible_keys(rows, len(k))
        queries, part = scale_first(q[rows], options.part(head, rows, keys))
        blocks.append(row_statistics(score(queries, k[keys], part)))
    return np.concatenate(blocks, axis=1)


def _with_masks_hidden(options: Options) -> Options:
    if options.bias is None:
        return options
    bias = unbroadcast(options.bias)
    bias = np.where(hidden_by(bias), -np.inf, bias)
    return options._replace(bias=np.broadcast_to(bias, options.bias.shape))


def _summarise(rows: Array) -> list[float]:
    count, spread, top_score, entropies, top_weight, norm, first_weight = rows
    sees, chooses = count >= 1, count >= 2
    if not chooses.any():
        return [0, 0, 0, top_score[sees].max() if sees.any() else 0, 0, 0, 0]
    return [
        np.hypot.reduce(spread[chooses] / np.sqrt(chooses.sum())),
        entropies[sees].mean(),
        (entropies[chooses] / np.log(count[chooses])).mean(),
        top_score[sees].max(),
        (top_weight[chooses] > SATURATED).mean(),
        float(np.median(norm[chooses])),
        first_weight[chooses].mean(),
    ]
