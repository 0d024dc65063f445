"""One op of each family in PyTorch's database, at a size that models use."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as f


@dataclass
class Case:
    """`operands` takes a factor for the size. The floats get gradients if it `trains`."""

    op: Callable[..., Tensor]
    operands: Callable[[int], list[Tensor]]
    trains: bool = True


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape).to(dtype)


def below(bound: int, *shape: int) -> Tensor:
    return torch.randint(bound, shape)


def on_matrix(
    op: Callable[..., Tensor],
    count: int = 1,
    dtype: torch.dtype = torch.float32,
    trains: bool = True,
) -> Case:
    return Case(op, lambda n: [normal(1024 * n, 1024, dtype=dtype) for _ in range(count)], trains)


def on_fractions(
    op: Callable[..., Tensor], count: int = 1, dtype: torch.dtype = torch.float32
) -> Case:
    return Case(
        op, lambda n: [(0.05 + 0.9 * torch.rand(1024 * n, 1024)).to(dtype) for _ in range(count)]
    )


def on_images(op: Callable[..., Tensor], *weights: tuple[int, ...]) -> Case:
    return Case(op, lambda n: [normal(4 * n, 64, 56, 56), *(normal(*each) for each in weights)])


def on_logits(op: Callable[..., Tensor], trains: bool = True) -> Case:
    return Case(op, lambda n: [normal(16 * n, 50257)], trains)


def on_line(op: Callable[..., Tensor], trains: bool = True) -> Case:
    return Case(op, lambda n: [normal(250_000 * n)], trains)


def on_rows_by_index(op: Callable[..., Tensor]) -> Case:
    return Case(
        op, lambda n: [normal(2000 * n, 128), below(2000 * n, 8000 * n), normal(8000 * n, 128)]
    )


def product(rows: int, depth: int, columns: int, dtype: torch.dtype = torch.float32) -> Case:
    return Case(
        f.linear,
        lambda n: [normal(rows, depth, dtype=dtype), normal(columns * n, depth, dtype=dtype)],
    )


def spread(index: Tensor, like: Tensor) -> Tensor:
    return index[:, None].expand_as(like)


def complex_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(a) * torch.view_as_complex(b))


def ctc(x: Tensor, labels: Tensor) -> Tensor:
    frames, samples = x.shape[:2]
    return f.ctc_loss(x.log_softmax(2), labels + 1, [frames] * samples, [labels.shape[1]] * samples)


def lstm(x: Tensor, *weights: Tensor) -> Tensor:
    state = [x.new_zeros(1, *x.shape[1:])] * 2
    return torch.lstm(x, state, weights, False, 1, 0.0, True, False, False)[0]


def segment_softmax(x: Tensor, segments: Tensor) -> Tensor:
    terms = x.exp()
    return terms / x.new_zeros(5000).index_add(0, segments, terms)[segments]


FUNCTIONS = [
    "exp",
    "expm1",
    "exp2",
    "log",
    "log1p",
    "log2",
    "log10",
    "sqrt",
    "rsqrt",
    "reciprocal",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "atanh",
    "erf",
    "erfc",
    "erfinv",
    "lgamma",
    "digamma",
    "sigmoid",
    "logit",
    "sinc",
    "i0",
    "round",
]
ACTIVATIONS = [
    "relu",
    "gelu",
    "silu",
    "mish",
    "elu",
    "softplus",
    "logsigmoid",
    "hardswish",
    "leaky_relu",
]
BINARY = [
    "add",
    "div",
    "pow",
    "atan2",
    "hypot",
    "fmod",
    "remainder",
    "maximum",
    "logaddexp",
    "xlogy",
]

CASES: dict[str, Case] = {
    **{name: on_fractions(getattr(torch, name)) for name in FUNCTIONS},
    **{name: on_matrix(getattr(f, name)) for name in ACTIVATIONS},
    **{name: on_fractions(getattr(torch, name), 2) for name in BINARY},
    **{
        f"{name}_f64": on_fractions(getattr(torch, name), dtype=torch.float64)
        for name in ("exp", "log", "sin", "tanh", "erf")
    },
    "gelu_bf16": on_matrix(f.gelu, dtype=torch.bfloat16),
    "add_f16": on_matrix(torch.add, 2, torch.float16),
    "integer_division": Case(
        lambda a, b: a // (b + 1), lambda n: [below(999, n << 20), below(99, n << 20)]
    ),
    "to_int8": on_matrix(lambda x: x.to(torch.int8), trains=False),
    "add_bytes": Case(torch.add, lambda n: [below(99, n << 22).byte() for _ in range(2)]),
    "ndtri": on_fractions(torch.special.ndtri),
    "complex_product": Case(complex_product, lambda n: [normal(96 * n, 6304, 2), normal(6304, 2)]),
    "where": on_matrix(lambda a, b: torch.where(a > b, a, 2 * b), 2),
    "transpose": on_matrix(lambda x: x.T.contiguous()),
    "cat": on_matrix(lambda a, b: torch.cat([a, b], 1), 2),
    "stack_last": on_matrix(lambda a, b: torch.stack([a, b], -1), 2),
    "flip": on_matrix(lambda x: x.flip(1)),
    "roll": on_matrix(lambda x: x.roll(5, 1)),
    "tril": on_matrix(torch.tril),
    "repeat_interleave": on_matrix(lambda x: x.repeat_interleave(2, 1)),
    "sum_rows": on_matrix(lambda x: x.sum(1)),
    "sum_columns": on_matrix(lambda x: x.sum(0)),
    "sum_of_threes": Case(lambda x: x.sum(1), lambda n: [normal(300_000 * n, 3)]),
    "mean_of_prime": Case(
        lambda a, b: (a * b).mean(0), lambda n: [normal(10_007 * n, 100), normal(100)]
    ),
    "var": on_matrix(lambda x: x.var(1)),
    "norm": on_matrix(lambda x: x.norm()),
    "prod": on_matrix(lambda x: x.prod(1)),
    "max": on_matrix(lambda x: x.max(1).values),
    "argmax": on_logits(lambda x: x.argmax(1), trains=False),
    "logsumexp": on_logits(lambda x: x.logsumexp(1)),
    "softmax": on_matrix(lambda x: x.softmax(1)),
    "softmax_columns": on_matrix(lambda x: x.softmax(0)),
    "cross_entropy": Case(f.cross_entropy, lambda n: [normal(32 * n, 50257), below(50257, 32 * n)]),
    "binary_cross_entropy": on_fractions(f.binary_cross_entropy_with_logits, 2),
    "ctc": Case(ctc, lambda n: [normal(200, 16 * n, 32), below(31, 16 * n, 40)]),
    "layer_norm": on_matrix(lambda x: f.layer_norm(x, [1024])),
    "transposed_norm": on_images(lambda x: f.layer_norm(x.flatten(2).mT, [64])),
    "group_norm": on_images(lambda x: f.group_norm(x, 8)),
    "batch_norm": on_images(lambda x: f.batch_norm(x, None, None, training=True)),
    "channels_last_norm": Case(
        lambda x: f.group_norm(x.permute(0, 3, 1, 2), 8), lambda n: [normal(4 * n, 56, 56, 64)]
    ),
    "cumsum_rows": on_matrix(lambda x: x.cumsum(1)),
    "cumsum_columns": on_matrix(lambda x: x.cumsum(0)),
    "cumprod": on_fractions(lambda x: (x / 8 + 0.94).cumprod(1)),
    "cummax": on_matrix(lambda x: x.cummax(1).values),
    "logcumsumexp": on_matrix(lambda x: x.logcumsumexp(1)),
    "sort_rows": on_matrix(lambda x: x.sort(1).values),
    "argsort": on_line(torch.argsort, trains=False),
    "topk": on_logits(lambda x: x.topk(50).values),
    "topk_experts": Case(lambda x: x.topk(2).values, lambda n: [normal(32768 * n, 8)]),
    "topk_8_of_64": Case(lambda x: x.topk(8).values, lambda n: [normal(8192 * n, 64)]),
    "mode": Case(lambda x: x.mode(1).values, lambda n: [below(9, 1024 * n, 200)]),
    "median": on_line(torch.median),
    "median_rows": on_matrix(lambda x: x.median(1).values),
    "kthvalue": on_matrix(lambda x: x.kthvalue(100, 1).values),
    "quantile": on_line(lambda x: x.quantile(0.9)),
    "searchsorted": Case(
        torch.searchsorted,
        lambda n: [normal(10_000 * n).sort().values, normal(100_000 * n)],
        trains=False,
    ),
    "histc": on_line(lambda x: x.histc(64, -3, 3), trains=False),
    "embedding": Case(f.embedding, lambda n: [below(5000 * n, 2048 * n), normal(5000 * n, 512)]),
    "embedding_bag": Case(
        f.embedding_bag, lambda n: [below(5000 * n, 512 * n, 20), normal(5000 * n, 128)]
    ),
    "gather": Case(
        lambda x, i: x.gather(1, i), lambda n: [normal(1024 * n, 1024), below(1024, 1024 * n, 256)]
    ),
    "index": Case(
        lambda x, i, j: x[i, j],
        lambda n: [normal(1024 * n, 1024), below(1024, 100_000 * n), below(1024, 100_000 * n)],
    ),
    "index_of_points": Case(
        lambda x, i: x[i], lambda n: [normal(5000 * n, 6), below(5000 * n, 200_000 * n)]
    ),
    "nonzero": on_matrix(lambda x: (x > 1).nonzero(), trains=False),
    "index_add": on_rows_by_index(lambda x, i, y: x.index_add(0, i, y)),
    "scatter_add": on_rows_by_index(lambda x, i, y: x.scatter_add(0, spread(i, y), y)),
    "scatter_max": on_rows_by_index(lambda x, i, y: x.scatter_reduce(0, spread(i, y), y, "amax")),
    "segment_softmax": Case(
        segment_softmax, lambda n: [normal(400_000 * n), below(5000, 400_000 * n)]
    ),
    "masked_select": on_matrix(lambda x: x[x > 0]),
    "one_hot": Case(lambda i: f.one_hot(i, 1000), lambda n: [below(1000, 1024 * n)]),
    "rand": on_matrix(torch.rand_like, trains=False),
    "randn": on_matrix(torch.randn_like, trains=False),
    "dropout": on_matrix(lambda x: f.dropout(x, 0.1)),
    "multinomial": on_logits(lambda x: x.softmax(1).multinomial(1), trains=False),
    "randperm": on_line(lambda x: torch.randperm(len(x), device=x.device), trains=False),
    "matmul": product(512, 768, 768),
    "matmul_bf16": product(512, 768, 768, torch.bfloat16),
    "matmul_f64": product(256, 512, 512, torch.float64),
    "matmul_thin": product(8, 1024, 2048),
    "matvec": product(1, 1024, 2048),
    "matvec_bf16": product(1, 1024, 2048, torch.bfloat16),
    "dot": on_line(lambda x: x @ x),
    "turn_points": Case(torch.mm, lambda n: [normal(250_000 * n, 3), normal(3, 3)]),
    "cross": Case(torch.linalg.cross, lambda n: [normal(250_000 * n, 3) for _ in range(2)]),
    "solve_4x4": Case(torch.linalg.solve, lambda n: [normal(5000 * n, 4, 4), normal(5000 * n, 4)]),
    "pdist": Case(f.pdist, lambda n: [normal(500, 64 * n)]),
    "fft2": Case(
        lambda x: torch.fft.irfft2(torch.fft.rfft2(x)), lambda n: [normal(256 * n, 64, 64)]
    ),
    "bmm_3x3": Case(torch.bmm, lambda n: [normal(50_000 * n, 3, 3) for _ in range(2)]),
    "bmm_16x16": Case(torch.bmm, lambda n: [normal(2000 * n, 16, 16) for _ in range(2)]),
    "grouped_mm": Case(
        torch._grouped_mm,
        lambda n: [
            normal(512 * n, 512),
            normal(8, 512, 1024),
            below(512 * n, 8).sort().values.int(),
        ],
    ),
    "cdist": Case(torch.cdist, lambda n: [normal(512 * n, 64), normal(1024, 64)]),
    "lstm": Case(
        lstm, lambda n: [normal(32 * n, 32, 256), *(normal(1024, 256) / 16 for _ in "ih")]
    ),
    "attention": Case(
        lambda *qkv: f.scaled_dot_product_attention(*qkv, is_causal=True),
        lambda n: [normal(n, 8, 256, 64) for _ in range(3)],
    ),
    "conv_3x3": on_images(lambda x, w: f.conv2d(x, w, padding=1), (64, 64, 3, 3)),
    "conv_1x1": on_images(f.conv2d, (128, 64, 1, 1)),
    "conv_grouped": on_images(lambda x, w: f.conv2d(x, w, padding=1, groups=16), (64, 4, 3, 3)),
    "conv_resnext": Case(
        lambda x, w: f.conv2d(x, w, padding=1, groups=32),
        lambda n: [normal(4 * n, 28, 28, 256).permute(0, 3, 1, 2), normal(256, 8, 3, 3)],
    ),
    "conv_depthwise": on_images(lambda x, w: f.conv2d(x, w, padding=3, groups=64), (64, 1, 7, 7)),
    "conv_transposed": on_images(lambda x, w: f.conv_transpose2d(x, w, stride=2), (64, 32, 2, 2)),
    "conv_edge_filter": Case(
        lambda x, w: f.conv2d(x, w, padding=1),
        lambda n: [normal(4 * n, 1, 256, 256), normal(2, 1, 3, 3)],
    ),
    "conv_blur": Case(
        lambda x, w: f.conv2d(x, w, stride=2, padding=2, groups=3),
        lambda n: [normal(2 * n, 3, 256, 256), normal(3, 1, 5, 5)],
    ),
    "conv1d": Case(f.conv1d, lambda n: [normal(2 * n, 128, 1000), normal(128, 128, 5)]),
    "conv3d": Case(f.conv3d, lambda n: [normal(n, 16, 16, 28, 28), normal(32, 16, 3, 3, 3)]),
    "max_pool": on_images(lambda x: f.max_pool2d(x, 3, 2, 1)),
    "avg_pool": on_images(lambda x: f.avg_pool2d(x, 2)),
    "wide_pool": on_images(lambda x: f.avg_pool2d(x, 8)),
    "adaptive_pool": on_images(lambda x: f.adaptive_avg_pool2d(x, 5)),
    "global_max_pool": on_images(lambda x: f.adaptive_max_pool2d(x, 1)),
    "unfold": on_images(lambda x: f.unfold(x, 3, stride=2)),
    "fold": Case(lambda x: f.fold(x, 28, 3, padding=1), lambda n: [normal(4 * n, 576, 784)]),
    "pad_zeros": on_images(lambda x: f.pad(x, [2] * 4)),
    "pad_reflect": on_images(lambda x: f.pad(x, [2] * 4, "reflect")),
    "pixel_shuffle": on_images(lambda x: f.pixel_shuffle(x, 2)),
    "resize_nearest": on_images(lambda x: f.interpolate(x, scale_factor=2)),
    "resize_bilinear": on_images(lambda x: f.interpolate(x, (80, 80), mode="bilinear")),
    "resize_bicubic": on_images(lambda x: f.interpolate(x, (40, 40), mode="bicubic")),
    "grid_sample": Case(
        lambda x, grid: f.grid_sample(x, grid, align_corners=False),
        lambda n: [normal(4 * n, 32, 56, 56), 2 * torch.rand(4 * n, 56, 56, 2) - 1],
    ),
}
