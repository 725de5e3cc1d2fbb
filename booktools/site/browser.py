"""Offer each chapter as a notebook that runs in the browser."""

import json
from collections.abc import Iterator
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from booktools.chapters.edition import edition_of, way_up, when_built
from booktools.exports import lab, lite


def _offer(app: Sphinx, tree: Any) -> None:
    page = edition_of(app).pages[app.env.docname]
    for line in list(tree.findall(lambda node: isinstance(node, nodes.raw))):
        if (text := line.astext()).startswith(start := '<p class="notebook-link">'):
            address = f"{way_up(app.env.docname)}run.html?notebook={page.name}"
            link = f'{start}<a class="run-link" href="{address}">Run in the browser</a> · '
            line.replace_self(nodes.raw("", text.replace(start, link), format="html"))


def _host(app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
    """The page that holds JupyterLite, and tells the reader what is going on."""
    edition = edition_of(app)
    pages = {page.name: [page.title, f"{name}.html"] for name, page in edition.pages.items()}
    facts: dict[str, object] = {"pages": pages, "pyodide": edition.pyodide_url}
    facts |= {"incidental": sorted(lab.INCIDENTAL), "defaults": lab.DEFAULTS}
    yield "run", {"facts": json.dumps(facts)}, "run.html"


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", _offer, priority=600)  # After the link to download is there.
    app.connect("html-collect-pages", _host)
    when_built(app, lite.publish, priority=600)  # After the notebooks are written.
