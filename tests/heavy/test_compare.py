"""`compare` on trained models: faithful ports agree, and each planted fault is found."""

import copy
from itertools import product

import pytest
import torch
import transformers

from attnlib import compare, watch
from attnlib._audit.text import passage
from benchmarks import ports

NAME, PLANTED = "distilbert/distilgpt2", "h.3.attn"


@pytest.fixture(scope="module")
def original():
    return transformers.AutoModel.from_pretrained(NAME, attn_implementation="eager")


@pytest.fixture(scope="module")
def run():
    tokens = transformers.AutoTokenizer.from_pretrained(NAME)(passage(), return_tensors="pt")

    def watched(model, length=48, **options):
        with torch.no_grad(), watch(model) as seen:
            model(tokens.input_ids[:, :length], use_cache=False, **options)
        return seen

    watched.tokens = tokens.input_ids[:, :48]
    return watched


@pytest.fixture(scope="module")
def reference(original, run):
    return run(original)


def ported(original, *, scale=1 / 8, cap=None, window=None, dtype=torch.float32):
    """A port that is written out by hand, with these departures in one layer."""

    def attend(module, q, k, v, _mask, **_):
        planted, n = module.layer_idx == 3, q.shape[2]
        scores = q @ k.mT * (scale if planted else 1 / 8)
        if planted and cap:
            scores = cap * torch.tanh(scores / cap)
        shown = torch.ones(n, n, dtype=torch.bool).tril()
        shown = shown.triu(1 - window) if planted and window else shown
        return (scores.masked_fill(~shown, -torch.inf).softmax(-1) @ v).transpose(1, 2), None

    transformers.AttentionInterface.register("ported", attend)
    model = copy.deepcopy(original).to(dtype)
    model.set_attn_implementation("ported")
    return model


@pytest.mark.parametrize(
    ("form", "dtype"),
    [
        *product(["eager", "sdpa", "by hand"], [torch.float32, torch.bfloat16]),
        ("eager", torch.float16),
    ],
    ids=str,
)
def test_a_faithful_port_agrees(original, reference, run, form, dtype):
    model = ported(original, dtype=dtype)
    if form != "by hand":
        model.set_attn_implementation(form)
    difference = compare(reference, run(model))
    assert (difference.layer, difference.cause) == (None, None), difference
    assert str(difference).startswith("The outputs agree, and so does the attention")
    assert [*difference.errors] == [f"h.{layer}.attn" for layer in range(6)]
    assert max(difference.errors.values()) < 4 * max(torch.finfo(dtype).eps, 1e-6)


def part(model, layer, which):
    """The columns and the bias that make one of a layer's q, k and v, by head."""
    linear, place = model.h[layer].attn.c_attn, "qkv".index(which)
    return linear.weight.data.view(768, 3, 12, 64)[:, place], linear.bias.data.view(3, 12, 64)[
        place
    ]


def fold_the_values_bias(model):
    for layer, block in enumerate(model.h):
        _, bias = part(model, layer, "v")
        block.attn.c_proj.bias.data += bias.flatten() @ block.attn.c_proj.weight.data
        bias.zero_()


def fold_the_scale(model):
    for layer, block in enumerate(model.h):
        block.attn.scaling = 1.0
        for tensor in part(model, layer, "q"):
            tensor /= 8


