"""Shared by several test files."""

import ast
import functools
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from bs4 import BeautifulSoup, SoupStrainer
from hypothesis import strategies as st

from attnlib import Diagnosis
from attnlib._audit.auditing import Audit
from attnlib._watch.readings import Reading, Setting
from attnlib.notebook import peak_mebibytes
from booktools.chapters import contents

ROOT = Path(__file__).parent.parent
PAGES = contents.pages(ROOT)
CHAPTERS = [page for page in PAGES if page.is_chapter]


def page_name(page):
    return page.name


@functools.cache
def article(site, name):
    """Tests share it, so copy it before changing it."""
    markup = (site / f"book/{name}.html").read_text(encoding="utf-8")
    only = SoupStrainer("article", class_="bd-article")
    return BeautifulSoup(markup, "html.parser", parse_only=only).article


def figures_outside_solutions(site, page):
    folded = {figure["id"] for figure in article(site, page.name).select(".solution figure")}
    return [figure for figure in page.figures if figure.name not in folded]


@functools.cache
def names_in(chapter, *marks):
    """A chapter's imports, parameters and functions, after the cells that hold these marks."""
    (page,) = (page for page in CHAPTERS if page.name == chapter)
    cells, names = [cell for cell in page.notebook.cells if cell.cell_type == "code"], {}
    for index, cell in enumerate(cells):
        tree = ast.parse(cell.source)
        if index > 1 and not any(mark in cell.source for mark in marks):
            tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        exec(compile(tree, page.label, "exec"), names)
    return SimpleNamespace(**names)


def install(python, *arguments):
    """Fill a test's own environment. uv is several times quicker at it than pip."""
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", python, *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def audit_of(heads):
    """An audit with these [layers, heads] statistics, made without a model."""
    readings = {}
    for index, fields in enumerate(zip(*astuple(heads), strict=True)):
        layer = Diagnosis(*fields)
        top, none = layer.max_score, np.zeros_like(layer.max_score)
        setting = Setting(16, 0.25, None, top)
        sizes, rows = (
            (np.isnan(top), top, none, "float32", 3e38),
            (none + 30, none + 29, none, none),
        )
        readings[f"h.{index}"] = Reading(layer, setting, *sizes, *rows, leaks={})
    return Audit(readings, 30, "Once", [])


def extra_mebibytes(function, *arguments, **options):
    """Peak memory of a call, beyond its result."""
    results = []
    peak = peak_mebibytes(lambda: results.append(function(*arguments, **options)), digits=9)
    return peak - getattr(results[0], "nbytes", 0) / 2**20


@st.composite
def attention_calls(draw, sizes=(1.0, 30.0)):
    """Arguments of `attention` with odd lengths, broadcasting, and every option."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    causal, n_q, d_k = draw(st.booleans()), draw(st.integers(1, 13)), draw(st.integers(1, 5))
    n_k = n_q if causal else draw(st.integers(1, 13))
    leading = st.sampled_from([(), (3,), (2, 1), (2, 3)])
    grid = st.sampled_from([(n_k,), (n_q, 1), (n_q, n_k), (2, 1, n_q, n_k)])
    q = draw(st.sampled_from(sizes)) * rng.standard_normal((*draw(leading), n_q, d_k))
    k = rng.standard_normal((*draw(leading), n_k, d_k))
    v = rng.standard_normal((*draw(leading), n_k, 2))
    options = {
        "causal": causal,
        "scale": draw(st.sampled_from([None, 1, 0, -0.3])),
        "softcap": draw(st.sampled_from([None, 2.0])),
    }
    if draw(st.booleans()):
        options["mask"] = rng.random(draw(grid)) < draw(st.sampled_from([0, 0.2, 0.8]))
    if draw(st.booleans()):
        shape = draw(grid)
        options["bias"] = np.where(rng.random(shape) < 0.2, -np.inf, rng.standard_normal(shape))
    return q, k, v, options


def plain_scores(q, k, *, scale=None, mask=True, bias=0, causal=False, softcap=None):
    z = np.einsum("...id,...jd->...ij", q, k) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        z = softcap * np.tanh(z / softcap)
    if causal:
        mask = mask & np.tril(np.ones(z.shape[-2:], bool))
    return np.where(mask, z + bias, -np.inf)
