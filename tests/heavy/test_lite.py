"""A reader follows "Run in the browser", from a subfolder and with no outside network."""

import json
import re

import nbformat
import pytest
from playwright.sync_api import expect

from benchmarks import runtime
from benchmarks.notebooks import APP, PANEL, outputs, run_all, wait_for_python, words
from booktools import BookError
from booktools.exports.lite import stamped
from tests.support import CHAPTERS, article, page_name
from tests.tools.test_pyodide import Server

pytestmark = pytest.mark.slow

PATIENCE = {"timeout": 60_000}
TABLET = {"viewport": {"width": 820, "height": 1100}, "has_touch": True}
RETYPE = f"""([old, text]) => {{
    const cells = {PANEL}.content.widgets.map((cell) => cell.model.sharedModel);
    const cell = cells.find(({{source}}) => source.includes(old));
    cell.source = cell.source.replace(old, text);
}}"""


def shown(tab):
    expect(tab.get_by_role("button", name="Run All")).to_be_visible(**PATIENCE)
    return tab.frame_locator("iframe")


def follow(tab, book, name):
    tab.goto(f"{book['server']}/book/{name}.html")
    tab.get_by_role("link", name="Run in the browser").first.click()
    return shown(tab)


@pytest.fixture
def without_python(online, pyodide):
    """Starting it is most of a test's time."""

    def new_tab(expected=(), **options):
        tab = online(expected=[f"{pyodide}/pyodide.mjs", *expected], **options)
        tab.context.route(f"{pyodide}/**", lambda route: route.abort())
        return tab

    return new_tab


def text_of(tab):
    return tab.evaluate(f"{PANEL}.content.widgets.map(c => c.model.sharedModel.source).join()")


def saved_by_itself(tab):
    tab.wait_for_function(f"!{PANEL}.context.model.dirty", **PATIENCE)


@pytest.mark.parametrize("page", CHAPTERS, ids=page_name)
def test_each_chapter_has_the_link(site, page):
    assert article(site, page.name).select_one(".run-link")["href"].endswith(f"={page.name}")
    assert (site / f"lite/files/{page.name}.ipynb").is_file()


def test_sliders_and_recordings_then_an_endless_loop_and_the_next_day(online, book):
    notebook = follow(tab := online(**TABLET), book, "real-models")
    expect(tab.get_by_role("status")).to_contain_text("Python is still loading")
    assert "claims hold" in words(tab), "the outputs are there before any run"
    picture = (slider := notebook.locator(".attn-slider")).locator("img")
    before = picture.get_attribute("src")
    slider.locator("input").press("ArrowLeft")
    assert picture.get_attribute("src") != before

    tab.evaluate(RETYPE, ["LAYER = 2", "LAYER = 5"])
    wait_for_python(tab)
    run_all(tab)
    assert "`LAYER` is 5" in (said := words(tab)) and "table for layer 5" in said
    assert said.count("claims hold") == 2 and "Error" not in said
    assert sum("image/png" in output.get("data", {}) for output in outputs(tab)) == 3

    tab.evaluate(RETYPE, ["LAYER = 5", "LAYER = 5\nwhile True: pass"])
    tab.get_by_role("button", name="Run All").tap()
    expect(tab.get_by_role("status")).to_contain_text("press Stop", **PATIENCE)
    tab.get_by_role("button", name="Stop").tap()
    expect(tab.get_by_role("status")).to_contain_text("still loading", **PATIENCE)
    wait_for_python(tab)
    saved_by_itself(tab)
    follow(tab, book, "real-models")
    assert "LAYER = 5\nwhile True" in text_of(tab)
    expect(tab.locator("#notice")).to_be_empty()


def test_autograd(online, book):
    follow(tab := online(), book, "choosing-a-scale")
    tab.evaluate(RETYPE, ["STEPS = 300", "STEPS = 20"])
    wait_for_python(tab)
    run_all(tab)
    assert "✓ In the transformer, a missing" in (said := words(tab)) and "Error" not in said


