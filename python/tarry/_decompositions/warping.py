"""Sampling an image at a grid of places.

With the channels last, a place reads whole rows, and its coordinates are computed once for all.
"""

import itertools
import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from tarry._decompositions.table import (
    aten,
    decomposes,
    gradient_through,
    require,
    with_trusted_indices,
)

Mode = IntEnum("Mode", ["LINEAR", "NEAREST", "CUBIC"], start=0)
Padding = IntEnum("Padding", ["ZEROS", "BORDER", "REFLECTION"], start=0)


def _coordinates(given: Tensor, size: int, padding: int, aligns_corners: bool) -> Tensor:
    """From -1 to 1 across the image, to pixels."""
    x = (given + 1) * ((size - 1) / 2) if aligns_corners else (given + 1) * (size / 2) - 0.5
    low, span = (0, size - 1) if aligns_corners else (-0.5, size)
    if padding == Padding.REFLECTION and span > 0:
        phase = (x - low).abs() % (2 * span)
        x = torch.where(phase < span, phase, 2 * span - phase) + low
    if padding == Padding.ZEROS:
        return x
    # At the border itself there is no gradient.
    return torch.where(x > 0, torch.where(x < size - 1, x, size - 1), 0)


def _taps(x: Tensor, mode: int) -> list[tuple[Tensor, Tensor | int]]:
    """The pixels that a coordinate reads along one axis, and their weights."""
    if mode == Mode.NEAREST:
        return [(x.detach().round(), 1)]
    below = x.detach().floor()
    return [(below, below + 1 - x), (below + 1, x - below)]


@decomposes(aten.grid_sampler_2d.default, aten.grid_sampler_3d.default)
@with_trusted_indices
def sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligns_corners: bool) -> Tensor:
    count, channels, *sizes = x.shape
    require(x.dtype == grid.dtype and x.is_floating_point() and x.numel() > 0)
    require(grid.dim() == x.dim() and (len(grid), grid.shape[-1]) == (count, len(sizes)))
    if mode == Mode.CUBIC:
        require(len(sizes) == 2)
        cubic: Callable[..., Tensor] = decomposition_table[aten.grid_sampler_2d.default]
        return cubic(x, grid, mode, padding, aligns_corners)

    dtype = torch.promote_types(x.dtype, torch.float32)
    pixels = x.to(dtype).movedim(1, -1).reshape(-1, channels)
    places = grid.to(dtype).flatten(1, -2).unbind(-1)[::-1]
    axes = [
        _taps(_coordinates(given, size, padding, aligns_corners), mode)
        for given, size in zip(places, sizes, strict=True)
    ]
    terms = []
    for corner in itertools.product(*axes):
        row = torch.arange(count, device=x.device)[:, None]
        is_inside = torch.ones((), dtype=torch.bool, device=x.device)
        for (pixel, _), size in zip(corner, sizes, strict=True):
            is_inside = is_inside & (pixel >= 0) & (pixel < size)
            row = row * size + torch.where(is_inside, pixel, 0).long()
        met = torch.where(is_inside.reshape(-1, 1), pixels.index_select(0, row.flatten()), 0)
        weight = torch.where(is_inside, math.prod(each for _, each in corner), 0)
        terms.append(met * weight.reshape(-1, 1))
    total = sum(terms[1:], terms[0]).reshape(*grid.shape[:-1], channels)
    return total.movedim(-1, 1).to(x.dtype).contiguous()


@decomposes(aten.grid_sampler_2d_backward.default, aten.grid_sampler_3d_backward.default)
@with_trusted_indices
def gradients(g: Tensor, x: Tensor, grid: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    return (
        gradient_through(lambda leaf: sample(leaf, grid.detach(), *options[:3]), x, g),
        gradient_through(lambda leaf: sample(x.detach(), leaf, *options[:3]), grid, g),
    )
