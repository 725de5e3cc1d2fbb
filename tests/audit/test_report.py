"""The summary, the CSV and the picture of an audit, for heads whose order is known."""

import csv
import dataclasses
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from attnlib import diagnose
from attnlib._audit import picture
from attnlib._audit.report import as_csv, as_json, summary
from attnlib._core.diagnosis import STATISTICS
from tests.support import audit_of

# Every head has the same scores times its own factor, so a larger factor is a sharper head.
FACTORS = np.array([[3, 0.1, 40, 1], [0.5, 9, 0.01, 2], [5, 0.2, 0.7, 20]])


@pytest.fixture
def heads(rng):
    q, k = rng.standard_normal((2, 30, 8))
    return diagnose(FACTORS[..., None, None] * q, k)


@pytest.mark.parametrize(
    ("title", "factors"),
    [("Sharpest heads", [40, 20, 9, 5, 3]), ("Flattest heads", [0.01, 0.1, 0.2, 0.5, 0.7])],
)
def test_the_summary_lists_the_most_extreme_heads_first(heads, title, factors):
    table = summary("model", audit_of(heads)).split(f"{title}\n")[1].split("\n\n")[0]
    rows = [line.split() for line in table.splitlines()[1:]]
    assert [FACTORS[int(layer), int(head)] for layer, head, *_ in rows] == factors


def test_the_csv_holds_each_head_under_its_own_numbers(heads):
    rows = list(csv.DictReader(as_csv(audit_of(heads)).splitlines()))
    assert len(rows) == FACTORS.size
    for row in rows:
        head = int(row.pop("layer")), int(row.pop("head"))
        for name in STATISTICS:
            assert float(row[name]) == pytest.approx(getattr(heads, name)[head], rel=1e-6)


def test_the_picture_draws_entropy_beside_spread_under_a_literal_title(heads, monkeypatch):
    assert picture.as_picture(heads, r"$\broken$", "png").startswith(b"\x89PNG")
    monkeypatch.setattr(picture, "render", lambda figure, kind: figure)
    left, right, *_ = picture.as_picture(heads, "model", "png").axes
    assert_allclose(left.images[0].get_array(), heads.normalized_entropy)
    assert_allclose(right.images[0].get_array(), heads.score_std)


def test_the_pictures_colours_for_spread_reach_the_limit_of_health(heads, monkeypatch):
    monkeypatch.setattr(picture, "render", lambda figure, kind: figure)
    for factor, top in [(1e-2, 100), (1e3, 1e3 * heads.score_std.max())]:
        scaled = dataclasses.replace(heads, score_std=factor * heads.score_std)
        assert picture.as_picture(scaled, "model", "png").axes[1].images[0].get_clim()[1] == top


def test_the_summary_counts_the_saturated_heads():
    factors = np.array([[100, 0, 0], [0, 100, 0]])
    heads = diagnose(factors[..., None, None] * np.eye(4), np.eye(4))
    assert "In 2 of 6 heads most rows are saturated" in summary("model", audit_of(heads))


def test_the_verdict_comes_first_and_sinks_are_not_among_the_sharpest():
    keys = np.eye(4)
    queries = np.array([[30 * keys[[0] * 4], 20 * keys, 9000 * keys]])
    text = summary("model", audit_of(diagnose(queries, keys)))
    assert text.startswith("model: 2 problems found in 3 heads of 1 layer.\nproblem (large-scores)")
    sinks, sharpest = (part.splitlines()[2:] for part in text.split("\n\n")[2:4])
    assert [[row.split()[1] for row in rows] for rows in (sinks, sharpest)] == [["0"], ["2", "1"]]


def test_a_nan_is_a_finding_in_every_output(heads):
    for name in STATISTICS:
        getattr(heads, name)[1:] = np.nan
    content = json.loads(as_json("model", audit_of(heads)), parse_constant=pytest.fail)
    assert [content["findings"][0][key] for key in ("kind", "layer")] == ["not-finite", "h.1"]
    assert content["heads"][-1]["entropy"] is None
    assert "nan" not in summary("model", audit_of(heads))
    assert picture.as_picture(heads, "model", "svg")
