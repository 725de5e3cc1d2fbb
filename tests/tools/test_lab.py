import hashlib
import json

import pytest

from booktools.exports.lab import refresh


@pytest.fixture
def folders(tmp_path):
    source, copies = tmp_path / "built", tmp_path / "notebooks"
    source.mkdir()
    for name in ("edited", "untouched", "deleted"):
        (source / f"{name}.ipynb").write_text("old")
    refresh(source, copies)
    (copies / "edited.ipynb").write_text("mine")
    (copies / "deleted.ipynb").unlink()
    for path in source.iterdir():
        path.write_text("new")
    return source, copies


def contents(folder):
    return {path.stem: path.read_text() for path in folder.glob("*.ipynb")}


def test_only_unedited_copies_are_replaced(folders):
    for _ in range(2):
        assert refresh(*folders) == ["edited.ipynb"]
        assert contents(folders[1]) == {"edited": "mine", "untouched": "new", "deleted": "new"}


def test_a_damaged_record_loses_nothing(folders):
    (folders[1] / ".copied.json").write_text("{")
    refresh(*folders)
    assert contents(folders[1]) == {"edited": "mine", "untouched": "old", "deleted": "new"}


FOLDED_AND_INSPECTED = {"jupyter": {"source_hidden": True}, "scrolled": True, "editable": True}
FOLDED_AND_INSPECTED |= {"slideshow": {"slide_type": ""}, "tags": []}


def notebook(*sources, **extra):
    cells = [{"cell_type": "code", "source": source, **extra} for source in sources]
    return json.dumps({"cells": cells})


@pytest.mark.parametrize(
    ("saved", "kept"),
    [
        (notebook(["a\n", "b"], "", outputs=["run"], execution_count=3), False),
        (notebook("a\nb "), True),
        (notebook("a\nb", "mine"), True),
        (notebook(), True),
        (notebook("a\nb", attachments={"sketch.png": {"image/png": "AAAA"}}), True),
        (notebook("a\nb", metadata=FOLDED_AND_INSPECTED), False),
        (notebook("a\nb", metadata={"slideshow": {"slide_type": "slide"}}), True),
        (notebook("a\nb", metadata={"tags": ["mine"]}), True),
        (notebook("a\nb", metadata={"editable": False}), True),
        (notebook("a\nb").replace("{", '{"metadata": {"rise": {"theme": "sky"}}, ', 1), True),
    ],
    ids=["run", "changed", "added", "deleted", "picture", "fold", "slide", "tag", "lock", "theme"],
)
def test_running_is_not_editing(tmp_path, saved, kept):
    original, copy = tmp_path / "a.ipynb", tmp_path / "notebooks/a.ipynb"
    original.write_text(notebook("a\nb"))
    refresh(tmp_path, copy.parent)
    copy.write_text(saved)
    original.write_text(notebook("new"))
    refresh(tmp_path, copy.parent)
    assert copy.read_text() == (saved if kept else notebook("new"))


def test_the_first_releases_record_is_understood(tmp_path):
    folder, old = tmp_path / "notebooks", notebook("old")
    folder.mkdir()
    for name, content in {"a.ipynb": old, "b.ipynb": notebook("mine")}.items():
        (tmp_path / name).write_text(notebook("new"))
        (folder / name).write_text(content)
    record = dict.fromkeys(["a.ipynb", "b.ipynb"], hashlib.sha256(old.encode()).hexdigest())
    (folder / ".copied.json").write_text(json.dumps(record))
    assert refresh(tmp_path, folder) == ["b.ipynb"]
    assert contents(folder) == {"a": notebook("new"), "b": notebook("mine")}
