"""Attention in NumPy, and the measures that show why it divides by the square root of d_k."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from attnlib._core.diagnosis import Diagnosis, diagnose
from attnlib._core.heads import multi_head_attention
from attnlib._core.measures import entropy, jacobian_norm, softmax_jacobian
from attnlib._core.scaled_attention import attention, attention_weights
from attnlib._core.scores import causal_mask
from attnlib._core.stable_softmax import softmax
from attnlib._core.tiles import tiled_attention
from attnlib._display.tables import diagnosis_as_html as _diagnosis_as_html

if TYPE_CHECKING:
    from attnlib._audit.auditing import audit
    from attnlib._watch.comparing import compare
    from attnlib._watch.watching import watch

# The core knows nothing of HTML, so a notebook's view of its result is given to it here.
Diagnosis._repr_html_ = _diagnosis_as_html  # type: ignore[attr-defined]

__all__ = [
    "Diagnosis",
    "attention",
    "attention_weights",
    "causal_mask",
    "diagnose",
    "entropy",
    "jacobian_norm",
    "multi_head_attention",
    "softmax",
    "softmax_jacobian",
    "tiled_attention",
]
if sys.platform != "emscripten":  # A browser has no PyTorch, so it is not sent these.
    __all__ += ["audit", "compare", "watch"]

# Loaded at first use, so that the chapters do not depend on them.
_FOR_MODELS = {
    "audit": "_audit.auditing",
    "compare": "_watch.comparing",
    "watch": "_watch.watching",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> Any:
        if name not in _FOR_MODELS:
            raise AttributeError(f"module 'attnlib' has no attribute {name!r}")
        return getattr(importlib.import_module(f"attnlib.{_FOR_MODELS[name]}"), name)
