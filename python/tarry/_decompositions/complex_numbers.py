"""Complex tensors as pairs of real ones: arithmetic, and the ops that only move or add elements.

The graph and its kernels then need no complex dtype, and complex arithmetic fuses with the rest.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._ops import OpOverload

from tarry._decompositions.table import (
    aten,
    decomposes,
    decomposes_complex,
    defined,
    require,
    widened,
)

Number: TypeAlias = Tensor | complex


def stored(x: Tensor) -> Tensor:
    """Its real numbers. The parts of a complex tensor lie along a new last axis."""
    x = x.resolve_conj().resolve_neg()
    return torch.view_as_real(x) if x.is_complex() else x


def parts(z: Number, dtype: torch.dtype | None = None) -> tuple[Any, Any]:
    """Its real and imaginary parts, once it is converted to a complex dtype."""
    if not isinstance(z, Tensor):
        return z.real, z.imag
    real = (dtype or z.dtype).to_real()
    if z.is_complex():
        return tuple(stored(z).to(real).unbind(-1))
    return z.to(real), z.new_zeros((), dtype=real).expand(z.shape)


def joined(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


def promoted(*values: Number) -> torch.dtype:
    """The dtype of an elementwise op's result."""
    if len(values) == 2:
        dtype = torch.result_type(*values)
    else:
        dtype = functools.reduce(torch.promote_types, (torch.as_tensor(x).dtype for x in values))
    require(dtype.is_complex)
    return dtype


@decomposes(aten.complex.default)
def from_parts(real: Tensor, imaginary: Tensor) -> Tensor:
    return joined(real, imaginary)


@decomposes(aten.polar.default)
def from_polar(length: Tensor, angle: Tensor) -> Tensor:
    radius, turn = widened(length), widened(angle)
    return joined((radius * turn.cos()).to(length.dtype), (radius * turn.sin()).to(length.dtype))


decomposes_complex(aten.complex.default)(from_parts)
decomposes_complex(aten.polar.default)(from_polar)


def _add_linear(op: OpOverload, *places: int, promotes: bool = False) -> None:
    """An op that acts alike on each part of the arguments at those places."""

    @decomposes_complex(op)
    def on_each_part(*args: Any, **kwargs: Any) -> Tensor:
        given = {i: args[i] for i in places if i < len(args)}
        first = args[places[0]]
        values = first if isinstance(first, list) else list(given.values())
        dtype = kwargs.pop("dtype", None) or (promoted(*values) if promotes else first.dtype)
        require(dtype.is_complex and not any(isinstance(x, complex) for x in kwargs.values()))
        require(promotes or all(getattr(x, "dtype", dtype) == dtype for x in values[1:]))

        def split(value: Any) -> Any:
            if isinstance(value, list):
                return [list(each) for each in zip(*map(split, value), strict=True)]
            return parts(value, dtype)

        pairs = {i: split(value) for i, value in given.items()}
        results = [
            op(*(pairs[i][part] if i in pairs else x for i, x in enumerate(args)), **kwargs)
            for part in range(2)
        ]
        return args[0] if op._schema.is_mutable else joined(*results)


for _op in [
    aten._unsafe_index.Tensor,
    aten.col2im.default,
    aten.cumsum.default,
    aten.embedding.default,
    aten.embedding_dense_backward.default,
    aten.flip.default,
    aten.gather.default,
    aten.im2col.default,
    aten.index.Tensor,
    aten.index_select.default,
    aten.masked_scatter_backward.default,
    aten.masked_select.default,
    aten.mean.default,
    aten.mean.dim,
    aten.neg.default,
    aten.pixel_shuffle.default,
    aten.pixel_unshuffle.default,
    aten.sum.default,
    aten.sum.dim_IntList,
    aten.tril.default,
    aten.triu.default,
    aten.zero_.default,
]:
    _add_linear(_op, 0)
for _op in [
    aten._index_put_impl_.default,
    aten._unsafe_index_put.default,
    aten.constant_pad_nd.default,
    aten.index_put.default,
    aten.masked_fill.Scalar,
    aten.masked_fill.Tensor,
    aten.masked_scatter_.default,
    aten.put_.default,
]:
    _add_linear(_op, 0, 2)
for _op in [
    aten.index_add.default,
    aten.index_copy.default,
    aten.index_fill_.int_Scalar,
    aten.scatter.src,
    aten.scatter.value,
    aten.scatter_add.default,
]:
    _add_linear(_op, 0, 3)
for _name in itertools.product(["reflection", "replication"], "123"):
    _add_linear(getattr(aten, "{}_pad{}d".format(*_name)).default, 0)
    _add_linear(getattr(aten, "{}_pad{}d_backward".format(*_name)).default, 0, 1)
_add_linear(aten.fill_.Scalar, 0, 1)
_add_linear(aten.cat.default, 0, promotes=True)
_add_linear(aten.stack.default, 0, promotes=True)
_add_linear(aten.where.self, 1, 2, promotes=True)
decomposes_complex(aten.fill_.Tensor)(lambda x, value: x.copy_(value))


def _operands(a: Number, b: Number) -> tuple[Any, ...]:
    dtype = promoted(a, b)
    # A tensor with no axes may be on the host, and then stands for a number.
    a, b = (x.item() if isinstance(x, Tensor) and x.is_cpu else x for x in (a, b))
    return *parts(a, dtype), *parts(b, dtype)


