"""Ops that are a few others in another form, with no algorithm of their own."""

import sys
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from tarry._decompositions.table import aten, decomposes, decomposes_complex, require, widened


@decomposes(aten.equal.default)
def equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool((a == b).all())


@decomposes(aten._assert_async.default, aten._assert_async.msg)
def assert_true(truth: Tensor, _: str = "") -> None:
    require(truth)


@decomposes(aten._efficientzerotensor.default)
def zeros(sizes: list[int], **options: object) -> Tensor:
    return aten.zeros.default(sizes, **options)


def _add_shuffle(op: OpOverload, divided: tuple[int, ...], power: int) -> None:
    @decomposes(op)
    def shuffle(x: Tensor, factor: int) -> Any:
        """PyTorch's decomposition lets a reshape check the factor, and any fits an empty tensor."""
        require(x.dim() > 2 and factor > 0)
        require(all(x.size(axis) % factor**power == 0 for axis in divided))
        return decomposition_table[op](x, factor)


_add_shuffle(aten.pixel_shuffle.default, divided=(-3,), power=2)
_add_shuffle(aten.pixel_unshuffle.default, divided=(-2, -1), power=1)


@decomposes(aten.addr_.default)
def addr_(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    """PyTorch's composite would resize `x`."""
    return x.copy_(torch.addr(x, a, b, beta=beta, alpha=alpha))


@decomposes(aten.addbmm.default)
def addbmm(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    require(a.dim() == b.dim() == 3 and a.shape[::2] == b.shape[:2])
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@decomposes(aten._addmm_activation.default)
def addmm_activation(
    x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1, use_gelu: bool = False
) -> Tensor:
    y = torch.addmm(x, a, b, beta=beta, alpha=alpha)
    return torch.nn.functional.gelu(y) if use_gelu else y.relu()


@decomposes(aten._weight_norm_interface_backward.default)
def weight_norm_gradients(
    g: Tensor, direction: Tensor, gain: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    require(direction.dim() > 0 and dim in (0, direction.dim() - 1))
    kept = [size if axis == dim else 1 for axis, size in enumerate(direction.shape)]
    slope, norms = widened(g), widened(norms).view(kept)
    unit = widened(direction) / norms
    along = (slope * unit).sum_to_size(kept)
    across = widened(gain).view(kept) / norms * (slope - unit * along)
    return across.to(direction.dtype), along.view(gain.shape).to(gain.dtype)


@decomposes(aten.round.decimals)
def round_to(x: Tensor, decimals: int) -> Tensor:
    """A negative power of ten is not exact, so only the positive one is used."""
    require(x.is_floating_point() and abs(decimals) <= sys.float_info.max_10_exp)
    wide, scale = x.to(torch.promote_types(x.dtype, torch.float)), 10.0 ** abs(decimals)
    rounded = (wide * scale).round() / scale if decimals >= 0 else (wide / scale).round() * scale
    return rounded.to(x.dtype)


@decomposes(aten.fill_.Scalar, aten.zero_.default)
def fill_expanded_(x: Tensor, value: float = 0) -> Tensor:
    """The lowering takes every other tensor."""
    require(0 in x.stride() and x.numel())
    x[tuple(0 if stride == 0 else slice(None) for stride in x.stride())].fill_(value)
    return x


@decomposes(aten.linalg_cross.default)
@decomposes_complex(aten.linalg_cross.default)
def cross(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    """PyTorch's decomposition gathers the components by index."""
    require(a.dim() == b.dim() and -a.dim() <= dim < a.dim() and a.size(dim) == b.size(dim) == 3)
    require(a.dtype == b.dtype != torch.bool)
    (ax, ay, az), (bx, by, bz) = a.unbind(dim), b.unbind(dim)
    return torch.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], dim)
