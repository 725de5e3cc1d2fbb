"""Check the parameters that a notebook's reader has chosen."""

import numbers
import re
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from attnlib._display.prose import show_text
from attnlib._display.refusal import REFUSAL, ParameterError

# Run All leaves the view at the notebook's foot, far from the cell that stopped it.
_BRING_INTO_VIEW = "<script>document.currentScript.parentElement.scrollIntoView()</script>"


def check_parameters(names: MutableMapping[str, Any], allowed: Mapping[str, Any]) -> None:
    """Stop at a parameter outside its range, and say which ones differ from the book's.

    The build adds this call to each notebook, after the cell of parameters.

    Args:
        names: The notebook's ``globals()``.
        allowed: For each parameter, a dict of its ``book`` value and its ``low`` and ``high``
            limits. A list also has a pair of allowed ``lengths``, and may be ``rising``.
    """
    names.pop(REFUSAL, None)
    _point_out_respellings(names.get("_i", ""), allowed)  # IPython keeps the last cell in `_i`.
    try:
        for name, rule in allowed.items():
            names[name] = _checked(name, names.get(name), **rule)
    except ParameterError as error:
        from IPython.display import display

        names[REFUSAL] = str(error)
        display({"text/html": _BRING_INTO_VIEW}, raw=True)
        raise
    if changes := [
        f"`{name}` is {names[name]}, where the book has {rule['book']}"
        for name, rule in allowed.items()
        if names[name] != rule["book"]
    ]:
        show_text(
            f"> **You have changed the parameters:** {'; '.join(changes)}. The figures, tables and "
            "computed numbers below follow your values, but the wording describes the book's. "
            "The list of claims near the end says which statements still hold."
        )


def _point_out_respellings(cell: str, parameters: Iterable[str]) -> None:
    """After `d_k = 256`, the kernel would go on using its old `D_K` in silence."""

    def letters(name: str) -> str:
        return name.replace("_", "").upper()

    code = re.sub(r"#.*", "", cell)
    typed = {letters(name): name for name in re.findall(r"(?m)^(\w+) *= *[-\d.[]", code)}
    for name in parameters:
        if letters(name) in typed and not re.search(rf"\b{name}\b", code):
            show_text(
                f"> **Setting `{typed[letters(name)]}` does not change the chapter.** The "
                f"parameter is spelt `{name}`."
            )


def _checked(
    name: str,
    value: Any,
    book: Any,
    low: float,
    high: float,
    lengths: Sequence[int] | None = None,
    rising: bool = False,
) -> Any:
    """The value as a plain number, or a plain list of them."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    is_list = isinstance(value, list | tuple | range)
    whole = all(isinstance(x, int) for x in [low, high, *np.ravel(book).tolist()])
    kind = "whole number" if whole else "number"

    def fits(x: Any) -> bool:
        is_number = isinstance(x, numbers.Real) and not isinstance(x, bool)
        return is_number and low <= x <= high and (not whole or x == int(x))

    def plain(x: Any) -> float:
        return int(x) if whole or isinstance(x, numbers.Integral) else float(x)

    if lengths is None:
        if fits(value):
            return plain(value)
        wanted = f"a {kind}"
    else:
        fitting = is_list and lengths[0] <= len(value) <= lengths[1] and all(map(fits, value))
        if fitting and (not rising or all(a < b for a, b in pairwise(value))):
            return [plain(x) for x in value]
        length = f"{lengths[0]} to {lengths[1]}" if lengths[0] < lengths[1] else lengths[0]
        wanted = f"a list of {length} {'rising ' if rising else ''}{kind}s, each"
    # Python reads 2,500 as a pair of numbers.
    hint = " Write a number without commas." if isinstance(value, tuple) and not lengths else ""
    found = "not set" if value is None else repr(value)
    raise ParameterError(f"{name} must be {wanted} from {low} to {high}, but it is {found}.{hint}")
