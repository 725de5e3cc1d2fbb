"""Each row of the table of verdicts, and the cases that once passed or misled."""

import copy
import dataclasses
import pickle
import threading
import tracemalloc
import types
import warnings

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

from attnlib import compare, watch
from attnlib._watch import interception, trace
from tests.heavy.small_models import Model, batch_of, fold_the_values_bias, run

FIRST, LAST = "body.blocks.0.self_attn", "body.blocks.1.self_attn"


def compared(change, inputs=None, precision="float32", model=None):
    model, inputs = model or Model(), inputs or batch_of()
    change(port := copy.deepcopy(model))
    return compare(run(model, inputs)[0], run(port, inputs, precision)[0])


def verdict(difference):
    return difference.layer, difference.cause


def watched(model, *inputs, **options):
    with torch.no_grad(), watch(model) as seen:
        model(*inputs, **options)
    return seen


class Then(nn.Module):
    """The same model, with something done to what it returns."""

    def __init__(self, finish, model=None):
        super().__init__()
        self.finish, self.model = finish, model or Model()

    def forward(self, *inputs):
        return self.finish(self.model(*inputs)["text"])


def finishing(old, new, inputs=None):
    return compare(*(watched(Then(finish), *inputs or batch_of()) for finish in (old, new)))


def test_a_window_is_found_late_in_a_large_batch():
    def narrow(port):
        port.attentions()[LAST].window = 128

    difference = compared(narrow, batch_of(16, 256), model=Model(heads=32))
    assert verdict(difference) == (LAST, "mask")


def test_one_token_counts_among_many_examples():
    tokens, real = batch_of(1100, 8)
    (other := tokens.clone())[1099, 7] = (tokens[1099, 7] + 1) % 40
    difference = compare(*(run(Model(heads=32), (x, real))[0] for x in (tokens, other)))
    assert difference.layer == FIRST and "token 7 of example 1099" in str(difference)


def test_a_run_past_the_limit_is_refused_and_takes_no_more_memory(monkeypatch):
    room = trace.Room
    assert room().left > 2 * 8192 * 32 * 32 * 52
    monkeypatch.setattr(trace, "Room", lambda: room(100_000))
    model, inputs, sizes = Model(), batch_of(8, 20), []
    tracemalloc.start()
    with torch.no_grad(), watch(model) as seen:
        for _ in range(30):
            model(*inputs)
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[9] < 200_000  # Twenty steps would keep a megabyte.
    assert str(seen).startswith("No problem found")
    with pytest.raises(ValueError, match="ported ran for longer.*watch one batch at a time"):
        compare(watched(model, *batch_of()), seen)


def test_the_last_values_of_the_first_of_two_towers():
    torch.manual_seed(0)
    half = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}
    half["intermediate_size"] = 16
    config = transformers.CLIPConfig(
        text_config=half | {"vocab_size": 40}, vision_config=half | {"image_size": 64}
    )
    model = transformers.CLIPModel(config).eval()
    port, name = copy.deepcopy(model), "vision_model.encoder.layers.1.self_attn"
    port.get_submodule(name).v_proj.weight.data.normal_()
    inputs = batch_of(1)[0], torch.randn(1, 3, 64, 64)
    assert verdict(compare(watched(model, *inputs), watched(port, *inputs))) == (name, "values")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_wrong_values_after_a_folded_bias(precision):
    def change(port):
        fold_the_values_bias(port.attentions()[FIRST])
        port.attentions()[LAST].v.weight.data.normal_()

    assert verdict(compared(change, precision=precision)) == (LAST, "values")


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("after_a_linear", [True, False])
def test_the_stock_module_under_autocast(need_weights, after_a_linear):
    class Stock(nn.Module):
        def __init__(self):
            super().__init__()
            self.before = nn.Linear(16, 16) if after_a_linear else nn.Identity()
            self.attention = nn.MultiheadAttention(16, 2)

        def forward(self, x):
            return self.attention(x := self.before(x), x, x, need_weights=need_weights)[0]

    torch.manual_seed(0)
    model, x = Stock(), torch.randn(40, 8, 16)
    model.attention.in_proj_bias.data[:32] = 30
    model.attention.out_proj.weight.data.copy_(torch.eye(16))
    reference, wanted = watched(model, x), model(x)
    with torch.autocast("cpu"):
        half, got = watched(model, x), model(x)
    difference, true = compare(reference, half), ((got - wanted).norm() / wanted.norm()).item()
    assert true > 0.1 and verdict(difference) == ("attention", "rounding")
    assert difference.errors["attention"] == pytest.approx(true, rel=0.3)


@pytest.mark.parametrize(("block", "where"), [(0, f"scores in {LAST}"), (1, "output['text']")])
def test_an_overflow_is_named_where_it_first_appears(block, where):
    model = Model()
    model.body.blocks[block].mlp[0].weight.data *= 1e3
    model.body.blocks[block].mlp[2].weight.data *= 1e4
    difference = compared(lambda _: None, precision="float16", model=model)
    assert verdict(difference) == [(LAST, "scores"), (None, "outputs")][block]
    first = str(difference).splitlines()[0]
    assert f"NaN or infinity first appears in the port's {where}" in first
    assert "overflow" in first and "W_Q" not in first


