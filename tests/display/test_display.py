import inspect
import json

import numpy as np
import pytest
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter
from matplotlib.text import Annotation

from attnlib import attention, diagnose, plotting
from attnlib.notebook import Table, progress, show_source


def frames_of(output):
    control = BeautifulSoup(output["text/html"], "html.parser").input
    return json.loads(control["data-frames"])


def test_the_same_figure_gives_the_same_files(tmp_path, monkeypatch, displayed):
    monkeypatch.setenv("ATTNLIB_FIGURE_DIR", str(tmp_path))
    for name, date in [("first", "0"), ("second", "1000000")]:
        monkeypatch.setenv("SOURCE_DATE_EPOCH", date)
        figure, ax = plotting.subplots()
        plotting.heatmap(ax, [[0.1, 0.9]], numbers=True)
        plotting.show(figure, name)
    for kind in ("png", "svg", "pdf"):
        first, second = sorted(tmp_path.glob(f"*.{kind}"))
        assert first.read_bytes() == second.read_bytes()


def test_a_slider_keeps_its_axes_still_and_its_text_as_text(displayed):
    figure, ax = plotting.subplots()
    ax.set(xlim=(0, 1), ylim=(0, 1))

    def draw(value):
        ax.bar([0.5], [value])
        return "<script>"

    plotting.slider(figure, draw, [0.2, 0.6, 50], label="a & b", alt='"quoted"', start=0)
    page = BeautifulSoup(displayed[0]["text/html"], "html.parser")
    assert ax.get_ylim() == (0, 1)
    assert len({frame["src"] for frame in frames_of(displayed[0])}) == 3
    assert [image["alt"] for image in page.select("img")] == ['"quoted" <script>']
    assert frames_of(displayed[0])[1]["sentence"] == "&lt;script&gt;"
    assert not page.select("script")


def test_a_table_keeps_text_as_text():
    assert "&lt;b&gt;" in Table(["a"], [["<b>"]])._repr_html_()


def test_a_notebook_shows_a_diagnosis_as_the_table_that_is_printed(rng):
    shown, _ = DisplayFormatter().format(diagnose(*rng.standard_normal((2, 3, 5, 4))))
    rows = BeautifulSoup(shown["text/html"], "html.parser").select("tr")
    printed = [line.split() for line in shown["text/plain"].splitlines()]
    assert len(rows) == 4 and [[cell.text for cell in row] for row in rows] == printed


def test_source_is_shown_without_its_docstring(displayed):
    show_source(attention)
    assert "def attention(" in displayed[0].data
    assert inspect.getsource(attention).splitlines()[-1] in displayed[0].data
    assert "Example" not in displayed[0].data


def test_progress_shows_in_a_notebook_and_not_in_the_build(monkeypatch, capsys):
    assert list(progress("ab", "letters")) == ["a", "b"]
    *counts, last, after = capsys.readouterr().out.split("\r")
    assert counts[-1] == "letters: 1 of 2" and last == " " * len(counts[-1]) and not after
    monkeypatch.setenv("ATTNLIB_FIGURE_DIR", "anywhere")
    assert list(progress("ab", "letters")) == ["a", "b"]
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "subscripts"),
    [("÷ √d_k", 1), ("2d_k, d_k²", 2), ("fixed_key", 0), ("d_key", 0), ("head_d_k", 0)],
)
def test_a_table_gives_a_subscript_to_d_k_and_not_to_names_that_contain_it(text, subscripts):
    cell = BeautifulSoup(Table([text], [])._repr_html_(), "html.parser").th
    assert len(cell.select("sub")) == subscripts
    assert cell.text == (text.replace("_", "") if subscripts else text)


@pytest.mark.parametrize(
    "present",
    [
        lambda figure: plotting.show(figure, "name"),
        lambda figure: plotting.slider(figure, str, [1, 2], label="", alt=""),
    ],
    ids=["show", "slider"],
)
def test_a_figure_sets_d_k_as_mathematics_and_leaves_other_text(displayed, present):
    figure, ax = plotting.subplots(width=3, height=2)
    ax.set(title="÷ √d_k, not d_k", xlabel="fixed_key", ylabel="$2 d_k$")
    literal = figure.suptitle("d_k", parse_math=False)
    present(figure)
    assert ax.get_title() == r"÷ $\sqrt{d_k}$, not $d_k$"
    assert (ax.get_xlabel(), ax.get_ylabel(), literal.get_text()) == ("fixed_key", "$2 d_k$", "d_k")


@pytest.mark.parametrize("axis", ["x", "y"])
def test_a_logarithmic_axis_has_plain_numbers(axis):
    _, ax = plotting.subplots()
    plotting.log_axis(ax, axis, [1e-5, 0.125, 1, 4096, 2**20, 10**9])
    labels = [label.get_text() for label in getattr(ax, f"get_{axis}ticklabels")()]
    assert labels == ["0.00001", "0.125", "1", "4,096", "1,048,576", "1,000,000,000"]
    assert getattr(ax, f"get_{axis}scale")() == "log"


def test_a_slider_writes_its_values_as_plain_numbers(displayed):
    plotting.slider(plotting.subplots()[0], str, [0.1 + 0.2, 2**20], label="", alt="")
    assert [frame["value"] for frame in frames_of(displayed[0])] == ["0.3", "1,048,576"]


def test_a_heatmap_hides_what_is_masked():
    _, ax = plotting.subplots()
    values = np.ma.array([[1.0, 0.7], [0.0, 0.4]], mask=[[False, True], [False, False]])
    image = plotting.heatmap(ax, values, numbers=True)
    written = {text.get_position(): text.get_text() for text in ax.texts}
    assert written == {(0, 0): "1.00", (0, 1): "0.00", (1, 1): "0.40"}
    red, green, blue, opacity = image.to_rgba(image.get_array())[0, 1]
    assert red == green == blue < 0.9 and opacity == 1


