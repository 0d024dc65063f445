"""No rewrite or composed op may overflow, or lose digits, where eager PyTorch does not."""

import math

import pytest
import torch
from conftest import assert_as_eager, assert_close, start_counting
from torch.nn import functional

import tarry

EXACTLY = {"rtol": 0, "atol": 0, "equal_nan": True}


def assert_same_as_eager(program, **tolerances):
    """`program` is given a function that puts its numbers on the device."""

    def on(device):
        return program(lambda values, dtype=None: torch.as_tensor(values, dtype=dtype).to(device))

    torch.testing.assert_close(on("tarry").cpu(), on("cpu"), **EXACTLY | tolerances)
    assert tarry.metrics.executed_fallback_ops() == []


@pytest.mark.parametrize("rows", [3, 400])
def test_an_embeddings_gradient_accumulates_to_eagers_bits(rows):
    def program(on):
        draw = torch.Generator().manual_seed(0)
        table = on(torch.zeros(rows, 4)).requires_grad_()
        for _ in range(8):
            tokens, slopes = (
                torch.randint(3, (50,), generator=draw),
                torch.rand(50, 4, generator=draw),
            )
            functional.embedding(on(tokens), table).backward(on(slopes))
        return table.grad

    assert_same_as_eager(program)


def test_an_embeddings_gradient_accumulates_with_no_second_table():
    table = torch.zeros(4096, 64, device="tarry", requires_grad=True)
    tokens = torch.tensor([5, 9, 5, 5], device="tarry")
    functional.embedding(tokens, table).sum().backward()
    start_counting()
    before = tarry.memory_allocated()
    functional.embedding(tokens, table).sum().backward()
    assert table.grad[:, 0].cpu()[[4, 5, 9]].tolist() == [0, 6, 2]
    assert tarry.max_memory_allocated() - before < table.nbytes / 10


@pytest.mark.parametrize("depth", [100, 256, 400, 512, 4096])
def test_a_product_is_finished_before_it_is_added(depth):
    def program(on):
        total = on(torch.full((100, 100), 2.0**24))
        total += on(torch.full((100, depth), 1.8 / depth)) @ on(torch.ones(depth, 100))
        return total

    assert_same_as_eager(program)


@pytest.mark.parametrize(
    ("op", "result", "first", "second"),
    [
        (torch.addmm, (1, 1), (1, 1), (1, 1)),
        (torch.addmv, (1,), (1, 1), (1,)),
        (torch.addbmm, (1, 1), (2, 1, 1), (2, 1, 1)),
        (torch.baddbmm, (2, 1, 1), (2, 1, 1), (2, 1, 1)),
        (torch._addmm_activation, (1,), (1, 1), (1, 1)),
    ],
)
def test_a_term_with_a_zero_coefficient_is_left_out(op, result, first, second):
    def full(shape, value):
        return torch.full(shape, value, device="tarry")

    assert (op(full(result, 3.0), full(first, math.nan), full(second, 1.0), alpha=0) == 3).all()
    assert (op(full(result, math.nan), full(first, 0.0), full(second, 1.0), beta=0) == 0).all()


@pytest.mark.parametrize(
    ("factors", "dtype"),
    [
        ([0.0] + [2.0] * 1500, torch.float32),
        ([2.0**-100, 2.0**100, 2.0**100, 2.0**-100] * 9, torch.float32),
        ([5e-324, 2.0**1000, 2.0**1000, -(2.0**-1000), 3, 0, math.inf], torch.float64),
        ([3, 2**40, 7, 2**30 + 1], torch.int64),
    ],
)
def test_no_partial_product_leaves_the_range(factors, dtype):
    assert_same_as_eager(lambda on: on(factors, dtype).cumprod(0))
    x = torch.tensor(factors[:-1], dtype=dtype)
    assert x.to("tarry").prod().item() == x.cumprod(0)[-1].item()


