import statistics

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

from attnlib import experiments
from tests.support import extra_mebibytes


def test_blocks_draw_the_same_stream_as_one_array():
    vectors = np.random.default_rng(4).standard_normal((5000, 9, 64))
    rows = experiments.score_rows(64, 8, trials=5000, rng=np.random.default_rng(4))
    assert_allclose(rows, np.einsum("td,tkd->tk", vectors[:, 0], vectors[:, 1:]), atol=1e-12)
    measured = experiments.sharpness(rows, [1, 1 / 8])
    assert_allclose(measured.max_weight.mean(axis=1), [0.875, 0.361], atol=5e-4)
    assert_allclose(measured.jacobian_norm.mean(axis=1), [0.1515, 0.3657], atol=5e-5)


@pytest.mark.parametrize("d_k", [1, 4, 64])
def test_the_shortcut_has_the_distribution_of_real_vectors(rng, d_k):
    real, short = (
        sampler(d_k, 5, trials=20_000, rng=rng)
        for sampler in (experiments.score_rows, experiments.gaussian_score_rows)
    )
    for statistic in (np.max, np.std):
        assert scipy.stats.ks_2samp(statistic(real, axis=1), statistic(short, axis=1)).pvalue > 1e-4


def test_memory_does_not_grow_with_trials_times_width(rng):
    assert extra_mebibytes(experiments.score_rows, 512, 1, trials=10_000, rng=rng) < 4


def test_z_score_is_the_t_statistic(rng):
    samples = rng.standard_normal((3, 50))
    expected = scipy.stats.ttest_1samp(samples, 0.2, axis=1).statistic
    assert_allclose(experiments.z_score(samples, 0.2), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rng": 0}, "default_rng"),
        ({"trials": 0}, "trials must be at least 1"),
        ({"trials": 10**12}, "fewer trials"),
        ({"draw": lambda shape: np.ones(3)}, "draw was asked"),
    ],
)
def test_errors_name_the_cause(rng, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        experiments.score_rows(4, 2, **{"trials": 5, "rng": rng} | change)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
def test_statistics_of_narrow_types_are_those_of_float64(rng, dtype):
    samples = rng.normal(100, 2, (200_000, 2)).astype(dtype).T
    exact = np.ascontiguousarray(samples, np.float64)
    expected = exact.mean(axis=1), scipy.stats.sem(exact, axis=1)
    assert_allclose(experiments.mean_and_error(samples), expected, rtol=1e-10)
    t_statistic = scipy.stats.ttest_1samp(exact, 99, axis=1).statistic
    assert_allclose(experiments.z_score(samples, 99), t_statistic, rtol=1e-8)


def test_sharpness_of_half_precision_scores_is_that_of_float64(rng):
    scores = rng.normal(100, 1, (50, 8)).astype(np.float16)
    expected = [scipy.special.softmax(a * scores.astype(float), axis=1).max(1) for a in (0.3, 1e3)]
    assert_allclose(experiments.sharpness(scores, [0.3, 1e3]).max_weight, expected)


@pytest.mark.parametrize("size", [1e-200, 1e307])
def test_statistics_survive_samples_whose_squares_do_not(size):
    samples = [7 * size, 8 * size, 12 * size]
    expected = statistics.mean(samples), statistics.stdev(samples) / 3**0.5
    assert_allclose(experiments.mean_and_error(samples), expected)


@pytest.mark.parametrize("value", [0, 0.1, 1 / 3, np.float32(0.7), -1e300])
@pytest.mark.parametrize("count", [3, 1001])
def test_equal_samples_have_no_error(value, count):
    assert experiments.mean_and_error([value] * count) == (value, 0)
    with pytest.raises(ValueError, match="all equal"):
        experiments.z_score([np.arange(count), [value] * count], value)
