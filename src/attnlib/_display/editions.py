"""Tell the reader of an older edition's notebook what to do when its code fails."""

import importlib.metadata
import re
import sys
from typing import Any

from attnlib._display.refusal import ParameterError

_SET_UP = re.compile(r"^_set_up\('attnlib-([\d.]+)-", re.MULTILINE)  # Every edition's first cell.


def explain_failures() -> None:
    """Call it while a notebook's set-up cell runs."""
    ipython = sys.modules.get("IPython")
    if not (ipython and (shell := ipython.get_ipython())):
        return
    set_up = _SET_UP.search("\n".join(shell.user_ns.get("In", [])))
    if set_up and set_up[1] != (installed := importlib.metadata.version("attnlib")):

        def explain(cell: Any) -> None:
            if not isinstance(cell.error_in_exec, ParameterError | KeyboardInterrupt | None):
                print(
                    f"This notebook is from edition {set_up[1]} of the book, and attnlib is now "
                    f"{installed}. If this error is not from an edit of yours, keep this notebook "
                    "under another name and get the new one: choose 'Download the notebook' on "
                    "the chapter's page, or in a clone run `make lab`."
                )

        shell.events.register("post_run_cell", explain)
