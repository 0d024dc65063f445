"""`torch._grouped_mm`, on small whole numbers, whose sums are exact in any order."""

import itertools

import pytest
import torch
from conftest import assert_close

import tarry


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_grouped_matmul_is_one_graph_for_any_routing(dtype):
    def program(device, ends):
        torch.manual_seed(0)
        a, b, g = (
            torch.randint(-2, 3, shape).to(device, dtype).requires_grad_()
            for shape in [(40, 8), (4, 16, 8), (40, 16)]
        )
        y = torch._grouped_mm(a, b.mT, torch.tensor(ends, dtype=torch.int32).to(device))
        y.backward(g.detach())
        return y.detach(), a.grad, b.grad

    for ends in [[10, 20, 30, 40], [0, 0, 39, 40], [1, 2, 3, 40], [17, 34, 34, 40], [40] * 4]:
        assert_close(program("tarry", ends), program("cpu", ends), rtol=0, atol=0)
    assert tarry.metrics.graph_count() == 1
    assert tarry.metrics.executed_fallback_ops() == []


def numbers(*shape):
    return torch.randint(-2, 3, shape).double()


def on_device(a, b, ends, dtype):
    ends = torch.tensor(ends, dtype=torch.int32).to("tarry")
    return torch._grouped_mm(a.to("tarry", dtype), b.to("tarry", dtype), ends).cpu()


def assert_as_defined(x, y, matrices, ends, dtype):
    spans = [slice(*pair) for pair in itertools.pairwise([0, *ends])]
    products = torch.zeros_like(y)
    for span, matrix in zip(spans, matrices, strict=True):
        products[span] = x[span] @ matrix
    sums = torch.stack([x[span].T @ y[span] for span in spans])
    for got, expected in [
        (on_device(x, matrices, ends, dtype), products),
        (on_device(matrices.mT, x.T, ends, dtype), products.T),
        (on_device(x.T, y, ends, dtype), sums),
        (on_device(x.T.contiguous(), y.T.contiguous().T, ends, dtype), sums),
    ]:
        torch.testing.assert_close(got, expected.to(dtype), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("rows", "groups", "depth", "width"),
    [(1, 3, 8, 8), (3, 1, 1, 1), (77, 5, 19, 33), (40, 1, 8, 24), (2500, 2, 9, 17)],
)
def test_each_form_follows_its_definition(rows, groups, depth, width, dtype):
    torch.manual_seed(0)
    x, y = numbers(rows, depth), numbers(rows, width)
    drawn = [sorted(torch.randint(rows + 1, (groups,)).tolist()) for _ in range(3)]
    for matrices in (numbers(groups, depth, width), numbers(groups, width, depth).mT):
        for ends in [*drawn, [0] * groups, [rows] * groups]:
            assert_as_defined(x, y, matrices, ends, dtype)
    assert tarry.metrics.executed_fallback_ops() == []


def test_an_infinity_stays_in_its_own_group():
    torch.manual_seed(0)
    x, y, matrices = numbers(30, 8), numbers(30, 16), numbers(4, 8, 16)
    x[9, 2] = y[10, 3] = matrices[2, 1, 1] = x[29, 0] = torch.inf
    assert_as_defined(x, y, matrices, [9, 14, 23, 29], torch.float32)


def test_ends_that_fall_or_pass_the_last_row_are_moved_between():
    torch.manual_seed(0)
    x, y, matrices = numbers(30, 8), numbers(30, 16), numbers(4, 8, 16)
    for a, b in [(x, matrices), (x.T, y)]:
        wild = on_device(a, b, [-5, 14, 3, 2**31 - 1], torch.float32)
        assert torch.equal(wild, on_device(a, b, [0, 14, 14, 30], torch.float32))


def test_the_ends_may_lie_on_the_host():
    torch.manual_seed(0)
    x, matrices, ends = (
        numbers(8, 16).float(),
        numbers(2, 16, 8).float(),
        torch.tensor([3, 8]).int(),
    )
    y = torch._grouped_mm(x.to("tarry"), matrices.to("tarry"), ends)
    assert torch.equal(y.cpu(), torch._grouped_mm(x, matrices, ends))
