"""The notebooks that the build exports."""

import functools
import re
import subprocess
import sys
import zipfile
from urllib.parse import unquote

import jupytext
import nbformat
import numpy as np
import pytest
from markdown_it import MarkdownIt

from booktools.chapters.parameters import parameter_cell, parameters_of
from booktools.exports import archive
from tests.support import CHAPTERS, PAGES, ROOT, article, figures_outside_solutions, page_name

WITH_EXERCISES = [page for page in CHAPTERS if "{exercise}" in page.text]


@functools.cache
def cells_of(site, name):
    notebook = nbformat.read(site / f"notebooks/{name}.ipynb", 4)
    nbformat.validate(notebook)
    return notebook.cells


def shown(cells, kind):
    data = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    return [one[kind] for one in data if kind in one]


def prose(cells):
    written = [cell.source for cell in cells if cell.cell_type == "markdown"]
    return "\n\n".join(written + shown(cells, "text/markdown"))


@pytest.mark.parametrize("page", CHAPTERS, ids=page_name)
def test_it_can_be_read_before_it_is_run(site, page):
    cells = cells_of(site, page.name)
    assert len(shown(cells, "image/png")) == len(figures_outside_solutions(site, page))
    assert not re.search(r"\{[\w:-]+\}`|:::|^:\w+:|\.md\)|\.\./|\0", prose(cells), re.MULTILINE)
    for cell in cells:
        assert not cell.metadata.get("jupyter") or cell.source.startswith("# ")


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_its_links_lead_to_headings_that_exist(site, page):
    tokens = MarkdownIt().parse(prose(cells_of(site, page.name)))
    links = [c.attrs["href"] for t in tokens for c in t.children or [] if c.type == "link_open"]
    for link in set(links) - {link for link in links if link.startswith("http")}:
        name, _, heading = unquote(link).partition("#")
        assert not name or (site / "notebooks" / name).is_file()
        if heading:
            text = prose(cells_of(site, name.removesuffix(".ipynb") or page.name))
            titles = re.findall(r"^#+ (.*)", re.sub(r"[\\`]", "", text), re.MULTILINE)
            assert heading in [title.replace(" ", "-") for title in titles], link


@pytest.mark.parametrize("page", WITH_EXERCISES, ids=page_name)
def test_each_exercise_has_room_for_an_answer_and_only_a_link_to_its_solution(site, page):
    cells, built = cells_of(site, page.name), article(site, page.name)
    solutions = built.select(".solution")
    for words in ("### Exercise", "write your answer", "[See the solution]"):
        assert prose(cells).count(words) == len(solutions) == len(built.select(".exercise")) > 0
    code = "\n".join(cell.source for cell in cells)
    elsewhere = prose(cells_of(site, "solutions"))
    for block in (pre for solution in solutions for pre in solution.select(".cell_input pre")):
        assert block.get_text().strip() not in code and block.get_text().strip() in elsewhere


@pytest.mark.parametrize("page", [p for p in CHAPTERS if parameters_of(p)], ids=page_name)
def test_claims_are_checked_before_the_reader_is_invited_to_type(site, page):
    sources = [cell.source for cell in cells_of(site, page.name)]
    marks = ["check_parameters(globals()", "claims.report()", "## Try this", "### Exercise"]
    places = [next(i for i, text in enumerate(sources) if mark in text) for mark in marks]
    assert places == sorted(places)
    assert "Run All" in sources[places[0] - 1]  # The cell of parameters.
    assert not any(re.search(r"^\s*assert ", text, re.MULTILINE) for text in sources)


def test_computed_text_is_code_that_gives_the_shipped_words(site):
    cells = [c for c in cells_of(site, "saturation") if "22,026" in str(c.get("outputs"))]
    assert "22,026" not in cells[0].source
    names = {"np": np, "show_text": lambda *pieces: "".join(pieces)}
    assert eval(cells[0].source, names) == shown(cells, "text/markdown")[0]


def test_theorems_and_equations_keep_their_numbers(site):
    text, page = prose(cells_of(site, "jacobian")), article(site, "jacobian")
    assert page.select_one(".theorem .caption-number").get_text() in text
    assert f"\\tag{{{page.select_one('.eqno').get_text().strip('()#')}}}" in text


def test_the_archive_has_the_wheel_and_instructions_for_windows(site):
    wheel = site / "notebooks" / archive.wheel_name(ROOT)
    with zipfile.ZipFile(site / archive.NAME) as download:
        assert download.read(f"attention-notebooks/{wheel.name}") == wheel.read_bytes()
        instructions = download.read("attention-notebooks/README.txt").decode()
    assert f".venv\\Scripts\\python -m pip install .\\{wheel.name}" in instructions


def test_a_figure_in_a_solution_is_shown_with_that_solution(site):
    folded = sum(len(page.figures) - len(figures_outside_solutions(site, page)) for page in PAGES)
    assert prose(cells_of(site, "solutions")).count("](data:image/png") == folded > 0


def test_the_first_notebook_lists_the_others_in_order(site):
    contents = prose(cells_of(site, "index")).partition("in order\n")[2]
    assert re.findall(r"\(([\w-]+)\.ipynb\)", contents) == [page.name for page in PAGES]


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_it_offers_nothing_that_only_the_site_can_do(site, page):
    assert not re.search(r"PNG · SVG|[Dd]ownload this", prose(cells_of(site, page.name)))


@pytest.mark.parametrize("page", CHAPTERS, ids=page_name)
def test_saving_a_chapter_through_jupytext_changes_nothing(page):
    saved = jupytext.writes(jupytext.read(page.path), "md:myst")
    assert saved == page.text, f"run: jupytext --to md:myst {page.label} --output {page.label}"


@pytest.mark.parametrize("page", [p for p in CHAPTERS if parameters_of(p)], ids=page_name)
def test_a_limit_can_be_typed_as_its_comment_writes_it(page):
    assert not re.search(r"\d,\d", parameter_cell(page).source)


def test_no_cell_is_too_long_to_learn_from():
    cells = [(page.name, cell) for page in CHAPTERS for cell in page.notebook.cells]
    code = [(name, cell.source) for name, cell in cells if cell.cell_type == "code"]
    assert code and not [name for name, source in code if len(source.splitlines()) > 45]


def test_ruff_accepts_the_chapters_cells(tmp_path):
    for page in CHAPTERS:
        nbformat.write(page.notebook, tmp_path / f"{page.name}.ipynb")
    options = ["--config", ROOT / "pyproject.toml", "--line-length", "88", "--no-cache"]
    command = [sys.executable, "-m", "ruff", "check", *options, tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
