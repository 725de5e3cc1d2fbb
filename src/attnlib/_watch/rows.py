"""The statistics of `diagnose` for one block of scores, in PyTorch."""

import math
from functools import partial
from typing import NamedTuple

import torch

from attnlib._core.checks import Array
from attnlib._core.stable_softmax import SATURATED
from attnlib._watch.calls import Block, Tensor
from attnlib._watch.readings import PRESSED
from attnlib._watch.trace import projected


class Sums(NamedTuple):
    """Over the real queries of each head. Rows that are `choosing` see two keys or more."""

    empty: Tensor
    overflowed: Tensor
    seeing: Tensor
    entropy: Tensor
    broken: Tensor
    pressed: Tensor
    scores: Tensor
    choosing: Tensor
    variance: Tensor
    normalized_entropy: Tensor
    saturated: Tensor
    first_key: Tensor


class Peaks(NamedTuple):
    """The largest in each head, over the rows that see a key."""

    score: Tensor
    depth: Tensor  # How far below zero a row's best score lies.
    uncapped: Tensor
    bias: Tensor
    on_padded: Tensor
    on_later: Tensor
    on_masked: Tensor
    product: Tensor  # Over all rows.


def measured(
    block: Block, real: Tensor, forbidden: list[Tensor], waves: Array
) -> tuple[Tensor, ...]:
    """`Sums` and `Peaks` as [field, head], and each row's Jacobian norm and sketch."""
    count = block.visible.sum(-1).expand(block.scores.shape[:-1])
    on_padded, on_later = (
        0.0 if keys is None else (block.scores.softmax(-1) * keys).sum(-1) for keys in forbidden
    )
    top, variance, entropy, rest, norm, first, sketch = _rows(block, count.clamp(min=1), waves)
    pressed, uncapped = _against_the_cap(block, top)
    empty = real & (count == 0)
    overflowed = real & ~empty & (top == -math.inf)
    sees = real & ~empty & ~overflowed
    chooses = sees & (count >= 2)
    sums = Sums(
        empty=empty,
        overflowed=overflowed,
        seeing=sees,
        entropy=entropy.where(sees, 0),
        broken=sees & ~top.isfinite(),
        pressed=sees * pressed,
        scores=sees * count,
        choosing=chooses,
        variance=variance.where(chooses, 0),
        normalized_entropy=(entropy / count.log()).where(chooses, 0),
        saturated=chooses & (1 / (1 + rest) > SATURATED),
        first_key=first.where(chooses, 0),
    )
    seen = partial(torch.where, sees, other=-math.inf)
    peaks = Peaks(
        score=seen(top),
        depth=seen(-top),
        uncapped=seen(uncapped),
        bias=seen(block.bias),
        on_padded=seen(on_padded),
        on_later=seen(on_later),
        on_masked=seen(block.leak),
        product=torch.ones_like(top) * block.largest_product,
    )
    pooled = torch.stack(sums).sum((1, 3)), torch.stack(peaks).amax((1, 3))
    return *pooled, norm.where(chooses, -1), sketch


def _rows(block: Block, count: Tensor, waves: Array) -> tuple[Tensor, ...]:
    """Each row's statistics, in few passes over the scores, which are overwritten."""
    top = block.scores.amax(-1)
    shifted = block.scores.sub_(top.nan_to_num(math.nan, math.inf, 0)[..., None])
    terms = (shifted * math.log2(math.e)).exp2_()  # On a CPU, exp is four times slower at -inf.
    shifted.nan_to_num_(math.nan, math.inf, 0)
    mean = shifted.sum(-1) / count
    variance = (torch.linalg.vector_norm(shifted, dim=-1) ** 2 / count - mean**2).clamp(min=0)
    weighted = shifted.mul_(terms).sum(-1)
    first_key = block.visible.view(torch.uint8).argmax(-1, keepdim=True)
    first = terms.gather(-1, first_key.expand(*top.shape, 1))[..., 0]

    # The winner's term is exactly 1. Summing without it keeps the digits of a saturated row.
    total = terms.sum(-1)
    sketch = projected(terms, waves[: terms.shape[-1]]) / total[..., None]
    rest = terms.frac_().sum(-1)
    ties = (total - rest).round() - 1
    squared = torch.mul(terms, terms, out=shifted)
    rest, squares, cubes = rest + ties, squared.sum(-1) + ties, squared.mul_(terms).sum(-1) + ties
    total = 1 + rest
    # |J|² = Σp² − 2Σp³ + (Σp²)², arranged so that nothing cancels.
    involving_winner = rest**2 + 2 * squares
    among_others = total * (total * squares - 2 * cubes) + squares**2
    norm = (involving_winner + among_others).sqrt() / total**2
    return top, variance, rest.log1p() - weighted / total, rest, norm, first / total, sketch


def _against_the_cap(block: Block, top: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, how many scores press against a soft cap, and the largest before it."""
    if block.uncapped is None:
        return torch.zeros_like(top), top
    visible = block.visible[..., : block.uncapped.shape[-1]]
    pressed = (visible & (block.uncapped.abs() > PRESSED)).sum(-1)
    return pressed, torch.where(visible, block.uncapped, -math.inf).amax(-1).to(top.dtype)
