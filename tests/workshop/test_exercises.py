"""Each mistake is made as a student would make it: by one slip in the text of the solution."""

import inspect
import itertools
import re

import nbformat
import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

from attnlib import attention, exercises
from tests.workshop import solution
from tests.workshop.answers import ANSWERS, STEPS

ROOT_D_K, HIDE = "/ np.sqrt(q.shape[-1])", "np.where(mask, scores, -np.inf)"
ROW_MAXIMUM = " - z.max(axis=-1, keepdims=True)"
SLICES = "np.hsplit(x @ w, heads)"
JOIN = "np.hstack(list(map(my_attention, *slices)))"
UNSWAPPED = "np.array(list(map(my_attention, *slices))).reshape(x.shape)"
SLIPS = [
    ("softmax", {"axis=-1": "axis=0"}, "wrong axis"),
    ("softmax", {"axis=-1": "axis=min(1, z.ndim - 1)"}, "axis 1"),
    ("softmax", {"axis=-1, keepdims=True": ""}, "whole table"),
    ("softmax", {ROW_MAXIMUM: "", ", keepdims=True": ""}, "keepdims"),
    ("softmax", {ROW_MAXIMUM: ""}, "no maximum"),
    ("softmax", {ROW_MAXIMUM: " - z.max()"}, "one maximum for all rows"),
    ("softmax", {f"np.exp(z{ROW_MAXIMUM})": "z"}, "without taking exponentials"),
    ("softmax", {"z.max": "z.mean"}, "widely spread scores.* NaN"),
    ("softmax", {f"(z{ROW_MAXIMUM})": f"(z.__isub__({ROW_MAXIMUM[3:]}))"}, "`z` in place"),
    ("entropy", {"return -(p": "return (p"}, "sign"),
    ("entropy", {"np.log(": "np.log2("}, "bits"),
    ("entropy", {"1))).sum(axis=-1)": "1))).sum()"}, "all the rows together"),
    ("entropy", {"1))).sum(axis=-1)": "1))).sum(axis=0)"}, "wrong axis"),
    ("entropy", {"np.where(p > 0, p, 1)": "p"}, "0 · log 0"),
    ("entropy", {"p > 0": "p > 0.001"}, "very small weights.* is 0.000999, where 0.0086 is"),
    ("attention", {ROOT_D_K: ""}, "no division"),
    ("attention", {ROOT_D_K: "/ q.shape[-1]"}, "divides by d_k; you want its square root"),
    ("attention", {ROOT_D_K: "* np.sqrt(q.shape[-1])"}, "multiplies by √d_k"),
    ("attention", {ROOT_D_K: "/ np.sqrt(v.shape[-1])"}, "√d_v"),
    ("attention", {ROOT_D_K: "/ np.sqrt(len(k))"}, "√n, the number of keys"),
    ("attention", {ROOT_D_K: "/ np.sqrt(len(q))"}, "√n, the number of queries"),
    ("attention", {ROOT_D_K: "/ np.sqrt(512)"}, "by 22.627 when d_k is 7, and √d_k is 2.6458"),
    ("attention", {ROOT_D_K: "/ np.sqrt(7)"}, "by 2.6458 when d_k is 16, and √d_k is 4"),
    ("attention", {ROOT_D_K: "", "(scores) @ v": f"(scores) {ROOT_D_K} @ v"}, "after the softmax"),
    ("attention", {"axis=-1": "axis=-2"}, "wrong axis"),
    ("attention", {"(scores) @ v": "(scores)"}, "returns the weights"),
    ("attention", {ROW_MAXIMUM: ""}, "no maximum"),
    ("attention", {ROW_MAXIMUM: " - z.max()"}, "one maximum for all rows"),
    ("attention", {"k.mT": "k.T"}, "transpose reverses all the axes"),
    ("attention", {HIDE: "scores"}, "mask has no effect"),
    ("attention", {HIDE: "np.where(mask, -np.inf, scores)"}, "mask is inverted"),
    ("attention", {HIDE: "scores + mask"}, "as when it is added"),
    ("attention", {HIDE: "scores * mask"}, "set to 0"),
    (
        "attention",
        {f"scores = {HIDE}": "return my_softmax(scores) * mask @ v"},
        "after the softmax",
    ),
    (
        "attention",
        {HIDE: "np.where(mask, scores, -30)"},
        "is hidden from query .* but gets a weight",
    ),
    (
        "attention",
        {f"q @ k.mT {ROOT_D_K}": "q.__itruediv__(q.shape[-1] ** 0.5) @ k.mT"},
        "in place",
    ),
    ("jacobian", {"np.outer(p, p)": "np.diag(p * p)"}, "only the diagonal"),
    ("jacobian", {"np.diag(p) - np.outer(p, p)": "p - p * p"}, "as a vector"),
    ("jacobian", {"np.diag(p) - np.outer(p, p)": "np.outer(p, p) - np.diag(p)"}, "sign"),
    ("jacobian", {"np.outer(p, p)": "p @ p.T"}, "single number"),
    ("jacobian", {"np.diag(p) -": "np.diag(p := my_softmax(p)) -"}, "softmax again"),
    ("backward", {"@ k / root": "@ k", "@ q / root": "@ q"}, "on the way back"),
    ("backward", {"my_jacobian(row) @ g": "row * (1 - row) * g"}, "only the diagonal"),
    ("backward", {"my_jacobian(row) @ g": "g"}, "skips softmax"),
    ("backward", {"p.T @ to_output": "2 * p.T @ to_output"}, "gradient of v is .* 2 times"),
    ("multi_head", {ROOT_D_K: "/ np.sqrt(12)"}, "√d_model"),
    ("multi_head", {SLICES: "[x @ w]"}, "one wide head"),
    ("multi_head", {SLICES: "(x @ w).reshape(heads, len(x), -1)"}, "cut wrongly"),
    (
        "multi_head",
        {SLICES: "(x @ w).reshape(heads, len(x), -1)", JOIN: UNSWAPPED},
        "cut and joined",
    ),
    ("multi_head", {JOIN: UNSWAPPED}, "are joined wrongly"),
    ("multi_head", {" @ w_o": ""}, "w_o"),
    ("online_step", {"decay * ": ""}, "not corrected"),
    ("online_step", {"decay * mixed": "mixed"}, "mixed values are not"),
    ("online_step", {"decay * total": "total"}, "total is not"),
    ("online_step", {"peak - new_peak": "new_peak - peak"}, "upside down"),
    ("online_step", {"max(peak, scores.max())": "scores.max()"}, "forgets the old peak"),
]
SLIPS += [
    ("multi_head", {"in (w_q, w_k, w_v)": f"in (w_{q}, w_{k}, w_{v})"}, "its own matrix")
    for q, k, v in itertools.product("qkv", repeat=3)
    if q + k + v != "qkv"
]
SLIPS += [
    (
        "multi_head",
        {"    slices =": "".join(f"    w_{w} = w_{w}.T\n" for w in turned) + "    slices ="},
        "transposed",
    )
    for count in range(1, 5)
    for turned in itertools.combinations("qkvo", count)
]
ONE_HEAD = {
    "my_softmax(q @ k.T * len(q.T) ** 0.5) @ v": "multiplies by",
    "my_softmax(q @ k.T / len(k) ** 0.5) @ v": "the number of keys",
    "my_softmax(q @ k.T) / len(q.T) ** 0.5 @ v": "after the softmax",
    "q @ k.T / len(q.T) ** 0.5 @ v": "no softmax",
    "my_softmax(k @ q.T / len(q.T) ** 0.5).T @ v": "wrong axis",
}
SLIPS += [
    ("multi_head", {"map(my_attention,": f"map(lambda q, k, v: {head},"}, words)
    for head, words in ONE_HEAD.items()
]


