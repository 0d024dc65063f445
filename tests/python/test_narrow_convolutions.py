"""Convolutions with too few channels to fill a vector, which the CPU computes in other ways."""

import math
import random

import pytest
import torch
from conftest import assert_close, start_counting
from torch.nn import functional

import tarry


def drawn_case(seed):
    """The shapes of an image and a weight, and the other arguments of `torch.convolution`."""
    dice = random.Random(seed)
    rank = 1 + seed % 3
    groups, filters, channels = dice.choice(
        [(1, 1, 1), (3, 1, 1), (1, 2, 1), (1, 1, 2), (1, 3, 3), (2, 3, 2)][: 4 if rank == 3 else 6]
    )
    window = [dice.randint(1, [9, 4, 3][rank - 1]) for _ in range(rank)]
    stride = [1] * rank
    for axis in dice.sample(range(rank), min(rank, 2)):
        stride[axis] = dice.choice([1, 2, 3, 4] if rank == 1 else [1, 2])
    dilation = [dice.choice([1, 1, 2, 3]) for _ in window]
    padding = [dice.choice([0, k // 2, k + 1]) for k in window]
    image = [k * d + dice.randint(1, 4) for k, d in zip(window, dilation, strict=True)]
    image[-1] += stride[-1] * dice.randint(36, 70)
    arguments = stride, padding, dilation, False, [0] * rank, groups
    return [2, groups * channels, *image], [groups * filters, channels, *window], arguments


def all_three(x, w, g, arguments):
    backward = torch.ops.aten.convolution_backward(g, x, w, None, *arguments, [True, True, False])
    return [torch.convolution(x, w, None, *arguments), *backward[:2]]


def drawn_operands(seed):
    image, weight, arguments = drawn_case(seed)
    x, w = (torch.randint(1, 4, shape).double() for shape in (image, weight))
    return [x, w, torch.randint_like(torch.convolution(x, w, None, *arguments), 1, 4)], arguments


@pytest.mark.parametrize("seed", range(24))
def test_whole_numbers_are_summed_exactly(seed):
    dtype = [torch.float32, torch.bfloat16, torch.float64, torch.float32][seed % 4]
    operands, arguments = drawn_operands(seed)
    with tarry.Profile() as profile:
        found = all_three(*(each.to("tarry", dtype) for each in operands), arguments)
        tarry.synchronize()
    assert_close(found, [each.to(dtype) for each in all_three(*operands, arguments)], 0, 0)
    assert "convolution of" not in profile.table()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("part", [1, 2], ids=["weight", "gradient"])
def test_padding_makes_no_nan_of_an_infinity(part, seed):
    operands, arguments = drawn_operands(seed)
    operands[part].view(-1)[0] = 1e9
    expected = [each.where(each < 1e9, math.inf) for each in all_three(*operands, arguments)]
    operands[part].view(-1)[0] = math.inf
    assert_close(all_three(*(each.to("tarry") for each in operands), arguments), expected, 0, 0)


@pytest.mark.parametrize(
    ("image", "window", "options"),
    [
        ([2, 1, 700], [64], {"stride": 24}),
        ([2, 1, 90], [11], {"padding": 5}),
        ([2, 2, 61], [5], {"stride": 5, "dilation": 2, "padding": 3}),
        ([3, 1, 9, 40], [3, 40], {}),
        ([2, 3, 13, 12], [4, 4], {"stride": 2, "padding": 1}),
        ([1, 4, 17, 16], [4, 3], {"stride": (4, 5), "groups": 2}),
        ([2, 1, 5, 7, 6], [2, 3, 3], {"stride": (2, 2, 1), "padding": (0, 1, 1)}),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_many_filters_give_few_channels_their_gradient_by_a_matmul(dtype, image, window, options):
    w = torch.randint(-2, 3, (64, image[1] // options.get("groups", 1), *window)).double()
    rank = len(window)
    y = getattr(functional, f"conv{rank}d")(torch.zeros(image).double(), w, **options)
    g = torch.randint_like(y, -2, 3)
    gradient = getattr(torch.nn.grad, f"conv{rank}d_input")
    with tarry.Profile() as profile:
        found = gradient(image, w.to("tarry", dtype), g.to("tarry", dtype), **options).cpu()
    assert_close(found, gradient(image, w, g, **options).to(dtype), 0, 0)
    assert "convolution of" not in profile.table()


def test_a_volume_that_is_flattened_gets_its_gradient():
    shapes = (2, 2, 3, 8, 32), (2, 2, 3, 3, 3), (2, 2, 1, 6, 30)
    operands = [torch.randint(3, shape).float() for shape in shapes]
    arguments = [1] * 3, [0] * 3, [1] * 3, False, [0] * 3, 1
    found = all_three(*(each.to("tarry") for each in operands), arguments)
    assert_close(found, all_three(*operands, arguments), 0, 0)


def test_the_products_are_not_stored_for_a_reader_that_cuts_the_rows_elsewhere():
    operands = torch.randn(3, 1, 60, 60), torch.randn(1, 1, 11, 11) / 11, torch.randn(9)

    def program(x, w, scales):
        return functional.conv2d(x, w, padding=5).view(-1, 9) * scales

    given = [each.to("tarry") for each in operands]
    start_counting()
    held = tarry.memory_allocated()
    assert_close(program(*given), program(*operands))
    assert tarry.max_memory_allocated() - held < 5 * operands[0].nbytes
