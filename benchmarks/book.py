"""Time and memory of building the book, beside the last release, in scratch copies."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
from nbclient import NotebookClient

from attnlib.notebook import Table
from benchmarks import memory, release
from booktools.chapters.contents import pages

EDITED = "book/scaling.md"


def build(root: Path) -> float:
    command = [sys.executable, "-m", "booktools.build"]
    variables = os.environ | {"PYTHONPATH": str(root / "src")}
    start = time.perf_counter()
    subprocess.run(command, cwd=root, env=variables, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def after_adding(root: Path, text: str) -> float:
    with (root / EDITED).open("a", encoding="utf-8") as chapter:
        chapter.write(text)
    return build(root)


def chapters(root: Path) -> Table:
    """Each chapter alone in a kernel, as a reader would run it."""
    rows = []
    for page in (page for page in pages(root) if page.is_chapter):
        client: Any = NotebookClient(page.notebook)
        with client.setup_kernel(), memory.watched(pid := client.km.provisioner.pid) as peak:
            for index, cell in enumerate(page.notebook.cells):
                client.execute_cell(cell, index)
            seconds = sum(psutil.Process(pid).cpu_times()[:2])
        rows.append([page.name, f"{seconds:.1f}", f"{peak():.0f}"])
    return Table(["chapter", "processor seconds", "peak MiB"], rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        old, new = Path(scratch, "release"), Path(scratch, "present")
        release.unpack(old)
        shutil.copytree(Path.cwd(), new, ignore=shutil.ignore_patterns(".*", "_build", "notebooks"))
        builds = {"the last release, in full": build(old), "full": build(new)}
        builds["one chapter's text changed"] = after_adding(new, "\nAn edit.\n")
        builds["one chapter's code changed"] = after_adding(new, "\n```{code-cell}\n1 + 1\n```\n")
    baseline = next(iter(builds.values()))
    rows = [[name, f"{s:.1f}", f"{s / baseline:.2f}"] for name, s in builds.items()]
    print(f"\n{Table(['build', 'seconds', '÷ last release'], rows)}", flush=True)
    print(f"\n{chapters(Path.cwd())}")
