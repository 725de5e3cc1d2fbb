"""How far the rows of a port lie from those of its reference."""

import math
from typing import NamedTuple

import numpy as np

from attnlib._watch.readings import Rows

FLOAT32 = 2.0**-23  # Its spacing.
# The book's page "The watcher" says where these come from.
_LEAST_ALLOWED, _MOST_ALLOWED = 1e-4, 0.08
_FOR_A_HEAD, _FOR_A_TOKEN = 3, 8  # How many times the whole's allowance its parts may be off by.


class Gap(NamedTuple):
    """The numbers are NaN if the rows do not line up."""

    excess: float = math.nan  # Above 1 if the whole, a head or a token is off by too much.
    error: float = math.nan
    head: int = 0
    words: str = ""
    time: float = -math.inf  # When the port first went wrong.


def allowance(rounding: float, units: float) -> float:
    return float(np.clip(rounding * units, _LEAST_ALLOWED, _MOST_ALLOWED))


@np.errstate(all="ignore")
def gap(old: Rows, new: Rows, allowed: float) -> Gap:
    """Of values that are [rows, sketch], or [rows, heads, sketch]."""
    if old.values.shape != new.values.shape or not old.values.size:
        return Gap()
    parts = new.values - old.values, old.values
    misses, sizes = (np.sum(abs(x) ** 2, axis=-1).reshape(len(x), -1) for x in parts)
    whole, heads = (_relative(misses.sum(axis), sizes.sum(axis)) for axis in (None, 0))
    # A row that happens to be near zero is held to the size of the others.
    tokens = _relative(misses.sum(1), np.fmax(sizes.sum(1), np.median(sizes.sum(1))))
    worst = max(whole, heads.max() / _FOR_A_HEAD, tokens.max() / _FOR_A_TOKEN)
    head = int(heads.argmax())
    first = np.argmax(tokens >= min(_FOR_A_TOKEN * allowed, tokens.max() / 2))
    in_a_head = f"most of all in head {head} ({percent(heads[head])}), and " * (len(heads) > 1)
    words = f"off by {percent(float(whole))}, {in_a_head}first at {old.place(first)}."
    wrong = new.times[tokens > np.clip(whole / 2, allowed, _FOR_A_TOKEN * allowed)]
    time = (wrong if wrong.size else new.times).min()
    return Gap(worst / allowed, float(whole), head, words, time)


def not_finite(what: str, old: Rows, new: Rows) -> str:
    """Where the first NaN or infinity is, or else nothing."""
    for side, rows in {"reference": old, "port": new}.items():
        if (broken := np.nonzero(~np.isfinite(rows.values))[0]).size:
            place = rows.place(broken[0])
            return f"NaN or infinity first appears in the {side}'s {what}, at {place}."
    return ""


def percent(error: float) -> str:
    if not math.isfinite(error):
        return "unknown" if math.isnan(error) else "NaN or infinity"
    return f"{float(f'{100 * error:.2g}'):g}%" if error > 1e-6 else "under 0.0001%"


def _relative(misses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From sums of squares. A NaN is as wrong as can be."""
    return np.nan_to_num(np.sqrt(misses / (sizes + 1e-60)), nan=np.inf, posinf=np.inf)
