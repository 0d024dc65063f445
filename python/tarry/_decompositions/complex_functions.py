"""Functions of complex numbers, from those of their real and imaginary parts."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tarry._decompositions.complex_numbers import Number, joined, parts, promoted
from tarry._decompositions.table import aten, decomposes_complex, require


def _of_parts(name: str) -> Callable[[Callable[[Tensor, Tensor], Tensor]], None]:
    def register(function: Callable[[Tensor, Tensor], Tensor]) -> None:
        @decomposes_complex(getattr(aten, name).default)
        def of_complex(z: Tensor) -> Tensor:
            require(z.is_complex())
            return function(*parts(z))

    return register


def _times(size: Tensor, factor: Tensor) -> Tensor:
    """A factor of zero stays zero, though the size has overflowed."""
    return torch.where(factor == 0, factor * size.sign(), size * factor)


_of_parts("abs")(torch.hypot)
_of_parts("angle")(lambda x, y: torch.atan2(y, x))
_of_parts("exp")(lambda x, y: joined(x.exp() * y.cos(), _times(x.exp(), y.sin())))
_of_parts("log")(lambda x, y: joined(torch.hypot(x, y).log(), torch.atan2(y, x)))
_of_parts("sin")(lambda x, y: joined(_times(y.cosh(), x.sin()), y.sinh() * x.cos()))
_of_parts("cos")(lambda x, y: joined(y.cosh() * x.cos(), -_times(y.sinh(), x.sin())))
_of_parts("sinh")(lambda x, y: joined(x.sinh() * y.cos(), _times(x.cosh(), y.sin())))
_of_parts("cosh")(lambda x, y: joined(x.cosh() * y.cos(), _times(x.sinh(), y.sin())))
decomposes_complex(aten.reciprocal.default)(lambda z: z.new_ones(()) / z)
decomposes_complex(aten.rsqrt.default)(lambda z: z.sqrt().reciprocal())
decomposes_complex(aten.tan.default)(lambda z: (z * 1j).tanh() * -1j)
decomposes_complex(aten.tanh_backward.default)(lambda g, y: g * (1 - y * y).conj())
decomposes_complex(aten.sigmoid.default)(lambda z: (1 + (-z).exp()).reciprocal())
decomposes_complex(aten.sigmoid_backward.default)(lambda g, y: g * ((1 - y) * y).conj())
decomposes_complex(aten.log2.default)(lambda z: z.log() / math.log(2))
decomposes_complex(aten.log10.default)(lambda z: z.log() / math.log(10))


@_of_parts("sgn")
def direction(x: Tensor, y: Tensor) -> Tensor:
    length = torch.hypot(x, y)
    length = torch.where(length == 0, 1, length)
    return joined(x / length, y / length)


@_of_parts("sqrt")
def square_root(x: Tensor, y: Tensor) -> Tensor:
    """The larger part is found first, since the formula for the other one would cancel."""
    larger = torch.where(y.isinf(), math.inf, (x.abs() / 2 + torch.hypot(x, y) / 2).sqrt())
    smaller = torch.where((larger == 0) | y.isinf(), larger, y.abs() / (2 * larger))
    return joined(
        torch.where(x >= 0, larger, smaller), torch.where(x >= 0, smaller, larger).copysign(y)
    )


@_of_parts("tanh")
def tanh(x: Tensor, y: Tensor) -> Tensor:
    """From tanh x and tan y by the formula for a sum, in which nothing overflows."""
    real, slope = x.tanh(), y.tan()
    size = 1 + (real * slope).square()
    return joined(real * (1 + slope * slope) / size, slope / x.cosh().square() / size)


@decomposes_complex(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def power(base: Number, exponent: Number) -> Tensor:
    dtype = promoted(base, exponent)
    base = torch.as_tensor(base, dtype=dtype, device="tarry")
    if not isinstance(exponent, Tensor) and exponent in (0, 1, 2, 3, -1, -2, 0.5, -0.5):
        factor = base.sqrt() if abs(exponent) == 0.5 else base
        count = math.ceil(abs(exponent))
        result = math.prod([factor] * (count - 1), start=factor) if count else torch.ones_like(base)
        return result.reciprocal() if exponent.real < 0 else result
    exponent = torch.as_tensor(exponent, dtype=dtype, device="tarry")
    result = (base.to(torch.complex128).log() * exponent).exp().to(dtype)
    return torch.where((base == 0) & (exponent.real > 0), 0, result)


@decomposes_complex(aten.linalg_vector_norm.default)
def norm(z: Tensor, *options: Any, dtype: torch.dtype | None = None) -> Tensor:
    return aten.linalg_vector_norm.default(z.to(dtype or z.dtype).abs(), *options)


@decomposes_complex(aten.norm.ScalarOpt_dim)
def p_norm(z: Tensor, *options: Any) -> Tensor:
    return aten.norm.ScalarOpt_dim(z.abs(), *options)


@decomposes_complex(aten.var.correction)
def variance(z: Tensor, *axes: Any, **options: Any) -> Tensor:
    real, imaginary = (aten.var.correction(part, *axes, **options) for part in parts(z))
    return real + imaginary


decomposes_complex(aten.std.correction)(lambda *args, **kwargs: variance(*args, **kwargs).sqrt())
