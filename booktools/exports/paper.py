"""Turn the site's pages into one document that makes sense on paper."""

import re
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import yaml
from bs4 import BeautifulSoup

from booktools.chapters.contents import parts
from booktools.chapters.sources import GALLERY, Page

SHORT_LISTING = 25  # In lines. Anything longer may turn the page.

# A page is narrow enough to pass for a phone, so the pictures for phones go as well.
_SCREEN_ONLY = (
    ".headerlink, .notebook-link, .toctree-wrapper, .figure-name, .citation .label, "
    ".attn-slider input, picture source"
)
_INVITATION = re.compile(r"^Choose (?:the|an?) (.)")
_LINK_INSIDE = re.compile(r"(?:([\w-]+)\.html)?(?:#(.*))?")
_CITATION = re.compile(r"#references--id\d+")  # Its author and year find it in the list.
_NUMBERED = re.compile(r"(Fig\.|Theorem|Exercise|Table|Chapter)\s\d.*|\([\d.]+\)")


class Chapter(NamedTuple):
    name: str
    number: str  # Empty in the front and back matter.
    title: str
    content: Any

    @property
    def heading(self) -> str:
        return f"{self.number}. {self.title}" if self.number else self.title


def document(root: Path, site: Path) -> str:
    """The book as HTML. The page numbers are left as slots, for the printer to fill."""
    config = yaml.safe_load((root / "_config.yml").read_text(encoding="utf-8"))
    book = {
        caption: [
            _read(site / page.path.relative_to(root).with_suffix(".html"), page)
            for page in pages
            if GALLERY not in page.text
        ]
        for caption, pages in parts(root).items()
    }
    book[""] = [book[""][0]._replace(title="Introduction")]  # The title page has its title.
    chapters = [chapter for part in book.values() for chapter in part]
    chapters.append(_gather_solutions(chapters))
    book[list(book)[-1]].append(chapters[-1])
    for chapter in chapters:
        _complete_links(chapter, {other.name: other.number for other in chapters})
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["css_escaped"] = lambda text: "".join(f"\\{ord(x):06x}" for x in text)
    base = (site / "book").as_uri()
    paper = templates.get_template("paper.html")
    return paper.render(config=config, base=base, parts=book, chapters=chapters)


def _fragment(markup: str) -> Any:
    return BeautifulSoup(markup, "html.parser")


def _page_of(target: str) -> str:
    return f'<span data-page-of="{escape(target)}">00</span>'


def _read(built: Path, page: Page) -> Chapter:
    markup = built.read_text(encoding="utf-8")
    content = _fragment(markup).select_one("article.bd-article")
    for element in content.select(_SCREEN_ONLY):
        element.extract()
    _remove_controls(content)
    _keep_short_listings_whole(content)
    for element in content.select("[id]"):
        element["id"] = f"{page.name}--{element['id']}"
    for link in content.select("a[href]"):
        if inside := _LINK_INSIDE.fullmatch(link["href"]):
            link["href"] = f"#{inside[1] or page.name}" + (f"--{inside[2]}" if inside[2] else "")
    heading = content.h1.extract()
    number = heading.select_one(".section-number")
    digits = number.extract().text.strip(". ") if number else ""
    return Chapter(page.name, digits, heading.text, content)


def _remove_controls(content: Any) -> None:
    for fold in content.select("details.hide"):
        if fold.find_parent(class_="tag_recorded"):  # Its label describes the output below it.
            label = fold.summary.p.text.strip()
            fold.insert_before(_fragment(f'<p class="output-label">{escape(label)}</p>'))
        fold.extract()
    for label in content.select(".attn-slider label"):
        words = label.find(string=True)
        words.replace_with(_INVITATION.sub(lambda match: match[1].upper(), words))
        label.append(" (the site shows other values too)")


def _keep_short_listings_whole(content: Any) -> None:
    for listing in content.select("pre"):
        if len(listing.text.splitlines()) <= SHORT_LISTING:
            listing["data-short"] = ""


def _gather_solutions(chapters: list[Chapter]) -> Chapter:
    """Move the solutions to the back, and leave each exercise the page of its own."""
    gathered = _fragment("")
    for chapter in chapters:
        if solutions := chapter.content.select("div.solution"):
            gathered.append(_fragment(f"<h2>{escape(chapter.heading)}</h2>"))
        for solution in solutions:
            target = solution["id"] = solution["id"].replace("/", "-")
            pointer = f'<a class="aside" href="#{target}">Solution on p. {_page_of(target)}</a>'
            solution.find_previous(class_="exercise").p.append(_fragment(pointer))
            gathered.append(solution.extract())
    return Chapter("exercise-solutions", "", "Solutions to the exercises", gathered)


def _complete_links(chapter: Chapter, numbers: dict[str, str]) -> None:
    """Say in words where each link leads, since paper cannot be clicked."""
    for link in chapter.content.select("a[href]:not(.aside)"):
        address, words = link["href"], link.text.strip()
        name, _, place = address.removeprefix("#").partition("--")
        if address.startswith("http"):
            if link.find_parent(class_="citation"):
                link.string = address  # The theme shortens those of GitHub.
            elif words != address and not link.find_parent("table"):  # A cell has no room.
                link.append(f" ({address})")
        elif name not in numbers:
            link.append(" (on the site)")
            link.unwrap()
        elif not (
            _NUMBERED.fullmatch(words) or _CITATION.fullmatch(address) or link.select_one("code")
        ):
            is_chapter = numbers[name] and not place
            where = f"Chapter {numbers[name]}" if is_chapter else f"p. {_page_of(address[1:])}"
            link.append(_fragment(f' <span class="where">({where})</span>'))
