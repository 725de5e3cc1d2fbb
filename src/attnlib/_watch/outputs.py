"""How what a port returned differs from what its reference did."""

from itertools import product
from typing import Any

import numpy as np

from attnlib._watch.gaps import FLOAT32, Gap, allowance, gap, not_finite
from attnlib._watch.readings import REAL, Rows


class Outputs:
    """From two `Returned`. Their tensors are paired by name, and failing that by shape."""

    def __init__(self, old: Any, new: Any, rounding: float) -> None:
        rounding = max(rounding, old.rounding, new.rounding)
        self.is_coarse, self.allowed = rounding > FLOAT32, allowance(rounding, 16)
        theirs, ours = ({key: one.trace[key] for key in one.trace.parts} for one in (old, new))
        rows = {
            (a, b): _lined_up(theirs[a], ours[b])
            for a, b in product(theirs, ours)
            if a == b or (a[1] == b[1] and a not in ours and b not in theirs)
        }
        gaps = {
            (a, b): max(self._gap(_real(theirs[a]), _real(ours[b])), self._gap(*pair))
            for (a, b), pair in rows.items()
        }
        self.gaps: dict[str, Gap] = {}
        broken, is_telling = [], False
        for a, b in sorted((k for k in gaps if gaps[k].excess >= 0), key=gaps.__getitem__):
            if a in theirs and b in ours:
                self.gaps[b[0]] = gaps[a, b]
                broken.append(not_finite(b[0], *rows[a, b]))
                # A single number, such as a loss, averages a fault away, so it must be very close.
                is_telling |= len(ours[b].values) * b[1] > 1 or gaps[a, b].error < 1e-6
                del theirs[a], ours[b]
        for key in theirs | ours:
            broken.append(not_finite(key[0], _real(old.trace[key]), _real(new.trace[key])))
        self.broken = next(filter(None, broken), "")
        self.missed = [f"the reference's {name}" for name, _ in theirs]
        self.missed += [f"the port's {name}" for name, _ in ours] + sorted(old.missed | new.missed)
        self.are_paired = bool(self.gaps) and not (theirs and ours)
        self.cover_all = self.are_paired and is_telling and not (old.missed or new.missed)

    def _gap(self, old: Rows, new: Rows) -> Gap:
        """Logits have a large mean, which would hide the rest, so try with little of it too."""
        little = np.r_[1 / (1024 if self.is_coarse else 32), np.ones(old.values.shape[1] - 1)]
        a, b = (rows._replace(values=rows.values * little) for rows in (old, new))
        return max(gap(old, new, self.allowed), gap(a, b, self.allowed))


def _lined_up(old: Rows, new: Rows) -> tuple[Rows, Rows]:
    """What we only take for padding may be read out, so it counts wherever both runs have it."""
    a, b = old.values[:, -1], new.values[:, -1]
    if np.array_equal(a == REAL, b == REAL):
        return _real(old, a + b >= REAL), _real(new, a + b >= REAL)
    return _real(old), _real(new)


def _real(rows: Rows, chosen: np.ndarray | None = None) -> Rows:
    chosen = rows.values[:, -1] == REAL if chosen is None else chosen
    return rows._replace(values=rows.values[:, :-1]).only(chosen)
