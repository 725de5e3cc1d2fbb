"""How one layer of a port differs from the same layer of its reference."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from attnlib._watch.gaps import FLOAT32, allowance, gap, not_finite
from attnlib._watch.readings import SPEEDS, Rows


class Layers:
    """From the `Tally` of one layer in the reference, and the port's."""

    def __init__(self, old: Any, new: Any, name: str, units: float) -> None:
        self.original, self.port = old.reading(), new.reading()
        self.rounding = max(self.original.rounding, self.port.rounding)
        allowed = allowance(self.rounding, units)
        (old_keys, old_weights), (new_keys, new_weights) = _weights(old), _weights(new)
        mixed = old.trace["mixed"], new.trace["mixed"]
        self.weights, self.mixed = gap(old_weights, new_weights, allowed), gap(*mixed, allowed)
        self.broken = not_finite(f"scores in {name}", old_weights, new_weights)
        self.broken = self.broken or not_finite(f"values in {name}", *mixed)
        self.cause, self.words = next(self._differences(old_keys, new_keys), ("", ""))
        if self.cause and self.weights.excess > 1:
            self.words += f" The weights are {self.weights.words}"
        is_numerical = self.cause in ("rounding", "scores", "values")
        times = [one.time for one in (self.weights, self.mixed) if one.excess > 1 and is_numerical]
        self.time = min(times) if times else new_weights.times.min(initial=0)
        # A difference goes no further if the output matrix undoes it, or if it changes no number.
        after = gap(old.trace["passed on"], new.trace["passed on"], allowed)
        is_idle = self.rounding <= FLOAT32 and self.mixed.excess <= 1
        self.stops_here = after.excess <= 1 and (4 * after.error < self.mixed.error or is_idle)
        # Rounding alone can put a few tokens a little past their allowance.
        if self.rounding > FLOAT32 and is_numerical:
            gaps = self.weights, self.mixed
            self.stops_here |= all(one.error <= allowed and one.excess < 3 for one in gaps)

    def _differences(self, old_keys: np.ndarray, new_keys: np.ndarray) -> Iterator[tuple[str, str]]:
        """Each cause that this layer shows by itself, and the evidence."""
        original, port = self.original, self.port
        old, new = original.setting, port.setting

        def differ(a: float | None, b: float | None) -> bool:
            tolerance = max(2 * self.rounding, 2e-5)
            return a is not None and b is not None and not math.isclose(a, b, rel_tol=tolerance)

        def both(what: str, a: object, b: object) -> str:
            a, b = (f"{x:.4g}" if isinstance(x, float) else x for x in (a, b))
            return f"{what} is {b} in the port, and {a} in the reference."

        a = len(old_keys), len(original.rows), old.d_k
        b = len(new_keys), len(port.rows), new.d_k
        other_rows = a[0] != b[0] and original.queries != port.queries
        if other_rows or a[1] != b[1] or differ(old.d_k, new.d_k):
            yield "layers", both("(real queries, heads, d_k)", a, b)
        if differ(old.scale, new.scale) and not self._matrices_make_up_for_the_scale():
            yield "scale", both("the scale", old.scale, new.scale)
        is_followed = original.followed and port.followed
        if is_followed and differ(old.softcap or 0, new.softcap or 0):
            yield "softcap", both("the cap", old.softcap, new.softcap)
        if a[0] != b[0] or (is_followed and (old_keys != new_keys).any()):
            masks = (
                f"{one.mask} with {keys[:, 0].sum():,.0f} visible scores"
                for one, keys in [(original, old_keys), (port, new_keys)]
            )
            yield "mask", both("the mask", *masks)
        if self.weights.excess > 1:
            size = np.fmin(original.magnitude, port.magnitude)[self.weights.head]
            if self.rounding * size > 1 and not self.broken:
                yield "rounding", f"scores of {size:,.0f} are too large for so coarse a type."
            yield "scores", "no setting differs, but the scores do."
        if self.mixed.excess > 1:
            yield "values", f"the weights agree, but what they mix is {self.mixed.words}"

    def _matrices_make_up_for_the_scale(self) -> bool:
        """Then the scores' spread is nearer to the reference's than the two scales would give."""
        old, new = (float(one.diagnosis.score_std.mean()) for one in (self.original, self.port))
        a, b = (one.setting.scale or 0.0 for one in (self.original, self.port))
        return self.weights.excess <= 1 and abs(new - old) * abs(a) < abs(new * a - old * b)


def _weights(tally: Any) -> tuple[np.ndarray, Rows]:
    """Each row's number and span of keys, and the sketch of its weights from the last key back."""
    (count, first, last), waves = tally.trace["sight"].values.T, tally.trace["weights"]
    turned = waves.values.view(complex) * np.exp(-1j * np.outer(last, SPEEDS))[:, None]
    return np.column_stack([count, last - first]), waves._replace(values=turned)
