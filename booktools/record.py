"""Regenerate the recordings in src/attnlib/data from the live models, or `real-text` alone."""

import contextlib
import io
import json
import platform
import shlex
import sys
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import torch
import transformers

from attnlib import audit
from attnlib._audit.auditing import run
from attnlib._audit.cli import main as command
from attnlib._audit.loading import load
from attnlib._audit.text import passage
from attnlib._audit.tokens import tokenize
from attnlib._core.diagnosis import STATISTICS
from booktools.chapters.sources import Page, listings

BOOK, DATA = (Path(__file__).parent.parent / name for name in ("book", "src/attnlib/data"))
MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "GPT-2": "openai-community/gpt2",
    "BERT": "google-bert/bert-base-uncased",
    "T5 encoder": "google-t5/t5-small",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
TOKENS = 128
FACTORS = [0.125, 0.25, 0.5, 0.7, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0, 4.0, 8.0]
SEED = 0
RECORDED = STATISTICS[:6]  # Those of format 1.


def origin(name: str) -> dict[str, Any]:
    card = Path(huggingface_hub.hf_hub_download(name, "README.md"))
    return {
        "model": name,
        "revision": card.parent.name,  # The cache files each download under its commit.
        "licence": huggingface_hub.ModelCard.load(card).data.license,
        "text": passage(),
    }


def queries_and_keys() -> tuple[dict[str, Any], dict[str, Any]]:
    model, tokenizer = load(MODELS["distilgpt2"])
    token_ids = tokenize(tokenizer, passage(), model)[:TOKENS]
    layers: list[Any] = []
    run(model, token_ids, lambda _, call: layers.append(call.vectors))
    arrays = {key: torch.cat([one[i] for one in layers]).numpy() for i, key in enumerate("qk")}
    tokens = [tokenizer.decode([token]) for token in token_ids]
    return arrays, origin(MODELS["distilgpt2"]) | {"text": "".join(tokens), "tokens": tokens}


def heads(label: str) -> dict[str, Any]:
    print(f"Recording {label}", flush=True)
    model, tokenizer = load(MODELS[label])
    torch.manual_seed(SEED)
    fresh = transformers.AutoModel.from_config(model.config, dtype=torch.float32)
    entry = {"label": label, **origin(MODELS[label]), "fresh_seed": SEED}
    entry["tokens"] = len(tokenize(tokenizer, passage(), model))
    for state, weights in {"trained": model, "fresh": fresh}.items():
        result = audit(weights, tokenizer)
        entry[state] = {
            name: [[float(f"{value:.4g}") for value in layer] for layer in getattr(result, name)]
            for name in RECORDED
        }
    return entry


def perplexity() -> dict[str, Any]:
    name = MODELS["GPT-2"]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, trust_remote_code=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    tokens = torch.tensor([tokenize(tokenizer, passage(), model)])
    standard = model.transformer.h[0].attn.scaling
    perplexities = []
    for factor in FACTORS:
        for block in model.transformer.h:
            block.attn.scaling = factor * standard
        with torch.no_grad():
            perplexities.append(round(model(tokens, labels=tokens).loss.exp().item(), 2))
    return origin(name) | {"factors": FACTORS, "perplexities": perplexities}


def watching() -> dict[str, Any]:
    """Run the listings of the page on watching a model, and keep what each one prints."""
    names: dict[str, Any] = {}
    printed = []
    for language, code in listings(Page(BOOK / "your-model.md")):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if language == "python":
                exec(code, names)
            elif command(shlex.split(code)[1:]):
                raise RuntimeError(f"the page's command failed: {code}")
        printed.append(output.getvalue().rstrip())
    logs = {
        label: [{key: float(f"{value:.4g}") for key, value in row.items()} for row in names[name]]
        for label, name in [("plain", "plain_log"), ("QK-norm", "cured_log")]
    }
    return {"torch": torch.__version__, "printed": printed, "logs": logs}


def real_text() -> dict[str, Any]:
    """Train the language models that the chapter on transformers lists."""
    names: dict[str, Any] = {}
    exec("\n".join(code for _, code in listings(Page(BOOK / "transformer.md"))), names)
    # The text is Python's own, so it differs from version to version.
    versions = {"python": platform.python_version(), "torch": torch.__version__}
    results = {name: names[name] for name in ("trials", "powers", "patient")}
    return versions | results | {"letter_pairs": names["letter_pair_loss"]()}


def write(name: str, recording: dict[str, Any]) -> None:
    (DATA / f"{name}.json").write_text(json.dumps({"format": 1, **recording}) + "\n", "utf-8")


def main() -> None:
    if sys.argv[1:] == ["real-text"]:
        return write("real-text", real_text())
    arrays, about = queries_and_keys()
    recordings = {"distilgpt2": about, "heads": {"models": list(map(heads, MODELS))}}
    recordings |= {"perplexity": perplexity(), "watching": watching()}
    # Nothing is written until every model has run, so a failed download changes no recording.
    q, k = (arrays[key].astype(np.float16) for key in ("q", "k"))
    np.savez_compressed(DATA / "distilgpt2.npz", q=q, k=k)
    for name, recording in recordings.items():
        write(name, recording)


if __name__ == "__main__":
    main()
