"""Findings and layers, in a few lines."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from attnlib._display.tables import Table
from attnlib._watch.findings import Finding
from attnlib._watch.readings import LATER, PADDED, Reading

_PROBLEMS_SHOWN = 3  # Of each kind. One note of each kind is enough.
_NEEDS = {f"weight on {PADDED}": "an attention_mask that fits", f"weight on {LATER}": "causal=True"}


def verdict(
    findings: list[Finding], readings: Mapping[str, Reading], unmeasured: Mapping[str, object]
) -> list[str]:
    """One line that decides, what was left out, the first findings, and what was checked."""
    problems = sum(finding.level == "problem" for finding in findings)
    measured = [int(np.count_nonzero(reading.rows)) for reading in readings.values()]
    first = f"{_counted(problems, 'problem') if problems else 'No problem'} found"
    where = f"{_counted(sum(measured), 'head')} of {_counted(np.count_nonzero(measured), 'layer')}"
    lines = [f"{first} in {where}." if problems or any(measured) else "Nothing was measured."]
    if missed := _without_rows(readings) | dict(unmeasured):
        lines[0] += f" {_counted(len(missed), 'layer')} could not be measured in full."
    lines += left_out(missed)
    if any(finding.kind == "unusual-scale" for finding in findings):
        lines[0] += " The scale is not the usual one, so check that it is meant."
    for kind, level in dict.fromkeys(finding[:2] for finding in findings):
        alike = [finding for finding in findings if finding.kind == kind]
        shown = alike[: _PROBLEMS_SHOWN if level == "problem" else 1]
        lines += [f"{level} ({kind}): {finding.message}" for finding in shown]
        if rest := alike[len(shown) :]:
            # An engineer must know each layer that needs a wider type.
            names = "".join(f", {one.layer}" for one in rest if kind == "float16-range")
            lines[-1] += f" [and {len(rest)} more of this kind{names.replace(',', ':', 1)}]"
    return lines + _scope(readings) if any(measured) else lines


def left_out(reasons: Mapping[str, object]) -> list[str]:
    """A sentence for each reason, which names its layers."""
    layers: dict[str, list[str]] = {}
    for name, why in reasons.items():
        layers.setdefault(str(why), []).append(name)
    return [f"Not measured, because {why}: {', '.join(names)}." for why, names in layers.items()]


def unknown(readings: Collection[Reading]) -> str:
    """What could not be followed in some of the layers."""
    counts = {
        "the scale": sum(reading.setting.scale is None for reading in readings),
        "the cap and the mask": sum(not reading.followed for reading in readings),
    }
    parts = [f"{what} (unknown in {_counted(n, 'layer')})" for what, n in counts.items() if n]
    if any(reading.left_fast_path for reading in readings):
        parts.append("PyTorch's fast path, which watching leaves and which can give other results")
    return ", ".join(parts)


def _without_rows(readings: Mapping[str, Reading]) -> dict[str, str]:
    why = "no query had a score to measure"
    return {
        f"{name} ({_counted(np.sum(reading.rows == 0), 'head')})": why
        for name, reading in readings.items()
        if not reading.rows.all()
    }


def _scope(readings: Mapping[str, Reading]) -> list[str]:
    """Silence about a fault means something only if we looked for it."""
    checked = ["NaN in the scores", "their size", "empty rows"]
    missed = [unknown(readings.values())]
    looked_for: dict[str, Callable[[Reading], bool]] = {
        "the scale": lambda one: one.setting.scale is not None,
        "float16's range in the scores": lambda one: not np.isnan(one.largest_product),
        "finite masks": lambda one: one.followed,
        "dropout outside training": lambda one: one.dropout is not None and not one.is_training,
        f"weight on {PADDED}": lambda one: PADDED in one.checked,
        f"weight on {LATER}": lambda one: LATER in one.checked,
    }
    for what, applies in looked_for.items():
        if count := sum(map(applies, readings.values())):
            checked.append(what + f" in {_counted(count, 'layer')}" * (count < len(readings)))
        elif what in _NEEDS:
            missed.append(f"{what} (it needs {_NEEDS[what]})")
    if pooled := [name for name, reading in readings.items() if reading.heads_pooled]:
        missed.append(f"single heads in {', '.join(pooled)} (they could not be told apart)")
    missed += ["the values", "everything after the last attention"]
    missed += ["whether packed texts read one another"]
    missed += ["attention inside TorchScript or other packages' kernels"]
    return [f"Checked: {', '.join(checked)}.", f"Not checked: {', '.join(filter(None, missed))}."]


def table(readings: Mapping[str, Reading]) -> Table:
    """For each layer, its most extreme head in each column."""
    rows = [
        [
            name,
            len(heads.entropy),
            setting.d_k or "unknown",
            "unknown" if setting.scale is None else f"{setting.scale:.3g}",
            *(
                f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
                for value in (
                    np.max(heads.score_std),
                    np.max(np.fmax(setting.max_uncapped_score, heads.max_score)),
                    np.min(heads.entropy),
                )
            ),
        ]
        for name, (heads, setting, *_) in readings.items()
    ]
    return Table(["layer", "heads", "d_k", "scale", "top std", "top score", "least entropy"], rows)


def _counted(count: int | np.integer, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
