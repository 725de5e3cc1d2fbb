"""Run the chapters' checks under other seeds: python -m booktools.reseed 1 2 3 [--only NAME]."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

from booktools import BookError
from booktools.chapters.contents import pages
from booktools.chapters.parameters import parameter_cell, parameters_of
from booktools.chapters.results import results_of
from booktools.chapters.sources import Page

_NO_PICTURES = """from attnlib import plotting
plotting.show = plotting.slider = lambda *_, **__: None"""


def _reseeded(page: Page, seed: int) -> Page:
    """A copy with another seed. It renders no figure, since that is most of a chapter's time."""
    copy = Page(page.path)
    cell: Any = parameter_cell(copy)
    cell.source += f"\nSEED = {seed}\n{_NO_PICTURES}"
    copy.label = f"{page.label} with the seed {seed}"
    return copy


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    seeded = {page.name: page for page in pages(Path.cwd()) if "SEED" in parameters_of(page)}
    parser.add_argument("--only", choices=seeded, nargs="+", default=list(seeded))
    arguments = parser.parse_args()
    failed = False
    for name in arguments.only:
        runs = [_reseeded(seeded[name], seed) for seed in dict.fromkeys(arguments.seeds)]
        with tempfile.TemporaryDirectory() as store:
            try:
                results_of(runs, Path.cwd(), Path(store))
                print(f"{name}: holds", flush=True)
            except BookError as error:
                print(f"{name}: FAILED {error}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
