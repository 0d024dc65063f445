"""Order statistics: medians, modes and the element of a given rank."""

from collections.abc import Callable

import torch
from torch import Tensor

from tarry._decompositions.table import aten, decomposes, positions, require

Parts = tuple[Tensor, ...]


def _ranked(x: Tensor, dim: int, keepdim: bool, rank: Callable[[Tensor], Tensor]) -> Parts:
    """The element that `rank` picks from each sorted line, and where it was."""
    ordered, origins = torch.atleast_1d(x).sort(dim=dim, stable=True)
    require(ordered.size(dim) > 0 and x.dtype != torch.bool)
    place = rank(ordered).clamp(0, ordered.size(dim) - 1)
    found = (each.gather(dim, place) for each in (ordered, origins))
    return tuple(each if keepdim and x.dim() else each.squeeze(dim) for each in found)


def _count(truths: Tensor, dim: int) -> Tensor:
    return truths.sum(dim, keepdim=True)


@decomposes(aten.kthvalue.default)
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Parts:
    require(1 <= k <= torch.atleast_1d(x).size(dim))
    return _ranked(
        x,
        dim,
        keepdim,
        lambda line: torch.full_like(line.narrow(dim, 0, 1), k - 1, dtype=torch.long),
    )


@decomposes(aten.nanmedian.dim)
def nanmedian(x: Tensor, dim: int, keepdim: bool = False) -> Parts:
    return _ranked(x, dim, keepdim, lambda line: (_count(~line.isnan(), dim) - 1).clamp(min=0) // 2)


@decomposes(aten.median.dim)
def median(x: Tensor, dim: int, keepdim: bool = False) -> Parts:
    def middle_or_first_nan(line: Tensor) -> Tensor:
        numbers = _count(~line.isnan(), dim)
        return torch.where(numbers < line.size(dim), numbers, (numbers - 1) // 2)

    return _ranked(x, dim, keepdim, middle_or_first_nan)


decomposes(aten.median.default)(lambda x: median(x.flatten(), 0)[0])
decomposes(aten.nanmedian.default)(lambda x: nanmedian(x.flatten(), 0)[0])


@decomposes(aten.mode.default)
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Parts:
    def end_of_longest_run(line: Tensor) -> Tensor:
        places = positions(line, dim)
        starts = torch.where(line != line.roll(1, dim), places, 0).cummax(dim)[0]
        return (places - starts).argmax(dim, keepdim=True)

    return _ranked(x, dim, keepdim, end_of_longest_run)


@decomposes(aten.mode.values)
def mode_into(x: Tensor, *options: int, values: Tensor, indices: Tensor) -> Parts:
    """PyTorch's composite kernel for this form refuses every device but its own."""
    require(values.dtype == x.dtype and indices.dtype == torch.int64)
    modes, places = aten.mode.default(x, *options)
    return values.resize_(modes.shape).copy_(modes), indices.resize_(places.shape).copy_(places)
