"""Make a notebook run a step as the page does, so that the two give the same verdict.

Jupyter shows only a cell's last value, and drops the rest of a cell after an error. The page
shows a check wherever it stands, and runs each statement whatever became of the one before.
"""

import ast
import contextlib
import re
import sys
import traceback
from collections.abc import Iterator

from attnlib._workshop.checking import Report

_STEPS = "softmax|entropy|attention|jacobian|backward|multi_head"
_MARKS = re.compile(
    rf"\bcheck_({_STEPS}|online_softmax|mended)\(|^def my_({_STEPS}|online_step|weights)\(", re.M
)
_HERE = f"__import__('importlib').import_module({__name__!r})"


class _StatementByStatement(ast.NodeTransformer):
    def visit_Module(self, cell: ast.Module) -> ast.Module:
        if not _MARKS.search(ast.unparse(cell)):
            return cell
        body: list[ast.stmt] = []
        for node in cell.body:
            if isinstance(node, ast.Expr):
                call = ast.parse(f"{_HERE}.show(is_last={node is cell.body[-1]})", mode="eval").body
                assert isinstance(call, ast.Call)
                call.args, node.value = [node.value], call
            (guard,) = ast.parse(f"with {_HERE}.reported(): pass").body
            assert isinstance(guard, ast.With)
            guard.body = [node]
            body.append(guard)
        return ast.Module(body, [])


def show(value: object, *, is_last: bool) -> None:
    from IPython.display import display

    if isinstance(value, Report) or (is_last and value is not None):
        display(value)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        _, own, *_ = traceback.extract_tb(error.__traceback__)
        print(f"Line {own.lineno}, {own.line}\n{type(error).__name__}: {error}", file=sys.stderr)


def run_steps_as_the_page_does() -> None:
    """It changes only the cells that call a check or define a step of the workshop."""
    ipython = sys.modules.get("IPython")
    if ipython and (shell := ipython.get_ipython()):
        shell.ast_transformers.append(_StatementByStatement())
