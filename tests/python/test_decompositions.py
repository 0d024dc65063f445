"""Cases of the decompositions that PyTorch's database of ops does not have."""

import math
import random

import pytest
import torch
from conftest import assert_as_eager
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


@pytest.mark.parametrize("size", [100, 33_333, 200_000])
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "bilinear", "align_corners": True},
        {"mode": "bicubic"},
        {"mode": "bicubic", "antialias": True},
    ],
    ids=str,
)
def test_a_long_axis_is_resized_on_the_device(size, options):
    length = 9000 if size == 100 else 50_000

    def program(device):
        x = torch.randn(1, 1, 1, length).to(device).requires_grad_()
        y = functional.interpolate(x, (1, size), **options)
        return y, torch.autograd.grad(y, x, torch.randn(y.shape).to(device))

    assert_as_eager(program)


def test_many_draws_follow_their_weights_in_little_memory():
    weights = torch.zeros(2, 50_000)
    weights[0, [7, 49_998]] = torch.tensor([1e38, 3e38])
    weights[1, 1:] = 1
    draws = torch.multinomial(weights.to("tarry"), 40_000, replacement=True).cpu()
    assert draws[0].unique().tolist() == [7, 49_998]
    assert (draws[0] == 7).double().mean() == pytest.approx(0.25, abs=0.01)
    assert draws[1].double().mean() == pytest.approx(25_000, rel=0.01)
    assert draws[1].min() > 0
    assert tarry.max_memory_allocated() < 100 * weights.nbytes
    assert tarry.metrics.executed_fallback_ops() == []


def test_a_fault_in_a_decomposition_is_raised_and_not_hidden_by_the_cpu(monkeypatch):
    monkeypatch.setattr(tarry._decompositions, "find", lambda *_: lambda x: x.shape[9])
    with pytest.raises(IndexError, match="tuple index"):
        torch.zeros(2, device="tarry").erfinv()
    assert tarry.metrics.executed_fallback_ops() == []


def test_a_mistake_in_a_decomposed_call_gets_pytorchs_own_error():
    with pytest.raises(RuntimeError, match="Halving dimension must be even"):
        functional.glu(torch.ones(2, 3, device="tarry"))


def test_an_error_of_earlier_work_comes_through_a_decomposition_that_reads():
    x = torch.ones(2, device="tarry")
    picked = x[torch.tensor([0, 4]).to("tarry") + 1]
    with pytest.raises(IndexError):
        picked.equal(x)


@pytest.mark.parametrize("loss", [functional.huber_loss, functional.smooth_l1_loss])
def test_the_mean_loss_of_an_empty_batch_has_a_gradient(loss):
    x = torch.ones(0, 3, device="tarry", requires_grad=True)
    loss(x, x.detach()).backward()
    assert x.grad.shape == (0, 3)


def test_the_unreduced_multilabel_loss_of_one_sample_has_no_axes():
    def program(device):
        x = torch.randn(4).to(device).requires_grad_()
        target = torch.tensor([3, 0, -1, 1]).to(device)
        loss = functional.multilabel_margin_loss(x, target, reduction="none")
        return loss, torch.autograd.grad(loss, x)

    assert_as_eager(program)


@pytest.mark.parametrize("dim", [0, 1])
def test_running_extremes_of_long_lines_keep_the_last_tie_and_the_sign_of_zero(dim):
    x = (torch.randn(9000, 3).round().clamp(max=0) * torch.randn(9000, 3).sign()).movedim(0, dim)
    x.movedim(dim, 0)[[5000, 8000], 1] = torch.nan
    for running, line in ((torch.cummax, x.clamp(max=0)), (torch.cummin, x.clamp(min=0))):
        (values, places), expected = running(line.to("tarry"), dim), running(line, dim)
        assert torch.equal(places.cpu(), expected.indices)
        assert torch.equal(values.cpu().view(torch.int), expected.values.view(torch.int))
    assert tarry.metrics.executed_fallback_ops() == []


@pytest.mark.parametrize("reduce", ["prod", "amax", "mean"])
def test_a_long_scatter_reduces_runs_that_cross_its_tiles(reduce):
    def program(device):
        index = torch.randint(5, (9000,)).to(device)
        source = (1 + torch.randn(9000, dtype=torch.float64) / 100).to(device)
        return source[:6].scatter_reduce(0, index, source, reduce, include_self=False)

    assert_as_eager(program)


