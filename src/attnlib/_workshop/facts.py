"""Compare an answer with the one that is wanted, and say how they differ without guessing why."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from attnlib._core.checks import Array
from attnlib._workshop.calling import Arguments

_FEW = 12  # As many numbers as a phone shows in two lines.


def same(got: Sequence[Array], wanted: Sequence[Array]) -> bool:
    return all(a.shape == b.shape and _close(a, b).all() for a, b in zip(got, wanted, strict=True))


def _close(got: Array, wanted: Array) -> Array:
    """The tolerance lets float32 through, and a tiny number added inside a logarithm."""
    return np.isclose(got, wanted, rtol=1e-4, atol=1e-5, equal_nan=True)


def setting(about: str, arguments: Arguments) -> str:
    """The opening words, which name the case and show its input if that is small."""
    if sum(np.size(value) for value in arguments.values()) > _FEW:
        return f"For {about}"
    shown = [f"{name} = {_shown(value, 6)}" for name, value in arguments.items()]
    return f"For {about}, with {listed(shown)}"


def difference(got: list[Array], wanted: list[Array], names: Sequence[str]) -> str:
    """Follows `setting` and a comma."""
    if any(same(order, wanted) for order in permutations(got)):
        return f"the results are right, but in the wrong order. Return {listed(names)}."
    wrong = [i for i in range(len(names)) if not same([got[i]], [wanted[i]])]
    first, *others = wrong
    sentences = [_mismatch(got[first], wanted[first], names[first])]
    if others:
        sentences.append(f"Also wrong: {listed([names[i] for i in others])}.")
    if right := [name for i, name in enumerate(names) if i not in wrong]:
        sentences.append(f"It gets {listed(right)} right.")
    return " ".join(sentences)


def listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def _mismatch(got: Array, wanted: Array, name: str) -> str:
    if got.shape != wanted.shape:
        return f"{name} is {_shape(got)}, where {_shape(wanted)} is wanted."
    ratio = _ratio(got, wanted)
    if got.size > _FEW // 2:
        misses = np.where(_close(got, wanted), -1, np.nan_to_num(abs(got - wanted), nan=np.inf))
        index = tuple(map(int, np.unravel_index(misses.argmax(), misses.shape)))  # The worst.
        name, got, wanted = f"entry {list(index)} of {name}", got[index], wanted[index]
    digits = 6 if np.allclose(got, wanted, rtol=0.02) else 3
    return f"{name} is {_shown(got, digits)}, where {_shown(wanted, digits)} is wanted.{ratio}"


def _ratio(got: Array, wanted: Array) -> str:
    if np.count_nonzero(wanted) < 3:  # So few entries can share a factor by chance.
        return ""
    factor = np.vdot(got, wanted) / np.vdot(wanted, wanted)
    if not 1e-3 < abs(factor) < np.inf or abs(factor - 1) < 0.01:
        return ""
    if not same([got / factor], [wanted]):
        return ""
    return f" Every entry is {factor:.3g} times what it should be."


def _shape(values: Array) -> str:
    return f"an array of shape {values.shape}" if values.ndim else "a single number"


def _shown(values: Any, digits: int) -> str:
    if np.ndim(values):
        return f"[{', '.join(_shown(value, digits) for value in values)}]"
    if np.isnan(values):
        return "NaN"
    # Going through float writes 1000 and not 1e+03, and adding 0 turns -0 into 0.
    return f"{float(f'{values:.{digits}g}') + 0:g}"
