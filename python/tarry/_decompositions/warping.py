"""Sampling an image at a grid of places.

With the channels last, a place reads whole rows, and its coordinates are computed once for all.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from tarry._decompositions.table import (
    aten,
    decomposes,
    gradients_through,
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


def _taps(x: Tensor, size: int, mode: int, rank: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    """The pixels that a coordinate reads along one axis, whether each exists, and its weight."""
    if mode == Mode.NEAREST:
        weighted = [(x.detach().round(), torch.ones_like(x))]
    else:
        below = x.detach().floor()
        above = below + 1
        weighted = [(below, above - x), (above, x - below)]
    taps = []
    for pixel, weight in weighted:
        exists = (pixel >= 0) & (pixel < size)
        share = weight if rank == 2 else torch.where(exists, weight, 0)
        taps.append((torch.where(exists, pixel, 0).long(), exists, share))
    return taps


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
    # Each corner has a row of `pixels`, whether it is inside the image, and a weight.
    samples = torch.arange(count, device=x.device)[:, None]
    corners = [(samples, samples >= 0, pixels.new_ones(()))]
    for given, size in zip(places, sizes, strict=True):
        taps = _taps(_coordinates(given, size, padding, aligns_corners), size, mode, len(sizes))
        corners = [
            (row * size + pixel, is_inside & exists, weight * share)
            for row, is_inside, weight in corners
            for pixel, exists, share in taps
        ]
    # With the corners along one axis, the image's gradient is one scatter.
    rows, are_inside, weights = (
        torch.stack(each, -1).view(-1, len(corners), 1) for each in zip(*corners, strict=True)
    )
    met = pixels.index_select(0, rows.flatten()).view(-1, len(corners), channels)
    # As in PyTorch, a corner outside an image is a zero, which a weight that is NaN makes NaN. One
    # outside a volume is left out, and takes no gradient, even an infinite one.
    if len(sizes) == 3:
        weights = torch.where(are_inside, weights, 0)
    terms = torch.where(are_inside, met, 0) * weights
    total = terms.sum(1).view(*grid.shape[:-1], channels)
    return total.movedim(-1, 1).to(x.dtype).contiguous()


@decomposes(aten.grid_sampler_2d_backward.default, aten.grid_sampler_3d_backward.default)
@with_trusted_indices
def gradients(g: Tensor, x: Tensor, grid: Tensor, *options: Any) -> tuple[Tensor, ...]:
    return gradients_through(lambda *leaves: sample(*leaves, *options[:3]), [x, grid], g)