def test_autocast_does_not_round_the_parts_of_a_decomposition():
    def program(device):
        a, b, ends = torch.randn(8, 16), torch.randn(2, 16, 16), torch.tensor([3, 8]).int()
        a, b, ends = (x.to(device) for x in (a, b, ends))
        with torch.autocast(device, torch.bfloat16):
            return torch._grouped_mm(a, b, ends), torch.matrix_exp((b[0] - b[0].T) / 8)

    assert_as_eager(program)


@pytest.mark.parametrize("dim", [0, 2])
def test_the_gradients_of_weight_norm(dim):
    def program(device):
        layer = torch.nn.utils.parametrizations.weight_norm(torch.nn.Conv1d(2, 4, 3), dim=dim)
        layer.to(device)(torch.randn(1, 2, 5).to(device)).square().sum().backward()
        return [x.grad for x in layer.parameters()]

    assert_as_eager(program)


def test_a_weight_that_was_frozen_in_forward_gets_no_second_derivative():
    layer = torch.nn.Linear(3, 3).to("tarry").requires_grad_(False)
    x = torch.ones(2, 3, device="tarry", requires_grad=True)
    y = layer(x).sum()
    layer.requires_grad_()
    (slope,) = torch.autograd.grad(y, x, create_graph=True)
    (slope.square().sum() + x.sum()).backward()
    assert layer.weight.grad is None


@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_of_unequal_samples_ignores_their_padding(is_flat, zero_infinity):
    frames, counts = [9, 4, 1, 3, 6], [4, 2, 0, 3, 1]
    # The fourth target's repeats need more frames than it has.
    targets = torch.tensor([[0, 1, 1, 3], [3, 3, 9, 9], [9, 9, 9, 9], [1, 1, 0, 9], [0, 9, 9, 9]])

    def program(device):
        x = torch.randn(9, 5, 4).log_softmax(2)
        x[4:, 1] = torch.nan
        x = x.to(device).requires_grad_()
        given = (targets[targets < 9] if is_flat else targets).to(device)
        losses = functional.ctc_loss(x, given, frames, counts, 2, "none", zero_infinity)
        (gradient,) = torch.autograd.grad(losses, x, torch.randn(5).to(device))
        return losses, gradient.isnan(), gradient.nan_to_num()

    assert_as_eager(program)


def test_ctc_gives_its_forward_variables_and_ignores_a_nan_off_every_path():
    def program(device):
        x = torch.randn(4, 1, 3).log_softmax(2)
        x[0, 0, 2] = torch.nan
        return torch._ctc_loss(x.to(device), torch.tensor([[1, 2]], device=device), [4], [2], 0)

    assert_as_eager(program)


@pytest.mark.parametrize("p", [0.5, 1.5, 2, 3])
@pytest.mark.parametrize("distances", [functional.pdist, lambda x, p: torch.cdist(x, x, p)])
def test_rows_that_coincide_pass_on_no_gradient(distances, p):
    def program(device):
        x = torch.tensor([[0.0, 0], [0, 0], [1, 2]], device=device, requires_grad=True)
        return torch.autograd.grad(distances(x, p).sqrt().sum(), x)

    assert_as_eager(program)


def test_the_pairs_of_many_rows_come_in_order():
    assert_as_eager(lambda device: functional.pdist(torch.randn(3001, 1).to(device), 1))


@pytest.mark.parametrize("count", [1, 2, 3, 8, 9])
@pytest.mark.parametrize("p", [1, 2])
def test_each_pair_of_rows_has_its_distance(count, p):
    def program(device):
        x = torch.randn(count, 3).to(device).requires_grad_()
        y = functional.pdist(x, p)
        return y, torch.autograd.grad(y, x, torch.randn(y.shape).to(device))

    assert_as_eager(program)


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float32, 1e-6), (torch.float64, 1e-14)])
def test_the_normal_quantile_holds_to_the_least_probability(dtype, rtol):
    least = math.log10(torch.finfo(dtype).tiny)
    p = torch.logspace(least, -0.5, 3000, dtype=torch.float64).to(dtype)
    p = torch.cat([p, 1 - p, torch.tensor([0, 0.5, -0.1, 1.1, torch.nan])])
    exact = torch.special.ndtri(p.double()).to(dtype)
    ours = torch.special.ndtri(p.to("tarry")).cpu()
    torch.testing.assert_close(ours, exact, rtol=rtol, atol=0, equal_nan=True)


