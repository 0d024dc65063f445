"""Evenly spaced numbers, in float64, where PyTorch's decompositions use float32."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverloadPacket

from tarry._decompositions.table import aten, decomposes, require


def _as_tensor(end: Tensor | float) -> Tensor:
    if isinstance(end, Tensor):
        require(end.dim() == 0 and not end.is_complex())
        return end.to("tarry")
    require(not isinstance(end, complex))
    dtype = torch.float64 if isinstance(end, float) else torch.long
    return torch.full((), end, dtype=dtype, device="tarry")


def _linspace(dtype: torch.dtype, start: Tensor, end: Tensor, steps: int) -> Tensor:
    """The ends take the dtype first, and each half is counted from its own, so both are exact."""
    if steps == 1:
        return start.view(1)
    start, end = start.to(dtype).double(), end.to(dtype).double()
    places = torch.arange(steps, dtype=torch.float64, device=start.device)
    step = (end - start) / (steps - 1)
    return torch.where(
        places < steps // 2, start + step * places, end - step * (steps - 1 - places)
    )


def _logspace(
    dtype: torch.dtype, start: Tensor, end: Tensor, steps: int, base: float = 10
) -> Tensor:
    return torch.pow(base, _linspace(dtype, start, end, steps).double())


def _add(packet: OpOverloadPacket[..., Any], values: Callable[..., Tensor]) -> None:
    @decomposes(*(getattr(packet, name) for name in packet.overloads()))
    def spaced(
        start: Tensor | float, end: Tensor | float, steps: int, *rest: float, **options: Any
    ) -> Tensor:
        out: Tensor | None = options.get("out")
        dtype = (options.get("dtype") or torch.get_default_dtype()) if out is None else out.dtype
        require(steps >= 0 and dtype != torch.bool and not dtype.is_complex)
        result = values(dtype, _as_tensor(start), _as_tensor(end), steps, *rest).to(dtype)
        if out is None:
            return result.to(options.get("device") or "cpu")
        return (out if out.numel() == steps else out.resize_(steps)).copy_(result.view_as(out))


_add(aten.linspace, _linspace)
_add(aten.logspace, _logspace)
