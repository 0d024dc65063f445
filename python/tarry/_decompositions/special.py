"""Elementwise functions that have no primitive. Most are computed in float64."""

import functools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch._ops import OpOverload

from tarry._decompositions.table import aten, decomposes, floating, require, widened

# The Bernoulli numbers B2, B4, and so on. Their series start this far from zero.
BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]
SHIFT = 10
GILES_NEAR = [1.50140941, 0.246640727, -4.17768164e-3, -1.25372503e-3, 2.1858087e-4]
GILES_NEAR += [-4.39150654e-6, -3.5233877e-6, 3.43273939e-7, 2.81022636e-8]
GILES_FAR = [2.83297682, 1.00167406, 9.43887047e-3, -7.6224613e-3, 5.73950773e-3]
GILES_FAR += [-3.67342844e-3, 1.34934322e-3, 1.00950558e-4, -2.00214257e-4]
# A fit of erfinv(x) / (x sqrt(w)) in 1 / sqrt(w), for w from 15 to 744. It is within 2.4e-7.
BEYOND_GILES = [1.00013386, -0.0183060549, -1.41830823, 7.06386217, -28.4560383, 86.8135724]
BEYOND_GILES += [-158.386802, 126.257036]


def in_float64(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(function)
    def in_doubles(*tensors: Tensor) -> Tensor:
        return function(*(x.double() for x in tensors)).to(floating(*tensors))

    return in_doubles


def polynomial(coefficients: Sequence[Tensor | float], x: Tensor) -> Tensor:
    """They go from the lowest power up."""
    return functools.reduce(lambda total, c: total * x + c, coefficients[::-1], torch.zeros_like(x))


def _rising(x: Tensor) -> tuple[Tensor, Tensor]:
    """The product of the steps from x, and its derivative."""
    product, slope = x, torch.ones_like(x)
    for step in range(1, SHIFT):
        product, slope = product * (x + step), slope * (x + step) + product
    return product, slope


def _is_pole(x: Tensor) -> Tensor:
    return (x <= 0) & (x == x.floor())


@decomposes(aten.lgamma.default)
@in_float64
def lgamma(x: Tensor) -> Tensor:
    """Stirling's series, and the reflection formula below one half."""
    near = torch.where(x < 0.5, 1 - x, x)
    is_shifted = near < SHIFT
    far = torch.where(is_shifted, near + SHIFT, near)
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]
    tail = polynomial(series, 1 / (far * far)) / far
    value = (far - 0.5) * far.log() - far + math.log(2 * math.pi) / 2 + tail
    value = value - torch.where(is_shifted, _rising(near)[0], 1).log()
    value = torch.where(
        x < 0.5, math.log(math.pi) - (math.pi * (x - x.round())).sin().abs().log() - value, value
    )
    return torch.where(
        x.isinf() | _is_pole(x), math.inf, torch.where((x == 1) | (x == 2), 0, value)
    )


@decomposes(aten.digamma.default)
@in_float64
def digamma(x: Tensor) -> Tensor:
    near = torch.where(x < 0, 1 - x, x)
    is_shifted = near < SHIFT
    far = torch.where(is_shifted, near + SHIFT, near)
    tail = polynomial([0, *(b / (2 * k) for k, b in enumerate(BERNOULLI, 1))], 1 / (far * far))
    product, slope = _rising(near)
    value = far.log() - 0.5 / far - tail - torch.where(is_shifted, slope / product, 0)
    reflected = torch.where(
        _is_pole(x), math.nan, value - math.pi / (math.pi * (x - x.round())).tan()
    )
    return torch.where(x < 0, reflected, value)


