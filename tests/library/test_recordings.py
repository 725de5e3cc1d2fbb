import re

from attnlib import recordings
from attnlib._audit.text import passage
from tests.support import ROOT


def test_every_recording_says_where_it_came_from():
    entries = [
        *map(recordings.load, ["distilgpt2", "perplexity"]),
        *recordings.load("heads")["models"],
    ]
    assert len(entries) == 7
    for entry in entries:
        assert "/" in entry["model"]
        assert re.fullmatch("[0-9a-f]{40}", entry["revision"])
        assert entry["licence"] in ("mit", "apache-2.0")
        assert len(entry["text"]) > 400 and passage().startswith(entry["text"])


def test_they_fit_in_three_megabytes():
    assert sum(path.stat().st_size for path in (ROOT / "src/attnlib/data").iterdir()) < 3e6


def test_each_language_models_best_rate_has_a_worse_one_on_either_side():
    recorded = recordings.load("real-text")
    groups = [*recorded["trials"].values(), recorded["powers"]]
    trials = [trial for group in groups for trial in group.values()]
    assert len(trials) == 10
    for trial in trials:
        first, *inside, last = (run["losses"][-1] for run in trial["sweep"])
        assert min(first, last) > min(inside) == trial["runs"][0]["losses"][-1]
        assert len(trial["runs"]) == 3
