"""Bessel functions of order zero and one, in float64."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from tarry._decompositions.special import in_float64, polynomial
from tarry._decompositions.table import aten, decomposes

EULER = 0.5772156649015329
# Up to this the series lose few digits, and from it on Hankel's expansion needs few terms.
FAR = 14


def _near_terms(order: int, count: int) -> list[float]:
    """The coefficients of the series in the square of half the argument."""
    return [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(count)]


def _far_terms(order: int, count: int) -> list[float]:
    """The coefficients of Hankel's expansion, in the argument's reciprocal."""
    terms = [1.0]
    for k in range(1, count):
        terms.append(terms[-1] * (4 * order - (2 * k - 1) ** 2) / (8 * k))
    return terms


def _scaled_bessel(x: Tensor, order: int) -> Tensor:
    """I(order, x) / exp(|x|). Its series loses no digits, and so serves further out."""
    size = x.abs()
    near = polynomial(_near_terms(order, 36), size * size / 4) * (size / 2) ** order * (-size).exp()
    far = polynomial(_far_terms(order, 24), -1 / size) * size.rsqrt() / math.sqrt(2 * math.pi)
    value = torch.where(size > 20, far, near)
    return value if order == 0 else value * x.sign()


def _add_bessel(order: int, scaled: str, *plain: str) -> None:
    decomposes(getattr(aten, scaled).default)(in_float64(lambda x: _scaled_bessel(x, order)))
    unscaled = in_float64(lambda x: _scaled_bessel(x, order) * x.abs().exp())
    decomposes(*(getattr(aten, name).default for name in plain))(unscaled)


_add_bessel(0, "special_i0e", "i0", "special_modified_bessel_i0")
_add_bessel(1, "special_i1e", "special_i1", "special_modified_bessel_i1")


def _series(x: Tensor, order: int, sign: int, terms: int) -> tuple[Tensor, Tensor]:
    """J, or I if `sign` is positive, and the sum from which Y or K is made."""
    harmonic = [sum(1 / i for i in range(1, k + 1)) - EULER for k in range(terms + 1)]
    plain = _near_terms(order, terms)
    weighted = [c * (harmonic[k] + harmonic[k + order]) / 2 for k, c in enumerate(plain)]
    first, second = (polynomial(c, sign * x * x / 4) * (x / 2) ** order for c in (plain, weighted))
    return first, (x / 2).log() * first - second


def _hankel(x: Tensor, order: int, shift: float) -> Tensor:
    """J for a large argument, or Y if its phase is shifted by a quarter turn."""
    terms = _far_terms(order, 20)
    even, odd = (polynomial(terms[i::2], -1 / (x * x)) for i in range(2))
    phase = x - (order / 2 + 0.25 + shift) * math.pi
    return (2 / (math.pi * x)).sqrt() * (even * phase.cos() - odd / x * phase.sin())


def _first_kind(x: Tensor, order: int) -> Tensor:
    far = _hankel(x.abs(), order, 0) * x.sign() ** order
    return torch.where(x.abs() < FAR, _series(x, order, -1, 32)[0], far)


def _second_kind(x: Tensor, order: int) -> Tensor:
    near = 2 / math.pi * (_series(x, order, -1, 32)[1] - order / x)
    return torch.where(x == 0, -math.inf, torch.where(x < FAR, near, _hankel(x, order, 0.5)))


def _decaying(x: Tensor, order: int, is_scaled: bool) -> Tensor:
    """K: by its series up to two, and then by the midpoint rule for an integral."""
    near = (2 * order - 1) * _series(x, order, 1, 14)[1] + order / x
    step = 2 * (20 / x).sqrt().asinh() / 24
    t = step.unsqueeze(-1) * (torch.arange(24, dtype=x.dtype, device=x.device) + 0.5)
    far = step * ((-2 * x.unsqueeze(-1) * (t / 2).sinh().square()).exp() * (order * t).cosh()).sum(
        -1
    )
    near, far = (near * x.exp(), far) if is_scaled else (near, far * (-x).exp())
    return torch.where(x == 0, math.inf, torch.where(x == math.inf, 0, near.where(x <= 2, far)))


_FAMILIES: dict[str, Callable[..., Tensor]] = {
    "bessel_j": _first_kind,
    "bessel_y": _second_kind,
    "modified_bessel_k": functools.partial(_decaying, is_scaled=False),
    "scaled_modified_bessel_k": functools.partial(_decaying, is_scaled=True),
}
for _order in range(2):
    for _name, _function in _FAMILIES.items():
        _op = getattr(aten, f"special_{_name}{_order}").default
        decomposes(_op)(in_float64(functools.partial(_function, order=_order)))


@decomposes(aten.special_spherical_bessel_j0.default)
@in_float64
def spherical(x: Tensor) -> Tensor:
    return torch.where(x == 0, 1, torch.where(x.isinf(), 0, x.sin() / x))
