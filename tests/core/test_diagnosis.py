from dataclasses import astuple
from unittest import mock

import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from attnlib import diagnose, entropy, jacobian_norm, softmax
from attnlib._core import diagnosis as _diagnosis
from tests.support import attention_calls, extra_mebibytes, plain_scores


def row_by_row(scores):
    seen = [row[row > -np.inf] for row in scores if row.max() > -np.inf]
    choosing = [row for row in seen if len(row) > 1]
    if not choosing:
        return [0, 0, 0, max(map(max, seen), default=0), 0, 0, 0]
    weights = [scipy.special.softmax(row) for row in choosing]
    return [
        np.sqrt(np.mean([row.var() for row in choosing])),
        np.mean([scipy.stats.entropy(scipy.special.softmax(row)) for row in seen]),
        np.mean([scipy.stats.entropy(p, base=len(p)) for p in weights]),
        max(map(max, seen)),
        np.mean([p.max() > 0.99 for p in weights]),
        np.median([np.linalg.norm(np.diag(p) - np.outer(p, p)) for p in weights]),
        np.mean([p[0] for p in weights]),
    ]


@given(attention_calls(), st.integers(1, 60))
def test_matches_a_loop_over_rows(call, block):
    q, k, _, options = call
    with mock.patch.object(_diagnosis, "BLOCK_ENTRIES", block):
        result = astuple(diagnose(q, k, **options))
    scores = plain_scores(q, k, **options)
    for head in np.ndindex(scores.shape[:-2]):
        assert_allclose([field[head] for field in result], row_by_row(scores[head]), atol=1e-10)


def test_extreme_scores():
    result = diagnose([[1.0]], [[1e308], [-1e308]])
    assert_allclose(astuple(result), [1e308, 0, 0, 1e308, 1, 0, 1])


def test_memory_stays_small_with_many_keys():
    assert extra_mebibytes(diagnose, np.ones((600, 8)), np.ones((16_384, 8))) < 32


def test_reads_as_a_table(rng):
    result = diagnose(*rng.standard_normal((2, 2, 3, 5, 4)))
    header, *rows = str(result).splitlines()
    assert header.split()[:3] == ["head", "score_std", "entropy"]
    assert rows[-1].split()[:2] == ["1,2", f"{result.score_std[1, 2]:#.3g}"]
    assert result._repr_html_().count("<tr>") == 7


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "lowest",
    [*(np.finfo(t).min for t in (np.float16, np.float32, np.float64)), -1e9, -1e4, -100],
)
def test_a_bias_that_models_use_as_a_mask_hides_a_key(rng, dtype, lowest):
    q, k = rng.standard_normal((2, 2, 6, 4)).astype(dtype)
    mask = np.tri(6, k=-1, dtype=bool)
    result = diagnose(q, k, bias=np.where(mask, 0, lowest))
    assert_allclose(astuple(result), astuple(diagnose(q, k, mask=mask)))


def test_a_bias_that_fades_leaves_its_keys_visible_beside_a_mask():
    fading = [0, -50, -100, -150]
    result = diagnose([[0]], [[0]] * 5, bias=[*fading, -10_000])
    assert_allclose(result.score_std, np.std(fading))


@pytest.mark.parametrize("size", [1e-200, 1e-100, 1, 1e100, 1e200])
@pytest.mark.parametrize("centre", [0, 1e8])
def test_the_spread_is_right_at_any_size(size, centre):
    k = size * (centre + np.array([[1.0], [-1.0], [7.0]]))
    assert_allclose(diagnose([[1.0]], k, mask=[1, 1, 0]).score_std, size, rtol=1e-7)


@pytest.mark.parametrize("lead", [10, 37, 50, 300])
def test_saturated_rows_keep_their_digits(lead):
    z = np.array([0, lead, -1.5, -20])
    result, p = diagnose([[1.0]], z[:, None]), softmax(z)
    assert_allclose(
        [result.entropy, result.median_jacobian_norm], [entropy(p), jacobian_norm(p)], 1e-10
    )


def test_nothing_to_measure_gives_zeros():
    for n_q, n_k in [(0, 3), (3, 0)]:
        assert_allclose(
            astuple(diagnose(np.ones((2, n_q, 4)), np.ones((n_k, 4)))), np.zeros((7, 2))
        )


@pytest.mark.parametrize(("top_weight", "share"), [(0.9899, 0), (0.9901, 1)])
def test_saturation_starts_at_99_percent(top_weight, share):
    assert diagnose([[1]], np.log([[top_weight], [1 - top_weight]])).saturated_share == share
