"""Offer the notebooks, their archive and attnlib's wheel."""

from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from booktools.chapters.edition import Edition, edition_of, way_up, when_built
from booktools.exports import archive
from booktools.exports.notebooks import Exporter


def _name_the_wheel(app: Sphinx, _docname: str, source: list[str]) -> None:
    source[0] = source[0].replace("WHEEL_NAME", archive.wheel_name(edition_of(app).root))


def _offer_notebook(app: Sphinx, tree: Any) -> None:
    page = edition_of(app).pages[app.env.docname]
    if page.is_chapter and (section := tree.next_node(nodes.section)):
        address = f"{way_up(app.env.docname)}notebooks/{page.name}.ipynb"
        link = f'<a href="{address}" download>Download the notebook</a>'
        section.insert(1, nodes.raw("", f'<p class="notebook-link">{link}</p>', format="html"))


def setup(app: Sphinx) -> None:
    trees: dict[str, Any] = {}  # Each notebook links into the others, so all are needed at once.

    def write(edition: Edition) -> None:
        Exporter(edition, trees, app.env).write()
        archive.publish(edition)

    app.connect("source-read", _name_the_wheel, priority=950)  # After outputs are added.
    app.connect("doctree-read", _offer_notebook)
    app.connect("doctree-resolved", lambda _, tree, name: trees.update({name: tree}), priority=900)
    when_built(app, write)
