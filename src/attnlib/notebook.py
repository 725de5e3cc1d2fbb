"""Small aids for what a chapter measures and displays."""

import ast
import inspect
import os
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from attnlib._display.claims import Claims
from attnlib._display.editions import explain_failures
from attnlib._display.parameters import check_parameters
from attnlib._display.prose import show_text
from attnlib._display.tables import Table

__all__ = [
    "Claims",
    "Table",
    "check_parameters",
    "peak_mebibytes",
    "progress",
    "show_source",
    "show_text",
    "steps_in_words",
]

_Item = TypeVar("_Item")

explain_failures()  # Each notebook's set-up cell imports this module.


def show_source(function: Callable[..., Any]) -> None:
    """Display a function's real source, without its docstring."""
    from IPython.display import Markdown, display

    source = inspect.getsource(function)
    definition: Any = ast.parse(source).body[0]
    lines = source.splitlines()
    if ast.get_docstring(definition):
        del lines[definition.body[0].lineno - 1 : definition.body[0].end_lineno]
    display(Markdown("\n".join(["```python", *lines, "```"])))


def progress(items: Sequence[_Item], label: str) -> Iterator[_Item]:
    """Yield the items while counting them on one line, which goes when they are done."""
    if "ATTNLIB_FIGURE_DIR" in os.environ:
        yield from items
        return
    for done, item in enumerate(items):
        print(f"\r{label}: {done} of {len(items)}", end="", flush=True)
        yield item
    print("\r" + " " * len(f"{label}: {len(items)} of {len(items)}"), end="\r", flush=True)


def steps_in_words(steps: float, limit: int) -> str:
    """A count of steps for a sentence. A run that was stopped at ``limit`` has the count ``inf``.

    Example:
        >>> [steps_in_words(steps, 300) for steps in (1, 24, float("inf"))]
        ['1 step', '24 steps', 'more than 300 steps']
    """
    if steps > limit:
        return f"more than {limit:,} steps"
    return "1 step" if round(steps) == 1 else f"{steps:,.0f} steps"


def peak_mebibytes(function: Callable[..., object], *arguments: object, digits: int = 2) -> float:
    """The most memory that one call holds at a time, its result included, in MiB.

    It is rounded to ``digits`` significant digits. Two are few enough to be the same every time.
    """
    tracemalloc.start()
    try:
        function(*arguments)
        return float(f"{tracemalloc.get_traced_memory()[1] / 2**20:.{digits}g}")
    finally:
        tracemalloc.stop()
