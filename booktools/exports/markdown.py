"""Write a page's document tree as the plain Markdown that any notebook editor shows."""

import json
import re
import textwrap
from collections.abc import Callable, Iterator
from html import escape, unescape
from typing import Any

from docutils import nodes
from sphinx import addnodes

_SPECIAL = re.compile(r"([\\`*_\[\]<>$|~#&])")
_SILENT = (nodes.comment, nodes.target, nodes.label, nodes.system_message, addnodes.index)
# A computed value, after its expression. A parsed page cannot hold the character around them.
_COMPUTED = re.compile("\0([^\0]*)\0([^\0]*)\0")


def with_values(markdown: str) -> str:
    return _COMPUTED.sub(r"\2", markdown)


def as_code(markdown: str) -> Iterator[str]:
    """What `Markdown` wrote, in pieces of Python: strings, and the expressions between them."""
    parts = _COMPUTED.split(markdown)
    for text, expression in zip(parts[::3], [*parts[1::3], ""], strict=True):
        literal = text and json.dumps(text, ensure_ascii=False)
        yield from filter(None, [literal, bytes.fromhex(expression).decode()])


def fenced(code: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_ticks(code) + 1)
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def folded(label: str, blocks: list[str]) -> str:
    return "\n\n".join([f"<details><summary>{label}</summary>", *blocks, "</details>"])


def _longest_ticks(code: str) -> int:
    return max(map(len, re.findall("`+", code)), default=0)


class Markdown:
    def __init__(self, address: Callable[[str], str | None], number: Callable[[Any], str]) -> None:
        """`address` translates a link, or drops it. `number` labels a figure or an equation."""
        self._address, self._number = address, number
        self._open_link: str | None = None

    def address_of(self, node: Any) -> str | None:
        return self._address(f"#{node['ids'][0]}")

    def blocks(self, children: list[Any]) -> str:
        return "\n\n".join(filter(None, map(self.block, children)))

    def block(self, node: Any) -> str:
        match node:
            case _ if isinstance(node, _SILENT) or "toctree-wrapper" in node["classes"]:
                return ""
            case nodes.title() if kind := node.parent.get("realtype"):  # A theorem, or its like.
                return f"**{kind.title()} {self._number(node.parent)}{self.inline(node)}**"
            case nodes.rubric() | nodes.field_name() | nodes.term() | nodes.title():
                return f"**{self.inline(node).strip()}**"
            case nodes.math_block():
                tag = f" \\tag{{{number}}}" if (number := self._number(node)) else ""
                # On one line, or JupyterLab would take a quotation's ">" for part of the formula.
                return f"$${' '.join(node.astext().split())}{tag}$$"
            case nodes.literal_block() | nodes.doctest_block():
                language = node.get("language", "python")
                return fenced(node.astext(), "python" if "python" in language else "")
            case addnodes.desc_signature():
                return fenced(node.astext().strip(), "python")
            case nodes.bullet_list():
                return "\n".join(self._item("- ", item) for item in node)
            case nodes.enumerated_list():
                numbered = enumerate(node, node.get("start", 1))
                return "\n".join(self._item(f"{n}. ", item) for n, item in numbered)
            case nodes.table():
                return self._table(node)
            case nodes.footnote():
                return f"<sup>{node[0].astext()}</sup> {self.blocks(node.children)}"
            case nodes.transition():
                return "---"
            case nodes.raw() | nodes.image():
                return ""  # Pictures and scripts of the site.
            case nodes.admonition() if "dropdown" in node["classes"]:
                return folded(escape(node[0].astext()), list(map(self.block, node[1:])))
            case nodes.block_quote() | nodes.Admonition() if not isinstance(node, addnodes.desc):
                return textwrap.indent(self.blocks(node.children), "> ", lambda _: True)
            case nodes.TextElement():
                return self.inline(node).strip()
        return self.blocks(node.children)

    def inline(self, parent: Any) -> str:
        return "".join(map(self._span, parent.children))

    def _span(self, node: Any) -> str:
        match node:
            case nodes.Text():
                return _SPECIAL.sub(r"\\\1", node.astext()).replace("\n", " ")
            case _ if isinstance(node, _SILENT):
                return ""
            case nodes.inline() if "expression" in node:
                # In hexadecimal, so that no escaping or indenting touches the code.
                return f"\0{node['expression'].encode().hex()}\0{node.astext()}\0"
            case nodes.math():
                return "$" + node.astext().replace("\n", " ") + "$"
            case nodes.literal():
                ticks = "`" * (_longest_ticks(code := node.astext().replace("\n", " ")) + 1)
                return f"{ticks} {code} {ticks}" if "`" in code else f"`{code}`"
            case nodes.emphasis():
                return f"*{self.inline(node)}*"
            case nodes.strong():
                return f"**{self.inline(node)}**"
            case nodes.footnote_reference():
                return f"<sup>{node.astext()}</sup>"
            case nodes.reference():
                address = self._address(node.get("refuri") or f"#{node.get('refid', '')}")
                return f"[{self.inline(node)}]({address})" if address else self.inline(node)
            case nodes.raw():
                return self._tag(node.astext())
        return self.inline(node)

    def _tag(self, html: str) -> str:
        """Keep a piece of inline HTML, unless it points at a file that only the site has."""
        if link := re.match(r'<a href="([^"]*)"', html):
            self._open_link = self._address(unescape(link[1]))
            return "[" if self._open_link else ""
        if html == "</a>":
            return f"]({self._open_link})" if self._open_link else ""
        return "" if html.startswith(("<img", "<!--")) else html

    def _item(self, bullet: str, item: Any) -> str:
        return bullet + textwrap.indent(self.blocks(item.children), " " * len(bullet)).lstrip()

    def _table(self, table: Any) -> str:
        header, *rows = [
            [self.blocks(entry.children).replace("\n", " ") for entry in row]
            for row in table.findall(nodes.row)
        ]
        lines = [header, ["---"] * len(header), *rows]
        escaped = [[re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in line] for line in lines]
        return "\n".join(f"| {' | '.join(line)} |" for line in escaped)
