"""Find where two runs on the same input part ways. The outputs judge, and attention locates."""

import math
from dataclasses import dataclass, field

import numpy as np

from attnlib._watch import summary
from attnlib._watch.gaps import percent
from attnlib._watch.outputs import Outputs
from attnlib._watch.pairs import Layers
from attnlib._watch.readings import KEPT_BYTES
from attnlib._watch.watching import Seen

_ADVICE = {
    "layers": "Check that the input is the same, and how the heads are split. Until these match, "
    "no later fault can be located.",
    "scale": "Give the port the same scale.",
    "softcap": "Fused attention has no cap, so write the scores out if the model needs one.",
    "mask": "Check the padding, the window's size and which way round True is read. If only one "
    "run masks its padding, give attention_mask to both calls of watch.",
    "scores": "Check W_Q, W_K, the positions and the norms here, and all since the last attention.",
    "rounding": "Compute q, k and the scores in float32, or keep the whole model in it.",
    "values": "Check W_V and the order of its heads, and all since the last attention.",
}
_OVERFLOW = "Look for an overflow since the attention before it, and compute that part in float32."
_IN_FLOAT32 = "A small fault looks the same as rounding: compare in float32 to tell them apart."

Verdict = tuple[str | None, str | None, str]  # The layer, the cause, and the first line.


@dataclass(frozen=True)
class Difference:
    """The result of `compare`. Printing it gives the head, the first token, and what to try.

    Attributes:
        layer: The first layer at fault, by its name in the port, or None if no attention is.
        cause: ``"layers"``, ``"scale"``, ``"softcap"``, ``"mask"``, ``"scores"``, ``"rounding"``,
            ``"values"`` or ``"outputs"``, or None if the runs agree.
        errors: For each layer, the relative error of its attention's output, or NaN.
    """

    layer: str | None
    cause: str | None
    _message: str
    errors: dict[str, float] = field(default_factory=dict, hash=False)

    def __repr__(self) -> str:
        return self._message


def compare(reference: Seen, ported: Seen) -> Difference:
    """Say whether a port returns what its original does, and if not, where and why they part.

    The outputs and every layer's attention are compared row by row, allowing for the rounding that
    was in force. A run that was too long to keep is refused with ``ValueError``.

    Args:
        reference: The result of watching the original.
        ported: The result of watching the port, on the same input and with dropout off.
    """
    for name, seen in {"reference": reference, "ported": ported}.items():
        if not isinstance(seen, Seen):
            raise TypeError(f"{name} must be a result of watch, got {type(seen).__name__}")
        if not seen.layers:
            raise ValueError(f"{name} holds no measured layer, so there is nothing to compare")
        if seen._returned.trace.room.left < 0:
            raise ValueError(
                f"{name} ran for longer than the {KEPT_BYTES / 2**30:g} GiB of rows that watch "
                "keeps; watch one batch at a time, or a smaller batch, and compare each"
            )
    theirs, ours, size = reference._tallies, ported._tallies, 0.0
    layers: dict[str, Layers] = {}
    for name, other in zip(ours, ours if ours.keys() == theirs.keys() else theirs, strict=False):
        old, new = theirs[other], ours[name]
        # Each layer adds its own rounding, and a score is rounded in proportion to its size.
        size = max(size, min(np.fmax.reduce(one.reading().magnitude) for one in (old, new)))
        layers[name] = Layers(old, new, name, max(4 + len(layers), size / 4))
    rounding = max(pair.rounding for pair in layers.values())
    outputs = Outputs(reference._returned, ported._returned, rounding)
    in_time = sorted(layers.items(), key=lambda item: item[1].time)
    found: list[Verdict] = [(name, pair.cause, pair.words) for name, pair in in_time if pair.cause]
    if len(theirs) != len(ours):
        words = f"the reference has {len(theirs)} measured layers, and the port has {len(ours)}."
        first = found[0][0] if found else list(ours)[min(len(theirs), len(ours) - 1)]
        found = [(first, "layers", words)]
    layer, cause, line = _verdict(found, layers, outputs)
    errors = {name: pair.mixed.error for name, pair in layers.items()}
    lines = [line, *_notes(line, layers, outputs)]
    lines += summary.left_out(reference._unmeasured | ported._unmeasured)
    return Difference(layer, cause, "\n".join(lines), errors)


def _verdict(found: list[Verdict], layers: dict[str, Layers], outputs: Outputs) -> Verdict:
    def blamed(layer: str | None, cause: str | None, words: str, advice: str = "") -> Verdict:
        if cause in ("scores", "values") and layers[str(layer)].broken:
            words, advice = layers[str(layer)].broken, _OVERFLOW
        return layer, cause, f"{layer} ({cause}): {words} {advice or _ADVICE[str(cause)]}"

    off = [(gap.time, name) for name, gap in outputs.gaps.items() if gap.excess > 1]
    if outputs.broken or off:
        time, name = min(off, default=(math.inf, ""))
        for layer, cause, words in found:
            # In decoding, a wrong token spoils every layer afterwards.
            pair = layers.get(str(layer))
            if not pair or cause == "layers" or (pair.time < time and not pair.stops_here):
                return blamed(layer, cause, words)
        what = outputs.broken or f"the port's {name} is {outputs.gaps[name].words}"
        words = "No measured attention is at fault, so look at what follows the last one."
        advice = _OVERFLOW if outputs.broken else _IN_FLOAT32 * outputs.is_coarse
        return None, "outputs", f"After the attention (outputs): {what} {words} {advice}".strip()
    if not found and outputs.are_paired:
        return None, None, f"The outputs agree, and so does the attention, in {len(layers)} layers."
    if not found:
        why = "model(...) did not return floating-point tensors of the same shapes in both runs"
        return None, None, f"The outputs were not compared, because {why}. The attention agrees."
    if not outputs.cover_all:
        return blamed(*found[0])
    if not outputs.is_coarse:
        names = ", ".join(f"{layer} ({cause})" for layer, cause, _ in found)
        words = "The attention is arranged otherwise, or differs too little to change them, in"
        return None, None, f"The outputs agree. {words} {names}."
    if settings := [one for one in found if one[1] in ("scale", "softcap", "mask")]:
        return blamed(*settings[0])
    layer, cause, words = found[0]
    advice = _ADVICE["rounding"] if cause == "rounding" else "The outputs agree within rounding."
    return blamed(layer, "rounding", words, f"{advice} {_IN_FLOAT32}")


def _notes(first: str, layers: dict[str, Layers], outputs: Outputs) -> list[str]:
    broken = next((pair.broken for pair in layers.values() if pair.broken), outputs.broken)
    notes = [] if broken in first else [broken]
    if listed := ", ".join(f"{name} {percent(gap.error)}" for name, gap in outputs.gaps.items()):
        notes.append(f"Errors of the outputs, of {percent(outputs.allowed)} allowed: {listed}.")
    listed = ", ".join(f"{name} {percent(pair.mixed.error)}" for name, pair in layers.items())
    notes.append(f"Errors of the attention: {listed}.")
    missed = [summary.unknown([one for p in layers.values() for one in (p.original, p.port)])]
    if unseen := [name for name, pair in layers.items() if math.isnan(pair.mixed.error)]:
        missed.append(f"what the weights mix in {', '.join(unseen)}")
    if listed := "; ".join(filter(None, [*outputs.missed, *missed])):
        notes.append(f"Not compared: {listed}.")
    return notes
