"""What a call's mask looks like, which of its queries are real, and which keys it should hide."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import torch

from attnlib._watch.calls import Call, Tensor
from attnlib._watch.interception import Source


class Sight(NamedTuple):
    """The tokens that each query sees in any head. Each field is [batch, queries], or keys."""

    count: Tensor
    first: Tensor
    last: Tensor
    is_seen: Tensor  # For each key, whether any query sees it.


class Expectation(NamedTuple):
    real_queries: Tensor  # [batch, queries]
    real_keys: Tensor | None  # [batch, keys], if we were told which are padding
    is_causal: bool  # Whether no query may see a later key.


def sight_of(call: Call) -> Sight:
    batch, _, _, n_keys = call.shape
    tokens, parts = n_keys - call.extra_keys, []
    is_seen = torch.zeros(batch, tokens, dtype=torch.bool, device=call.device)
    for rows in call.row_blocks():
        visible = call.visible(rows)[..., :tokens].any(1)
        is_seen[:, : visible.shape[-1]] |= visible.any(1)
        ones = visible.to(torch.uint8)
        last = ones.shape[-1] - 1 - ones.flip(-1).argmax(-1)
        part = torch.stack([visible.sum(-1), ones.argmax(-1), last])
        parts.append(part.expand(3, batch, rows.stop - rows.start))
    count, first, last = torch.cat(parts, -1)
    return Sight(count, first, last, is_seen)


def own_keys(sight: Sight) -> Tensor:
    """The place of each query among the keys. After a cache, the queries are the last tokens."""
    n_queries, n_keys = sight.count.shape[1], sight.is_seen.shape[1]
    return torch.arange(n_keys - n_queries, n_keys, device=sight.count.device)


def is_causal(sight: Sight, real: Tensor) -> bool | None:
    """None where there is no later key to hide, as with a single query."""
    if sight.count.shape[1] < 2:
        return None
    return not (real & (sight.count > 0) & (sight.last > own_keys(sight))).any()


def window(sight: Sight, real: Tensor) -> int | None:
    """The most keys that a query sees, if the next query sees as many, one place further on."""
    most = (sight.count * real).amax()
    is_full = real & (sight.count == most)
    slides = is_full[:, 1:] & is_full[:, :-1] & (sight.first.diff() == 1)
    return int(most) if slides.any() else None


def misses_its_cache(call: Call, sight: Sight, keys_before: float) -> bool:
    """Whether new tokens are masked as if they came first. A static cache ends in empty keys."""
    n_queries, n_keys = sight.count.shape[1], sight.is_seen.shape[1]
    as_if_first = torch.arange(n_queries, device=sight.last.device)
    if n_queries >= n_keys or (sight.last != as_if_first).any():
        return False
    return bool(call.vectors[1][:, :, n_keys - 1].any()) if call.vectors else n_keys > keys_before


class Expectations:
    """What the calls of one model should hide, from the user's word and from the calls so far."""

    def __init__(
        self, attention_mask: Tensor | None, causal: bool | None, paths: Iterable[str] = ()
    ) -> None:
        self._given, self._causal = attention_mask, causal
        self._has_a_decoder = any("decoder" in path.split(".") for path in paths)
        self._paths: set[str] = set()
        self._masking: set[str] = set()  # The layers that have been seen to hide the padding.
        self._decoders_queries: Tensor = None
        self._has_an_encoder = self.mask_has_fitted = False

    def of(self, source: Source, sight: Sight) -> Expectation:
        inferred = _unpadded(sight)
        declared = source.is_causal if self._causal is None else self._causal
        is_first = source.path not in self._paths
        self._paths.add(source.path)
        in_a_decoder = "decoder" in source.path.split(".")
        if "encoder" in source.path and not in_a_decoder:
            self._has_an_encoder = True
            declared = declared and (source.is_causal or not self._has_a_decoder)
        if in_a_decoder and self._has_an_encoder:
            return self._in_a_decoder(source, sight, inferred)
        (batch, n_queries), n_keys = sight.count.shape, sight.is_seen.shape[1]
        if self._given is None:
            return Expectation(inferred, None, declared)
        given, n = self._given.to(inferred.device), self._given.shape[1]
        # Beam search repeats the batch, and a cache adds keys. Neither is the user's mistake.
        could_fit = n in (n_queries, n_keys) or n_queries < n_keys
        self.mask_has_fitted |= could_fit and batch % len(given) == 0
        if len(given) != batch:
            return Expectation(inferred, None, declared)
        if inferred.shape == given.shape and torch.equal(inferred, given):
            self._masking.add(source.path)
        elif source.path in self._masking and n_queries == n_keys == n:  # It is another batch.
            return Expectation(inferred, None, declared)
        # In cross-attention all queries see the same keys. After a cache, later ones see more.
        follows_a_cache = n_queries < n_keys <= n and bool(sight.last.diff().any())
        fits_queries = n_queries == n or follows_a_cache
        # In later steps a sliding cache may have this length too, with other tokens in it.
        fits_keys = n_keys == n and (n_queries == n or is_first)
        queries = given[:, -n_queries:] if fits_queries else inferred
        return Expectation(queries, given if fits_keys else None, declared)

    def _in_a_decoder(self, source: Source, sight: Sight, inferred: Tensor) -> Expectation:
        """The user's mask is the encoder's, so the decoder's padding comes from its own mask."""
        reads_itself = source.is_causal or bool(re.search("(?i)self_?att", source.path))
        declared = source.is_causal if self._causal is None else self._causal and reads_itself
        if declared or source.is_causal or is_causal(sight, inferred):
            self._decoders_queries = inferred
            return Expectation(inferred, None, declared)
        known = self._decoders_queries
        fits = known is not None and known.shape == inferred.shape
        queries = known.to(inferred.device) if fits else torch.ones_like(inferred)
        # With as many queries as keys, this could be self-attention with no mask.
        is_cross = 1 < inferred.shape[1] != sight.is_seen.shape[1]
        if is_cross and self._given is not None and self._given.shape == sight.is_seen.shape:
            return Expectation(queries, self._given.to(inferred.device), False)
        return Expectation(queries, None, False)


def _unpadded(sight: Sight) -> Tensor:
    """Take a token whose key every query ignores for padding, unless that leaves no token.

    Where the keys are not the queries' own, only a query that sees nothing can be told apart.
    """
    real = sight.is_seen if sight.is_seen.shape == sight.count.shape else sight.count > 0
    return real | ~real.any(1, keepdim=True)