def _cotangent_derivative(order: int) -> list[int]:
    """Its coefficients as a polynomial in the cotangent, whose own derivative is -1 - cot^2."""
    coefficients = [0, 1]
    for _ in range(order):
        slopes = [power * c for power, c in enumerate(coefficients)][1:]
        coefficients = [-a - b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    return coefficients


def _hurwitz_zeta(s: Tensor | int, q: Tensor) -> Tensor:
    """A few terms, and the rest summed after Euler and Maclaurin. `q` is not far below zero."""

    def power(x: Tensor) -> Tensor:
        return math.prod([1 / x] * s, start=torch.ones_like(x)) if isinstance(s, int) else x**-s

    far = q + SHIFT
    series: list[Tensor | float] = []
    rising = s
    for k, b in enumerate(BERNOULLI, 1):
        series.append(b / math.factorial(2 * k) * rising)
        rising = rising * (s + 2 * k - 1) * (s + 2 * k)
    rest = far / (s - 1) + 0.5 + polynomial(series, 1 / (far * far)) / far
    # Where the power vanishes, its factor may be infinite.
    last = power(far)
    total = torch.where(last == 0, 0, last * rest)
    return sum((power(q + step) for step in reversed(range(SHIFT))), total)


@decomposes(aten.special_zeta.default)
def zeta(s: Tensor | float, q: Tensor | float) -> Tensor:
    dtype = floating(s, q)
    s, q = torch.broadcast_tensors(
        *(torch.as_tensor(x, dtype=torch.float64, device="tarry") for x in (s, q))
    )
    # Below zero, the terms up to zero are a difference of two such sums.
    near = torch.where(q > 0, q, q - q.floor())
    below = (_hurwitz_zeta(s, 1 - near) - _hurwitz_zeta(s, 1 - q)) * (1 - 2 * (s % 2))
    value = _hurwitz_zeta(s, near) + torch.where(q > 0, 0, below)
    value = torch.where((q <= 0) & (s != s.floor()), math.nan, value)
    value = torch.where(s < 1, math.nan, torch.where((s == 1) | _is_pole(q), math.inf, value))
    return value.to(dtype)


@decomposes(aten.polygamma.default)
def polygamma(order: int, x: Tensor) -> Tensor:
    require(0 <= order <= 8)
    if order == 0:
        return digamma(x)
    given = x.double()
    near = torch.where(given < 0, 1 - given, given)
    value = (-1) ** (order + 1) * math.factorial(order) * _hurwitz_zeta(order + 1, near)
    cot = 1 / (math.pi * (given - given.round())).tan()
    slope = sum(c * cot**power for power, c in enumerate(_cotangent_derivative(order)) if c)
    reflected = (-1) ** order * value - math.pi ** (order + 1) * slope
    reflected = torch.where(_is_pole(given), (-1) ** (order + 1) * math.inf, reflected)
    return torch.where(given < 0, reflected, value).to(floating(x))


def _erfinv_over_x(w: Tensor) -> Tensor:
    """Giles's polynomials (2010) in w = -log(1 - x^2). They are as exact as float32."""
    return torch.where(w < 5, polynomial(GILES_NEAR, w - 2.5), polynomial(GILES_FAR, w.sqrt() - 3))


def _inverse_erfc(p: Tensor) -> Tensor:
    """For p in [0, 1]."""
    w = -(p * (2 - p)).log()
    x = torch.where(w < 15, _erfinv_over_x(w), polynomial(BEYOND_GILES, w.rsqrt()) * w.sqrt())
    x = x * (1 - p)
    if p.dtype == torch.float64:
        # One step of Halley's method, on the logarithm of erfc.
        tail = x.erfc()
        reach = (x * x + tail.log()).exp() * (math.sqrt(math.pi) / 2)
        step = (tail / p).log() * reach
        x = torch.where(tail > 0, x + step + step * step * (x - 0.5 / reach), x)
    return torch.where(p == 0, math.inf, x)


@decomposes(aten.erfinv.default)
def erfinv(x: Tensor) -> Tensor:
    if x.dtype == torch.float64:
        near_zero = x * (math.sqrt(math.pi) / 2) * (1 + x * x * (math.pi / 12))
        return torch.where(x.abs() < 1e-4, near_zero, x.sign() * _inverse_erfc(1 - x.abs()))
    given = x.float()
    ratio = _erfinv_over_x(-((1 - given) * (1 + given)).log())
    return (torch.where(given.abs() == 1, math.inf, ratio) * given).to(floating(x))


@decomposes(aten.special_ndtri.default)
def ndtri(p: Tensor) -> Tensor:
    given = widened(p.to(floating(p)))
    x = math.sqrt(2) * _inverse_erfc(2 * torch.minimum(given, 1 - given))
    return torch.where(given < 0.5, -x, x).to(floating(p))


@decomposes(aten.special_erfcx.default)
@in_float64
def erfcx(x: Tensor) -> Tensor:
    fraction = x
    for k in reversed(range(1, 8)):
        fraction = x + k / 2 / fraction
    return torch.where(x > 20, 1 / math.sqrt(math.pi) / fraction, (x * x).exp() * x.erfc())


@decomposes(aten.hypot.default)
def hypot(a: Tensor, b: Tensor) -> Tensor:
    require(torch.result_type(a, b).is_floating_point)
    most, least = torch.maximum(a.abs(), b.abs()).double(), torch.minimum(a.abs(), b.abs()).double()
    length = most * (1 + torch.where(most == 0, 0, least / most).square()).sqrt()
    return torch.where(a.isinf() | b.isinf(), math.inf, length).to(floating(a, b))


decomposes(aten.fmax.default)(lambda a, b: torch.where(b.isnan() | (a >= b), a, b))
decomposes(aten.fmin.default)(lambda a, b: torch.where(b.isnan() | (a <= b), a, b))


@decomposes(aten.angle.default)
def angle(x: Tensor) -> Tensor:
    x = x.to(floating(x))
    return torch.where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi)