def test_a_new_edition_replaces_a_copy_that_was_only_saved_and_not_an_edited_one(
    without_python, book, tmp_path
):
    tab = without_python()
    tab.on("dialog", lambda dialog: dialog.accept())
    for name in ("variance", "scaling"):
        follow(tab, book, name)
        if name == "scaling":
            tab.evaluate(RETYPE, ["SEED = 4", "SEED = 77"])
        tab.evaluate(f"{APP}.commands.execute('notebook:hide-all-cell-code')")
        tab.evaluate(f"{PANEL}.context.save()")
        assert tab.evaluate("name => Copies.get(`${name}.ipynb`).then(Boolean)", name)
        newer = nbformat.read(book["folder"] / f"notebooks/{name}.ipynb", 4)
        newer.cells[0].source += " A new sentence."
        nbformat.write(newer, path := tmp_path / "newer.ipynb")
        answer = {"body": stamped(path), "content_type": "application/json"}
        tab.context.route(f"**/files/{name}.ipynb*", lambda route, _, a=answer: route.fulfill(**a))

    follow(tab, book, "variance")
    assert "A new sentence." in text_of(tab)
    follow(tab, book, "scaling")
    assert "SEED = 77" in text_of(tab) and "A new sentence." not in text_of(tab)
    with tab.expect_navigation():
        tab.get_by_role("button", name="Keep mine and open the new one").click()
    shown(tab)
    assert "SEED = 77" not in text_of(tab) and "A new sentence." in text_of(tab)

    tab.get_by_role("button", name="My copies").click()
    tab.wait_for_selector("dialog[open]")
    expect(tab.locator("dialog li")).to_have_text([re.compile(r"^scaling \(mine, ")])
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download").click()
    nbformat.validate(mine := nbformat.read(download.value.path(), 4))
    assert any("SEED = 77" in cell.source for cell in mine.cells)
    with tab.expect_navigation():
        tab.locator("dialog li a").click()
    shown(tab)
    assert "SEED = 77" in text_of(tab)
    tab.get_by_role("button", name="My copies").click()
    with tab.expect_navigation():
        tab.get_by_role("button", name="Delete all my work").click()
    expect(tab.get_by_role("status")).to_contain_text("Neither the book nor this browser")


def test_a_copy_in_the_stored_format_is_found(without_python, book):
    """Readers' browsers hold this form, so every edition must still open it."""
    content = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("# My notes")])
    content.metadata.attnlib = {"text": 1}
    copy = {"name": "variance.ipynb", "path": "variance.ipynb", "type": "notebook"}
    copy |= {"format": "json", "mimetype": "application/json", "writable": True, "size": 99}
    copy |= dict.fromkeys(["created", "last_modified"], "2026-01-01T00:00:00.000Z")
    (tab := without_python()).goto(f"{book['server']}/book/notation.html")
    tab.evaluate(
        """copy => new Promise(done => Object.assign(indexedDB.open("attnlib-notebooks", 2), {
            onupgradeneeded: e => e.target.result.createObjectStore("files").put(copy, copy.path),
            onsuccess: e => done(e.target.result.close()),
        }))""",
        copy | {"content": json.loads(nbformat.writes(content))},
    )
    expect(follow(tab, book, "variance").get_by_role("heading", name="My notes")).to_be_visible()
    expect(tab.get_by_role("alert")).to_contain_text("a newer version")


def test_links_lead_to_exercises_solutions_and_chapters(without_python, book):
    follow(tab := without_python(), book, "attention")
    tab.evaluate(f"{PANEL}.context.save()")  # A link to a stored copy takes another form.
    tab.goto(f"{book['server']}/book/variance.html")
    tab.locator("#variance-exercise-5").get_by_role("link", name="in the browser").click()
    notebook = shown(tab)
    expect(notebook.get_by_role("heading", name="Exercise 2.3")).to_be_in_viewport(**PATIENCE)
    expect(notebook.locator("mjx-container").first).to_be_attached()
    for link, heading in [
        (notebook.get_by_role("link", name="See the solution").nth(2), "Solution to Exercise 2.3"),
        (notebook.get_by_role("link", name="a length, times"), "The dot product measures"),
    ]:
        with tab.context.expect_page() as opened:
            link.click()
        expect(shown(opened.value).get_by_role("heading", name=heading)).to_be_in_viewport(
            **PATIENCE
        )
        opened.value.close()


def test_with_no_python_and_no_storage_the_work_can_still_be_taken_away(without_python, book):
    refuse = "indexedDB.open = () => { throw new DOMException('no', 'SecurityError') }"
    follow(tab := without_python(before=refuse, expected=["no"]), book, "variance")
    status = tab.get_by_role("status")
    expect(status).to_contain_text("Python could not be fetched")
    expect(status.get_by_role("link")).to_have_attribute("href", "notebooks/variance.ipynb")
    tab.evaluate(RETYPE, ["SEED = 0", "SEED = 77"])
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download my copy").click()
    assert "SEED = 77" in download.value.path().read_text(encoding="utf-8")


@pytest.mark.parametrize("fault", ["cut", "corrupt"])
def test_the_real_runtime_is_copied_only_when_it_arrives_whole(tmp_path, monkeypatch, fault):
    full = runtime.runtime()
    (wheel,) = full.glob("numpy-*.whl")
    monkeypatch.setattr(Server, fault, wheel.name)
    with runtime.served(full, Server) as address:
        with pytest.raises(BookError, match=wheel.name):
            runtime.runtime(address, tmp_path)
        monkeypatch.undo()
        copy = runtime.runtime(address, tmp_path)
    assert all(file.read_bytes() == (copy / file.name).read_bytes() for file in full.iterdir())


def test_from_disk_the_link_says_what_to_do(visit):
    with visit("book/variance.html") as tab:
        tab.get_by_role("link", name="Run in the browser").first.click()
        expect(tab.get_by_role("status")).to_contain_text("make serve")
