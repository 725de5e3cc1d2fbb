"""A page's code, run as its boxes run it and as a notebook does."""

import json
import re

from attnlib._workshop import page
from tests.support import CHAPTERS, ROOT

PAGES = {chapter.name: chapter for chapter in CHAPTERS}
SOLUTION = (ROOT / "tests/workshop/solution.py").read_text()
_SNIPPET = re.compile(r"^:::\{exercise\}(?:(?!^:::).)*?^```python\n(.*?)^```", re.M | re.S)
SNIPPETS = {name: code for name, one in PAGES.items() for code in _SNIPPET.findall(one.text)}


def code_of(name):
    return [cell.source for cell in PAGES[name].notebook.cells if cell.cell_type == "code"]


def in_the_page(*codes, chapter="workshop", fetch=""):
    shown = {"printed": [], "verdict": []}
    boxes = [(f"Step {number}", code) for number, code in enumerate(codes, 1)]
    result = page.run(code_of(chapter)[:1], boxes, fetch, lambda k, text: shown[k].append(text))
    return json.loads(result) | {kind: "".join(texts) for kind, texts in shown.items()}


def in_a_notebook(kernel, *codes, chapter="workshop"):
    """The value that the last cell shows."""
    for code in ["%reset -f", code_of(chapter)[0], *codes[:-1]]:
        kernel.execute_interactive(code, output_hook=lambda _: None, stop_on_error=False)
    messages = []
    kernel.execute_interactive(codes[-1], output_hook=messages.append, stop_on_error=False)
    results = [one["content"] for one in messages if one["msg_type"] == "execute_result"]
    return "".join(result["data"]["text/plain"] for result in results)
