"""A sketch of what each row of one layer computed, which is kept for `compare`."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch

from attnlib._core.checks import Array
from attnlib._watch.calls import Tensor, widened
from attnlib._watch.isolation import apart
from attnlib._watch.readings import Rows

KEPT_ROWS = 2**16  # Of one layer, over all its heads. Each takes 48 bytes.
# Weights are summed against waves along the keys. Unlike random numbers, a wave can be shifted
# afterwards, so that padding and a sliding cache, which move the keys, change nothing.
_SPEEDS = np.array([0.61, 1.37, 2.09, 2.83])


@lru_cache(maxsize=4)
def waves(tokens: int, extra_keys: int) -> Array:
    """The real and the imaginary part of each wave in turn, as [keys, 8]."""
    turning = np.exp(1j * np.outer(np.arange(tokens), _SPEEDS)).view(float)
    return np.pad(turning, [(0, extra_keys), (0, 0)])


@lru_cache(maxsize=4)
def _directions(width: int) -> Array:
    return np.random.default_rng(0).standard_normal((width, 4))


class Trace:
    def __init__(self) -> None:
        self._calls: list[dict[str, Any]] = []
        self._room, self._is_cut = KEPT_ROWS, False

    def add(self, real: Tensor, sight: Tensor, weights: Tensor) -> dict[str, Any]:
        """Keep each example's first queries. The result is for `add_output`."""
        batch, heads, n_queries, _ = weights.shape
        n = 0 if self._is_cut else min(n_queries, max(self._room, 0) // (batch * heads))
        n = n if self._calls else max(n, 1)  # Even a huge batch must leave something to compare.
        self._room, self._is_cut = self._room - n * batch * heads, n < n_queries
        kept = {"real": real, "sight": sight, "weights": weights.transpose(1, 2)}
        kept = {name: tensor[:, :n].clone() for name, tensor in kept.items()}
        self._calls += [kept] if n > 0 else []
        return kept

    @staticmethod
    def add_output(kept: dict[str, Any], output: Tensor) -> None:
        output = widened(output[:, :, : kept["real"].shape[1]])
        directions = output.new_tensor(_directions(output.shape[-1]))
        kept["outputs"] = (output @ directions).transpose(1, 2)

    def rows(self) -> Rows:
        """Example by example, so that one pass and many steps of decoding are in the same order."""

        def joined(name: str) -> Array:
            return np.concatenate([one[name][one["real"]].cpu().numpy() for one in self._calls])

        with apart():
            example = torch.cat([one["real"].nonzero()[:, 0] for one in self._calls]).cpu().numpy()
            order = example.argsort(kind="stable")
            (count, first, last), weights = joined("sight")[order].T, joined("weights")[order]
            has_outputs = all("outputs" in one for one in self._calls)
            outputs = joined("outputs")[order].astype(float) if has_outputs else None
        example = example[order]
        token = np.arange(len(example)) - example.searchsorted(example)
        from_last_key = np.exp(-1j * np.outer(last, _SPEEDS))[:, None]
        weights = np.ascontiguousarray(weights, float).view(complex) * from_last_key
        keys = np.column_stack([count, last - first])
        return Rows(np.column_stack([example, token]), keys, weights, outputs, self._is_cut)
