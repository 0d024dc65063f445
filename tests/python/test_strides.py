"""Strides of results and gradients, on operands of more axes than the database's samples have."""

import functools

import pytest
import torch
from conftest import assert_as_eager, start_counting
from op_database import check_entry
from operand_layouts import strides_of
from torch.nn import functional
from torch.testing._internal.common_dtype import floating_types
from torch.testing._internal.opinfo.core import OpInfo, SampleInput

import tarry

MATRIX, SIGNAL, IMAGE, VOLUME = (4, 6), (2, 4, 6), (2, 4, 6, 8), (2, 4, 3, 6, 5)
GREY, PIXEL, HEADS = (2, 1, 6, 8), (2, 4, 1, 1), (2, 4, 3, 8)
SHAPES = [SIGNAL, IMAGE, VOLUME, GREY, PIXEL]
FORMATS = [torch.preserve_format, torch.contiguous_format, torch.channels_last]
DTYPES = floating_types()
attend = functional.scaled_dot_product_attention
CASES = []


def case(function, *shapes, name=None, **options):
    """`function` is given a random tensor of each shape, and the options."""
    label = " ".join(map(str, [name or function.__name__, *shapes, *options.values()]))
    CASES.append(pytest.param(functools.partial(function, **options), shapes, id=label))


def places(x):
    """Indices of zero with the strides of `x`."""
    return torch.zeros_like(x, dtype=torch.int64)


for name in [
    "celu",
    "dropout",
    "elu",
    "gelu",
    "glu",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "logsigmoid",
    "mish",
    "normalize",
    "relu",
    "rrelu",
    "silu",
    "softplus",
    "softshrink",
]:
    case(getattr(functional, name), IMAGE)
for name in ["bernoulli", "frexp", "isinf", "logit", "nan_to_num", "poisson", "sort", "tril"]:
    case(getattr(torch, name), IMAGE)
for name in [
    "cummax",
    "cumprod",
    "cumsum",
    "log_softmax",
    "logcumsumexp",
    "median",
    "mode",
    "softmax",
]:
    case(getattr(torch, name), IMAGE, dim=2)
for name in ["amax", "logsumexp", "max", "mean", "nansum", "prod", "std", "sum"]:
    case(getattr(torch, name), VOLUME, dim=3, keepdim=True)
for name in ["atan2", "maximum", "mul", "normal", "pow", "rsub", "xlogy"]:
    case(getattr(torch, name), IMAGE, (4, 1, 8))
for name in ["binary_cross_entropy", "huber_loss", "mse_loss", "smooth_l1_loss"]:
    case(getattr(functional, name), IMAGE, IMAGE, reduction="none")
for name in ["clone", "empty_like", "randn_like", "zeros_like"]:
    for each in FORMATS:
        case(getattr(torch, name), IMAGE, memory_format=each)
for each in FORMATS:
    case(torch.Tensor.to, IMAGE, dtype=torch.float64, memory_format=each)

