"""Searching, and writing or reducing through indices and masks."""

import math
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from tarry._decompositions.table import aten, checked, decomposes, positions, require


@decomposes(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def searchsorted(
    ordered: Tensor,
    values: Tensor | float,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    require(side in (None, "right") or (side == "left" and not right))
    dtype = torch.result_type(ordered, values)
    sought = torch.as_tensor(values, dtype=dtype, device=ordered.device)
    require(ordered.dim() == 1 or (sought.dim() and sought.shape[:-1] == ordered.shape[:-1]))
    ordered = ordered if sorter is None else ordered.gather(-1, sorter)
    lines = sought.flatten() if ordered.dim() == 1 else sought
    length = ordered.size(-1)
    found = torch.zeros_like(lines, dtype=torch.long)
    for bit in reversed(range(length.bit_length())):
        further = found + (1 << bit)
        last = ordered.gather(-1, further.clamp(max=length) - 1)
        is_past = last > lines if right or side == "right" else last >= lines
        found = torch.where(is_past | (further > length), found, further)
    return found.view(sought.shape).to(torch.int if out_int32 else torch.long)


@decomposes(aten.bucketize.Scalar, aten.bucketize.Tensor)
def bucketize(
    value: Tensor | float, ordered: Tensor, out_int32: bool = False, right: bool = False
) -> Tensor:
    """PyTorch's decomposition rounds a number to the default dtype, and checks its own indices."""
    require(ordered.dim() == 1)
    return searchsorted(ordered, value, out_int32, right)


@decomposes(aten.isin.Tensor_Tensor)
def is_among(
    x: Tensor, candidates: Tensor, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """PyTorch's decomposition searches among NaNs, and so misses what comes before them."""
    if not candidates.numel():
        return x.new_full(x.shape, invert, dtype=torch.bool)
    # Only where eager compares with each candidate does a tensor with no axes give way in dtype.
    is_few = candidates.numel() < int(10 * x.numel() ** 0.145)
    dtype = (
        torch.result_type(x, candidates)
        if is_few
        else torch.promote_types(x.dtype, candidates.dtype)
    )
    sought, ordered = x.to(dtype), candidates.to(dtype).flatten().sort().values
    searched = ordered.where(ordered == ordered, math.inf) if dtype.is_floating_point else ordered
    nearest = ordered[searchsorted(searched, sought).clamp(max=len(ordered) - 1)]
    return (nearest != sought if invert else nearest == sought).contiguous()


@decomposes(aten.repeat_interleave.Tensor)
def repeat_interleave(counts: Tensor, output_size: int | None = None) -> Tensor:
    require(counts.dim() == 1 and counts.dtype in (torch.int, torch.long))
    if output_size is None:
        negatives, output_size = torch.stack([(counts < 0).sum(), counts.sum()]).tolist()
        require(not negatives)
    else:
        # An empty result could carry no error to a later read.
        require(output_size and len(counts))
        counts = checked(counts, counts >= 0, "repeat_interleave: a count is negative")
        counts = checked(
            counts, counts.sum() == output_size, "repeat_interleave: output_size is not their sum"
        )
    places = torch.arange(output_size, device=counts.device)
    return (
        searchsorted(counts.cumsum(0), places, right=True)
        .clamp(0, len(counts) - 1)
        .to(counts.dtype)
    )


@decomposes(aten.histc.default)
def histc(x: Tensor, bins: int = 100, least: float = 0, most: float = 0) -> Tensor:
    if not x.is_floating_point():
        return histc(x.double(), bins, least, most).to(x.dtype)
    require(bins > 0 and least <= most)
    low, high = x.new_full((), least), x.new_full((), most)
    if least == most and x.numel():
        low, high = x.min(), x.max()
        low = checked(low, low.isfinite() & high.isfinite(), "histc: the range is not finite")
    is_flat = (low == high).to(x.dtype)
    low, high = low - is_flat, high + is_flat
    places = ((x - low) * bins / (high - low)).long().clamp(0, bins - 1)
    counted = ((x >= low) & (x <= high)).long()
    return counted.new_zeros(bins).scatter_add(0, places.flatten(), counted.flatten()).to(x.dtype)


def _packed(values: Tensor, mask: Tensor, count: int, fill: float) -> Tensor:
    """The first `count` rows of `values` that the mask picks, and then `fill`."""
    places = torch.where(mask, mask.cumsum(0) - 1, count).clamp(max=count)
    return values.new_full((count + 1, *values.shape[1:]), fill).index_copy(0, places, values)[:-1]


@decomposes(aten.nonzero_static.default)
def nonzero_static(x: Tensor, size: int, fill_value: int = -1) -> Tensor:
    require(size >= 0)
    if x.dim() == 0:
        return x.new_empty(size, 0, dtype=torch.long)
    rows = torch.stack([positions(x, dim).expand(x.shape).flatten() for dim in range(x.dim())], 1)
    return _packed(rows, x.flatten() != 0, size, fill_value)


@decomposes(aten.masked_scatter_.default)
def masked_scatter_(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    require(mask.dtype == torch.bool and source.dtype == x.dtype and source.numel())
    mask = mask.expand(x.shape)
    mask = checked(mask, mask.sum() <= source.numel(), "masked_scatter: the source is too short")
    places = (mask.flatten().cumsum(0) - 1).clamp(0, source.numel() - 1)
    return x.copy_(torch.where(mask, source.flatten().gather(0, places).view(x.shape), x))


@decomposes(aten.masked_scatter_backward.default)
def masked_scatter_gradient(g: Tensor, mask: Tensor, sizes: list[int]) -> Tensor:
    return _packed(g.flatten(), mask.expand(g.shape).flatten(), torch.Size(sizes).numel(), 0).view(
        sizes
    )


def _check_unpooling(op: OpOverload) -> None:
    """PyTorch's decomposition takes the indices on trust."""

    @decomposes(op)
    def unpool(x: Tensor, places: Tensor, size: list[int], *rest: Any) -> Any:
        is_inside = (places >= 0) & (places < math.prod(size))
        places = checked(places, is_inside, "max_unpool: an index lies outside the output")
        return decomposition_table[op](x, places, size, *rest)


_check_unpooling(aten.max_unpool2d.default)
_check_unpooling(aten.max_unpool3d.default)


@decomposes(aten.put_.default)
def put_(x: Tensor, places: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    require(places.dtype == torch.long and places.numel() == source.numel())
    return x.copy_(
        x.flatten().index_put((places.flatten(),), source.flatten(), accumulate).view(x.shape)
    )


@decomposes(aten.index_fill_.int_Scalar, aten.index_fill_.int_Tensor)
def index_fill_(x: Tensor, dim: int, places: Tensor, value: Tensor | float) -> Tensor:
    require(places.dim() <= 1 and places.dtype == torch.long)
    line = torch.atleast_1d(x)
    filled = line.new_zeros(line.size(dim), dtype=torch.bool)
    filled.index_put_((places.flatten(),), filled.new_ones(()))
    line.masked_fill_(filled.view(positions(line, dim).shape), value)
    return x


@decomposes(aten.scatter.reduce, aten.scatter.value_reduce)
def scatter_with(x: Tensor, dim: int, index: Tensor, source: Tensor | float, reduce: str) -> Tensor:
    values = source if isinstance(source, Tensor) else x.new_full(index.shape, source)
    require(x.dtype == values.dtype != torch.bool)
    return x.scatter_reduce(dim, index, values, {"add": "sum", "multiply": "prod"}[reduce])


@decomposes(aten.index_reduce.default)
def index_reduce(
    x: Tensor, dim: int, places: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    lines, values = torch.atleast_1d(x, source)
    require(reduce != "sum" and places.numel() == values.size(dim))
    require(x.dtype == source.dtype != torch.bool and lines.dim() == values.dim())
    # This raises an IndexError, as the op does, where a scatter would raise a RuntimeError.
    places = positions(lines, dim).flatten().index_select(0, places.flatten())
    index = places.view(positions(values, dim).shape).expand(values.shape)
    return lines.scatter_reduce(dim, index, values, reduce, include_self=include_self).view(x.shape)
