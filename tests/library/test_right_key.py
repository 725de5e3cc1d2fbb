from statistics import median_high

import numpy as np
import pytest
from scipy.special import softmax

from attnlib import right_key


def loss_of(w, scale, task, loss):
    """Of the first run, written from the task's description."""
    tokens, values, copies, is_right = (np.float64(part[0]) for part in task)
    p = softmax(scale * (copies @ w[0]) @ (tokens @ w[1]).T, axis=1)
    right = is_right.argmax(axis=1)
    if loss == "log":
        return -np.log(p[np.arange(len(p)), right]).mean()
    return np.mean(np.sum((p @ values - values[right]) ** 2, axis=1) / 2)


@pytest.mark.parametrize("loss", ["values", "log"])
def test_the_gradient_against_finite_differences(rng, loss):
    task = right_key._draw_task(1, 5, 7, rng)
    w, direction = rng.standard_normal((2, 2, 16, 6)) / 4
    _, gradient = right_key.attend_and_correct(w[:, None], 0.4, task, loss)
    above, below = (loss_of(w + h * direction, 0.4, task, loss) for h in (1e-6, -1e-6))
    assert np.sum(gradient[:, 0] * direction) == pytest.approx((above - below) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("d_k", [3, 32, 200])
def test_the_narrowed_matrices_learn_as_whole_ones_do(d_k):
    rng = np.random.default_rng(1)
    both = rng.standard_normal((2, d_k, 32), np.float32).mT / 4
    w, whole = np.stack([both[:, :16], both[:, 16:]]), []
    for _ in range(11):
        task = right_key._draw_task(2, 64, 64, rng)
        found, gradient = right_key.attend_and_correct(w, d_k**-0.5, task)
        whole.append(found)
        w = w - 10 * gradient
    narrowed = right_key.learn(d_k, d_k**-0.5, 10, steps=10, runs=2, rng=np.random.default_rng(1))
    np.testing.assert_allclose(narrowed, whole, rtol=1e-3)


@pytest.mark.parametrize("runs", [2, 5])
def test_a_race_gives_the_median_first_arrival_and_leaves_out_rates_that_never_arrive(runs):
    def options():
        return {"steps": 40, "runs": runs, "rng": np.random.default_rng(2)}

    arrivals = list(right_key.race(64, 1 / 8, [0.01, 3, 10, 1e9], **options()))
    assert [rate for rate, _ in arrivals] == [10, 3]
    for rate, steps in arrivals:
        reached = right_key.learn(64, 1 / 8, rate, **options()) >= 0.5
        assert reached.any(axis=0).all() and median_high(reached.argmax(axis=0)) == steps


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"d_k": 0}, "d_k must be at least 1"),
        ({"rates": [0]}, "rates must be greater than 0"),
        ({"runs": 0}, "runs must be at least 1"),
        ({"n_keys": 0}, "n_keys must be at least 1"),
        ({"loss": "weights"}, "loss must be 'values' or 'log'"),
    ],
)
def test_bad_arguments_are_named(rng, change, message):
    arguments = {"d_k": 4, "scale": 1, "rates": [1], "steps": 1, "runs": 1, "rng": rng}
    with pytest.raises(ValueError, match=message):
        list(right_key.race(**arguments | change))
