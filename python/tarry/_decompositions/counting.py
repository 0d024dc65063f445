"""Ops whose results' sizes depend on the data. Each reads only such a size."""

import torch
from torch import Tensor

from tarry._decompositions.table import aten, decomposes, lays_out, require, with_trusted_indices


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


def _starts_of_runs(rows: Tensor) -> Tensor:
    """Whether each row of a matrix differs from the one before it."""
    is_first = torch.arange(len(rows), device=rows.device) == 0
    return is_first | (rows != rows.roll(1, 0)).any(1)


def _order_of_rows(rows: Tensor) -> Tensor:
    """Each column is replaced by its ranks, and pairs of those are merged until one is left."""
    while rows.shape[1] > 1:
        ordered, order = rows.sort(dim=0)
        steps = ordered != torch.cat([ordered[:1], ordered[:-1]])
        ranks = torch.empty_like(order).scatter(0, order, steps.cumsum(0))
        ranks = torch.nn.functional.pad(ranks, [0, rows.shape[1] % 2])
        rows = ranks[:, 0::2] * (len(rows) + 1) + ranks[:, 1::2]
    return rows[:, 0].argsort(stable=True)


def _distinct(
    x: Tensor, dim: int | None, sorts: bool, with_inverse: bool, with_counts: bool
) -> tuple[Tensor, ...]:
    nothing = x.new_empty(0, dtype=torch.long)
    if not x.numel():
        inverse = nothing.view(x.shape) if dim is None and with_inverse else nothing
        return x.flatten() if dim is None else x, inverse, nothing
    require(not x.is_complex() and (x.dim() or dim is None))
    slices = x.flatten() if dim is None else x.movedim(dim, 0)
    rows = slices.reshape(len(slices), -1)
    order = _order_of_rows(rows) if sorts else torch.arange(len(rows), device=x.device)
    is_start = _starts_of_runs(rows[order])
    starts = is_start.nonzero().flatten()
    values = slices[order[starts]].contiguous().movedim(0, dim or 0)
    inverse = torch.empty_like(order).scatter(0, order, is_start.cumsum(0) - 1)
    inverse = inverse.view(x.shape) if dim is None else inverse
    counts = starts.diff(append=starts.new_full([1], len(rows)))
    # Along an axis, eager gives these two whether or not they are wanted.
    wanted = with_inverse or dim is not None, with_counts or dim is not None
    return values, inverse if wanted[0] else nothing, counts if wanted[1] else nothing


@lays_out(aten.unique_dim.default)
@with_trusted_indices
def unique_slices(
    x: Tensor, dim: int, _: bool = True, with_inverse: bool = False, with_counts: bool = False
) -> tuple[Tensor, ...]:
    return _distinct(x, dim, True, with_inverse, with_counts)


@lays_out(aten._unique2.default)
@with_trusted_indices
def unique(
    x: Tensor, _: bool = True, with_inverse: bool = False, with_counts: bool = False
) -> tuple[Tensor, ...]:
    return _distinct(x, None, True, with_inverse, with_counts)


lays_out(aten._unique.default)(lambda *args: unique(*args)[:2])


@lays_out(aten.unique_consecutive.default)
@with_trusted_indices
def unique_consecutive(
    x: Tensor, with_inverse: bool = False, with_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, ...]:
    return _distinct(x, dim if x.dim() > 1 else None, False, with_inverse, with_counts)
