"""Ops whose results' sizes depend on the data. Each reads only such a size."""

import torch
from torch import Tensor

from tarry._decompositions.table import aten, decomposes, require


@decomposes(aten.masked_select.default)
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    require(mask.dtype == torch.bool and mask.device == x.device)
    x, mask = torch.broadcast_tensors(x, mask)
    return x.flatten()[mask.flatten()]


@decomposes(aten.bincount.default)
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    require(x.dim() == 1 and len(x) and not x.is_floating_point() and x.dtype != torch.bool)
    require(minlength >= 0 and (weights is None or weights.shape == x.shape))
    least, greatest = torch.stack(x.aminmax()).tolist()
    require(least >= 0)
    if weights is None:
        weights = torch.ones_like(x, dtype=torch.long)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    return weights.new_zeros(max(greatest + 1, minlength)).index_add(0, x.long(), weights)
