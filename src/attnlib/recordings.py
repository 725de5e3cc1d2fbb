"""Measurements of real models, stored so that the book builds with no download."""

import json
from importlib import resources
from typing import Any

import numpy as np

__all__ = ["load"]

_NAMES = ("distilgpt2", "heads", "perplexity", "real-text", "watching")


def load(name: str) -> dict[str, Any]:
    """Read a recording. Each model in it comes with its revision, its licence and the text.

    Args:
        name: ``"distilgpt2"`` has ``q`` and ``k``, each ``[layer, head, token, d_k]``, and
            ``tokens``. ``"heads"`` has ``models``, a list in which each entry holds the first
            six fields of a `Diagnosis` under ``trained`` and ``fresh``. ``"perplexity"`` has
            GPT-2's ``perplexities`` when its scores are multiplied by each of ``factors``.
            ``"real-text"`` has the ``trials`` of the language model in the chapter on
            transformers, and under ``powers`` those of four more divisors.
            ``"watching"`` has the ``logs`` of the chapter on watching, and what it ``printed``.

    Example:
        >>> load("distilgpt2")["q"].shape
        (6, 12, 128, 64)
    """
    if name not in _NAMES:
        raise ValueError(f"name must be one of {', '.join(_NAMES)}, got {name!r}")
    folder = resources.files("attnlib") / "data"
    recording = json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))
    if name == "distilgpt2":
        with (folder / "distilgpt2.npz").open("rb") as file, np.load(file) as arrays:
            recording |= {key: arrays[key].astype(np.float32) for key in ("q", "k")}
    return recording
