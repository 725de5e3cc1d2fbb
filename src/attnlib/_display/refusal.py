"""Show no result while a notebook's parameter is out of range.

An error does not always end Run All: the kernel cancels only the cells that have reached it. Those
that come later would mix the refused value with what an earlier run left behind.
"""

import sys

REFUSAL = "_attnlib_refusal"  # Among the notebook's names, while a parameter is out of range.


class ParameterError(ValueError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return [str(self)]


def require_accepted_parameters() -> None:
    ipython = sys.modules.get("IPython")  # A table needs no IPython.
    if ipython and (shell := ipython.get_ipython()) and (refusal := shell.user_ns.get(REFUSAL)):
        raise ParameterError(f"{refusal} Correct it near the top, and run all cells again.")
