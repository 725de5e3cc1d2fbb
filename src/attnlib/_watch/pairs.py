"""How one layer of a port differs from the same layer of its reference."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from attnlib._core.checks import Array
from attnlib._watch.readings import Reading, Rows

# The book's page "The library" says where these come from.
_LEAST_ALLOWED, _MOST_ALLOWED = 1e-4, 0.08
_FOR_A_HEAD, _FOR_A_TOKEN = 3, 8  # How many times a layer's allowance its parts may be off by.


class _Gap(NamedTuple):
    """How far the port's weights or outputs lie from the reference's."""

    error: float = math.nan
    excess: float = math.nan  # Above 1 if the layer, a head or a token is off by too much.
    head: int = 0
    words: str = ""


class Pair:
    """One layer of the reference, and the port's."""

    def __init__(
        self, original: Reading, port: Reading, old: Rows, new: Rows, units: float
    ) -> None:
        self.original, self.port, self.is_cut = original, port, old.is_cut or new.is_cut
        self.rounding = max(original.rounding, port.rounding)
        self.allowed = np.clip(self.rounding * units, _LEAST_ALLOWED, _MOST_ALLOWED)
        if self.is_cut:  # Each may have been cut at another place.
            old_ids, new_ids = (rows.places @ [2**32, 1] for rows in (old, new))
            old, new = _only(old, np.isin(old_ids, new_ids)), _only(new, np.isin(new_ids, old_ids))
        self.old, self.new, self.weights, self.outputs = old, new, _Gap(), _Gap()
        if old.weights.size and old.weights.shape == new.weights.shape:
            self.weights = self._gap("weights", old.weights, new.weights)
            if old.outputs is not None and new.outputs is not None:
                self.outputs = self._gap("outputs", old.outputs, new.outputs)

    @np.errstate(all="ignore")
    def _gap(self, what: str, old: Array, new: Array) -> _Gap:
        misses, sizes = (np.sum(abs(x) ** 2, axis=-1) for x in (new - old, old))  # [rows, heads]
        layer, heads, tokens = (_relative(misses.sum(x), sizes.sum(x)) for x in (None, 0, 1))
        worst = max(layer, heads.max() / _FOR_A_HEAD, tokens.max() / _FOR_A_TOKEN)
        first = np.argmax(tokens >= min(_FOR_A_TOKEN * self.allowed, tokens.max() / 2))
        head, (example, token) = int(heads.argmax()), self.old.places[first]
        words = (
            f"The {what} are off by {percent(float(layer))}, most of all in head {head} "
            f"({percent(heads[head])}), and first at token {token} of example {example}."
        )
        return _Gap(float(layer), worst / self.allowed, head, words)

    def differences(self) -> Iterator[tuple[str, str]]:
        """Each cause that this layer shows by itself, and the evidence."""
        original, port = self.original, self.port
        old, new = original.setting, port.setting

        def differ(a: float | None, b: float | None) -> bool:
            tolerance = max(2 * self.rounding, 2e-5)
            return a is not None and b is not None and not math.isclose(a, b, rel_tol=tolerance)

        def both(what: str, a: object, b: object) -> str:
            a, b = (f"{x:.4g}" if isinstance(x, float) else x for x in (a, b))
            return f"{what} is {b} in the port, and {a} in the reference."

        a, b = (*self.old.weights.shape[:2], old.d_k), (*self.new.weights.shape[:2], new.d_k)
        other_rows = a[0] != b[0] and original.queries != port.queries
        if other_rows or a[1] != b[1] or differ(old.d_k, new.d_k):
            yield "layers", both("(real queries, heads, d_k)", a, b)
        if differ(old.scale, new.scale) and not self._matrices_make_up_for_the_scale():
            yield "scale", both("the scale", old.scale, new.scale)
        is_followed = original.followed and port.followed
        if is_followed and differ(old.softcap or 0, new.softcap or 0):
            yield "softcap", both("the cap", old.softcap, new.softcap)
        if a[0] != b[0] or (is_followed and (self.old.keys != self.new.keys).any()):
            masks = (
                f"{one.mask} with {rows.keys[:, 0].sum():,} visible scores"
                for one, rows in [(original, self.old), (port, self.new)]
            )
            yield "mask", both("the mask", *masks)
        if self.weights.excess > 1:
            size = np.fmin(original.magnitude, port.magnitude)[self.weights.head]
            if self.rounding * size > 1:
                yield "rounding", f"scores of {size:,.0f} are too large for so coarse a type."
            yield "scores", "no setting differs, but the scores do."

    def _matrices_make_up_for_the_scale(self) -> bool:
        """Then the scores' spread is nearer to the reference's than the two scales would give."""
        old, new = (float(one.diagnosis.score_std.mean()) for one in (self.original, self.port))
        a, b = (one.setting.scale or 0.0 for one in (self.original, self.port))
        return self.weights.excess <= 1 and abs(new - old) * abs(a) < abs(new * a - old * b)


def _relative(misses: Array, sizes: Array) -> Array:
    """From sums of squares. A NaN is as wrong as can be."""
    return np.nan_to_num(np.sqrt(misses / (sizes + 1e-30)), nan=np.inf, posinf=np.inf)


def _only(rows: Rows, chosen: Array) -> Rows:
    return Rows._make(x[chosen] if isinstance(x, np.ndarray) else x for x in rows)


def percent(error: float) -> str:
    if not math.isfinite(error):
        return "unknown" if math.isnan(error) else "NaN or infinity"
    return f"{float(f'{100 * error:.2g}'):g}%" if error > 1e-6 else "under 0.0001%"
