"""Writes expected.json: PyTorch's results for each op of table.cc, on the same samples."""

import json
import math
from pathlib import Path

import torch
from torch.nn import functional

MATRIX = [(3, 5)]
PAIR = [(3, 5), (3, 5)]
BOX = [(2, 3, 5)]
IMAGE = (2, 4, 5, 6)
LABELS = torch.tensor([[0, 1, 2, 2, 0], [1, 1, 0, 2, 0]])
WITH_TIES = {"stable_argsort", "prod_with_zeros", "sort_with_ties"}
OTHER_DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64"]
attention = functional.scaled_dot_product_attention


def sample(shape, number):
    steps = (torch.arange(math.prod(shape)) * 37 + 11 * number + 5) % 251
    return ((steps - 125.25) / 64).double().reshape(shape)


def positive(x):
    return x.abs() + 0.25


def nonzero(x):
    return torch.where(x == 0, x + 3, x)


def whole(x):
    return (x * 32).long() if x.is_floating_point() else x


def columns(x, picked):
    return torch.tensor(picked).expand(len(x), -1)


def index_put(x, values):
    x = x.clone()
    x[:, torch.tensor([3, 1]), :, torch.tensor([0, -1])] = values
    return x


def batch_statistics(x):
    mean, variance = torch.zeros(4).double(), torch.ones(4).double()
    functional.batch_norm(x, mean, variance, training=True, momentum=0.25)
    return torch.cat([mean, variance])


