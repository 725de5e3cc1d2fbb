from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats

from attnlib.notebook import Claims, Table, check_parameters, show_text


def verdict(method, *arguments):
    claims = Claims()
    getattr(claims, method)("It is so.", *arguments)
    return "✓" in repr(claims)


@pytest.mark.parametrize("errors", [-5.1, -4.9, 0, 4.9, 5.1])
def test_the_line_is_drawn_at_five_standard_errors(rng, errors):
    samples = rng.standard_normal(40)
    target = samples.mean() - errors * scipy.stats.sem(samples)
    assert verdict("agrees", samples, target) == (abs(errors) < 5)
    assert verdict("exceeds", samples, target) == (errors > 5)
    assert verdict("stays_below", samples, target) == (errors < -5)


@pytest.mark.parametrize(
    ("arguments", "holds"),
    [
        (("agrees", [0.1] * 3, 0.1), True),
        (("stays_below", [False] * 9, 0.01), True),
        (("exceeds", [0.0] * 9, 0), False),
        (("exceeds", [[5, 6, 5, 6], [0, 1, 0, -1]], 0), False),
        (("agrees", [1, np.nan], 1), False),
        (("agrees", [1], 1), False),
        (("exceeds", np.ones((0, 9)), 0), False),
        (("holds", [], "nothing"), False),
    ],
)
def test_awkward_samples_give_a_verdict_and_no_error(arguments, holds):
    assert verdict(*arguments) == holds


@pytest.mark.parametrize(
    ("mean", "error", "shown"),
    [
        (0.007348, 0.004, "0.007 ± 0.004"),
        (-0.0002, 0.0097, "0.00 ± 0.01"),
        (4203.4, 21.2, "4,203 ± 21"),
        (0.125, 0, "0.125"),
        (np.nan, 1, "nan"),
    ],
)
def test_a_mean_is_shown_no_more_finely_than_its_error(mean, error, shown):
    claims = Claims()
    claims.agrees("It is so.", [mean - error, mean + error], 1)
    assert f"(we measure {shown} and expect 1)" in repr(claims)


def test_a_false_claim_is_a_result_in_a_notebook_and_an_error_in_the_build(displayed, monkeypatch):
    claims = Claims()
    claims.holds("Fine.", True, "1")
    claims.holds("<b> is small.", False, "7.5")
    claims.report()
    assert repr(displayed[0]).splitlines()[1] == "✗ No longer holds: <b> is small. (7.5)"
    assert "&lt;b&gt; is small" in claims._repr_html_()
    monkeypatch.setenv("ATTNLIB_STRICT", "1")
    with pytest.raises(AssertionError, match=r"^False: <b> is small. \(7.5\)$"):
        claims.report()


RULES = {
    "D_K": {"book": 64, "low": 1, "high": 4096},
    "RATES": {"book": [0.5, 1], "low": 0, "high": 2, "lengths": (1, 3), "rising": True},
}


def test_only_a_change_is_announced(displayed):
    names = {"D_K": 64.0, "RATES": np.array([0.5, 1]), "copyright": 1}
    check_parameters(names, RULES)
    assert not displayed and names == {"D_K": 64, "RATES": [0.5, 1], "copyright": 1}
    assert type(names["D_K"]) is int
    check_parameters(names | {"D_K": 16}, RULES)
    assert "`D_K` is 16, where the book has 64" in displayed[0]["text/markdown"]


@pytest.mark.parametrize(
    "change",
    [{"D_K": x} for x in (0, 4097, 2.5, True, "64", [64], None, np.nan, np.inf)]
    + [{"RATES": x} for x in (1, [], [1, 0.5], [0, 0.5, 1, 2], [3], [[1]], "1")],
)
def test_a_value_out_of_range_gets_one_sentence(change):
    with pytest.raises(ValueError, match=f"^{next(iter(change))} must be a") as caught:
        check_parameters({"D_K": 64, "RATES": [1]} | change, RULES)
    assert caught.value._render_traceback_() == [str(caught.value)]


def test_a_readers_own_names_are_left_alone(displayed):
    names = {"D_K": 64, "RATES": [0.5, 1], "sum": np.sum, "open": print}
    check_parameters(names, RULES)
    assert (names["sum"], names["open"], displayed) == (np.sum, print, [])


@pytest.mark.parametrize(
    ("cell", "typed"),
    [
        ("d_k = 256  # was D_K\nRATES = [0.5, 1]", "d_k"),
        ("DK=256", "DK"),
        ("D_K = 64\nd_k = 3", None),
        ("d_k = q.shape[-1]", None),
    ],
)
def test_a_respelt_parameter_gets_a_hint(displayed, cell, typed):
    check_parameters({"D_K": 64, "RATES": [0.5, 1], "_i": cell}, RULES)
    hint = f"> **Setting `{typed}` does not change the chapter.** The parameter is spelt `D_K`."
    assert [one["text/markdown"] for one in displayed] == [hint] * bool(typed)


def test_a_number_typed_with_a_comma_is_recognised():
    with pytest.raises(ValueError, match="without commas"):
        check_parameters({"D_K": (2, 500), "RATES": [1]}, RULES)


@pytest.mark.parametrize(
    "show", [Claims, lambda: show_text("A caption."), lambda: Table(["d_k"], [[64]])]
)
def test_no_result_is_shown_while_a_parameter_stands_refused(monkeypatch, displayed, show):
    names = {"D_K": 9999, "RATES": [0.5, 1]}
    monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(user_ns=names))
    for step in (lambda: check_parameters(names, RULES), show):
        with pytest.raises(ValueError, match="but it is 9999"):
            step()
    names |= {"D_K": 64, "_i": "d_k = 16"}
    check_parameters(names, RULES)
    assert "is spelt `D_K`" in displayed[-1]["text/markdown"]
    show()


def test_a_failed_claim_shows_the_cases_that_failed():
    claims = Claims()
    claims.holds("All pass.", [True, True, True], ["a", "b", "c"])
    claims.holds("One fails.", [True, False, True], ["a", "b", "c"])
    assert "All pass. (a; c)" in repr(claims) and "One fails. (b)" in repr(claims)


def test_a_check_that_is_run_again_replaces_its_verdict():
    claims = Claims()
    for condition in (False, True):
        claims.holds("It is so.", condition, "1")
    assert repr(claims) == "The claim holds.\n✓ It is so. (1)"


def test_no_zero_has_a_sign(displayed):
    given, shown = "-0.00, -0. -0% -0.01 -05 1e-05 2-0", "0.00, 0. 0% -0.01 -05 1e-05 2-0"
    claims = Claims()
    claims.holds("It is so.", True, given)
    show_text(given)
    assert all(shown in str(one) for one in (claims, Table(["a"], [[given]]), displayed))
    assert "-0.00" not in f"{claims}{Table(['a'], [[given]])}{displayed}"
