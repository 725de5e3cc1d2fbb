"""How often `compare` is wrong about right and damaged copies of five trained models."""

import contextlib
import copy
from collections import Counter
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import torch
import transformers
from PIL import Image

from attnlib import compare, watch
from attnlib._audit.text import passage
from attnlib.notebook import Table

MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": transformers.AutoModelForCausalLM,
    "google-bert/bert-base-uncased": transformers.AutoModel,
    "google-t5/t5-small": transformers.AutoModelForSeq2SeqLM,
    "openai/whisper-tiny": transformers.AutoModelForSpeechSeq2Seq,
    "facebook/dinov2-small": transformers.AutoModel,
}
ALLOWED = {torch.float32: 1e-4, torch.float16: 0.016, torch.bfloat16: 0.08}
DAMAGED = 12
COLUMNS = ["right", "false alarms", "called rounding", "damaged", "passed", "false passes"]
COLUMNS += ["other layer"]  # Blamed for a fault, where float32 names another or none.


def inputs_for(name: str) -> dict[str, Any]:
    if "dinov2" in name:
        path = Path(matplotlib.get_data_path(), "sample_data/grace_hopper.jpg")
        photo = Image.open(path).resize((224, 224))
        return {"pixel_values": torch.tensor(np.array(photo)).permute(2, 0, 1)[None] / 64 - 2}
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(passage()[:200], return_tensors="pt").input_ids
    if "whisper" in name:
        rising_tone = np.sin(np.linspace(0, 200, 80_000) ** 2)
        extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
        sound = extractor(rising_tone, sampling_rate=16_000, return_tensors="pt").input_features
        return {"input_features": sound, "decoder_input_ids": tokens}
    return {"input_ids": tokens} | ({"decoder_input_ids": tokens[:, :20]} if "t5" in name else {})


def run(model: Any, inputs: dict[str, Any], dtype: Any, autocast: bool = False) -> tuple[Any, Any]:
    model = model if autocast or dtype == torch.float32 else copy.deepcopy(model).to(dtype)
    inputs = {k: x.to(model.dtype) if x.is_floating_point() else x for k, x in inputs.items()}
    casting = torch.autocast("cpu", dtype) if autocast else contextlib.nullcontext()
    with torch.no_grad(), casting, watch(model) as seen:
        result = model(**inputs)
    return seen, [x.double() for x in result.values() if torch.is_tensor(x)]


def trial(name: str, rng: np.random.Generator) -> list[list[object]]:
    model, inputs = MODELS[name].from_pretrained(name, dtype=torch.float32), inputs_for(name)
    eager = MODELS[name].from_pretrained(name, dtype=torch.float32, attn_implementation="eager")
    reference, wanted = run(model, inputs, torch.float32)
    counts: dict[Any, Counter[str]] = {dtype: Counter() for dtype in ALLOWED}
    for dtype, count in counts.items():
        for port, autocast in [(eager, False), (model, False), (model, True)]:
            if dtype != torch.float32 or port is eager:
                cause = compare(reference, run(port, inputs, dtype, autocast)[0]).cause
                count["right"] += 1
                count["called rounding" if cause == "rounding" else "false alarms"] += bool(cause)
    parameters = list(model.parameters())
    for index in rng.choice(len(parameters), DAMAGED, replace=False):
        kept = (values := parameters[index].data).clone()
        values.copy_(kept.roll(1, -1))
        verdicts = {}
        for dtype, count in counts.items():
            seen, got = run(model, inputs, dtype)
            error = max((b - a).norm() / a.norm() for a, b in zip(wanted, got, strict=True))
            found = verdicts[dtype] = compare(reference, seen)
            passes, blames = found.cause is None, found.layer and found.cause != "rounding"
            count["other layer"] += bool(blames) and found.layer != verdicts[torch.float32].layer
            count["damaged"] += 1
            count["passed"] += passes
            count["false passes"] += passes and not error <= ALLOWED[dtype]
        values.copy_(kept)
    return [
        [name.partition("/")[2], str(dtype).removeprefix("torch."), *(count[c] for c in COLUMNS)]
        for dtype, count in counts.items()
    ]


def main() -> None:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    rng = np.random.default_rng(0)
    rows = [row for name in MODELS for row in trial(name, rng)]
    print(f"\n{Table(['model', 'type', *COLUMNS], rows)}", flush=True)
