"""A large batch's statistics are taken in one reading, about a guess from its first samples."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import tarry

SHAPE = (16, 8, 64, 64)


def statistics(x):
    mean, variance = (torch.zeros(x.shape[1], dtype=x.dtype, device=x.device) for _ in range(2))
    F.batch_norm(x, mean, variance, training=True, momentum=1.0)
    return mean, variance


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("of_all", "of_the_first"), [(0, 0), (1e4, 0), (0, 1e4), (-1e6, 30)])
def test_an_offset_costs_no_digits(layout, of_all, of_the_first):
    x = torch.randn(SHAPE) + of_all
    x[:2] += of_the_first
    ours = statistics(x.to("tarry", memory_format=layout))
    exact = [each.float() for each in statistics(x.double())]
    assert_close(ours, exact, rtol=3e-6, atol=1e-7, check_device=False)


def test_equal_elements_have_no_variance():
    values = torch.tensor([0.1, -7.3, 1e5 / 3, 3e12, 1e-20, 0, 1, math.pi])
    mean, variance = statistics(values.view(8, 1, 1).expand(SHAPE).contiguous().to("tarry"))
    assert mean.tolist() == values.tolist()
    assert (variance.cpu() >= 0).all()
    assert (variance.cpu().sqrt() <= 1e-9 * values.abs()).all()


def test_what_is_not_finite_spoils_only_its_channel():
    x = torch.randn(SHAPE)
    x[0, 0, 0, 0] = x[9, 1, 0, 0] = math.inf
    x[0, 2, 0, 0] = x[9, 3, 0, 0] = math.nan
    assert_close(statistics(x.to("tarry")), statistics(x), equal_nan=True, check_device=False)


def test_bfloat16_is_never_stored_wide():
    x = torch.randn(SHAPE, dtype=torch.bfloat16)
    ours = x.to("tarry")
    tarry.mark_step()
    torch.tarry.reset_peak_memory_stats()
    before = torch.tarry.memory_allocated()
    y = F.batch_norm(ours, None, None, training=True).cpu()
    assert torch.tarry.max_memory_allocated() - before < 1.5 * x.nbytes
    assert_close(y, F.batch_norm(x.float(), None, None, training=True).bfloat16())
