"""Evenly spaced numbers, in float64, where PyTorch's decompositions use float32."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverloadPacket

from tarry._decompositions.table import aten, decomposes, require


def _in_dtype(end: Tensor | float, dtype: torch.dtype) -> Tensor:
    if isinstance(end, Tensor):
        require(end.dim() == 0 and not end.is_complex())
        return end.to("tarry", dtype)
    require(not isinstance(end, complex))
    return torch.full((), end, dtype=dtype, device="tarry")


def _linspace(dtype: torch.dtype, start: Tensor | float, end: Tensor | float, steps: int) -> Tensor:
    """The ends take the dtype first, and each half is counted from its own end."""
    if steps == 0:
        return torch.empty(0, dtype=dtype, device="tarry")
    if steps == 1:
        return _in_dtype(start, dtype).view(1)
    first, last = _in_dtype(start, dtype).double(), _in_dtype(end, dtype).double()
    places = torch.arange(steps, dtype=torch.float64, device="tarry")
    step = (last - first) / (steps - 1)
    return torch.where(
        places < steps // 2, first + step * places, last - step * (steps - 1 - places)
    )


def _logspace(
    dtype: torch.dtype, start: Tensor | float, end: Tensor | float, steps: int, base: float = 10
) -> Tensor:
    """PyTorch's kernel leaves a lone exponent as it is given."""
    return torch.pow(
        base, _linspace(torch.float64 if steps == 1 else dtype, start, end, steps).double()
    )


def _add(packet: OpOverloadPacket[..., Any], values: Callable[..., Tensor]) -> None:
    @decomposes(*(getattr(packet, name) for name in packet.overloads()))
    def spaced(
        start: Tensor | float, end: Tensor | float, steps: int, *rest: float, **options: Any
    ) -> Tensor:
        out: Tensor | None = options.get("out")
        dtype = (options.get("dtype") or torch.get_default_dtype()) if out is None else out.dtype
        require(steps >= 0 and dtype != torch.bool and not dtype.is_complex)
        result = values(dtype, start, end, steps, *rest).to(dtype)
        if out is None:
            return result.to(options.get("device") or "cpu")
        return (out if out.numel() == steps else out.resize_(steps)).copy_(result.view_as(out))


_add(aten.linspace, _linspace)
_add(aten.logspace, _logspace)
