"""Orthogonal polynomials, by their recurrences. Only the highest degree is read."""

from collections.abc import Callable

import torch
from torch import Tensor

from tarry._decompositions.table import aten, decomposes, floating, require

# From a degree, the argument, and the polynomials of that degree and the one before.
Recurrence = Callable[[int, Tensor, Tensor, Tensor], Tensor]

_HIGHEST_DEGREE = 128


def _add(name: str, linear: Callable[[Tensor], Tensor], following: Recurrence) -> None:
    @decomposes(getattr(aten, f"special_{name}").default)
    def evaluate(given: Tensor | float, n: Tensor | float) -> Tensor:
        dtype = floating(given, n)
        x, degrees = (torch.as_tensor(each, dtype=dtype, device="tarry") for each in (given, n))
        x, degrees = x.double(), degrees.trunc()
        highest = (float(degrees.max()) if n.numel() else 0) if isinstance(n, Tensor) else n
        require(highest <= _HIGHEST_DEGREE)
        x = 2 * x - 1 if name.startswith("shifted") else x
        before, latest = torch.ones_like(x), linear(x)
        result = torch.where(degrees == 1, latest, before * (degrees == 0))
        for degree in range(1, int(max(highest, 0))):
            before, latest = latest, following(degree, x, latest, before)
            result = torch.where(degrees == degree + 1, latest, result)
        return result.to(dtype)


def _add_chebyshev(kind: str, slope: int, offset: int) -> None:
    for name in (f"chebyshev_polynomial_{kind}", f"shifted_chebyshev_polynomial_{kind}"):
        _add(name, lambda x: slope * x + offset, lambda _, x, p, q: 2 * x * p - q)


_add_chebyshev("t", 1, 0)
_add_chebyshev("u", 2, 0)
_add_chebyshev("v", 2, -1)
_add_chebyshev("w", 2, 1)
_add("hermite_polynomial_h", lambda x: 2 * x, lambda n, x, p, q: 2 * (x * p - n * q))
_add("hermite_polynomial_he", lambda x: x, lambda n, x, p, q: x * p - n * q)
_add(
    "laguerre_polynomial_l",
    lambda x: 1 - x,
    lambda n, x, p, q: ((2 * n + 1 - x) * p - n * q) / (n + 1),
)
_add(
    "legendre_polynomial_p", lambda x: x, lambda n, x, p, q: ((2 * n + 1) * x * p - n * q) / (n + 1)
)
