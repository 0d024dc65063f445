"""Cases of the decompositions that PyTorch's database of ops does not have."""

import pytest
import torch
from conftest import assert_as_eager, assert_close
from torch.nn import functional

import tarry


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("right", [False, True])
def test_a_number_is_sought_in_the_dtype_of_the_sequence(dtype, right):
    def program(device):
        ordered = torch.tensor([0.1, 0.7], dtype=dtype, device=device)
        return [
            (torch.searchsorted(ordered, x, right=right), torch.bucketize(x, ordered, right=right))
            for x in (0.1, 0.7)
        ]

    assert_as_eager(program)


def test_an_infinity_stays_one_in_windows_of_unequal_lengths():
    def program(device):
        x = torch.ones(1, 5, 5)
        x[0, 0, 0] = -torch.inf
        return functional.adaptive_avg_pool2d(x.to(device), 3)

    assert_as_eager(program)


def test_resizing_a_long_signal_goes_to_the_cpu_and_makes_no_square_matrix():
    signal = torch.randn(1, 1, 9000)
    ours = functional.interpolate(signal.to("tarry"), 100, mode="linear")
    assert_close(ours, functional.interpolate(signal, 100, mode="linear"))
    assert tarry.metrics.executed_fallback_ops() == ["aten::upsample_linear1d"]