SPECIAL_CASES = {
    "scattered product": lambda on: on([0.0]).scatter_reduce(
        0, on([0] * 200), on([2.0] * 200), "prod"
    ),
    "running sum": lambda on: on([1e8, 1, -1e8, -3e38, 3e38, 3e38]).cumsum(0)[[2, 5]],
    "large deviation": lambda on: on([[1e20, -1e20], [1e-30, -1e-30]]).std(1),
    "flat float64": lambda on: torch.stack(
        torch.std_mean(on([[0.1] * 7, [1e308] * 7], torch.double), 1)
    ),
    "norm of one element": lambda on: on([[1e30], [-1e-30]]).norm(dim=1),
    "decimals": lambda on: on([1.2345, 0.777]).round(decimals=3),
    "ldexp of frexp": lambda on: torch.ldexp(*torch.frexp(on([3e38, 1e-44]))),
    "ldexp": lambda on: torch.ldexp(on([1e30, 0, 1, 1]), on([-160, 200, 5000, -5000])),
    "ldexp in place": lambda on: on([1e-3], torch.half).ldexp_(on([20])),
    "ldexp into": lambda on: torch.ldexp(on([1e-30]), on([[200], [3]]), out=on([])),
    "ldexp by reals": lambda on: torch.ldexp(on([3.0, 0]), on([2.0, 200])),
    "ldexp in float64": lambda on: torch.ldexp(
        on([1e300, 0, 5e-324, 1.1, 0.3], torch.double), on([-2000, 5000, 2090, -1073, 777])
    ),
    "nan_to_num": lambda on: on([math.inf, -math.inf, math.nan], torch.half).nan_to_num(1e9, 1e5),
    "nan_to_num in bfloat16": lambda on: on([math.inf], torch.bfloat16).nan_to_num(
        posinf=torch.finfo(torch.float).max
    ),
    "fill of one": lambda on: on([0.0], torch.half).new_full([1], -1e9),
    "fill of a slice": lambda on: (x := on([0.0, 0], torch.half), x[:1].fill_(-1e9))[0],
    "flat layer norm": lambda on: functional.layer_norm(on([[12345.678] * 768]), [768]),
    "flat group norm": lambda on: functional.group_norm(on([[[12345.678] * 3] * 2]), 2),
    "too many decimals": lambda on: on([1.5, 0], torch.half).round(decimals=300),
    "large gelu": lambda on: functional.gelu(on([3e38]), approximate="tanh"),
    "integer power": lambda on: torch.cat([on([3, -7]) ** 70, on([3, -7]) ** on([70, 41])]),
}


@pytest.mark.parametrize("name", SPECIAL_CASES)
def test_extreme_numbers_give_what_eager_gives(name):
    assert_same_as_eager(SPECIAL_CASES[name])


def test_a_wide_margin_keeps_its_gradient():
    def program(on):
        x = on([20.0, -3]).requires_grad_()
        return torch.autograd.grad(functional.soft_margin_loss(x, on([1.0, 1])), x)[0]

    assert_same_as_eager(program, rtol=1e-6)


@pytest.mark.parametrize(
    ("op", "arguments", "dtype"),
    [
        (torch.linspace, (0, 2**24 + 1, 2), torch.int64),
        (torch.linspace, (-7.9, 2**40 + 3, 11), torch.int64),
        (torch.linspace, (0, 2**31 - 1, 7), torch.int32),
        (torch.linspace, (2**53 + 1, 0, 1), torch.int64),
        (torch.logspace, (0, 15, 16), torch.int64),
        (torch.logspace, (1.2, 3, 1), torch.int64),
        (torch.arange, (0, 2**53 + 1, 2**53), torch.int64),
        (torch.arange, (2**62 + 3, 2**62, -1), torch.int64),
        (torch.arange, (2**60 + 5, 2**60, 7), torch.int64),
        (torch.arange, (2**60, 2**60 + 5, -7), torch.int64),
        (torch.logspace, (0, math.nan, 0), torch.int64),
        (torch.arange, (0, 4.5), torch.int64),
        (torch.arange, (0.5, 7, 1.5), torch.int64),
    ],
)
def test_ranges_of_integers_are_exact(op, arguments, dtype):
    assert_as_eager(lambda device: op(*arguments, dtype=dtype, device=device), rtol=0, atol=0)


@pytest.mark.parametrize(("shape", "dim"), [((40000,), 0), ((17, 30011), 1), ((2000, 5), 0)])
def test_a_long_sum_of_equal_terms_stays_within_a_few_roundings(shape, dim):
    for term in (0.1, 1 / shape[dim], 0.7):
        x = torch.full(shape, term)
        assert_close(x.to("tarry").sum(dim).double(), x.double().sum(dim), rtol=4e-7, atol=0)


def test_categorical_accepts_its_own_probabilities():
    weights = torch.ones(40000).to("tarry")
    assert torch.distributions.Categorical(weights, validate_args=True).probs.shape == (40000,)


@pytest.mark.parametrize("draw", ["uniform_", "normal_", "exponential_", "cauchy_"])
def test_float64_draws_have_more_bits_than_float32_holds(draw):
    x = getattr(torch.empty(1000, dtype=torch.float64, device="tarry"), draw)().cpu()
    assert not (x.float().double() == x).any()