@decomposes(aten.nan_to_num.default)
def nan_to_num(
    x: Tensor, nan: float | None = None, high: float | None = None, low: float | None = None
) -> Tensor:
    if not x.is_floating_point():
        return x
    largest = torch.finfo(x.dtype).max
    given = [nan or 0, largest if high is None else high, -largest if low is None else low]
    # A number that the dtype cannot hold becomes an infinity, where a fill would refuse it.
    nan, high, low = torch.tensor(given, dtype=torch.float64, device="cpu").to(x.dtype).tolist()
    bounded = x.masked_fill(x == math.inf, high).masked_fill(x == -math.inf, low)
    return bounded.masked_fill(x.isnan(), nan)


@decomposes(aten.nextafter.default)
def nextafter(x: Tensor, target: Tensor) -> Tensor:
    """A step of a little over half the spacing rounds to the neighbour."""
    dtype = torch.result_type(x, target)
    limits = torch.finfo(dtype)
    x, target = (each.to("tarry", dtype).double() for each in (x, target))
    direction = (target > x).double() - (target < x).double()
    # The smallest numbers are scaled up, so that the step itself is not rounded.
    scale = torch.where(x.abs() < 2.0**-900, x.new_full((), 2.0**100), 1)
    moved = (
        x * scale + direction * (x * scale).abs() * (limits.eps / 2 * (1 + limits.eps))
    ) / scale
    evenly = x + direction * (limits.tiny * limits.eps)
    moved = torch.where(x.abs() < 2 * limits.tiny, evenly, moved)
    moved = torch.where(x.isinf(), limits.max, moved).copysign(torch.where(x == 0, direction, x))
    return torch.where(direction == 0, torch.where(x.isnan(), x, target), moved).to(dtype)


@decomposes(aten.frexp.Tensor)
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    require(x.is_floating_point() and x.dtype != torch.float64)
    wide = x.double()
    exponent = torch.where(wide.isfinite() & (wide != 0), wide.abs().log2().floor() + 1, 0)
    return (wide / exponent.exp2()).to(x.dtype), exponent.int()


def _power_of_two(n: Tensor) -> Tensor:
    """Exactly, for a whole number from -1022 to 1023. A GPU's `exp2` may be off in its last bit."""
    size = n.abs().long()
    power = math.prod(
        (torch.where(size & (1 << bit) != 0, n.new_full((), 2.0**2**bit), 1) for bit in range(10)),
        start=torch.ones_like(n),
    )
    return torch.where(n < 0, 1 / power, power)


def _times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    """In steps that float64 holds. Only the last can round, since the largest is taken last."""
    left, steps = exponent.double(), []
    for _ in range(3 if x.dtype == torch.float64 else 1):
        steps.append(left.clamp(-1022, 1023))
        left = left - steps[-1]
    return math.prod(map(_power_of_two, reversed(steps)), start=x.double()).to(x.dtype)


def _add_ldexp(op: OpOverload) -> None:
    @decomposes(op)
    def ldexp(x: Tensor, exponent: Tensor, **out: Tensor) -> Tensor:
        """PyTorch's CPU scales a float exactly by an integer. Otherwise it multiplies."""
        if not x.is_floating_point() or exponent.is_floating_point():
            return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, x, exponent, **out)
        result = _times_power_of_two(x, exponent)
        if not op._schema.is_mutable:
            return result
        target = out.get("out", x)
        return (target if target.shape == result.shape else target.resize_(result.shape)).copy_(
            result
        )


_add_ldexp(aten.ldexp.Tensor)
_add_ldexp(aten.ldexp.out)
_add_ldexp(aten.ldexp_.default)


@decomposes(aten.hardshrink_backward.default, aten.softshrink_backward.default)
def shrink_gradient(g: Tensor, x: Tensor, threshold: float) -> Tensor:
    return torch.where(x.abs() <= threshold, 0, g)