def report_on(step, slips):
    code, names = inspect.getsource(solution), {}
    for right, wrong in slips.items():
        assert right in code
        code = code.replace(right, wrong)
    # Under the workshop's own names, a slip in a helper would be sent back to the helper's step.
    exec(code.replace("my_", "own_"), names)
    return STEPS[step][0](names[f"own_{step}"])


@pytest.mark.parametrize(("step", "slips", "words"), SLIPS, ids=[words for *_, words in SLIPS])
def test_a_mistake_is_named(step, slips, words):
    report = report_on(step, slips)
    assert not report.passed and re.search(words, report.message), report


@pytest.mark.parametrize("step", STEPS)
def test_the_solution_passes_and_every_named_mistake_is_made(step):
    assert report_on(step, {}).passed
    reports = [report_on(name, slips) for name, slips, _ in SLIPS if name == step]
    reports += [one.report() for one in ANSWERS if (one.step, one.verdict) == (step, "named")]
    said = " ".join(report.message for report in reports)
    assert not [hint for hint in STEPS[step][1].mistakes if hint not in said]


def by_einsum(query, key, value, *, mask=True):
    z = np.einsum("...id,...jd->...ij", query / query.shape[-1] ** 0.5, key) - 1e9 * (1 - mask)
    return (scipy.special.softmax(z, axis=-1) @ value).astype(np.float32).tolist()


