"""Find where two runs on the same input first part ways."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from attnlib._watch import summary
from attnlib._watch.pairs import Pair, percent
from attnlib._watch.watching import Seen

_ADVICE = {
    "layers": "Check that the input is the same, and how the heads are split.",
    "scale": "Give the port the same scale.",
    "softcap": "Fused attention has no cap, so write the scores out if the model needs one.",
    "mask": "Check the padding, the window's size and which way round True is read.",
    "scores": "Check W_Q, W_K, the positions and the norms here, and all since the last attention.",
    "rounding": "Compute q, k and the scores in float32, or keep the whole model in it.",
    "values": "Check W_V and the order of its heads, unless the next matrix makes up for it.",
}


@dataclass(frozen=True)
class Difference:
    """The result of `compare`. Printing it gives the head, the first token, and what to try.

    Attributes:
        layer: The first layer that differs, by its name in the port, or None if the runs agree.
        cause: ``"layers"``, ``"scale"``, ``"softcap"``, ``"mask"``, ``"scores"``, ``"rounding"``,
            ``"values"`` or None.
        errors: For each layer, the relative error of its attention's output, or NaN.
    """

    layer: str | None
    cause: str | None
    _message: str
    errors: dict[str, float] = field(default_factory=dict, hash=False)

    def __repr__(self) -> str:
        return self._message


def compare(reference: Seen, ported: Seen) -> Difference:
    """Name the first attention in which a port differs from its original, and the cause.

    Layers are paired in the order called. Their weights and outputs are compared row by row, and
    the rounding of their types is allowed for, up to an error of 8%.

    Args:
        reference: The result of watching the original.
        ported: The result of watching the port, on the same input and with dropout off.
    """
    for name, seen in {"reference": reference, "ported": ported}.items():
        if not isinstance(seen, Seen):
            raise TypeError(f"{name} must be a result of watch, got {type(seen).__name__}")
        if not seen.layers:
            raise ValueError(f"{name} holds no measured layer, so there is nothing to compare")
    theirs, ours, size = reference._tallies, ported._tallies, 0.0
    pairs: dict[str, Pair] = {}
    for depth, (old, (name, new)) in enumerate(zip(theirs.values(), ours.items(), strict=False)):
        original, port = old.reading(), new.reading()
        # Each layer adds its own rounding, and a score is rounded in proportion to its size.
        size = max(size, np.fmin(original.magnitude, port.magnitude).max())
        units = max(4 + depth, size / 4)
        pairs[name] = Pair(original, port, old.trace.rows(), new.trace.rows(), units)
    errors = {name: pair.outputs.error for name, pair in pairs.items()}
    listed = ", ".join(f"{name} {percent(error)}" for name, error in errors.items())
    notes = [f"Errors of the outputs: {listed}."]
    notes += summary.left_out(reference._unmeasured | ported._unmeasured)
    if len(theirs) != len(ours):
        layer = list(ours)[min(len(theirs), len(ours) - 1)]
        words = f"The reference has {len(theirs)} measured layers, and the port has {len(ours)}."
        return Difference(layer, "layers", "\n".join([words, *notes]), errors)
    notes.append(_not_compared(pairs))
    for layer, cause, words in _differences(pairs):
        words = f"{layer} ({cause}): {words} {_ADVICE[cause]}"
        return Difference(layer, cause, "\n".join([words, *notes]), errors)
    words = f"The attention agrees, within rounding, in all {len(ours)} measured layers."
    place = "after the last attention"
    if unlike := ", ".join(name for name, pair in pairs.items() if pair.outputs.excess > 1):
        words += f" The values differ in {unlike}, as if V's bias were folded into the next matrix."
        place = f"in those values or {place}"
    words += f" If the models' outputs still differ, the fault lies {place}."
    return Difference(None, None, "\n".join([words, *notes]), errors)


def _differences(pairs: dict[str, Pair]) -> Iterator[tuple[str, str, str]]:
    layers = list(pairs.values())
    for index, (name, pair) in enumerate(pairs.items()):
        for cause, words in pair.differences():
            yield name, cause, f"{words} {pair.weights.words}" if pair.weights.excess > 1 else words
        # A port may move part of V into the next matrix. It is a fault only if it is passed on.
        if index + 1 < len(layers):
            is_a_fault = layers[index + 1].weights.excess > min(1, 2 * pair.weights.excess + 0.25)
        else:
            is_a_fault = not any(earlier.outputs.excess > 1 for earlier in layers[:index])
        if pair.outputs.excess > 1 and is_a_fault:
            yield (
                name,
                "values",
                f"the weights agree, but what they mix does not. {pair.outputs.words}",
            )


def _not_compared(pairs: dict[str, Pair]) -> str:
    missed = [summary.unknown([one for p in pairs.values() for one in (p.original, p.port)])]
    if unseen := [name for name, pair in pairs.items() if math.isnan(pair.outputs.error)]:
        missed.append(f"the outputs of {', '.join(unseen)}")
    if kept := [len(pair.old.places) for pair in pairs.values() if pair.is_cut]:
        missed.append(f"all but the first {min(kept):,} tokens (the run was too long to keep)")
    return f"Not compared: {', '.join(filter(None, [*missed, 'all after the last attention']))}."
