"""`embedding_bag`, as a lookup and then a scatter into the bags."""

import torch
from torch import Tensor

from tarry._decompositions.table import (
    aten,
    checked,
    decomposes,
    require,
    widened,
    with_trusted_indices,
)

_SUM, _MEAN, _MAX = range(3)


@with_trusted_indices
def _bags_of(places: Tensor, starts: Tensor, count: int, padding: int) -> Tensor:
    """For each place, its bag. One that belongs to none has `count`."""
    firsts = starts.new_zeros(len(places) + 1).index_add(0, starts, torch.ones_like(starts))
    return (firsts.cumsum(0)[:-1] - 1).masked_fill(places == padding, count)


@with_trusted_indices
def _reduced(rows: Tensor, places: Tensor, bags: Tensor, count: int, mode: int) -> list[Tensor]:
    """The results, the bags' sizes, and the places that the maxima came from."""
    sizes = bags.new_zeros(count + 1).index_add(0, bags, torch.ones_like(bags))[:count]
    totals = rows.new_zeros(count + 1, rows.shape[1])
    if mode != _MAX:
        totals = totals.index_add(0, bags, rows)[:count]
        return [totals / sizes.clamp(min=1)[:, None] if mode == _MEAN else totals, sizes, sizes]
    index = bags[:, None].expand(rows.shape)
    totals = totals.scatter_reduce(0, index, rows, "amax", include_self=False)
    last = len(places) - 1
    order = torch.arange(len(places), device=rows.device)[:, None]
    is_greatest = (rows == totals.index_select(0, bags)) | rows.isnan()
    firsts = torch.full_like(totals, last, dtype=torch.long)
    firsts = firsts.scatter_reduce(0, index, order.where(is_greatest, last), "amin")
    return [totals[:count], sizes, places[firsts[:count]]]


@decomposes(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def embedding_bag(
    table: Tensor,
    places: Tensor,
    starts: Tensor,
    by_frequency: bool = False,
    mode: int = _SUM,
    is_sparse: bool = False,
    weights: Tensor | None = None,
    has_end: bool = False,
    padding: int = -1,
) -> tuple[Tensor, ...]:
    count = starts.numel() - has_end
    require(table.dim() == 2 and table.is_floating_point() and table.numel() and mode in range(3))
    require(places.dim() == starts.dim() == 1 and len(places) and count > 0)
    require({places.dtype, starts.dtype} <= {torch.int, torch.long})
    require(
        weights is None or (weights.dtype, weights.shape, mode) == (table.dtype, places.shape, _SUM)
    )
    places, starts = places.long(), starts.long()
    ends = torch.cat([starts[1:], starts.new_full([1], len(places))])
    starts = checked(starts, starts[0] == 0, "embedding_bag: the first offset must be 0")
    starts = checked(starts, starts <= ends, "embedding_bag: an offset is past the next or the end")
    places = checked(places, places >= 0, "embedding_bag: an index is negative")
    places = checked(places, places < len(table), "embedding_bag: an index is out of range")

    bags = _bags_of(places, starts, count, padding)
    rows = widened(with_trusted_indices(table.index_select)(0, places))
    totals, sizes, greatest = _reduced(
        rows if weights is None else rows * weights[:, None], places, bags, count, mode
    )
    return totals.to(table.dtype), bags, sizes, greatest


def _for_each_place(x: Tensor, bags: Tensor) -> Tensor:
    """The row of each place's bag, or zeros if it has none."""
    return torch.cat([x, torch.zeros_like(x[:1])]).index_select(0, bags)


@decomposes(aten._embedding_bag_backward.default)
@with_trusted_indices
def embedding_bag_gradient(
    g: Tensor,
    places: Tensor,
    starts: Tensor,
    bags: Tensor,
    sizes: Tensor,
    greatest: Tensor,
    height: int,
    by_frequency: bool,
    mode: int,
    is_sparse: bool,
    weights: Tensor | None,
    padding: int = -1,
) -> Tensor:
    # A forward pass that ran on the CPU may have left its bags out.
    require(len(places) and g.numel() and bags.shape == places.shape and len(sizes) == len(g))
    places, bags, wide = places.long(), bags.long(), widened(g)
    zeros = wide.new_zeros(height, g.shape[1])
    if mode == _MAX:
        return zeros.scatter_add(0, greatest.long(), wide * (sizes > 0)[:, None]).to(g.dtype)
    rows = _for_each_place(wide / sizes.clamp(min=1)[:, None] if mode == _MEAN else wide, bags)
    if weights is not None:
        rows = rows * weights[:, None]
    if is_sparse:
        return aten.embedding_backward(
            rows.to(g.dtype), places, height, padding, by_frequency, True
        )
    if by_frequency:
        counts = places.new_zeros(height).index_add(0, places, torch.ones_like(places))
        rows = rows / counts[places][:, None]
    return zeros.index_add(0, places, rows).to(g.dtype)


@decomposes(aten._embedding_bag_per_sample_weights_backward.default)
@with_trusted_indices
def gradient_of_weights(
    g: Tensor, table: Tensor, places: Tensor, starts: Tensor, bags: Tensor, *_: int
) -> Tensor:
    require(len(places) and g.numel() and bags.shape == places.shape)
    terms = _for_each_place(widened(g), bags.long()) * table.index_select(0, places)
    return terms.sum(1).to(g.dtype)
