"""A few numbers for each row that a model computes, which are kept for `compare`."""

import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from attnlib._core.checks import Array
from attnlib._core.mask_levels import MASK_LEVEL
from attnlib._watch.calls import BLOCK_ENTRIES, F, Tensor, widened
from attnlib._watch.readings import KEPT_BYTES, REAL, SPEEDS, Rows


@dataclass
class Room:
    """What all the traces of one block may still take."""

    left: int = KEPT_BYTES


class Trace:
    """Rows under names. They are moved to the CPU, so as to take none of the model's memory."""

    def __init__(self, room: Room) -> None:
        self.room = room
        self.parts: dict[Any, list[Rows]] = {}

    def add(self, name: object, rows: Tensor, real: Tensor) -> None:
        """The first two axes of both are the examples and their tokens."""
        if self.room.left >= 0:
            examples = (kept := real.cpu().numpy() > 0).nonzero()[0].astype(np.int32)
            now = np.broadcast_to(-self.room.left, len(examples))
            self.parts.setdefault(name, []).append(
                part := Rows(examples, rows.cpu().numpy()[kept], now)
            )
            self.room.left -= sum(map(sys.getsizeof, part))

    def __getitem__(self, name: object) -> Rows:
        """Example by example, so that one pass and many steps of decoding are in the same order."""
        parts = self.parts.get(name, [Rows(np.zeros(0), np.zeros((0, 1)), np.zeros(0))])
        examples, rows, times = map(np.concatenate, zip(*parts, strict=True))
        return Rows(examples, rows.astype(float), times).only(examples.argsort(kind="stable"))


@lru_cache(maxsize=4)
def waves(tokens: int, extra_keys: int) -> Array:
    """The real and the imaginary part of each wave in turn, as [keys, 8]."""
    turning = np.exp(1j * np.outer(np.arange(tokens), SPEEDS)).view(float)
    return np.pad(turning, [(0, extra_keys), (0, 0)])


def projected(rows: Tensor, directions: Array | int) -> Tensor:
    """Each row along these directions, or so many random ones, which keep distances roughly."""
    if isinstance(directions, int):
        directions = _random(rows.shape[-1] * directions).reshape(-1, directions)
    columns = widened(rows).flatten(0, -2).T  # A CPU takes a quarter of the time this way round.
    return (columns.new_tensor(directions).T @ columns).T.unflatten(0, rows.shape[:-1])


def folded(rows: Tensor) -> Tensor:
    """Each row's mean, and then the rest of it in at most 251 sums. A narrower row loses nothing.

    The number is prime, so that heads which change places do not land on one another.
    """
    width, count = rows.shape[-1], min(rows.shape[-1], 251)
    # Of either sign, and near 1 in size but never equal, so that two entries cannot cancel.
    factors = np.sign(_random(width)) * (1 + np.sin(np.arange(width)) / 9 * (count < width))
    parts = []
    for part in map(widened, rows.flatten(0, -2).split(max(1, BLOCK_ENTRIES // 8 // width))):
        if not part.amin() > MASK_LEVEL:  # A masked logit would drown the small ones beside it.
            is_large = part.amax(-1, keepdim=True).abs() > -MASK_LEVEL / 10
            part = part.where(is_large | (part > MASK_LEVEL), -(-part).log())
        mean = part.mean(-1, keepdim=True)
        rest = F.pad((part - mean) * part.new_tensor(factors), (0, -width % count))
        parts.append(torch.cat([mean * width**0.5, rest.view(len(part), -1, count).sum(1)], 1))
    return torch.cat(parts).unflatten(0, rows.shape[:-1])


@lru_cache(maxsize=8)
def _random(count: int) -> Array:
    return np.random.default_rng(0).standard_normal(count)


def by_token(rows: Tensor, masks: list[Tensor]) -> tuple[Tensor, Tensor]:
    """With examples and tokens as the first two axes, and the mask that fits, or one of REAL."""
    for mask in masks:
        if rows.shape in (mask.shape, mask.shape[:1]):
            rows = rows[..., None]  # It has one number for each token, or for each example.
        if rows.ndim > 2 and mask.shape in (rows.shape[:2], rows.shape[1::-1]):
            rows = rows if rows.shape[:2] == mask.shape else rows.transpose(0, 1)
        elif rows.shape[:-1] != (mask.numel(),):
            continue
        rows = rows.reshape(*mask.shape, -1, rows.shape[-1])
        return rows.flatten(1, 2), mask.repeat_interleave(rows.shape[2], 1)
    rows = rows.reshape(len(rows) if rows.ndim > 1 else 1, -1, rows.shape[-1])
    return rows, torch.full(rows.shape[:2], REAL, device="cpu")
