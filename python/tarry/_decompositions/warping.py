"""Sampling an image at a grid of places."""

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
    positions,
    require,
    widened,
    with_trusted_indices,
)

Mode = IntEnum("Mode", ["LINEAR", "NEAREST", "CUBIC"], start=0)
Padding = IntEnum("Padding", ["ZEROS", "BORDER", "REFLECTION"], start=0)
# Fewer would not fill a vector.
_LEAST_CHANNELS_IN_A_ROW = 16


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


def _read_planes(x: Tensor, pixels: Tensor) -> Tensor:
    """From [samples, 1, corners, places], with the channels in place of the 1."""
    met = x.flatten(2).gather(2, pixels.flatten(2).expand(-1, x.size(1), -1))
    return met.unflatten(2, pixels.shape[2:])


def _read_rows(x: Tensor, pixels: Tensor) -> Tensor:
    """From [samples, places, corners, 1]. With the channels last, a place reads whole rows."""
    rows = pixels + positions(pixels, 0) * x.shape[2:].numel()
    met = x.movedim(1, -1).flatten(0, -2).index_select(0, rows.flatten())
    return met.unflatten(0, pixels.shape[:-1])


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

    places = widened(grid).flatten(1, -2).unbind(-1)[::-1]
    # Each corner has a pixel's number, whether it is inside the image, and a weight.
    corners: list[tuple[Any, Any, Any]] = [(0, True, 1)]
    for given, size in zip(places, sizes, strict=True):
        taps = _taps(_coordinates(given, size, padding, aligns_corners), size, mode, len(sizes))
        corners = [
            (number * size + pixel, is_inside & exists, weight * share)
            for number, is_inside, weight in corners
            for pixel, exists, share in taps
        ]
    # With the corners along one axis, the image's gradient is one scatter.
    axis, read = (1, _read_planes) if channels < _LEAST_CHANNELS_IN_A_ROW else (-1, _read_rows)
    pixels, are_inside, weights = (
        torch.stack(each, axis).unsqueeze(axis) for each in zip(*corners, strict=True)
    )
    met = read(widened(x), pixels)
    # As in PyTorch, a corner outside an image is a zero, which a weight that is NaN makes NaN. One
    # outside a volume is left out, and takes no gradient, even an infinite one.
    if len(sizes) == 3:
        weights = torch.where(are_inside, weights, 0)
    terms = torch.where(are_inside, met, 0) * weights
    total = terms.sum(2).movedim(axis, 1).unflatten(2, grid.shape[1:-1])
    return total.to(x.dtype).contiguous()


@decomposes(aten.grid_sampler_2d_backward.default, aten.grid_sampler_3d_backward.default)
@with_trusted_indices
def gradients(g: Tensor, x: Tensor, grid: Tensor, *options: Any) -> tuple[Tensor, ...]:
    return gradients_through(lambda *leaves: sample(*leaves, *options[:3]), [x, grid], g)
