"""Pooling with windows that are too large to take tap by tap."""

import math
import random

import pytest
import torch
from conftest import assert_as_eager, start_counting
from torch.nn import functional

import tarry


def drawn_case(seed, is_max):
    dice = random.Random(seed)
    rank = 1 + seed % 3
    window = [dice.randint(*[(28, 60), (6, 12), (4, 6)][rank - 1]) for _ in range(rank)]
    dilation = [dice.choice([1, 1, 2]) if is_max else 1 for _ in window]
    options = {
        "stride": [dice.choice([1, 2, 3, k, k + 2]) for k in window],
        "padding": [dice.choice([0, dice.randint(0, k // 2)]) for k in window],
        "ceil_mode": dice.random() < 0.5,
    }
    options |= {"dilation": dilation} if is_max else {"count_include_pad": dice.random() < 0.5}
    image = [
        k * d + dice.choice([0, 1, k, 2 * k + 1]) for k, d in zip(window, dilation, strict=True)
    ]
    return [2, 3, *image], window, options


@pytest.mark.parametrize("seed", range(9))
def test_a_large_window_chooses_as_in_eager(seed):
    shape, window, options = drawn_case(seed, is_max=True)
    pool = getattr(functional, f"max_pool{len(window)}d")

    def program(device):
        x = torch.randint(50, shape).float()
        x[0, 0] = -math.inf
        x[0, 1][x[0, 1] < 2] = math.nan
        x = x.to(device).requires_grad_()
        y, indices = pool(x, window, return_indices=True, **options)
        slopes = torch.autograd.grad(y, x, torch.randn(y.shape).to(device))
        return y.nan_to_num(99), indices, slopes

    assert_as_eager(program)


@pytest.mark.parametrize("seed", range(18))
def test_a_large_window_is_averaged_as_in_eager(seed):
    shape, window, options = drawn_case(seed, is_max=False)
    pool = getattr(functional, f"avg_pool{len(window)}d")

    def program(device):
        x = torch.randn(shape).to(device).requires_grad_()
        y = pool(x, window, **options)
        return y, torch.autograd.grad(y, x, 100 * torch.rand(y.shape).to(device))

    assert_as_eager(program)


@pytest.mark.parametrize("padding", [0, 2])
@pytest.mark.parametrize("pool", [functional.max_pool2d, functional.avg_pool2d])
def test_a_window_may_be_far_larger_than_its_image(pool, padding):
    def program(device):
        x = torch.randn(2, 3, 7, 7).to(device).requires_grad_()
        y = pool(x, 1280, padding=padding, ceil_mode=True)
        return y, torch.autograd.grad(y.square().sum(), x)

    assert_as_eager(program)
    assert tarry.max_memory_allocated() - tarry.memory_allocated() < 100_000


@pytest.mark.parametrize("pool", [functional.max_pool1d, functional.avg_pool1d])
def test_a_graph_does_not_grow_with_its_window(pool):
    def ops(window):
        x = torch.randn(2, 3, 9 * window).to("tarry").requires_grad_()
        start_counting()
        torch.autograd.grad(pool(x, window, window // 4).sum(), x)[0].cpu()
        return tarry.metrics.counter_value("RecordedOps")

    assert 0 < ops(400) == ops(40)


@pytest.mark.parametrize("shape", [(2, 13, 11), (2, 2, 6, 5)])
@pytest.mark.parametrize("padding", [0, 2])
@pytest.mark.parametrize("counts_padding", [False, True])
def test_a_window_that_overhangs_the_padding_is_averaged_as_in_eager(
    shape, padding, counts_padding
):
    def program(device):
        x = torch.randn(shape).to(device).requires_grad_()
        y = functional.avg_pool2d(x, 5, 3, padding, True, counts_padding)
        return y, torch.autograd.grad(y.square().sum(), x)

    assert_as_eager(program)
