"""The search index: one record for each section, glossary term and entry of the API."""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from bs4 import BeautifulSoup
from docutils import nodes
from myst_nb.sphinx_ import HideCodeCellNode
from pylatexenc.latex2text import LatexNodes2Text, MacroTextSpec, get_default_latex_context_db
from sphinx import addnodes
from sphinx.application import Sphinx

from booktools.chapters.edition import Edition, edition_of, when_built
from booktools.chapters.sources import GALLERY

_UNSEEN = (HideCodeCellNode, nodes.comment, nodes.label, nodes.system_message, addnodes.index)
_TEX = get_default_latex_context_db()
_TEX.add_context_category("fractions", [MacroTextSpec("frac", "(%s)/(%s)")], prepend=True)
# Brackets around a single term, in a root, a power or a fraction.
_NEEDLESS_BRACKETS = re.compile(r"(?<=[√/^])\((√?\w+)\)|(?<!\w)\((√?\w+)\)(?=/)")


@dataclass
class Record:
    page: str
    heading: str
    address: str
    minor: bool  # The API and the list of sources, which rank below the chapters.
    passages: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)


def records(tree: Any, docname: str, env: Any) -> list[Record]:
    found: list[Record] = []
    owners: dict[str, Record] = {}
    minor = any(tree.next_node(kind) for kind in (addnodes.desc, nodes.citation))

    def read(node: Any, record: Record | None) -> None:
        if isinstance(node, (nodes.Text, *_UNSEEN)):
            return
        if (heading := _heading(node)) is not None:
            title = " ".join(_text(heading).split())
            address = f"{docname}.html#{(node['ids'] or heading['ids'])[0]}"
            record = Record(found[0].page if found else title, title, address, minor)
            found.append(record)
        if record:
            owners.update(dict.fromkeys(node["ids"], record))
        if not isinstance(node, nodes.TextElement | nodes.row):
            for child in node.children:
                if child is not heading:
                    read(child, record)
        elif record:
            owners.update({name: record for n in node.findall(nodes.Element) for name in n["ids"]})
            if text := " ".join(_text(node).split()):
                (record.code if node.tagname == "literal_block" else record.passages).append(text)

    read(tree, None)
    # An entry written above a heading lies in the section before, so its target decides.
    for index in tree.findall(addnodes.index):
        for _kind, words, target, *_ in index["entries"]:
            if target in owners:
                owners[target].entries.append(words.replace(";", ","))
    for kind, numbered in env.toc_fignumbers.get(docname, {}).items():  # Such as "Theorem 2.1".
        form = env.config.numfig_format.get(kind, "Equation %s")
        for target in filter(owners.get, numbered):
            owners[target].entries.append((form % ".".join(map(str, numbered[target]))).title())
    return found


def _heading(node: Any) -> Any:
    """What names the node, if it is a place that a result can lead to."""
    first = node.children[0] if node.children else None
    if isinstance(node, nodes.section) and isinstance(first, nodes.title):
        return first
    if isinstance(first, nodes.term | addnodes.desc_signature) and first["ids"]:
        return first
    return None


def _text(node: Any) -> str:
    if isinstance(node, nodes.Text):
        return node.astext()
    if isinstance(node, (*_UNSEEN, addnodes.desc_parameterlist, addnodes.desc_annotation)):
        return ""
    if isinstance(node, nodes.math | nodes.math_block):
        return readable(node.astext())
    if isinstance(node, nodes.raw):
        is_table = 'class="attn-table"' in node.astext()
        return BeautifulSoup(node.astext(), "html.parser").get_text(" ") if is_table else " "
    return (" " if isinstance(node, nodes.row) else "").join(map(_text, node.children))


def readable(tex: str) -> str:
    r"""Mathematics as one would type it: \frac{q}{\sqrt{d_k}} becomes q/√d_k."""
    # The library knows no \tfrac, and drops a power's braces and the space after a command.
    tex = re.sub(r"\^\{([^{}]*)\}", r"^(\1)", re.sub(r"\\[dt]frac", r"\\frac", tex))
    text = LatexNodes2Text(_TEX).latex_to_text(re.sub(r"(\\[a-zA-Z]+) ", r"\1{} ", tex))
    while _NEEDLESS_BRACKETS.search(text):
        text = _NEEDLESS_BRACKETS.sub(r"\1\2", text)
    return " ".join(text.replace("^2", "²").split())


def setup(app: Sphinx) -> None:
    found: dict[str, list[Record]] = {}

    def add(app: Sphinx, tree: Any, docname: str) -> None:
        if GALLERY not in edition_of(app).pages[docname].text:
            found[docname] = records(tree, docname, app.env)

    def write(edition: Edition) -> None:
        """In place of Sphinx's own index, which knows only whole pages."""
        listed = [asdict(one) for name in edition.pages for one in found.get(name, [])]
        script = f"globalThis.searchRecords = {json.dumps(listed, ensure_ascii=False)};\n"
        (edition.site / "searchindex.js").write_text(script, encoding="utf-8")

    app.connect("doctree-resolved", add, priority=900)
    when_built(app, write)