@pytest.mark.parametrize(
    ("step", "function"),
    [
        ("softmax", lambda x: np.exp(x - scipy.special.logsumexp(x, axis=-1, keepdims=True))),
        ("entropy", lambda p: scipy.stats.entropy(p, axis=-1)),
        ("entropy", lambda p: -(p * np.log(p + 1e-9)).sum(-1)),
        ("attention", by_einsum),
        ("attention", attention),
        ("jacobian", lambda p: [a * (unit - p) for a, unit in zip(p, np.eye(len(p)), strict=True)]),
        ("multi_head", lambda *arrays, heads: solution.my_multi_head(*arrays, heads)),
        ("backward", lambda *arguments: list(solution.my_backward(*arguments))),
    ],
)
def test_other_correct_styles_pass(step, function):
    assert STEPS[step][0](function).passed


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("change", "passes"),
    [(np.float32, True), (lambda x: x * 1.0003, False), (lambda x: x - 3e-4, False)],
    ids=["rounded to float32", "0.03% too large", "0.0003 too small"],
)
def test_rounding_passes_and_a_small_error_does_not(step, change, passes):
    def function(*arguments):
        result = getattr(solution, f"my_{step}")(*arguments)
        return tuple(map(change, result)) if isinstance(result, tuple) else change(result)

    assert STEPS[step][0](function).passed == passes


def test_a_weight_that_should_be_zero_may_not_be_merely_small():
    assert not exercises.check_softmax(lambda z: np.maximum(solution.my_softmax(z), 3e-5)).passed


def test_the_solutions_gradients_are_those_of_small_nudges(rng):
    *inputs, to_output = rng.standard_normal((4, 3, 3))
    direction = rng.standard_normal((3, 3, 3))
    up, down = (np.vdot(attention(*(inputs + h * direction)), to_output) for h in (1e-6, -1e-6))
    assert_allclose(
        np.vdot(solution.my_backward(*inputs, to_output), direction), (up - down) / 2e-6
    )


@pytest.mark.parametrize("solved", [False, True])
def test_run_all(site, solved, monkeypatch, capsys):
    names, shown = {}, []
    monkeypatch.setattr("IPython.display.display", lambda data, **_: shown.append(data))
    for cell in nbformat.read(site / "notebooks/workshop.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
            names |= {n: f for n, f in vars(solution).items() if solved and n.startswith("my_")}
    assert len(names["triangles"]) == 3 * solved and len(shown) == solved
    assert ("is waiting" in capsys.readouterr().out) != solved


def test_a_check_tries_each_case_once():
    calls = []

    def counted(z):
        calls.append(z)
        return solution.my_softmax(z)

    report = exercises.check_softmax(counted)
    assert f"Right, in all {len(calls)} cases." in repr(report)
