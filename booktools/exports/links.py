"""Where the site's links lead from a notebook."""

import posixpath
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from docutils import nodes


def anchor(heading: str) -> str:
    """The fragment by which JupyterLab finds a heading."""
    return quote(heading.replace(" ", "-"), safe="")


class Links:
    def __init__(self, site_url: str) -> None:
        self._site = site_url
        self._places: dict[tuple[str, str], str] = {}

    def add(self, page: str, node: Any, address: str) -> None:
        """Let every id on `node` or inside it lead to `address`."""
        for element in node.findall(nodes.Element):
            for name in [*element["ids"], *([""] if isinstance(element, nodes.document) else [])]:
                self._places[page, name] = address

    def address(self, page: str, notebook: str, link: str) -> str | None:
        """Translate a link of `page`, to be written into `notebook`."""
        parts = urlsplit(link)
        if parts.scheme:
            return link
        path = posixpath.normpath(f"{page}/../{parts.path}") if parts.path else f"{page}.html"
        if place := self._places.get((path.removesuffix(".html"), unquote(parts.fragment))):
            own = f"{notebook}.ipynb#"
            if place.startswith(own):
                return f"#{place.removeprefix(own)}"
            # A notebook may have been downloaded alone, so the site serves best where it can.
            if not self._site or urlsplit(place).scheme:
                return place
        fragment = f"#{parts.fragment}" if parts.fragment else ""
        if path.startswith("notebooks/") and not self._site:
            return path.removeprefix("notebooks/")
        return f"{self._site}/{path}{fragment}" if self._site else None
