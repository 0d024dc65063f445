"""Ops that are a few others in another form, with no algorithm of their own."""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from tarry._decompositions.table import aten, decomposes, require


@decomposes(aten.equal.default)
def equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool((a == b).all())


@decomposes(aten._assert_async.default, aten._assert_async.msg)
def assert_true(truth: Tensor, _: str = "") -> None:
    require(truth)


@decomposes(aten._efficientzerotensor.default)
def zeros(sizes: list[int], **options: object) -> Tensor:
    return aten.zeros.default(sizes, **options)


@decomposes(aten.addbmm.default)
def addbmm(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    require(a.dim() == b.dim() == 3 and a.shape[::2] == b.shape[:2])
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@decomposes(aten.fill_.Scalar, aten.zero_.default)
def fill_expanded_(x: Tensor, value: float = 0) -> Tensor:
    """The lowering takes every other tensor."""
    require(0 in x.stride() and x.numel())
    x[tuple(0 if stride == 0 else slice(None) for stride in x.stride())].fill_(value)
    return x


def _add_linspace(op: OpOverload) -> None:
    @decomposes(op)
    def linspace(start: Any, end: Any, steps: int, **options: Any) -> Any:
        """For integers, the kernel drops the fractions of the ends first."""
        if not (options.get("dtype") or torch.float).is_floating_point:
            start, end = (x.trunc() if isinstance(x, Tensor) else int(x) for x in (start, end))
        return decomposition_table[op](start, end, steps, **options)


for _overload in ["Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor"]:
    _add_linspace(getattr(aten.linspace, _overload))