OPS = {
    "square": (MATRIX, torch.square),
    "reciprocal": (MATRIX, lambda x: positive(x).reciprocal()),
    "rsqrt": (MATRIX, lambda x: positive(x).rsqrt()),
    "log1p": (MATRIX, lambda x: positive(x).log1p()),
    "log2": (MATRIX, lambda x: positive(x).log2()),
    "log10": (MATRIX, lambda x: positive(x).log10()),
    "expm1": (MATRIX, torch.expm1),
    "tan": (MATRIX, lambda x: (x / 2).tan()),
    "transcendentals": (MATRIX, lambda x: torch.stack([x.exp(), x.tanh(), x.erf(), x.sin()])),
    "pow": (MATRIX, lambda x: positive(x).pow(1.7)),
    "sign": (MATRIX, torch.sign),
    "roundings": (MATRIX, lambda x: torch.stack([x.floor(), x.ceil(), x.trunc(), x.round()])),
    "clamp": (MATRIX, lambda x: x.clamp(-0.5, 1)),
    "masked_fill": (PAIR, lambda x, y: x.masked_fill(y > 0, 7)),
    "lerp": (PAIR, lambda x, y: x.lerp(y, 0.25)),
    "logic": (
        PAIR,
        lambda x, y: torch.stack([(x > 0) & (y > 1), (x > 0) | (y > 1), (x > 0) ^ (y > 1)]),
    ),
    "sigmoid": (MATRIX, torch.sigmoid),
    "gelu": (MATRIX, functional.gelu),
    "tanh_gelu": (MATRIX, lambda x: functional.gelu(x, approximate="tanh")),
    "silu": (MATRIX, functional.silu),
    "leaky_relu": (MATRIX, lambda x: functional.leaky_relu(x, 0.2)),
    "elu": (MATRIX, lambda x: functional.elu(x, 1.5)),
    "softplus": (MATRIX, lambda x: functional.softplus(x * 16)),
    "log_sigmoid": (MATRIX, lambda x: functional.logsigmoid(x * 16)),
    "softmax": (BOX, lambda x: x.softmax(1)),
    "mean": (BOX, lambda x: x.mean([0, 2])),
    "var": (BOX, lambda x: x.var([0, 2])),
    "std": (BOX, lambda x: x.std(1, unbiased=False, keepdim=True)),
    "logsumexp": (BOX, lambda x: x.logsumexp([0, 2])),
    "any_and_all": (BOX, lambda x: torch.stack([(x > 1).any(1), (x > -1).all(1)])),
    "max": (BOX, lambda x: x.max(1)[0]),
    "argmin": (BOX, lambda x: x.min(2, keepdim=True)[1]),
    "cumsum": ([(2, 11, 3)], lambda x: x.cumsum(1)),
    "split": (BOX, lambda x: x.split(2, 2)[2] + x.split([1, 0, 4], 2)[2]),
    "narrow": (BOX, lambda x: x.narrow(2, -3, 2)),
    "pad": (BOX, lambda x: functional.pad(x, [2, -1, -1, 1], value=9)),
    "triangles": (BOX, lambda x: x.tril(1) + x.triu(-1) * 2),
    "matmul": ([(2, 3, 5), (5, 4)], torch.matmul),
    "layer_norm": ([(3, 5), (5,), (5,)], lambda x, w, b: functional.layer_norm(x, [5], w, b)),
    "rms_norm": ([(3, 5), (5,)], lambda x, w: functional.rms_norm(x, [5], w, 1e-3)),
    "group_norm": ([(2, 4, 3), (4,), (4,)], lambda x, w, b: functional.group_norm(x, 2, w, b)),
    "batch_norm": (
        [(2, 4, 3), (4,), (4,)],
        lambda x, w, b: functional.batch_norm(x, None, None, w, b, training=True),
    ),
    "batch_norm_in_evaluation": (
        [(2, 4, 3), (4,), (4,)],
        lambda x, m, v: functional.batch_norm(x, m, positive(v)),
    ),
    "batch_statistics": ([(2, 4, 3)], batch_statistics),
    "cross_entropy": (MATRIX, lambda x: functional.cross_entropy(x, torch.tensor([4, 0, 2]))),
    "l1_loss": (PAIR, functional.l1_loss),
    "huber_loss": (PAIR, lambda x, y: functional.huber_loss(x, y * y, delta=1.5)),
    "logistic_loss": (
        PAIR,
        lambda x, y: functional.binary_cross_entropy_with_logits(x, y.abs() / 2),
    ),
    "conv1d": ([(2, 3, 9), (4, 3, 3), (4,)], lambda x, w, b: functional.conv1d(x, w, b, 2, 2, 2)),
    "conv2d": (
        [IMAGE, (2, 2, 3, 2)],
        lambda x, w: functional.conv2d(x, w, None, (2, 1), (1, 0), 1, 2),
    ),
    "conv3d": ([(1, 2, 3, 4, 3), (2, 2, 2, 2, 2)], functional.conv3d),
    "conv_transpose": (
        [(1, 4, 2, 3), (4, 1, 3, 2), (2,)],
        lambda x, w, b: functional.conv_transpose2d(x, w, b, 2, (1, 0), (1, 0), 2, (1, 2)),
    ),
    "max_pool": ([IMAGE], lambda x: functional.max_pool2d(x, 3, 2, 1)),
    "avg_pool": ([IMAGE], lambda x: functional.avg_pool2d(x, (2, 3), padding=1)),
    "inverse_trig": (MATRIX, lambda x: torch.stack([(x / 4).asin(), (x / 4).acos(), x.atan()])),
    "hyperbolic": (
        MATRIX,
        lambda x: torch.stack(
            [x.sinh(), x.cosh(), x.asinh(), (positive(x) + 1).acosh(), (x / 4).atanh()]
        ),
    ),
    "exp2": (MATRIX, torch.exp2),
    "erfc": (MATRIX, torch.erfc),
    "atan2": (PAIR, torch.atan2),
    "copysign": (PAIR, torch.copysign),
    "tensor_pow": (PAIR, lambda x, y: positive(x).pow(y / 2)),
    "arithmetic": (PAIR, lambda x, y: torch.stack([x + y, x * y, x.maximum(y), x.minimum(y)])),
    "signed_arithmetic": (PAIR, lambda x, y: torch.stack([x - y, -x, x.abs(), x.relu()])),
    "division": (PAIR, lambda x, y: x / positive(y)),
    "roots": (MATRIX, lambda x: torch.stack([positive(x).sqrt(), positive(x).log(), x.cos()])),
    "comparisons": (PAIR, lambda x, y: torch.stack([x == y, x != y, x < y, x >= y])),
    "where": (PAIR, lambda x, y: torch.where(x > 0, x, y)),
    "whole_division": (
        PAIR,
        lambda x, y: torch.stack(
            [x * 4 // nonzero(y), x * 4 % nonzero(y), (x * 4).fmod(nonzero(y))]
        ),
    ),
    "bitwise": (
        PAIR,
        lambda x, y: torch.stack(
            [whole(x) & whole(y), whole(x) | whole(y), whole(x) ^ whole(y), ~whole(x)]
        ),
    ),
    "shifts": (PAIR, lambda x, y: torch.stack([whole(x) << whole(y), whole(x) >> whole(y)])),
    "sum": (BOX, lambda x: x.sum([0, 2])),
    "prod": (BOX, lambda x: x.prod(1)),
    "amax": (BOX, lambda x: x.amax([1, 2])),
    "log_softmax": (BOX, lambda x: x.log_softmax(2)),
    "cat_and_flip": (PAIR, lambda x, y: torch.cat([x.flip(0, 1), y], 1)),
    "sort": ([(2, 13, 3)], lambda x: x.sort(1)[0]),
    "topk": ([(3, 11)], lambda x: x.topk(4)[0]),
    "gather": (MATRIX, lambda x: x.gather(1, columns(x, [4, 0, 4]))),
    "scatter": (PAIR, lambda x, y: x.scatter(1, columns(x, [4, 0, 2]), y)),
    "scatter_add": (PAIR, lambda x, y: x.scatter_add(1, columns(x, [4, 0, 4]), y)),
    "embedding": (MATRIX, lambda x: functional.embedding(torch.tensor([[4, 0], [4, 1]]), x.t())),
    "index": ([IMAGE], lambda x: x[:, torch.tensor([[3], [-1]]), torch.tensor([0, 4, -2])]),
    "index_apart": ([IMAGE], lambda x: x[:, torch.tensor([3, 1, 1]), :, torch.tensor([0, 5, 2])]),
    "index_by_mask": (BOX, lambda x: x[x[:, :, 0] > 0]),
    "index_put": ([IMAGE, (5,)], index_put),
    "index_accumulate": (
        [(3, 5), (3,)],
        lambda x, y: x.t().index_put((torch.tensor([1, 4, 1]),), y, accumulate=True),
    ),
    "linear": ([(2, 3, 5), (4, 5), (4,)], functional.linear),
    "batched_matmul": ([(2, 1, 3, 5), (3, 5, 2)], torch.matmul),
    "weighted_cross_entropy": (
        BOX,
        lambda x: functional.cross_entropy(
            x, LABELS, torch.tensor([0.5, 2, 1]).to(x.dtype), ignore_index=1, label_smoothing=0.25
        ),
    ),
    "nll_of_each": (
        BOX,
        lambda x: functional.nll_loss(x, LABELS, ignore_index=2, reduction="none"),
    ),
    "mse_sum": (PAIR, lambda x, y: functional.mse_loss(x, y, reduction="sum")),
    "binary_cross_entropy": (
        PAIR,
        lambda x, y: functional.binary_cross_entropy(x.sigmoid(), y.sigmoid()),
    ),
    "kl_div": (PAIR, lambda x, y: functional.kl_div(x, positive(y), reduction="none")),
    "depthwise_conv": (
        [IMAGE, (4, 1, 3, 3)],
        lambda x, w: functional.conv2d(x, w, padding=3, groups=4),
    ),
    "dilated_conv_transpose": (
        [(2, 2, 4), (2, 3, 2)],
        lambda x, w: functional.conv_transpose1d(x, w, output_padding=2, dilation=3),
    ),
    "wide_pools": (
        [IMAGE],
        lambda x: torch.cat([functional.max_pool2d(x, 7, 1, 1), functional.avg_pool2d(x, 5, 1)], 1),
    ),
    "attention": ([(2, 3, 4), (2, 5, 4), (2, 5, 3)], attention),
    "grouped_causal_attention": (
        [(1, 4, 3, 2), (1, 2, 5, 2), (1, 2, 5, 3)],
        lambda q, k, v: attention(q, k, v, is_causal=True, scale=0.5, enable_gqa=True),
    ),
    "biased_attention": (
        [(2, 2, 3, 2), (2, 2, 4, 2), (2, 1, 4)],
        lambda q, k, bias: attention(q, k, k, bias),
    ),
    "masked_attention": (
        [(2, 1, 2, 3, 2)],
        lambda x: attention(x, x, x, torch.ones(3, 3, dtype=torch.bool).tril(-1)),
    ),
    "stable_argsort": ([(3, 13)], lambda x: x.argsort(dim=1, descending=True, stable=True)),
    "prod_with_zeros": ([(9, 4)], lambda x: x.prod(1)),
    "sort_with_ties": ([(3, 13)], lambda x: x.sort()[0]),
}


def summary(function, inputs):
    """The dtype, the shape and a weighted sum of the finite values. None if PyTorch refuses."""
    try:
        result = function(*inputs)
    except (RuntimeError, IndexError, ValueError):
        return None
    values = result.double().flatten().nan_to_num(0, 0, 0)
    total = (values * sample(values.shape, 7)).sum().item()
    return [str(result.dtype).removeprefix("torch."), list(result.shape), float(f"{total:.7g}")]


lines = []
for name, (shapes, function) in OPS.items():
    inputs = [sample(shape, number) for number, shape in enumerate(shapes)]
    inputs = [x.round() for x in inputs] if name in WITH_TIES else inputs
    result = function(*inputs)
    entry = {"shape": list(result.shape), "values": result.double().flatten().tolist()}
    entry["empty"] = summary(function, [x[:0] if x.shape == shapes[0] else x for x in inputs])
    for dtype in OTHER_DTYPES:
        entry[dtype] = summary(function, [(x * 2).long().to(getattr(torch, dtype)) for x in inputs])
    lines.append(f'"{name}": {json.dumps(entry)}')
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
