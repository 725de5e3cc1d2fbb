"""The figures: on their pages, in the gallery, and as files."""

import shutil
from html import escape
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from PIL import Image
from sphinx.application import Sphinx

from booktools.chapters.edition import Edition, edition_of, way_up, when_built
from booktools.chapters.results import Result
from booktools.chapters.sources import FORMATS, GALLERY, Figure

PHONE = "screen and (max-width: 640px)"
_PIXELS_PER_POINT = 100 / 72


def picture(figure: Figure, folder: Path, docname: str, *, thumbnail: bool = False) -> str:
    """The figure as drawn, and for a phone the form whose panels are stacked.

    The sizes are given so that the page does not jump, past a link's target, as they load.
    """
    with Image.open(folder / f"{figure.name}.png") as drawn:
        width, height = (pixels // 2 for pixels in drawn.size)
    narrow, files = f"narrow/{figure.name}.svg", f"{way_up(docname)}figures"
    box = ElementTree.parse(folder / narrow).getroot().attrib["viewBox"].split()[2:]
    narrow_width, narrow_height = (round(float(points) * _PIXELS_PER_POINT) for points in box)
    kind, loading = ("webp", ' loading="lazy"') if thumbnail else ("png", "")
    return (
        f'<picture><source media="{PHONE}" srcset="{files}/{narrow}" width="{narrow_width}" '
        f'height="{narrow_height}"><img class="drawn" src="{files}/{figure.name}.{kind}" '
        f'width="{width}" height="{height}" alt="{escape(figure.alt)}"{loading}></picture>'
    )


def _fill_gallery(app: Sphinx, docname: str, source: list[str]) -> None:
    if GALLERY not in source[0]:
        return
    edition, blocks = edition_of(app), []
    for name, result in edition.results.items():
        if result.shown:
            page = edition.pages[name]
            blocks.append(f"## [{page.title}](/{name}{page.path.suffix})")
        for index, figure in result.shown.items():
            blocks.append(_item(figure, result.cells[index]["values"], result, docname))
    source[0] = source[0].replace(GALLERY, "\n\n".join(blocks))


def _item(figure: Figure, values: dict[str, str], result: Result, docname: str) -> str:
    caption = figure.caption
    for expression, value in values.items():
        caption = caption.replace(f"{{eval}}`{expression}`", value)
    links = " · ".join(
        f'<a href="{way_up(docname)}figures/{figure.name}.{kind}" download '
        f'aria-label="{figure.name} as {kind.upper()}">{kind.upper()}</a>'
        for kind in FORMATS
    )
    return (
        f"(gallery-{figure.name})=\n:::{{container}} gallery-item\n"
        f"<div>{picture(figure, result.figures, docname, thumbnail=True)}</div>\n\n"
        f"{{numref}}`{figure.name}` `{figure.name}`. {caption}\n\n<div>{links}</div>\n:::"
    )


def _name_figures(app: Sphinx, docname: str, _template: str, context: Any, _tree: Any) -> None:
    """End each caption with the figure's name, which leads to its files in the gallery."""
    pages, result = edition_of(app).pages, edition_of(app).results.get(docname)
    for gallery in (name for name, page in pages.items() if GALLERY in page.text):
        for name in (figure.name for figure in result.shown.values()) if result else ():
            end = f'<a class="headerlink" href="#{name}" title="Link to this image">'
            link = (
                f'<a class="figure-name" href="{context["pathto"](gallery)}#gallery-{name}" '
                f'title="Download this figure from the gallery">{name}</a>'
            )
            context["body"] = context["body"].replace(end, f" {link}{end}")


def _publish(edition: Edition) -> None:
    on_site, for_reuse = edition.site / "figures", edition.site.parent / "figures"
    for folder in (on_site, for_reuse):  # They may hold the figures of a chapter that is gone.
        shutil.rmtree(folder, ignore_errors=True)
    on_site.mkdir(exist_ok=True)
    for result in edition.results.values():
        shutil.copytree(result.figures, on_site, dirs_exist_ok=True)
    site_only = shutil.ignore_patterns("narrow", "*.webp")
    shutil.copytree(on_site, for_reuse, ignore=site_only, dirs_exist_ok=True)


def setup(app: Sphinx) -> None:
    app.connect("source-read", _fill_gallery)
    app.connect("html-page-context", _name_figures)
    when_built(app, _publish)
