"""Small models of four shapes, and ways to rearrange one without changing what it computes."""

import contextlib
import copy

import torch
import torch.nn.functional as F
from torch import nn

from attnlib import watch

D_K, VOCABULARY = 8, 40
SHAPES = ["decoder", "encoder and decoder", "two towers", "stock"]
# The type of the parameters, that of autocast, and the allowance that the reference states.
PRECISIONS = {
    "float32": (torch.float32, None, 1e-4),
    "float64": (torch.float64, None, 1e-4),
    "float16": (torch.float16, None, 0.016),
    "bfloat16": (torch.bfloat16, None, 0.08),
    "autocast to float16": (torch.float32, torch.float16, 0.016),
    "autocast to bfloat16": (torch.float32, torch.bfloat16, 0.08),
}


class Attention(nn.Module):
    def __init__(self, heads):
        super().__init__()
        self.heads, self.scale, self.form, self.window = heads, D_K**-0.5, "fused", None
        self.q, self.k, self.v, self.out = (nn.Linear(heads * D_K, heads * D_K) for _ in range(4))

    def forward(self, x, source, shown):
        q, k, v = (
            linear(rows).unflatten(-1, (self.heads, D_K)).transpose(1, 2)
            for linear, rows in [(self.q, x), (self.k, source), (self.v, source)]
        )
        shown = shown.triu(1 - self.window) if self.window else shown
        if self.form == "looped":
            parts = zip(*(vectors.split(1, 1) for vectors in (q, k, v)), strict=True)
            mixed = torch.cat([self.attend(*part, shown) for part in parts], 1)
        else:
            mixed = self.attend(q, k, v, shown)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def attend(self, q, k, v, shown):
        if self.form == "fused":
            return F.scaled_dot_product_attention(q, k, v, shown, scale=self.scale)
        return (q @ k.mT * self.scale).masked_fill(~shown, -torch.inf).softmax(-1) @ v

    def matrices(self):
        """For q, k and v, the weight and the bias with heads first, and then the last layer."""
        linears = self.q, self.k, self.v
        parts = [[p.data.unflatten(0, (-1, D_K)) for p in one.parameters()] for one in linears]
        return *parts, self.out


class Stock(nn.MultiheadAttention):
    def __init__(self, heads):
        super().__init__(heads * D_K, heads, batch_first=True)
        nn.init.normal_(self.in_proj_bias, std=0.3)
        self.form = "fused"

    def forward(self, x, source, shown):
        hidden = ~shown.expand(len(x), self.num_heads, x.shape[1], -1).flatten(0, 1)
        options = {"attn_mask": hidden, "need_weights": self.form != "fused"}
        return super().forward(x, source, source, **options)[0]

    def matrices(self):
        both = (p.data.unflatten(0, (3, -1, D_K)) for p in (self.in_proj_weight, self.in_proj_bias))
        return *zip(*both, strict=True), self.out_proj


class Block(nn.Module):
    def __init__(self, heads, kind, crosses):
        super().__init__()
        width = heads * D_K
        self.norm, self.self_attn = nn.LayerNorm(width), kind(heads)
        self.cross_attn = kind(heads) if crosses else None
        self.mlp = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x, shown, memory):
        x = x + self.self_attn(h := self.norm(x), h, shown)
        x = x if memory is None else x + self.cross_attn(self.norm(x), *memory)
        return x + self.mlp(self.norm(x))


class Tower(nn.Module):
    def __init__(self, heads, kind=Attention, *, causal=False, crosses=False):
        super().__init__()
        self.causal, self.embed = causal, nn.Embedding(VOCABULARY, heads * D_K)
        self.blocks = nn.ModuleList(Block(heads, kind, crosses) for _ in range(2))
        self.head = nn.Linear(heads * D_K, heads * D_K)

    def forward(self, tokens, real, memory=None):
        x, shown = self.embed(tokens), real[:, None, None].expand(-1, 1, tokens.shape[1], -1)
        for block in self.blocks:
            x = block(x, shown.tril() if self.causal else shown, memory)
        return self.head(x)


class Model(nn.Module):
    def __init__(self, shape="decoder", heads=2, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.shape, self.is_reversed = shape, False
        if shape == "two towers":
            self.text, self.image = Tower(heads, causal=True), Tower(heads)
        elif shape == "encoder and decoder":
            self.encoder, self.decoder = Tower(heads), Tower(heads, causal=True, crosses=True)
        else:
            self.body = Tower(heads, Stock if shape == "stock" else Attention, causal=True)

    def forward(self, tokens, real):
        if self.shape == "two towers":
            names = ["image", "text"] if self.is_reversed else ["text", "image"]
            rows = {name: getattr(self, name)(tokens, real) for name in names}
            return {"text": rows["text"], "image": rows["image"][:, 0]}
        if self.shape == "encoder and decoder":
            memory = self.encoder(tokens, real), real[:, None, None]
            return {"text": self.decoder(tokens.flip(1), real, memory)}
        return {"text": self.body(tokens, real)}

    def attentions(self):
        return {name: m for name, m in self.named_modules() if isinstance(m, Attention | Stock)}


def batch_of(examples=2, length=9, padded=False):
    tokens = torch.randint(
        VOCABULARY, (examples, length), generator=torch.Generator().manual_seed(1)
    )
    real = torch.ones(examples, length, dtype=torch.bool)
    real[-1, (length + 1) // 2 :] = not padded
    return tokens, real


def run(model, inputs, precision="float32", **options):
    """What `watch` saw, and what the model returned."""
    dtype, autocast, _ = PRECISIONS[precision]
    model = copy.deepcopy(model).to(dtype).eval()
    casting = torch.autocast("cpu", autocast) if autocast else contextlib.nullcontext()
    with torch.no_grad(), casting, watch(model, **options) as seen:
        outputs = model(*inputs)
    return seen, outputs


def reorder_heads(layer):
    *vectors, out = layer.matrices()
    for tensor in (tensor for pair in vectors for tensor in pair):
        tensor.copy_(tensor.roll(1, 0))
    out.weight.data = out.weight.data.roll(D_K, 1)


def fold_the_values_bias(layer):
    _, _, (_, bias), out = layer.matrices()
    out.bias.data += out.weight.data @ bias.flatten()
    bias.zero_()


def rotate_the_values(layer):
    _, _, (weight, bias), out = layer.matrices()
    turn = torch.linalg.qr(torch.randn(D_K, D_K)).Q
    weight.copy_(turn @ weight), bias.copy_(bias @ turn.T)
    out.weight.data = (out.weight.data.unflatten(1, (-1, D_K)) @ turn.T).flatten(1)


def drop_the_keys_bias(layer):
    layer.matrices()[1][1].zero_()


def fold_the_scale(layer):
    queries, keys, *_ = layer.matrices()
    for tensor in queries:
        tensor /= 4
    if isinstance(layer, Attention):
        layer.scale *= 4
    for tensor in keys if isinstance(layer, Stock) else ():
        tensor *= 4


def write_it_out(layer):
    layer.form = "written"


def loop_over_the_heads(layer):
    layer.form = "looped"


REARRANGEMENTS = [
    reorder_heads,
    fold_the_values_bias,
    rotate_the_values,
    drop_the_keys_bias,
    fold_the_scale,
    write_it_out,
    loop_over_the_heads,
]