@pytest.mark.parametrize("rate", [0.01, 9.9, 10.0, 300.0, 1e12])
def test_poisson_draws_follow_their_distribution(rate):
    count = 200_000
    rates = torch.full([count], rate, dtype=torch.float64)
    drawn = torch.poisson(rates.to("tarry")).cpu()
    edges = (rate + rate**0.5 * torch.linspace(-3, 3, 25, dtype=torch.float64)).floor().clamp(min=0)
    chances = torch.special.gammaincc(edges + 1, rates[0])
    shares = (drawn[:, None] <= edges).double().mean(0)
    assert ((shares - chances).abs() <= 4.5 * (chances * (1 - chances) / count).sqrt()).all()


def test_the_last_nan_wins_in_adaptive_and_fractional_max_pools():
    def program(device):
        x = torch.randn(2, 3, 7, 8)
        x = x.masked_fill(x > 1, torch.nan).to(device)
        options = {"return_indices": True, "_random_samples": torch.rand(2, 3, 2).to(device)}
        pools = [functional.adaptive_max_pool2d(x, size, True) for size in (1, 3, 5, (7, 2))]
        pools.append(functional.fractional_max_pool2d(x, 3, 4, **options))
        return [places for _, places in pools]

    assert_as_eager(program)


@pytest.mark.parametrize("channels", [1, 3, 16])
@pytest.mark.parametrize("sizes", [(5, 6), (3, 4, 5)])
def test_a_grid_samples_few_channels_and_many(channels, sizes):
    def program(device):
        x = torch.randn(2, channels, *sizes).to(device).requires_grad_()
        grid = torch.randn(2, *reversed(sizes), len(sizes)).to(device).requires_grad_()
        y = functional.grid_sample(x, grid, align_corners=False)
        return y, torch.autograd.grad(y, [x, grid], torch.randn(y.shape).to(device))

    assert_as_eager(program)


def test_a_cross_product_of_complex_vectors():
    def program(device):
        a, b = (torch.randn(3, 4, dtype=torch.cfloat).to(device) for _ in range(2))
        return torch.linalg.cross(a, b[:, :1], dim=0)

    assert_as_eager(program)


FAKE_QUANTIZERS = {
    "numbers": lambda x, scale, zero: torch.fake_quantize_per_tensor_affine(x, 0.3, 2, -4, 7),
    "tensors": lambda x, scale, zero: torch.fake_quantize_per_tensor_affine(
        x, scale[:1], zero[:1], -4, 7
    ),
    "channels": lambda x, scale, zero: torch.fake_quantize_per_channel_affine(
        x, scale, zero, 1, -4, 7
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("form", FAKE_QUANTIZERS)
def test_fake_quantization_stays_on_the_device(form, dtype):
    def program(device):
        x = torch.cat([torch.randn(90) * 2, torch.arange(-12, 12) / 8, torch.randn(6) * 1e6])
        x = x.view(10, 3, 4).to(device, dtype).requires_grad_()
        scale, zero = torch.tensor([0.25, 0.1, 0.7]), torch.tensor([1, -4, 0], dtype=torch.int)
        y = FAKE_QUANTIZERS[form](x, scale.to(device), zero.to(device))
        return y, torch.autograd.grad(y.sum(), x)

    assert_as_eager(program, atol=0, rtol=0)


@pytest.mark.parametrize("seed", range(12))
def test_patches_are_summed_where_they_overlap(seed):
    dice = random.Random(seed)
    # The last two have more taps than are added one by one.
    window = [dice.randint(1, 5) for _ in range(2)] if seed < 10 else [6, 5]
    options = {
        "dilation": [dice.randint(1, 3) for _ in window],
        "padding": [dice.randint(0, 3) for _ in window],
        "stride": [dice.randint(1, 6) if seed < 10 else 1 for _ in window],
    }
    sizes = [k * d + dice.randint(0, 9) for k, d in zip(window, options["dilation"], strict=True)]
    shape = functional.unfold(torch.empty(*[2] * (seed % 2), 3, *sizes), window, **options).shape
    dtype = [torch.float32, torch.bfloat16, torch.complex64][seed % 3]

    def program(device):
        patches = torch.randint(-3, 4, shape).to(device, dtype)
        return functional.fold(patches, sizes, window, **options)

    assert_as_eager(program, atol=0, rtol=0)
