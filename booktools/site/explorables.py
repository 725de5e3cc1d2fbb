"""Give a page the scripts of its live figures. A figure is live if a script bears its name."""

from typing import Any

from sphinx.application import Sphinx

from booktools.chapters.edition import edition_of

SHARED = ("mathematics", "drawing", "explorable")


def add_folder(app: Sphinx, folder: str, scripts: tuple[str, ...], **attributes: Any) -> None:
    """Give the page a folder's style sheet, and these of its scripts."""
    app.add_css_file(f"{folder}/{folder}.css")
    for name in scripts:
        app.add_js_file(f"{folder}/{name}.js", loading_method="defer", priority=400, **attributes)


def _add_scripts(app: Sphinx, docname: str, _template: str, _context: Any, _tree: Any) -> None:
    result, folder = edition_of(app).results.get(docname), app.srcdir / "book/_static/explorables"
    names = [figure.name for figure in result.shown.values()] if result else []
    if live := [name for name in names if (folder / f"{name}.js").exists()]:
        add_folder(app, "explorables", (*SHARED, *live))


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", _add_scripts)
