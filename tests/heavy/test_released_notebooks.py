"""The notebooks that readers saved from each release run against today's library."""

import os
import re
import subprocess
import sys
import zipfile

import nbformat
import pytest

from tests.release import pin
from tests.support import ROOT

pytestmark = pytest.mark.slow


def saved(commit, name):
    with zipfile.ZipFile(pin.HERE / f"notebooks-{commit}.zip") as archive:
        return nbformat.reads(archive.read(name).decode(), 4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


SAVED = zipfile.ZipFile(ROOT / "tests/release/notebook-code.zip")  # Only code, with its assertions.
WHOLE = [
    pytest.param(release["commit"], name, pictures, id=f"{release['commit']}-{name}")
    for release in pin.releases()
    for name, pictures in release.get("pictures_by_notebook", {}).items()
    if code_cells(saved(release["commit"], name))
]
# Values that a reader may choose, for the notebooks that are slow with the book's.
SMALLER = {
    "choosing-a-scale.ipynb": {"STEPS": 10, "TRIALS": 2},
    "training.ipynb": {"WIDTHS": [16, 32], "RUNS": 2, "STEPS": 50, "MAX_STEPS": 500},
    "transformer.ipynb": {"D_K": 16, "STEPS": 15, "RUNS": 1},
}


@pytest.mark.parametrize("name", SAVED.namelist())
def test_it_runs_to_its_end(name, tmp_path):
    result = subprocess.run(
        [sys.executable, SAVED.extract(name, tmp_path)],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("commit", "name", "pictures"), WHOLE)
def test_run_all_shows_what_it_showed(commit, name, pictures, kernel):
    notebook = saved(commit, name)
    cells = code_cells(notebook)
    for parameter, value in SMALLER.get(name, {}).items():
        line = re.compile(rf"^{parameter} = .*", re.MULTILINE)
        [cell] = [cell for cell in cells if line.search(cell.source)]
        cell.source = line.sub(f"{parameter} = {value}", cell.source)
    messages = []
    for source in ["%reset -f", *(cell.source for cell in cells)]:
        reply = kernel.execute_interactive(source, output_hook=messages.append, timeout=300)
        assert reply["content"]["status"] == "ok", reply["content"]

    kinds = ("stream", "display_data", "execute_result")
    outputs = [nbformat.v4.output_from_msg(one) for one in messages if one["msg_type"] in kinds]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    assert pin.pictures_in({"cells": [{"outputs": outputs}]}) == pictures
    shown = [output.get("data", {}) for output in outputs]
    words = "\n".join(data.get("text/markdown") or data.get("text/plain", "") for data in shown)
    assert ("You have changed the parameters" in words) == (name in SMALLER)
    if any("claims.report()" in cell.source for cell in cells) and name not in SMALLER:
        assert "✓" in words and "✗" not in words
