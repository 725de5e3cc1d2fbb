"""Call a function on a case, and keep what it returns or where it raises."""

import copy
import inspect
import linecache
import textwrap
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnlib._core.checks import Array
from attnlib._workshop.reading import read

Function = Callable[..., Any]
Arguments = dict[str, Any]

_LIBRARY = Path(__file__).parent.parent


class Raised(NamedTuple):
    error: str  # The exception's type and text.
    place: str  # The function's own line, or "it" if none of its lines ran.


class Outcome(NamedTuple):
    answer: list[Array] | Raised | str  # Words, for a result that is not made of numbers.
    unwritten: str | None = None  # The sign that the function is not written yet.
    changed: str | None = None  # An argument that was changed in place.


def call(function: Function, arguments: Arguments, parts: int) -> Outcome:
    """The function's parameters may have any names, unless they are keyword-only."""
    given = copy.deepcopy(arguments)
    named = {name: given[name] for name in _keyword_only(function) & given.keys()}
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            result = function(*(v for name, v in given.items() if name not in named), **named)
        except KeyboardInterrupt:  # The student's way out of an endless loop.
            raise
        except BaseException as error:
            raised = Raised(_text(error), _place(function, error))
            if isinstance(error, NotImplementedError):
                return Outcome(raised, "this step, or one that it calls, is not written yet")
            return Outcome(raised)
        empty = result is None or result is Ellipsis
        changed = (name for name in given if not np.array_equal(given[name], arguments[name]))
        return Outcome(
            read(result, parts),
            "this function returns nothing" if empty else None,
            next(changed, None),
        )


def _keyword_only(function: Function) -> set[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # A function written in C.
        return set()
    return {p.name for p in parameters if p.kind == p.KEYWORD_ONLY}


def _text(error: BaseException) -> str:
    try:
        text = " ".join(str(error)[:1000].split()).rstrip(".")
    except Exception:  # Its __str__ may be the student's own.
        text = ""
    text = text if len(text) <= 160 else f"{text[:160]}…"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _place(function: Function, error: BaseException) -> str:
    """The last line that ran of the student's own code, which may be in another cell."""
    names = names_of(function)
    own = [
        (frame.f_code, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals is names and not Path(frame.f_code.co_filename).is_relative_to(_LIBRARY)
    ]
    if not own:
        return "it"
    code, number = own[-1]
    # A comprehension or a lambda is known by the function around it.
    around = [f"in {name}" for name in code.co_qualname.split(".") if name.isidentifier()][-1:]
    line = textwrap.shorten(linecache.getline(code.co_filename, number), 80, placeholder="…")
    details = [*around, *([f"`{line}`"] if line else [])]
    return ", ".join([f"line {number}", *details]) + "," * bool(details)


def names_of(function: Function) -> dict[str, Any]:
    """The global names among which a function was written."""
    while isinstance(function, partial):
        function = function.func
    for candidate in (inspect.unwrap(function), type(function).__call__):
        if hasattr(candidate, "__globals__"):
            return candidate.__globals__
    return {}
