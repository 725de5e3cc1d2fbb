"""Run one chapter in a Jupyter kernel of its own."""

import ast
import os
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from booktools import BookError
from booktools.chapters.sources import Page, expressions

_SECONDS_FOR_A_CELL = 900
_USER_SETTINGS = ("PYTHON", "IPYTHON", "MPL", "MATPLOTLIB", "NPY_", "NUMPY_", "ATTNLIB_")
# With one thread, sums are rounded alike in every run, and small arrays never wait for a busy core.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}
_OUR_SETTINGS = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "MATPLOTLIBRC": os.devnull} | ONE_THREAD
USED_WATCH = "'attnlib._watch' in __import__('sys').modules"  # The audit imports it too.


class Step(NamedTuple):
    """A code cell, and what the prose asks for before the next one."""

    code: str
    tags: list[str]
    expressions: list[str]


def steps_of(page: Page) -> list[Step]:
    """The first serves any prose above the first code cell."""
    # On a new machine matplotlib remarks on listing the fonts, which is no chapter's warning.
    steps = [Step("__import__('matplotlib.font_manager');", ["remove-stderr"], [])]
    for cell in page.notebook.cells:
        if cell.cell_type == "code":
            steps.append(Step(cell.source, page.tags_for_a_run(cell), []))
        steps[-1].expressions[:] = sorted({*steps[-1].expressions, *expressions(cell)})
    steps[-1].expressions.append(USED_WATCH)
    return steps


async def run(page: Page, folder: Path, settings: dict[str, str]) -> list[dict[str, Any]]:
    """The "outputs" and "values" of each step, run in `folder` with none of the user's settings."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_USER_SETTINGS)}
    variables = inherited | _OUR_SETTINGS | {"IPYTHONDIR": str(folder / ".ipython")} | settings
    steps, done = steps_of(page), []
    cells = [nbformat.v4.new_code_cell(step.code, metadata={"tags": step.tags}) for step in steps]
    starts = zip(page.notebook.metadata.source_map, page.notebook.cells, strict=True)
    lines = [1, *(line for line, cell in starts if cell.cell_type == "code")]
    # With no folders to search, the kernel is this Python, whichever others the user has.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        nbformat.v4.new_notebook(cells=cells), kernel, timeout=_SECONDS_FOR_A_CELL
    )
    (folder / ".ipython").mkdir(parents=True, exist_ok=True)
    try:
        await client.async_start_new_kernel(cwd=folder, env=variables, stderr=subprocess.DEVNULL)
        await client.async_start_new_kernel_client()
        for index, (step, cell) in enumerate(zip(steps, cells, strict=True)):
            await client.async_execute_cell(cell, index)
            values = await _evaluate(client, step.expressions)
            done.append({"outputs": _joined(cell.outputs), "values": values})
    except (BookError, CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        message = re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip()  # Without its colours.
        raise BookError(f"{page.label}:{lines[len(done)]}: {message}") from None
    finally:
        if client.kc:
            client.kc.stop_channels()
        await kernel.shutdown_kernel(now=True)
    return done


async def _evaluate(client: Any, expressions: list[str]) -> dict[str, str]:
    asked = {expression: f"'%s' % (({expression}),)" for expression in expressions}
    request = client.kc.execute("", silent=True, user_expressions=asked)
    answers = (await client.async_wait_for_reply(request))["content"]["user_expressions"]
    for expression, answer in answers.items():
        if answer["status"] != "ok":
            raise BookError(f"{{eval}}`{expression}` raised {answer['ename']}: {answer['evalue']}")
    return {key: ast.literal_eval(answer["data"]["text/plain"]) for key, answer in answers.items()}


def _joined(outputs: list[Any]) -> list[Any]:
    """A kernel sends printed text in pieces, whose ends depend on timing."""
    joined: list[Any] = []
    for output in outputs:
        if joined and output.output_type == "stream" and output.name == joined[-1].get("name"):
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined
