import numpy as np
import pytest
from numpy.testing import assert_allclose

from attnlib import attention
from attnlib.training import draw_batch, initial_weights, loss_and_gradients, train


def test_gradients_match_finite_differences_of_attention(rng):
    batch, weights = draw_batch(7, rng=rng), rng.standard_normal((2, 16, 3)) / 2

    def loss(w):
        output = attention(batch.x[:, None] @ w[0], batch.y @ w[1], batch.values, scale=0.4)
        return ((output[:, 0] - batch.target) ** 2).sum(axis=1).mean() / 2

    nudges = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
    numerical = [(loss(weights + h) - loss(weights - h)) / 2e-6 for h in nudges]
    value, *gradients = loss_and_gradients(*weights[:, None], batch, 0.4)
    assert value == pytest.approx(loss(weights))
    assert_allclose(np.ravel(gradients), numerical, atol=1e-7)


def run(rates, optimizer="SGD", steps=(0, 30)):
    rng = np.random.default_rng(0)
    test, *batches = [draw_batch(32, rng=rng) for _ in range(31)]
    options = {"rates": rates, "optimizer": optimizer, "test": test, "steps": steps}
    return np.array(list(train(*initial_weights(16, rng=rng), batches, scale=0.25, **options)))


@pytest.mark.parametrize("optimizer", ["SGD", "Adam", "Adafactor"])
def test_a_diverging_run_is_infinite_and_does_not_disturb_its_neighbour(optimizer):
    together = run([0.03, 1e30], optimizer)
    assert together[-1, 1] == np.inf
    assert together[-1, 0] < together[0, 0]
    assert_allclose(together[:, :1], run([0.03], optimizer), rtol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": [31]}, "got 30"),
        ({"steps": [5, 2]}, "at least 5"),
        ({"optimizer": "sgd"}, "'SGD', 'Adam' or 'Adafactor'"),
        ({"rates": [-1]}, "got -1"),
    ],
)
def test_errors_name_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        run(**{"rates": [0.1]} | change)


def test_initial_weights_go_straight_into_the_loss(rng):
    batch, (w_q, w_k) = draw_batch(7, rng=rng), initial_weights(5, rng=rng)
    alone = loss_and_gradients(w_q, w_k, batch, 0.4)
    stacked = loss_and_gradients(np.stack([w_q, w_k]), np.stack([w_k, w_q]), batch, 0.4)
    assert [np.shape(result) for result in alone] == [(), (16, 5), (16, 5)]
    for result, runs in zip(alone, stacked, strict=True):
        assert_allclose(result, runs[0], atol=1e-6)


@pytest.mark.parametrize("shapes", [[(16, 4), (16, 5)], [(4, 16)] * 2, [(16,)] * 2])
def test_the_loss_names_weights_of_the_wrong_shape(rng, shapes):
    with pytest.raises(ValueError, match=r"need the shape \[16, d_k\]"):
        loss_and_gradients(*map(np.ones, shapes), draw_batch(3, rng=rng), 1.0)


def test_adam_follows_its_published_rule(rng):
    test, *batches = [draw_batch(32, rng=rng) for _ in range(6)]
    start = initial_weights(4, rng=rng)
    weights, mean, square = np.array(start, float), 0, 0
    for step, batch in enumerate(batches, 1):
        gradient = np.array(loss_and_gradients(*weights, batch, 0.5)[1:])
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights -= 0.05 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    (loss,) = train(
        *start, batches, scale=0.5, rates=[0.05], optimizer="Adam", test=test, steps=[5]
    )
    assert_allclose(loss, loss_and_gradients(*weights, test, 0.5)[0], rtol=1e-4)


@pytest.mark.parametrize(
    ("optimizer", "shrink", "alike"),
    [
        ("SGD", 4, False),
        ("Adam", 4, False),
        ("Adafactor", 4, True),
        ("Adafactor", 1024, False),  # W_Q is now below the least size that Adafactor assumes.
    ],
)
def test_a_small_start_stands_in_for_the_division_under_adafactor(rng, optimizer, shrink, alike):
    test, *batches = [draw_batch(32, rng=rng) for _ in range(21)]
    w_q, w_k = initial_weights(16, rng=rng)
    options = {"rates": [0.01], "optimizer": optimizer, "test": test, "steps": [20]}
    (divided,) = train(w_q, w_k, batches, scale=0.25, **options)
    (small,) = train(w_q / shrink, w_k, batches, scale=0.25 * shrink, **options)
    assert np.allclose(small, divided, rtol=1e-5) == alike


def test_matching_keys_differ_from_the_rest_only_in_their_likeness_to_the_query(rng):
    batch = draw_batch(5000, rng=rng)
    likeness = np.mean(batch.x[:, None] * batch.y, axis=(0, 2))
    # Each mean has 80,000 terms, and so a standard error of 0.005 at most.
    assert_allclose(likeness, [0.9] * 4 + [0] * 4, atol=0.025)
    assert_allclose(np.mean(batch.y**2, axis=(0, 2)), 1, atol=0.025)
