"""The pages that `_toc.yml` lists, in reading order."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sphinx_external_toc.parsing import parse_toc_yaml

from booktools import BookError
from booktools.chapters.sources import Page


def parts(root: Path) -> dict[str, list[Page]]:
    """The pages under each caption. The first page has no caption."""
    toc = parse_toc_yaml(root / "_toc.yml")

    def below(entries: list[Any]) -> Iterator[Page]:
        for entry in filter(lambda entry: isinstance(entry, str), entries):  # Others are links.
            for path in sorted([*root.glob(entry), *root.glob(f"{entry}.*")]):
                if path.suffix in (".md", ".ipynb", ".rst"):
                    yield Page(path)
            for tree in toc[entry].subtrees if entry in toc else []:
                yield from below(tree.items) if entry != toc.root.docname else ()

    found = {"": list(below([toc.root.docname]))}
    for tree in toc.root.subtrees:
        found.setdefault(tree.caption or "", []).extend(below(tree.items))
    return found


def pages(root: Path) -> list[Page]:
    return [page for part in parts(root).values() for page in part]


def require_distinct_names(pages: list[Page]) -> None:
    """Notebooks and figures are downloaded from one folder each."""
    owners: dict[str, Page] = {}
    for page in pages:
        figures = (f"a figure named {figure.name}" for figure in page.figures)
        for thing in (f"a notebook named {page.name}", *figures):
            if thing in owners:
                raise BookError(f"{owners[thing].label} and {page.label} both have {thing}")
            owners[thing] = page