def test_two_runs_of_nan_do_not_agree():
    assert finishing(*[lambda y: y * torch.nan] * 2).cause == "outputs"


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_last_matrix_transposed(precision):
    def transpose(port):
        out = port.attentions()[LAST].out
        out.weight.data = out.weight.data.T.clone()

    assert verdict(compared(transpose, precision=precision)) == (None, "outputs")


def test_other_numbers_of_heads():
    six, four = (watched(Model(heads=heads), *batch_of()) for heads in (6, 4))
    assert verdict(compare(six, four)) == (FIRST, "layers")


def test_right_padding_with_no_mask_has_a_way_out():
    tokens, real = batch_of(padded=True)
    masked, bare = (tokens, real), (tokens, torch.ones_like(real))
    difference = compare(*(run(Model(), inputs)[0] for inputs in (masked, bare)))
    assert difference.cause == "mask" and "attention_mask" in str(difference)
    told = (run(Model(), inputs, attention_mask=real)[0] for inputs in (masked, bare))
    assert str(compare(*told)).startswith("The outputs agree, and so")


def test_in_half_precision_close_outputs_do_not_excuse_a_setting():
    def rescale(port):
        port.attentions()[LAST].scale *= 1.1

    assert verdict(compared(rescale, precision="bfloat16")) == (LAST, "scale")


@pytest.mark.parametrize("finish", [lambda y: y[:, -1], lambda y: y.argmax(-1), lambda _: None])
def test_outputs_that_cannot_be_lined_up_are_said_not_to_be_and_excuse_nothing(finish):
    reference, model = watched(Then(lambda y: y), *batch_of()), Model()
    difference = compare(reference, watched(Then(finish, model), *batch_of()))
    assert difference.cause is None and str(difference).startswith("The outputs were not compared")
    fold_the_values_bias(model.attentions()[FIRST])
    difference = compare(reference, watched(Then(finish, model), *batch_of()))
    assert verdict(difference) == (f"model.{FIRST}", "values")


def test_outputs_excuse_no_attention_that_ran_outside_the_call():
    def both(model):
        with torch.no_grad(), watch(model) as seen:
            model(*batch_of()), model.spare(*batch_of())
        return seen

    model = Model()
    model.spare = Model(seed=1)
    (port := copy.deepcopy(model)).spare.attentions()[LAST].v.weight.data.normal_()
    assert verdict(compare(both(model), both(port))) == (f"spare.{LAST}", "values")


def test_a_loss_that_is_only_close_excuses_nothing():
    def loss(model, factor):
        return watched(Then(lambda y: factor * y.square().mean(), model), *batch_of())

    fold_the_values_bias((port := Model()).attentions()[FIRST])
    causes = [compare(loss(Model(), 1), loss(port, f)).cause for f in (1, 1 + 1e-5)]
    assert causes == [None, "values"]


@dataclasses.dataclass
class Result:
    loss: torch.Tensor
    parts: list


def test_every_tensor_counts_however_it_is_wrapped():
    def wrapped(factor):
        return lambda y: Result(y.mean(), [{"pooled": y[:, 0] * factor}, y.transpose(0, 1)])

    assert finishing(wrapped(1), lambda y: (y, y[:, 0])).cause is None
    difference = finishing(wrapped(1), wrapped(1.01))
    assert difference.cause == "outputs" and "['parts'][0]['pooled'] is off by 1%" in str(
        difference
    )


WIDE = torch.randn(16, 3000, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (lambda y: y, lambda y: y + 0.01),
        (lambda y: y[..., :1], lambda y: y[..., :1] * 1.001),
        (lambda y: y - 20_000, lambda y: y - 20_010),
        (lambda y: y[:, 0, :1], lambda y: 1.01 * y[:, 0, 0]),
        (lambda y: y - 100, lambda y: 1.01 * y - 100),
        (lambda y: F.pad(y, (0, 1), value=-1e9), lambda y: F.pad(1.01 * y, (0, 1), value=-1e9)),
        *(
            (
                lambda y: y @ WIDE,
                lambda y, i=i: y @ WIDE[:, [i, *range(1, i), 0, *range(i + 1, 3000)]],
            )
            for i in (251, 502, 753, 1004)
        ),
    ],
)
def test_nothing_in_a_row_hides_the_rest(old, new):
    assert finishing(old, old).cause is None and finishing(old, new).cause == "outputs"


def test_the_error_of_a_wide_output_is_near_the_true_one():
    difference = finishing(lambda y: y @ WIDE, lambda y: y @ WIDE * (1 + 0.2 * WIDE[0].sign()))
    assert 18 <= float(str(difference).partition("off by ")[2].partition("%")[0]) <= 22