def test_a_heatmap_writes_in_white_on_dark_cells_only():
    _, ax = plotting.subplots()
    plotting.heatmap(ax, [[-4, 1, 3.5]], low=-4, high=8, numbers=True)
    assert [text.get_color() for text in ax.texts] == ["black", "black", "white"]


def test_a_frame_keeps_no_mark_of_the_frame_before(displayed):
    figure, ax = plotting.subplots(width=3, height=2)

    def draw(value):
        ax.bar([0.5], [value], color="black")
        return ""

    plotting.slider(figure, draw, [0.2, 0.9, 0.2], label="", alt="")
    images = frames_of(displayed[0])
    assert images[0]["src"] == images[2]["src"] != images[1]["src"]


@pytest.mark.parametrize(("n", "crowded"), [(8, False), (200, True)])
def test_labels_that_would_collide_are_left_out(displayed, n, crowded):
    figure, ax = plotting.subplots()
    plotting.heatmap(ax, [[0.5] * n], numbers=True)
    ax.set_xticks(range(n), [f"key {i}" for i in range(n)])
    plotting.show(figure, "keys")
    labels = ax.get_xticklabels()
    boxes = [label.get_window_extent(figure.canvas.get_renderer()) for label in labels]
    assert not any(a.overlaps(b) for a, b in zip(boxes, boxes[1:], strict=False))
    assert all(label.get_text() == f"key {label.get_position()[0]}" for label in labels)
    assert (len(labels) < n) == crowded != ax.texts[0].get_visible() and len(labels) > 5


def test_on_a_phone_panels_stack_and_each_keeps_its_labels(tmp_path, monkeypatch, displayed):
    monkeypatch.setenv("ATTNLIB_FIGURE_DIR", str(tmp_path))
    figure, axes = plotting.subplots(1, 3, sharey=True)
    for ax in axes:
        image = plotting.heatmap(ax, [[0.1, 0.9]])
        ax.plot([0, 1], label="a label of some length")
    axes[0].set_ylabel("query")
    figure.colorbar(image, ax=axes, label="weight")
    figure.legend(loc="outside upper center", ncols=3)
    plotting.show(figure, "panels")
    assert displayed and 'width="259.2pt"' in (tmp_path / "narrow/panels.svg").read_text()
    boxes = [a.get_tightbbox() for a in [*figure.legends, *axes, figure.axes[-1]]]
    assert all(above.y0 >= below.y1 - 1 for above, below in zip(boxes, boxes[1:], strict=False))
    assert all(figure.bbox.x0 <= box.x0 and box.x1 <= figure.bbox.x1 for box in boxes)
    assert [ax.get_ylabel() for ax in axes] == ["query"] * 3
    assert figure.axes[-1].get_xlabel() == "weight"


def test_on_a_phone_a_diagram_runs_downwards_with_its_arrows(tmp_path, monkeypatch, displayed):
    monkeypatch.setenv("ATTNLIB_FIGURE_DIR", str(tmp_path))
    figure, ax = plotting.subplots()
    boxes = {"a": (0.1, 0.8, "a"), "b": (0.1, 0.3, "b"), "c": (0.5, 0.6, "c"), "d": (0.9, 0.6, "d")}
    arrows = [("a", "c"), ("b", "c"), ("c", "d")]
    plotting.flow(ax, boxes, arrows)
    plotting.show(figure, "diagram")
    assert displayed and (tmp_path / "narrow/diagram.svg").exists()
    at = {text.get_text(): text.get_position() for text in ax.texts if text.get_text()}
    assert at["a"][1] == at["b"][1] > at["c"][1] > at["d"][1] and at["a"][0] < at["b"][0]
    ends = [(arrow.xyann, arrow.xy) for arrow in ax.texts if isinstance(arrow, Annotation)]
    assert ends == [(at[start], at[end]) for start, end in arrows]


def test_the_build_refuses_a_figure_that_a_phone_would_cut(tmp_path, monkeypatch, displayed):
    monkeypatch.setenv("ATTNLIB_FIGURE_DIR", str(tmp_path))
    monkeypatch.setenv("ATTNLIB_STRICT", "1")
    figure, ax = plotting.subplots()
    ax.set_title("a title that is far too long for the narrow screen of a phone")
    with pytest.raises(ValueError, match="cut off on a phone"):
        plotting.show(figure, "long")


def test_equal_weights_lie_at_the_centre_of_the_triangle_and_a_winner_at_its_corner():
    _, ax = plotting.subplots()
    plotting.triangle(ax)
    corners = ax.lines[0].get_xydata()[:3]
    np.testing.assert_allclose(np.transpose(plotting.in_triangle(np.eye(3))), corners)
    distances = np.linalg.norm(corners - plotting.in_triangle([1 / 3] * 3), axis=1)
    np.testing.assert_allclose(distances, 3**-0.5)


@pytest.mark.parametrize(("x", "side"), [(-0.5, "right"), (1.5, "left")])
def test_text_that_is_cut_off_on_either_side_fails_a_strict_build(
    tmp_path, monkeypatch, displayed, x, side
):
    monkeypatch.setenv("ATTNLIB_FIGURE_DIR", str(tmp_path))
    monkeypatch.setenv("ATTNLIB_STRICT", "1")
    figure, _ = plotting.subplots(width=2, height=1)
    figure.text(x, 0.5, "Outside", ha=side)
    with pytest.raises(ValueError, match="cut off on a phone"):
        plotting.show(figure, "wide")
