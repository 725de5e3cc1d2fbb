"""How long a student waits for a check in the page, with the runtime on localhost."""

import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from attnlib.notebook import Table
from benchmarks import runtime
from booktools.exports import chromium


def main() -> None:
    solution = (runtime.ROOT / "tests/workshop/solution.py").read_text().split("\n\n\n")[1:]
    rows = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        runtime.served(runtime.runtime()) as address,
        sync_playwright() as playwright,
    ):
        site = runtime.with_python_from(address, Path(scratch))
        browser = playwright.chromium.launch(executable_path=chromium.find(), args=chromium.FLAGS)
        tab = browser.new_page()
        tab.goto((site / "book/workshop.html").as_uri())
        tab.wait_for_selector("html.settled")
        for index, function in enumerate(solution):
            box = tab.locator(".runnable").nth(index)
            check = box.locator("textarea").input_value().splitlines()[-1]
            box.locator("textarea").fill(f"{function}\n\n\n{check}")
            start = time.perf_counter()
            box.locator("textarea").press("Control+Enter")
            result = box.locator(".verdict").element_handle()
            tab.wait_for_function("output => output.textContent.includes('✓')", arg=result)
            label = f"step {index + 1}" + ", which starts Python" * (index == 0)
            rows.append([label, f"{time.perf_counter() - start:.2f}"])
    print(f"\n{Table(['from Run to the result', 'seconds'], rows)}", flush=True)