def test_a_tensor_is_paired_with_the_nearest_of_its_shape():
    assert finishing(lambda y: y, lambda y: ([2 * y, 3 * y], y)).cause is None


def test_one_output_does_not_vouch_for_another():
    difference = finishing(lambda y: (y, y[..., :5]), lambda y: (y, y[:, -1, :5]))
    assert str(difference).startswith("The outputs were not compared")


@pytest.mark.parametrize("examples", [2, 9])
@pytest.mark.parametrize("tokens_first", [0, 1])
def test_a_token_that_no_query_reads_counts_unless_it_is_said_to_be_padding(examples, tokens_first):
    tokens, real = batch_of(examples, 9, padded=True)

    def cause(kept, **told):
        finishes = (
            lambda y, by=by: (y * by).transpose(0, tokens_first) for by in (1, kept[..., None])
        )
        return compare(*(run(Then(f), (tokens, real), **told)[0] for f in finishes)).cause

    assert cause(real) == "outputs"
    assert examples == 9 or cause(real, attention_mask=real) is None
    (elsewhere := torch.ones_like(real))[-4:, -1] = False
    elsewhere[-1] = True
    assert cause(elsewhere, attention_mask=real) == "outputs"


def tiny_llama(maker, form="sdpa"):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 3, "vocab_size": 40}
    config = transformers.LlamaConfig(**sizes, intermediate_size=16, initializer_range=0.3)
    return maker.from_config(config, attn_implementation=form).eval()


def test_one_number_for_each_token_has_its_padding_left_out():
    tokens, real = batch_of(padded=True)
    models = (tiny_llama(transformers.AutoModelForQuestionAnswering, f) for f in ("sdpa", "eager"))
    assert compare(*(watched(one, tokens, real.flip(1)) for one in models)).cause is None


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [("model.layers.1.self_attn.v_proj", "model.layers.1.self_attn"), ("lm_head", None)],
)
def test_the_first_layer_is_not_blamed_for_the_tokens_that_a_later_fault_chose(matrix, expected):
    def generating(model):
        with watch(model) as seen:
            text = model.generate(batch_of()[0], min_new_tokens=4, max_new_tokens=4)
        return seen, text

    model, port = (tiny_llama(transformers.AutoModelForCausalLM) for _ in range(2))
    port.get_submodule(matrix).weight.data.normal_()
    (reference, wanted), (ported, got) = generating(model), generating(port)
    difference = compare(reference, ported)
    assert (wanted != got).any() and difference.cause and difference.layer == expected


def test_a_missing_first_layer_is_named():
    assert verdict(compared(lambda port: port.body.blocks.pop(0))) == (FIRST, "layers")


def test_a_hook_of_the_users_comes_before_the_sketch():
    (port := Model()).register_forward_hook(lambda _, __, y: {"text": 2 * y["text"]})
    assert compare(watched(Model(), *batch_of()), watched(port, *batch_of())).cause == "outputs"


def test_the_model_keeps_no_hook_between_calls_or_after_an_error():
    model = Model()
    with warnings.catch_warnings(action="error"), watch(model):
        torch.compile(model, backend="eager")(*batch_of())
        with pytest.raises(IndexError):
            model(batch_of()[0] + 99, batch_of()[1])
        assert b"attnlib" not in pickle.dumps(model) and not model._forward_hooks
    assert not nn.modules.module._global_forward_pre_hooks


def test_tf32_in_a_convolution_is_allowed_for_only_where_it_is_in_force(monkeypatch):
    """The convolution's numbers are rounded here, and its result is presented as a GPU's."""

    class Patches(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = Model().body
            self.body.embed = nn.Identity()

        def forward(self, x, weight):
            return self.body(F.conv1d(x, weight, stride=4).mT, torch.ones(2, 9, dtype=torch.bool))

    x, weight = torch.randn(2, 3, 36), torch.randn(16, 3, 4)
    reference = watched(Patches(), x, weight)
    rounded = x.half().float(), weight.half().float()  # Both have ten bits after the point.
    assert compare(reference, watched(Patches(), *rounded)).cause == "scores"
    rounding_in = interception._rounding_in
    on_a_gpu = types.SimpleNamespace(dtype=torch.float32, is_cuda=True)
    monkeypatch.setattr(interception, "_rounding_in", lambda name, _: rounding_in(name, on_a_gpu))
    assert compare(reference, watched(Patches(), *rounded)).cause is None
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert compare(reference, watched(Patches(), *rounded)).cause == "scores"


def test_a_coarse_product_outside_the_attention_is_allowed_for():
    model, port = Model(), Model()
    mlp = port.body.blocks[0].mlp
    mlp.forward = torch.autocast("cpu")(mlp.forward)
    assert compare(watched(model, *batch_of()), watched(port, *batch_of())).cause is None


def test_a_model_in_another_thread_gets_an_error_that_says_so():
    model = Model()
    with pytest.raises(ValueError, match="in its thread.*DataParallel"), watch(model):
        (thread := threading.Thread(target=model, args=batch_of())).start()
        thread.join()