def permute_the_entries(model):
    for tensor in (*part(model, 2, "q"), *part(model, 2, "k")):
        tensor.copy_(tensor.flip(-1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("change", [fold_the_values_bias, fold_the_scale, permute_the_entries])
def test_the_same_function_from_other_matrices_agrees(original, reference, run, change, dtype):
    change(model := copy.deepcopy(original))
    torch.testing.assert_close(model(run.tokens)[0], original(run.tokens)[0], rtol=0, atol=1e-3)
    difference = compare(reference, run(model.to(dtype)))
    if change is fold_the_values_bias and dtype is torch.bfloat16:
        assert difference.cause == "rounding" and "compare in float32" in str(difference)
    else:
        assert difference.cause is None, difference
        assert ("arranged otherwise" in str(difference)) == (change is fold_the_values_bias)


def roll_the_value_heads(layer):
    def plant(model):
        for tensor in part(model, layer, "v"):
            tensor.copy_(tensor.roll(1, -2))

    return plant


def norm_epsilon(model):
    model.h[2].ln_1.eps = 1e-2


BOTH = [torch.float32, torch.bfloat16]
# How to plant it, the first attention that it reaches, the causes that fit, and the types.
FAULTS = {
    "value heads": (roll_the_value_heads(1), 1, {"values"}, BOTH),
    "value heads in the last layer": (roll_the_value_heads(5), 5, {"values"}, BOTH),
    "ReLU for GELU": (
        lambda m: setattr(m.h[1].mlp, "act", torch.nn.ReLU()),
        2,
        {"scores", "values"},
        BOTH,
    ),
    "no last bias in a norm": (
        lambda m: m.h[4].ln_1.bias.data.zero_(),
        4,
        {"scores", "values"},
        BOTH,
    ),
    "a transposed W_O": (
        lambda m: (w := m.h[2].attn.c_proj.weight.data).copy_(w.T.clone()),
        3,
        {"scores"},
        BOTH,
    ),
    "swapped key heads": (
        lambda m: part(m, 4, "k")[0].copy_(part(m, 4, "k")[0].roll(1, 1)),
        4,
        {"scores"},
        BOTH,
    ),
    "positions off by one": (
        lambda m: m.wpe.weight.data.copy_(m.wpe.weight.roll(-1, 0)),
        0,
        {"scores"},
        BOTH,
    ),
    "a norm's epsilon": (norm_epsilon, 2, {"scores", "values"}, BOTH[:1]),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [(n, t) for n, one in FAULTS.items() for t in one[3]], ids=str
)
def test_a_fault_is_found_at_the_first_attention_that_it_reaches(
    original, reference, run, name, dtype
):
    plant, layer, causes, _ = FAULTS[name]
    plant(model := copy.deepcopy(original))
    difference = compare(reference, run(model.to(dtype)))
    assert difference.layer == f"h.{layer}.attn" and difference.cause in causes, difference


def test_the_error_is_that_of_the_true_outputs(original, reference, run):
    model, mixed = copy.deepcopy(original), []
    FAULTS["ReLU for GELU"][0](model)
    for one in (original, model):
        with one.h[2].attn.c_proj.register_forward_pre_hook(lambda _, x: mixed.append(x[0])):
            seen = run(one)
    true = float((mixed[1] - mixed[0]).norm() / mixed[0].norm())
    assert compare(reference, seen).errors["h.2.attn"] == pytest.approx(true, rel=0.2)


def decoded(model, tokens, positions=None):
    with torch.no_grad(), watch(model) as seen:
        past = model(tokens[:, :44]).past_key_values
        for index in range(44, 48):
            model(tokens[:, index, None], past_key_values=past, position_ids=positions)
    return seen


@pytest.mark.parametrize("dtype", BOTH)
def test_decoding_agrees_unless_its_tokens_are_all_at_position_0(original, reference, run, dtype):
    model = copy.deepcopy(original).to(dtype)
    model.set_attn_implementation("sdpa")
    assert compare(reference, decoded(model, run.tokens)).cause is None
    difference = compare(reference, decoded(model, run.tokens, torch.zeros(1, 1, dtype=int)))
    assert (difference.layer, difference.cause) == ("h.0.attn", "scores")
    assert "first at token 44 of example 0" in str(difference)


def test_a_padded_text_agrees_with_the_bare_one(original, reference, run):
    real = (torch.arange(53) >= 5)[None].long()
    with torch.no_grad(), watch(original) as seen:
        tokens = torch.nn.functional.pad(run.tokens, (5, 0))
        original(tokens, attention_mask=real, position_ids=(real.cumsum(1) - 1).clamp(min=0))
    assert compare(reference, seen).cause is None


def test_rounding_explains_a_large_difference_and_does_not_excuse_it():
    name = "EleutherAI/pythia-70m"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(passage()[:200], return_tensors="pt")

    def watched(dtype, stretch=1):
        model = transformers.AutoModel.from_pretrained(name, dtype=dtype)
        model.layers[1].attention.query_key_value.weight.data.view(8, 3, 64, -1)[:, 0] *= stretch
        with torch.no_grad(), watch(model) as seen:
            model(**tokens)
        return seen

    reference = watched(torch.float32)
    for dtype in (torch.bfloat16, torch.float16):
        difference = compare(reference, watched(dtype))
        assert (difference.layer, difference.cause) == ("layers.3.attention", "rounding")
    difference = compare(reference, watched(torch.bfloat16, stretch=8))
    assert (difference.layer, difference.cause) == ("layers.1.attention", "rounding")
    assert "compare in float32" in str(difference)
    difference = compare(reference, watched(torch.float32, stretch=8))
    assert (difference.layer, difference.cause) == ("layers.1.attention", "scores")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("fault", "cause", "values"),
    [
        ({"scale": 1 / 7}, "scale", "0.1429 in the port, and 0.125"),
        ({"cap": 10}, "softcap", "10 in the port, and None"),
        ({"window": 47}, "mask", "window=47"),
    ],
)
def test_a_planted_setting(original, reference, run, fault, cause, values, dtype):
    difference = compare(reference, run(ported(original, dtype=dtype, **fault)))
    assert (difference.layer, difference.cause) == (PLANTED, cause) and values in str(difference)


@pytest.mark.parametrize(
    ("dtype", "error", "cause"), [(torch.float32, 1.1, "scores"), (torch.bfloat16, 1.5, "rounding")]
)
def test_planted_weights_are_found_at_their_head(original, reference, run, dtype, error, cause):
    model = ported(original, dtype=dtype)
    model.h[3].attn.c_attn.weight.data[:, 5 * 64 : 6 * 64] *= error
    difference = compare(reference, run(model))
    assert (difference.layer, difference.cause) == (PLANTED, cause)
    assert "head 5" in str(difference)


def test_a_cap_that_leaves_the_outputs_alone_agrees_and_is_named(original, reference, run):
    model = ported(original, cap=50)
    wanted, got = (one(run.tokens, use_cache=False)[0] for one in (original, model))
    difference = compare(reference, run(model))
    assert (got - wanted).norm() < 1e-4 * wanted.norm() and difference.cause is None
    assert f"{PLANTED} (softcap)" in str(difference)


def test_rounding_in_an_encoder_is_no_fault_and_is_not_blamed_for_a_later_one():
    name = "openai/whisper-tiny"
    model, inputs = ports.MODELS[name].from_pretrained(name), ports.inputs_for(name)
    reference, _ = ports.run(model, inputs, torch.float32)

    def in_bfloat16():
        return compare(reference, ports.run(model, inputs, torch.bfloat16, autocast=True)[0])

    assert in_bfloat16().cause in (None, "rounding")
    model.get_submodule(layer := "model.decoder.layers.2.self_attn").q_proj.weight.data.neg_()
    assert in_bfloat16().layer == layer


def test_another_number_of_layers_or_of_tokens(original, reference, run):
    model = copy.deepcopy(original)
    del model.h[4:]
    assert compare(reference, shorter := run(model)).cause == "layers"
    assert compare(shorter, reference).layer == "h.4.attn"
    assert compare(reference, run(original, 40)).cause == "layers"


def test_a_layer_is_called_by_its_name_in_the_port(original, reference, run):
    class Wrapper(torch.nn.ModuleDict):
        def forward(self, *arguments, **options):
            return self["body"](*arguments, **options)

    port = Wrapper({"body": ported(original, scale=1.0)})
    assert compare(reference, run(port)).layer == f"body.{PLANTED}"


def test_it_takes_only_results_of_watch(original, reference):
    with pytest.raises(TypeError, match="ported must be a result of watch, got GPT2Model"):
        compare(reference, original)
