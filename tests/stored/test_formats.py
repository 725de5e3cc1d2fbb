"""What users have stored still opens. The two files beside this one were written by 0.3.0."""

import json
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest

from attnlib import diagnose, recordings
from attnlib._audit.report import as_csv, as_json
from booktools.exports.lab import refresh
from tests.support import audit_of

HERE = Path(__file__).parent
COLUMNS = (
    "layer,head,score_std,entropy,normalized_entropy,max_score,saturated_share,"
    "median_jacobian_norm,first_key_share,d_k,scale,max_uncapped_score,findings,module"
)
RECORDINGS = {
    "distilgpt2": "k licence model q revision text tokens",
    "heads": "models",
    "perplexity": "factors licence model perplexities revision text",
    "real-text": "letter_pairs patient python torch trials",
    "watching": "logs printed torch",
}
EDITS = {
    "none": lambda cell: None,
    "text": lambda cell: cell.update(source=f"{cell.source} My note."),
    "slide type": lambda cell: cell.metadata.update(slideshow={"slide_type": "slide"}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_make_lab_refreshes_an_old_copy_unless_it_was_edited(tmp_path, edit):
    (copies := tmp_path / "notebooks").mkdir()
    shutil.copy(HERE / "copied.json", copies / ".copied.json")
    saved = nbformat.read(HERE / "workshop.ipynb", 4)
    EDITS[edit](saved.cells[-1])
    nbformat.write(saved, copies / "workshop.ipynb")
    newer = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("A newer workshop")])
    nbformat.write(newer, tmp_path / "workshop.ipynb")
    for _ in range(2):  # The second time reads the record as it was rewritten.
        assert bool(refresh(tmp_path, copies)) == (edit != "none")
        assert nbformat.read(copies / "workshop.ipynb", 4) == (newer if edit == "none" else saved)


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_keeps_its_keys(name):
    recording = recordings.load(name)
    assert recording["format"] == 1 and set(RECORDINGS[name].split()) <= set(recording)


def test_the_audits_csv_keeps_its_columns_in_order_and_its_json_its_keys():
    audit = audit_of(diagnose([[1e4 * np.eye(4)]], np.eye(4)))
    assert as_csv(audit).startswith(COLUMNS)
    content = json.loads(as_json("model", audit))
    assert content["format"] == 1
    assert {"model", "problems", "tokens", "not_measured"} <= set(content)
    assert {"kind", "level", "layer", "head", "message"} <= set(content["findings"][0])
    assert set(COLUMNS.split(",")) <= set(content["heads"][0])
