"""The promise of `compare`, on random small models, against the outputs that they really gave."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from attnlib import compare
from tests.heavy.small_models import (
    PRECISIONS,
    REARRANGEMENTS,
    SHAPES,
    Model,
    batch_of,
    loop_over_the_heads,
    run,
)

DAMAGE = {
    "noise": lambda p, size: p.add_(size * torch.randn_like(p)),
    "one entry": lambda p, size: p.view(-1)[int(torch.randint(p.numel(), ()))].add_(10 * size),
    "a shift": lambda p, size: p.add_(size),
    "a factor": lambda p, size: p.mul_(1 + size),
    "order": lambda p, _: p.copy_(p.roll(1, 0)),
    "NaN": lambda p, _: p.view(-1)[:1].fill_(torch.nan),
}
damages = st.tuples(
    st.integers(0, 999), st.sampled_from(list(DAMAGE)), st.sampled_from([1e-4, 1e-3, 0.01, 0.1, 1])
)
batches = st.builds(batch_of, st.integers(1, 5), st.integers(2, 20), st.booleans())
sizes = {"heads": st.integers(1, 4), "seed": st.integers(0, 99), "inputs": batches}


def true_error(wanted, got, real):
    def error(name):
        a, b = (x[name][real] if name == "text" else x[name] for x in (wanted, got))
        return ((b.double() - a).norm() / a.norm()).nan_to_num(torch.inf)

    return max(map(error, wanted))


def damaged(model, index, kind, size):
    parameters = list((port := copy.deepcopy(model)).parameters())
    DAMAGE[kind](parameters[index % len(parameters)].data, size)
    return port


def rearranged(model, changes):
    port = copy.deepcopy(model)
    layers = list(port.attentions().values())
    for change, index in changes:
        change(layers[index % len(layers)])
    return port


def true_errors_of_the_layers(model, port, inputs):
    """Of what each attention module returns, in float64 and in the order called."""
    rows = {}
    for one in (copy.deepcopy(model).double(), copy.deepcopy(port).double()):
        for name, layer in one.attentions().items():
            keep = rows.setdefault(name, []).append
            layer.register_forward_hook(lambda _, __, y, keep=keep: keep(y.detach()[inputs[1]]))
        one(*inputs)
    return {name: ((b - a).norm() / a.norm()).nan_to_num(1) for name, (a, b) in rows.items()}


def assert_the_layer_is_right(difference, model, port, inputs):
    """Nothing that is as it was is blamed, and nothing before the blame is plainly wrong."""
    for name, error in true_errors_of_the_layers(model, port, inputs).items():
        if name == difference.layer:
            assert error > 1e-6, difference
            return
        assert error < 0.01 or name + "'s matrix" in damaged_matrices(model, port), difference


def damaged_matrices(model, port):
    """A layer's last matrix comes after its mixing, so the next layer is the first to show it."""
    pairs = zip(model.attentions().items(), port.attentions().values(), strict=True)
    return {
        name + "'s matrix"
        for (name, old), new in pairs
        if not all(map(torch.equal, old.matrices()[3].parameters(), new.matrices()[3].parameters()))
    }


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=60)
@given(**sizes, precision=st.sampled_from(list(PRECISIONS)), damage=damages)
def test_outputs_that_differ_never_agree(shape, heads, seed, inputs, precision, damage):
    port = damaged(model := Model(shape, heads, seed), *damage)
    (reference, wanted), (ported, got) = run(model, inputs), run(port, inputs, precision)
    difference, error = compare(reference, ported), true_error(wanted, got, inputs[1])
    if error > PRECISIONS[precision][2]:
        assert difference.cause is not None, (error, difference)
    if precision in ("float32", "float64"):
        assert error > 1e-6 or difference.cause is None, difference
        if difference.cause:
            assert_the_layer_is_right(difference, model, port, inputs)
    elif difference.layer and difference.cause != "rounding":
        assert true_errors_of_the_layers(model, port, inputs)[difference.layer] > 0, difference


def changes_from(ways):
    return st.lists(st.tuples(st.sampled_from(ways), st.integers(0, 5)), max_size=4)


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=25)
@given(**sizes, changes=changes_from(REARRANGEMENTS), is_reversed=st.booleans())
def test_the_same_function_always_agrees(shape, heads, seed, inputs, changes, is_reversed):
    port = rearranged(model := Model(shape, heads, seed), changes)
    port.is_reversed = is_reversed
    (reference, wanted), (ported, got) = run(model, inputs), run(port, inputs)
    assert true_error(wanted, got, inputs[1]) < 1e-5
    assert (difference := compare(reference, ported)).cause is None, difference


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=25)
@given(
    **sizes,
    changes=changes_from([way for way in REARRANGEMENTS if way is not loop_over_the_heads]),
    index=st.integers(0, 5),
    part=st.sampled_from([0, 2]),
)
def test_a_rearranged_layer_is_not_blamed_for_a_later_one(
    shape, heads, seed, inputs, changes, index, part
):
    port = rearranged(model := Model(shape, heads, seed), changes)
    name = [*port.attentions()][index % len(port.attentions())]
    port.attentions()[name].matrices()[part][0].normal_()
    (reference, wanted), (ported, got) = run(model, inputs), run(port, inputs)
    if true_error(wanted, got, inputs[1]) > 1e-4:
        assert (difference := compare(reference, ported)).layer == name, difference
