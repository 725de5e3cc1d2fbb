"""Prose that a notebook computes."""

from attnlib._display.labels import unsigned_zeros
from attnlib._display.refusal import require_accepted_parameters


def show_text(*pieces: object) -> None:
    """Display the pieces, joined, as Markdown. A notebook's computed prose is written so."""
    from IPython.display import display

    require_accepted_parameters()
    display({"text/markdown": unsigned_zeros("".join(map(str, pieces)))}, raw=True)