@decomposes_complex(aten.add.Tensor, aten.add.Scalar)
def add(x: Number, y: Number, alpha: complex = 1, sign: int = 1) -> Tensor:
    a, b, c, d = _operands(x, y)
    if alpha != 1:
        c, d = c * alpha.real - d * alpha.imag, c * alpha.imag + d * alpha.real
    return joined(a + c, b + d) if sign > 0 else joined(a - c, b - d)


decomposes_complex(aten.sub.Tensor, aten.sub.Scalar)(functools.partial(add, sign=-1))
decomposes_complex(aten.rsub.Tensor, aten.rsub.Scalar)(lambda x, y, alpha=1: add(y, x, alpha, -1))


def _bilinear(product: Callable[..., Tensor], a: Any, b: Any, c: Any, d: Any) -> Tensor:
    return joined(product(a, c) - product(b, d), product(a, d) + product(b, c))


@decomposes_complex(aten.mul.Tensor, aten.mul.Scalar)
def multiply(x: Number, y: Number) -> Tensor:
    wide = (widened(v) if isinstance(v, Tensor) else v for v in _operands(x, y))
    return _bilinear(lambda p, q: p * q, *wide).to(promoted(x, y))


@decomposes_complex(aten.div.Tensor, aten.div.Scalar)
def divide(x: Number, y: Number) -> Tensor:
    """The divisor is first scaled by its larger part, so that its square does not overflow."""
    a, b, c, d = _operands(x, y)
    like = a if isinstance(a, Tensor) else c
    c, d = (v if isinstance(v, Tensor) else like.new_full((), v) for v in (c, d))
    scale = torch.maximum(c.abs(), d.abs())
    c, d = (torch.where(v.abs() == scale, v.sign(), v / scale) for v in (c, d))
    c = torch.where(scale == 0, 1, c)
    size = c * c + d * d
    return joined((a * c + b * d) / size / scale, (b * c - a * d) / size / scale)


@decomposes_complex(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def matmul(x: Tensor, y: Tensor) -> Tensor:
    require(x.dtype == y.dtype)
    return _bilinear(torch.matmul, *parts(x), *parts(y))


@decomposes_complex(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def add_matmul(base: Tensor, x: Tensor, y: Tensor, beta: complex = 1, alpha: complex = 1) -> Tensor:
    product = matmul(x, y) if alpha == 1 else matmul(x, y) * alpha
    return product if beta == 0 else add(product, base, beta)


decomposes_complex(aten.vdot.default)(lambda x, y: matmul(x.conj(), y))
decomposes_complex(aten.addcmul.default)(lambda x, a, b, value=1: add(x, a * b, value))
decomposes_complex(aten.lerp.Scalar, aten.lerp.Tensor)(lambda x, y, weight: x + (y - x) * weight)
decomposes_complex(aten.addcdiv.default)(lambda x, a, b, value=1: add(x, a / b, value))


@decomposes_complex(aten.prod.dim_int)
def product(x: Tensor, dim: int, keepdim: bool = False, dtype: torch.dtype | None = None) -> Tensor:
    """In pairs, and then in pairs of those."""
    terms = torch.atleast_1d(x.to(dtype or x.dtype)).movedim(dim, 0)
    count = 1 << max(len(terms) - 1, 0).bit_length()
    terms = torch.cat([terms, terms.new_ones(count - len(terms), *terms.shape[1:])])
    while len(terms) > 1:
        terms = terms[0::2] * terms[1::2]
    return terms[0].unsqueeze(dim) if keepdim and x.dim() else terms[0]


decomposes_complex(aten.prod.default)(lambda x, dtype=None: product(x.flatten(), 0, dtype=dtype))


@decomposes_complex(aten.eq.Tensor, aten.eq.Scalar)
def are_equal(x: Number, y: Number) -> Tensor:
    a, b, c, d = _operands(x, y)
    return (a == c) & (b == d)


decomposes_complex(aten.ne.Tensor, aten.ne.Scalar)(lambda x, y: ~are_equal(x, y))
decomposes_complex(aten.isnan.default)(lambda z: stored(z).isnan().any(-1))
decomposes_complex(aten.isinf.default)(lambda z: stored(z).isinf().any(-1))
decomposes_complex(aten.equal.default)(lambda x, y: x.shape == y.shape and bool((x == y).all()))


def _add_on_truths(op: OpOverload) -> None:
    @decomposes_complex(op)
    def on_truths(*args: Any, **kwargs: Any) -> Any:
        return op(*(x != 0 if isinstance(x, Tensor) else x for x in args), **kwargs)


for _op in [aten.all.dim, aten.all.dims, aten.any.dim, aten.any.dims]:
    _add_on_truths(_op)
for _op in defined(
    "all", "any", "logical_and", "logical_not", "logical_or", "logical_xor", "nonzero"
):
    _add_on_truths(_op)


@decomposes_complex(aten._conj_physical.default, aten.conj_physical.default)
def conjugate(z: Tensor) -> Tensor:
    real, imaginary = parts(z)
    return joined(real, -imaginary)


decomposes(aten.conj_physical_.default)(lambda x: x)
decomposes_complex(aten.conj_physical_.default)(lambda z: z.copy_(conjugate(z)))


@decomposes_complex(aten.normal_.default)
def normal_(z: Tensor, mean: float = 0, std: float = 1, **options: Any) -> Tensor:
    stored(z).normal_(mean, std / math.sqrt(2), **options)
    return z


@decomposes_complex(aten.uniform_.default)
def uniform_(z: Tensor, *bounds: float, **options: Any) -> Tensor:
    stored(z).uniform_(*bounds, **options)
    return z
