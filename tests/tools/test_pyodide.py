import subprocess

import pytest

from booktools import pyodide
from booktools.chapters.edition import PYODIDE_VERSION


def test_an_interrupted_download_starts_again(tmp_path, monkeypatch):
    def interrupted(*_, cwd, **__):
        (tmp_path / cwd / "half a file").touch()
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess, "run", interrupted)
    (tmp_path / f"pyodide-{PYODIDE_VERSION}").mkdir()
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            pyodide.runtime(tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
