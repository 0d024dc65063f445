"""Rounding to a grid of integers and back, as in quantization-aware training.

Each op also gives a mask of the elements that were within the grid, which have a gradient.
"""

import torch
from torch import Tensor

from tarry._decompositions.table import aten, checked, decomposes, require, widened

Rounded = tuple[Tensor, Tensor]


def _rounded(x: Tensor, scale: Tensor, zero: Tensor | int, low: int, high: int) -> Rounded:
    require(x.is_floating_point() and x.dtype != torch.float64 and low <= high)
    level = (widened(x) * scale.reciprocal()).round() + zero
    # A NaN goes to the lowest level.
    kept = torch.where(level > low, level, low).clamp(max=high)
    return ((kept - zero) * scale).to(x.dtype), (level >= low) & (level <= high)


@decomposes(aten.fake_quantize_per_tensor_affine_cachemask.default)
def by_numbers(x: Tensor, scale: float, zero: int, low: int, high: int) -> Rounded:
    require(low <= zero <= high)
    return _rounded(x, x.new_full((), scale, dtype=torch.float32), zero, low, high)


@decomposes(aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default)
def by_tensors(
    x: Tensor, scale: Tensor, zero: Tensor, enabled: Tensor, low: int, high: int
) -> Rounded:
    require(scale.numel() == zero.numel() == enabled.numel() == 1)
    scale, zero, enabled = (each.to(x.device).reshape(()) for each in (scale, zero, enabled))
    y, is_within = _rounded(x, scale.float(), zero.int(), low, high)
    is_off = enabled.int() == 0
    return torch.where(is_off, x, y), is_within | is_off


@decomposes(aten.fake_quantize_per_channel_affine_cachemask.default)
def by_channel(x: Tensor, scale: Tensor, zero: Tensor, axis: int, low: int, high: int) -> Rounded:
    require(0 <= axis < x.dim() and scale.shape == zero.shape == (x.size(axis),) and len(zero) > 0)
    require((scale.dtype, zero.dtype) == (torch.float32, torch.int32))
    complaint = "`zero_point` must be between `quant_min` and `quant_max`"
    zero = checked(zero, (zero >= low) & (zero <= high), complaint)
    shape = [-1 if each == axis else 1 for each in range(x.dim())]
    return _rounded(x, scale.view(shape), zero.view(shape), low, high)