for shape in SHAPES:
    rank, channels = len(shape) - 2, shape[1]
    for name in ["avg_pool{}d", "max_pool{}d", "max_pool{}d_with_indices"]:
        case(getattr(functional, name.format(rank)), shape, kernel_size=2, padding=1)
    for name in ["adaptive_avg_pool{}d", "adaptive_max_pool{}d"]:
        for size in [1, 2]:
            case(getattr(functional, name.format(rank)), shape, output_size=size)
    for mode in ["nearest", "nearest-exact", ["linear", "bilinear", "trilinear"][rank - 1]]:
        case(functional.interpolate, shape, scale_factor=2, mode=mode)
    for mode in ["constant", "replicate", "reflect", "circular"]:
        case(functional.pad, shape, pad=[int(shape != PIXEL)] * 2 * rank, mode=mode)
    for groups in {1, channels}:
        weight = (4, channels // groups, *[3] * rank)
        case(getattr(torch, f"conv{rank}d"), shape, weight, padding=1, groups=groups)
    case(getattr(torch, f"conv_transpose{rank}d"), shape, (channels, 2, *[2] * rank))
    case(functional.group_norm, shape, num_groups=1)
    case(functional.instance_norm, (2, 4, 2, 2) if shape == PIXEL else shape)
    case(functional.batch_norm, shape, running_mean=None, running_var=None, training=True)
    case(functional.layer_norm, shape, normalized_shape=shape[-1:])
    case(functional.rms_norm, shape, normalized_shape=shape[-1:])
    case(functional.prelu, shape, (channels,))
    for dim in [0, 1, -1]:
        case(lambda *xs, dim: torch.cat(xs, dim), shape, shape, name="cat", dim=dim)
        case(lambda *xs, dim: torch.stack(xs, dim), shape, shape, name="stack", dim=dim)

for shape in [SIGNAL, IMAGE]:
    rank = len(shape) - 1
    for name in ["avg_pool{}d", "max_pool{}d"]:
        case(getattr(functional, name.format(rank)), shape, kernel_size=2)
    for name in ["adaptive_avg_pool{}d", "adaptive_max_pool{}d"]:
        case(getattr(functional, name.format(rank)), shape, output_size=2)
    for mode in ["replicate", "reflect"]:
        case(functional.pad, shape, pad=[1] * 2 * rank, mode=mode)

for mode in ["bilinear", "bicubic"]:
    case(functional.interpolate, IMAGE, size=4, mode=mode, antialias=True)
case(functional.interpolate, IMAGE, size=4, mode="bicubic")
case(functional.pad, IMAGE, pad=[-1, 0, -2, -1])
case(functional.pixel_shuffle, IMAGE, upscale_factor=2)
case(functional.pixel_unshuffle, IMAGE, downscale_factor=2)
case(functional.channel_shuffle, IMAGE, groups=2)
case(functional.grid_sample, IMAGE, (2, 3, 5, 2), align_corners=False)
case(functional.unfold, IMAGE, kernel_size=2)
case(functional.local_response_norm, IMAGE, size=2)
case(lambda x, y: functional.batch_norm(x, y.detach(), y.detach()), IMAGE, (4,), name="batch_norm")
case(lambda x: functional.max_pool1d(x.detach(), 2), SIGNAL, name="max_pool1d with no gradient")
case(lambda x: functional.max_unpool2d(x, places(x), 2), IMAGE, name="max_unpool2d")
case(lambda x: functional.max_unpool3d(x, places(x), 2), VOLUME, name="max_unpool3d")
case(
    lambda x, y: functional.cross_entropy(x, places(y), reduction="none"),
    IMAGE,
    (2, 6, 8),
    name="cross_entropy",
)
case(lambda w, x: functional.embedding(places(x), w), MATRIX, SIGNAL, name="embedding")
for shape in [MATRIX, SIGNAL, (1, 4, 6)]:
    case(functional.linear, shape, (3, 6), (3,))
case(torch.conv3d, (1, 2, 3, 3, 3), (2, 2, 2, 2, 2))
case(lambda x, y: x.detach() // y.detach(), IMAGE, (4, 1, 8), name="floor_divide")
case(lambda x, y: functional.soft_margin_loss(x, y.detach()), IMAGE, IMAGE, name="soft_margin")
case(torch.addr, (4, 1), (4,), (6,))
case(lambda x, w: torch.conv2d(x - 0.5, w), GREY, (4, 1, 3, 3), name="conv2d after sub")
case(torch.addcmul, (6, 8), (4, 1, 8), (2, 4, 6, 1))
case(torch.flip, IMAGE, dims=[1])
case(torch.roll, IMAGE, shifts=[1, 2], dims=[2, 3])
case(torch.topk, IMAGE, k=2)
case(torch.cross, (2, 3, 4, 5), (2, 3, 4, 5), dim=1)
case(torch.cdist, SIGNAL, SIGNAL, p=1)
case(torch._weight_norm, IMAGE, (2, 1, 1, 1))
case(torch.linalg.inv, (2, 3, 3))
case(lambda x: torch.pow(2, x), IMAGE, name="power of a number")
case(lambda x, y: torch.where(x > 0.5, y, 1), (4, 6, 1), IMAGE, name="where")
case(lambda x, y: x.masked_fill(y > 0.5, 1), IMAGE, IMAGE, name="masked_fill")
case(lambda x, y: x.gather(1, places(y)), IMAGE, IMAGE, name="gather")
case(lambda x, y: x.scatter_add(1, places(y), y), IMAGE, IMAGE, name="scatter_add")
case(lambda x, y: x[:, places(y)], IMAGE, (3, 5), name="index")
case(lambda x, y: x[:, places(y), :, places(y[0])], VOLUME, (3, 5), name="index apart")
case(lambda x, y: x[:, :, places(y), places(y[:, :1])], VOLUME, (3, 5), name="index together")
case(lambda x, y: torch._foreach_mul([x, y], [y, x]), (6, 1), (2, 6, 8), name="foreach")
case(attend, HEADS, HEADS, HEADS)
case(attend, HEADS, HEADS, (2, 4, 3, 5))
case(attend, HEADS, HEADS, HEADS, (2, 4, 3, 3))
case(attend, HEADS, HEADS, HEADS, dropout_p=0.5)
for rate in [0, 0.5]:
    case(attend, HEADS, (2, 2, 3, 8), (2, 2, 3, 8), dropout_p=rate, enable_gqa=True)
for shape in [(3, 3), (4, 3, 3), (2, 1, 3, 3)]:
    case(lambda q, mask: attend(q, q, q, mask > 0.5), HEADS, shape, name="masked attention")


@pytest.mark.parametrize(("function", "shapes"), CASES)
def test_strides_are_eagers(function, shapes):
    def samples(*_, **__):
        for _ in range(4):
            yield SampleInput(*(torch.rand(shape, requires_grad=True) for shape in shapes))

    entry = OpInfo(
        str(shapes), op=function, dtypes=DTYPES, sample_inputs_func=samples, supports_out=False
    )
    report = check_entry(entry, torch.float32, layouts=["channels_last", "mixed"], values=None)
    assert report["verdict"] in ("compiled", "fallback"), report["reason"]


def assert_as_eager_with_strides(program):
    def with_strides(device):
        results = program(device)
        return results, [[stride or 0 for stride in strides_of(y)] for y in results]

    assert_as_eager(with_strides)


def test_a_view_that_the_cpu_allows_is_allowed():
    def program(device):
        x = torch.randn(SIGNAL).to(device).mT
        image = torch.randn(IMAGE).to(device, memory_format=torch.channels_last)
        return (
            functional.batch_norm(x, None, None, training=True).view(-1),
            x.masked_fill(x > 0, 0).view(-1),
            functional.group_norm(image, 2).movedim(1, -1).view(-1),
            torch.cat([image, image], 1).movedim(1, -1).view(-1),
        )

    assert_as_eager(program)


def test_an_expanded_operand_has_a_say_once_it_is_converted():
    def program(device):
        x = torch.randn(MATRIX).to(device).T
        keep = (x[:1] > 0).expand(x.shape)
        return keep * x, keep.float()[:1].expand(x.shape) * x, torch.where(keep, x, 0)

    assert_as_eager_with_strides(program)


@pytest.mark.parametrize("op", [torch.exp, torch.erfinv, functional.gelu, functional.softshrink])
def test_an_out_takes_the_results_strides_only_if_it_is_resized(op):
    def program(device):
        x = torch.rand(MATRIX).to(device).T
        return [op(x, out=x.new_empty(shape)) for shape in [0, x.shape]]

    assert_as_eager_with_strides(program)


def test_mode_has_an_out_form():
    def program(device):
        x = torch.tensor([[1, 1, 1], [2, 3, 3]], device=device)
        return torch.mode(x, out=(x.new_empty(0), x.new_empty(0)))[0]

    assert_as_eager(program)


def test_a_fallback_sees_its_operands_strides_and_keeps_its_results():
    def program(device):
        x = torch.rand(4, 4, generator=torch.Generator().manual_seed(0)).to(device)
        return [
            torch.igamma(x[:1].expand(4, 4), x.T),
            torch.special.airy_ai(x.T, out=x.new_empty(0)),
            torch.linalg.lstsq(x[:, :3], x).solution,
        ]

    assert [y.stride() for y in program("tarry")] == [y.stride() for y in program("cpu")]
    assert len(tarry.metrics.executed_fallback_ops()) == 3


def test_a_layout_that_is_not_kept_is_never_made():
    x = torch.randn(8, 16, 16, 16).to("tarry", memory_format=torch.channels_last)
    start_counting()
    functional.hardswish(x.flip(2).exp() + x).tanh().sum(1).cpu()
    assert tarry.max_memory_allocated() - tarry.memory_allocated() < x.nbytes


@pytest.mark.parametrize(
    "write",
    [
        lambda view: view.mul_(-1),
        lambda view: view.copy_(torch.ones(view.shape)),
        lambda view: view.erfinv_(),
        lambda view: torch.neg(view.clone(), out=view),
        lambda view: torch._foreach_add_([view], 1),
        lambda view: view.index_fill_(0, torch.tensor([1]).to(view.device), 7),
    ],
)
@pytest.mark.parametrize(("sizes", "strides"), [((5, 3), (3, 5)), ((2, 2, 2), (6, 7, 4))])
def test_a_view_whose_axes_interleave_takes_a_write(write, sizes, strides):
    def program(device):
        x = torch.rand(24).to(device)
        write(x.as_strided(sizes, strides, 1))
        return x

    assert_as_eager(program)


def test_a_write_through_interleaved_axes_has_a_gradient():
    def program(device):
        leaf = torch.rand(12).to(device).requires_grad_()
        x = leaf * 2
        x.unfold(0, 6, 2)[:, ::5].exp_()
        return torch.autograd.grad(x.sum(), leaf)

    assert_as_eager(program)
