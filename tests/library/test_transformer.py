import numpy as np
import pytest
from autograd import grad
from numpy.testing import assert_allclose, assert_array_equal

from attnlib import softmax
from attnlib.transformer import (
    causal_softmax,
    cross_entropy,
    draw_sequences,
    evaluate,
    forward,
    initial_model,
    train,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_each_sequence_repeats_three_to_six_different_tokens(rng):
    tokens = draw_sequences(200, rng=rng)
    periods = [len(set(row)) for row in tokens]
    assert tokens.shape == (200, 13)
    assert set(periods) == {3, 4, 5, 6}
    assert set(tokens.ravel()) == set(range(16))
    for row, period in zip(tokens, periods, strict=True):
        assert_array_equal(row[period:], row[:-period])


def test_the_spread_of_fresh_queries_and_keys(rng):
    model = initial_model(256, rng=rng)
    _, q, k = evaluate(model, draw_sequences(64, rng=rng), scale=1)
    assert q.shape == k.shape == (2, 64, 12, 256)
    assert_allclose([q.std(), k.std()], 1, rtol=0.05)


def test_a_model_that_guesses_has_the_loss_of_chance(rng):
    model = initial_model(8, rng=rng) | {"out": np.zeros((32, 16))}
    assert evaluate(model, draw_sequences(9, rng=rng), scale=1)[0] == pytest.approx(np.log(16))


@pytest.mark.parametrize("spread", [1, 1000])
def test_the_quick_softmax_agrees_with_the_library(rng, spread):
    scores = spread * rng.standard_normal((5, 12, 12))
    expected = softmax(np.where(np.tri(12), scores, -np.inf))
    assert_allclose(causal_softmax(scores), expected, atol=1e-12)


@pytest.mark.parametrize("qk_norm", [False, True])
def test_gradients_agree_with_finite_differences(rng, qk_norm):
    model = {name: m.astype(float) for name, m in initial_model(8, rng=rng).items()}
    tokens = draw_sequences(4, rng=rng)

    def loss(model):
        return cross_entropy(forward(model, tokens[:, :-1], 0.4, qk_norm)[0], tokens)

    gradient = grad(loss)(model)
    for name, matrix in model.items():
        nudge = 1e-6 * rng.standard_normal(matrix.shape)
        up, down = (loss(model | {name: matrix + sign * nudge}) for sign in (1, -1))
        assert np.vdot(gradient[name], nudge) == pytest.approx((up - down) / 2, rel=1e-5)


def test_training_stays_in_float32_and_leaves_earlier_models_alone(rng):
    start = initial_model(8, rng=rng)
    kept = {name: matrix.copy() for name, matrix in start.items()}
    first, second, _ = train(start, np.float64(0.01), scale=np.float64(1), steps=3, rng=rng)
    for name in start:
        assert_array_equal(start[name], kept[name])
        assert second[name].dtype == np.float32
        assert (first[name] != second[name]).any()


@pytest.mark.parametrize("bad", [{"rate": 0}, {"steps": 0}, {"scale": np.nan}, {"rng": 1}])
def test_bad_training_options_are_named_at_once(rng, bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        train(initial_model(8, rng=rng), **{"rate": 0.1, "scale": 1, "rng": rng} | bad)


@pytest.mark.parametrize("tokens", [[[0] * 12], [[-1] * 13], [[16] * 13], [list(range(13))]])
def test_bad_tokens_are_named(rng, tokens):
    with pytest.raises(ValueError, match="tokens must"):
        evaluate(initial_model(8, rng=rng), tokens, scale=1)
