"""Give the reader their own copies of the notebooks, and open JupyterLab on them."""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from booktools.chapters.runner import ONE_THREAD

# Editors write these as a notebook is folded, run and saved. Any other metadata is the reader's.
INCIDENTAL = {
    *("jupyter", "collapsed", "scrolled", "jp-MarkdownHeadingCollapsed"),
    *("execution", "ExecuteTime", "trusted", "vscode", "kernelspec", "language_info", "widgets"),
    "attnlib",  # The stamp of a copy that was run in the browser.
}
# JupyterLab fills these in when its property inspector is merely opened.
DEFAULTS = [("editable", True), ("tags", []), ("slideshow", {"slide_type": ""})]


def refresh(source: Path, folder: Path) -> list[str]:
    """Update the copies whose cells are still as we wrote them. Return the names of those kept."""
    folder.mkdir(exist_ok=True)
    record = folder / ".copied.json"
    try:
        copied = dict(json.loads(record.read_text()))
    except (OSError, ValueError, TypeError):
        copied = {}  # With no record, every copy that differs counts as edited.
    kept = []
    for original in sorted(source.glob("*.ipynb")):
        copy = folder / original.name
        ours = {copied.get(copy.name), _of_cells(original)}
        # The first release recorded the hash of the whole file.
        if copy.exists() and not ours & {_of_cells(copy), _of_bytes(copy.read_bytes())}:
            kept.append(copy.name)
            continue
        draft = folder / ".draft"
        draft.write_bytes(original.read_bytes())
        draft.replace(copy)
        copied[copy.name] = _of_cells(original)
    record.write_text(json.dumps(copied))
    return kept


def _of_cells(path: Path) -> str:
    """A hash of what a reader can set. Opening, folding, running and saving do not change it."""
    content = path.read_bytes()
    try:
        notebook = json.loads(content)
        cells = [
            [cell["cell_type"], "".join(cell["source"]), cell.get("attachments") or None]
            + _chosen(cell)
            for cell in notebook["cells"]
        ]
        # Running the last cell adds an empty one.
        parts = [cell for cell in cells if any(cell[1:])] + _chosen(notebook)
    except (ValueError, KeyError, TypeError, AttributeError):
        return _of_bytes(content)
    return _of_bytes(json.dumps(parts, sort_keys=True).encode())


def _chosen(owner: dict[str, Any]) -> list[dict[str, Any]]:
    """Any metadata that the reader set, such as slide types. The build writes none."""
    chosen = {
        key: value
        for key, value in owner.get("metadata", {}).items()
        if key not in INCIDENTAL and (key, value) not in DEFAULTS
    }
    return [chosen] if chosen else []


def _of_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def main() -> None:
    folder = Path("notebooks").resolve()
    for name in refresh(Path("_build/notebooks"), folder):
        print(f"Kept your notebooks/{name}. For this edition's, rename yours and run again.")
    sys.stdout.flush()
    command = [sys.executable, "-m", "jupyterlab", "--LabApp.default_url=/lab/tree/index.ipynb"]
    if os.geteuid() == 0:  # As in most containers.
        command.append("--allow-root")
    os.chdir(folder)
    os.execve(sys.executable, command, ONE_THREAD | dict(os.environ))


if __name__ == "__main__":
    main()