def test_float64_normals_are_normal():
    x = torch.randn(20000, dtype=torch.float64, device="tarry").cpu().sort()[0]
    assert (torch.special.ndtr(x) - torch.linspace(0, 1, len(x))).abs().max() < 0.015


def test_float64_coins_see_a_probability_that_float32_cannot():
    torch.manual_seed(3)
    draws = torch.rand(1000, dtype=torch.float64, device="tarry")
    for nudge, heads in [(0, 0), (2**-53, 1000)]:
        torch.manual_seed(3)
        assert torch.bernoulli(draws + nudge).sum().item() == heads


def test_a_place_outside_a_volume_takes_no_part_of_an_infinite_gradient():
    grid = torch.tensor([5, 0.1, 0.1]).view(1, 1, 1, 1, 3).to("tarry").requires_grad_()
    volume = torch.ones(1, 1, 2, 2, 2, device="tarry")
    torch.nn.functional.grid_sample(volume, grid, align_corners=False).sqrt().sum().backward()
    assert grid.grad.flatten().tolist() == [0, 0, 0]


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("place", [math.nan, math.inf, -math.inf, 1e30])
def test_grid_sample_gives_what_eager_does_at_a_place_that_is_not_finite(rank, place):
    def program(on):
        grid = on(torch.tensor([place, 0.2, 0.1][:rank])).view(*[1] * (rank + 1), rank)
        x = on(torch.ones(1, 1, *[2] * rank)).requires_grad_()
        y = functional.grid_sample(x, grid.requires_grad_(), align_corners=False)
        y.sum().backward()
        return torch.cat([each.flatten() for each in (y, x.grad, grid.grad)])

    assert_same_as_eager(program, equal_nan=True)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("count", [1, 3, 20])
def test_isin_finds_numbers_among_nans(count, invert):
    def program(on):
        candidates = [math.nan] * 2 * count + [*range(count), math.inf]
        return torch.isin(
            on([[math.nan, math.inf, -1], [0, 2, 19]]).T, on(candidates), invert=invert
        )

    assert_same_as_eager(program)


@pytest.mark.parametrize("count", [0, 3, 40])
@pytest.mark.parametrize("sought", [1, 257])
def test_isin_takes_candidates_of_a_narrower_dtype(sought, count):
    assert_same_as_eager(lambda on: torch.isin(on(sought), on(range(count), torch.uint8)))


def test_polygamma_and_zeta_give_their_limits_where_eager_overflows():
    poles, far = torch.tensor([-1.0, -100], device="tarry"), torch.tensor(math.inf, device="tarry")
    assert torch.polygamma(1, poles).tolist() == [math.inf, math.inf]
    assert torch.polygamma(2, far).item() == torch.special.zeta(2, far).item() == 0


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("rank", [2, 3])
def test_grid_sample_takes_a_grid_whose_batch_is_innermost(rank, padding):
    draw = torch.Generator().manual_seed(0)
    image = torch.randn(3, 5, *[4] * rank, generator=draw)
    places = 1.5 * torch.randn(*[6] * rank, 3, rank, generator=draw)

    def program(on):
        x, grid = on(image).clone().requires_grad_(), on(places).clone().requires_grad_()
        y = functional.grid_sample(x, grid.movedim(-2, 0), "bilinear", padding, False)
        y.square().sum().backward()
        return torch.cat([each.flatten() for each in (y, x.grad, grid.grad)])

    assert_same_as_eager(program, rtol=1e-4, atol=1e-4)


def test_zeta_of_a_huge_exponent_is_its_first_term():
    s, q = torch.tensor([[1e30], [math.inf]]), torch.tensor([0.5, 1, 2])
    assert torch.special.zeta(s.to("tarry"), q.to("tarry")).tolist() == 2 * [[math.inf, 1, 0]]


def test_erfinv_is_as_exact_as_float32():
    near_one = 1 - 2.0 ** -torch.arange(1, 25)
    values = torch.cat([torch.linspace(-1, 1, 2001), near_one, torch.tensor([1e-30, 2, math.nan])])
    assert_same_as_eager(lambda on: on(values).erfinv(), rtol=1e-6)


@pytest.mark.parametrize("name", ["i0", "i0e", "i1", "i1e"])
def test_a_modified_bessel_function_is_right_on_both_sides_of_its_seam(name):
    def program(device):
        x = torch.cat([torch.linspace(-45, 45, 901), torch.tensor([1e-9, 19.999, 20.001, 700])])
        return getattr(torch.special, name)(x.double().to(device))

    assert_as_eager(program, rtol=1e-13, atol=0)
