"""The listings of the chapter on watching a model run, and still do what was recorded."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

import attnlib
from attnlib import recordings
from booktools import record
from booktools.chapters.sources import Page, listings
from tests.support import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", [record.watching, lambda: recordings.load("watching")])
def test_the_symptom_appears_and_the_remedy_cures_it(source):
    run = source()
    _, plain, cured, _, port, audit, half = run["printed"]
    assert "problem (large-scores)" in plain and "No problem found" in cured
    assert (
        port.startswith("transformer.h.1.attn (scale)")
        and "(float16-range): layers.3.attention" in audit
    )
    assert half.startswith("gpt_neox.layers.3.attention (rounding)")
    first = run["logs"]["plain"][0]
    assert max(value for key, value in first.items() if "max_score" in key) < 30
    losses = {name: np.mean([row["loss"] for row in log[-5:]]) for name, log in run["logs"].items()}
    assert losses["QK-norm"] < 0.5 and losses["plain"] > 1.5


class InAThread(transformers.GPT2LMHeadModel):
    """As under nn.DataParallel."""

    def forward(self, input_ids, attention_mask, labels):
        with ThreadPoolExecutor() as pool:
            inputs = {"attention_mask": attention_mask, "labels": labels}
            return pool.submit(super().forward, input_ids, **inputs).result()


@pytest.mark.parametrize(
    ("model_class", "watched_steps"), [(transformers.GPT2LMHeadModel, [0, 100]), (InAThread, [])]
)
def test_the_trainer_logs_what_it_can_and_trains_as_it_would_have(
    tmp_path, capsys, model_class, watched_steps
):
    names = {"attnlib": attnlib}
    (listing,) = (c for _, c in listings(Page(ROOT / "book/your-model.md")) if "Trainer" in c)
    exec(listing, names)
    config = transformers.GPT2Config(vocab_size=9, n_positions=6, n_embd=8, n_layer=1, n_head=2)
    tokens, real = torch.arange(6), torch.tensor([1, 1, 1, 1, 0, 0])
    data = [{"input_ids": tokens, "attention_mask": real, "labels": tokens}] * 2
    options = {"max_steps": 102, "save_strategy": "no", "use_cpu": True, "report_to": "none"}
    trainers = []
    for kind in (transformers.Trainer, names["WatchedTrainer"]):
        torch.manual_seed(0)
        model = model_class(config)
        trainers.append(
            kind(model, transformers.TrainingArguments(tmp_path, **options), None, data)
        )
        trainers[-1].train()
    logged = [row for row in trainers[1].state.log_history if "attention/problems" in row]
    assert [(row["step"], row["attention/problems"]) for row in logged] == [
        (n, 0) for n in watched_steps
    ]
    assert ("thread" in capsys.readouterr().out) == (not watched_steps)
    torch.testing.assert_close(*(one.model.state_dict() for one in trainers), rtol=0, atol=0)
