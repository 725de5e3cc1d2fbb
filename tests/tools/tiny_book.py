"""The real configuration and build helpers, around a book of a few tiny chapters."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import nbformat

from booktools import build
from tests.support import CHAPTERS, ROOT

HEADER = CHAPTERS[0].text.split("\n# ")[0]
BUILD = [sys.executable, "-m", "booktools.build"]
STANDARD_BUILD = [f"{sysconfig.get_path('scripts')}/jupyter-book", "build", "."]


def cell(code, tags=""):
    return f"\n```{{code-cell}}\n:tags: [{tags}]\n\n{code}\n```\n"


def figure(name, height=1, caption="A line."):
    return (
        f"\n```{{code-cell}}\n---\nmystnb:\n  image: {{alt: A line}}\n  figure:\n    name: {name}\n"
        f"    caption: >-\n      {caption}\n---\nfrom attnlib import plotting\n"
        f"fig, ax = plotting.subplots(width=2, height=1)\nax.plot([0, {height}])\n"
        f'plotting.show(fig, "{name}")\n```\n'
    )


class TinyBook:
    def __init__(self, root, *, in_the_browser=False):
        self.root, self.names = root, []
        for name in ("book", "booktools", "src"):
            shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("_config.yml", "pyproject.toml"):
            shutil.copy(ROOT / name, root)
        if not in_the_browser:  # JupyterLite would take most of each build's time.
            config = (root / "_config.yml").read_text(encoding="utf-8")
            (root / "_config.yml").write_text(re.sub(".*site.browser.*\n", "", config), "utf-8")
        for unused in [*root.glob("book/*.md"), *root.glob("src/attnlib/data/*.npz")]:
            unused.unlink()
        self.write("index", "See {ref}`target`.\n")
        self.write("second")

    def write(self, name, body="", *, title=None, header=HEADER, label=True):
        target = "(target)=\n" if name == "second" and label else ""
        text = f"{header}\n{target}# {title or name}\n\n{body}"
        (self.root / f"book/{name}.md").write_text(text, encoding="utf-8")
        self._list([*self.names, name])

    def add_notebook(self, name, notebook):
        (self.root / "book" / name).parent.mkdir(exist_ok=True)
        nbformat.write(notebook, self.root / f"book/{name}.ipynb")
        self._list([*self.names, name])

    def remove(self, name):
        next(self.root.glob(f"book/{name}.*")).unlink()
        self._list([other for other in self.names if other != name])

    def _list(self, names):
        self.names = list(dict.fromkeys(names))
        files = "".join(f"  - file: book/{name}\n" for name in self.names[1:])
        toc = f"format: jb-book\nroot: book/index\nparts:\n- caption: A\n  chapters:\n{files}"
        (self.root / "_toc.yml").write_text(toc)

    def append(self, path, text):
        with (self.root / path).open("a", encoding="utf-8") as file:
            file.write(text)

    def build(self, command=BUILD, **variables):
        options = {"capture_output": True, "text": True, "env": os.environ | variables}
        return subprocess.run(command, cwd=self.root, **options)

    def chapters_run(self, command=BUILD, **variables):
        result = self.build(command, **variables)
        assert result.returncode == 0, result.stderr
        return sorted(re.findall(r"Running \w+/(\w+)", result.stderr))

    def read(self, path):
        return (self.root / "_build" / path).read_text(encoding="utf-8")

    def products(self):
        folders = [self.root / "_build" / name for name in build.PRODUCTS]
        paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        return {str(path.relative_to(self.root)): path.read_bytes() for path in paths}

    def clean_copy(self, root):
        """The same inputs, with nothing built."""
        shutil.copytree(self.root, root, ignore=shutil.ignore_patterns("_build"))
        twin = object.__new__(TinyBook)
        twin.root = root
        return twin
