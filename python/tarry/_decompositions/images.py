"""Resizing, padding, patches and adaptive pooling.

Resizing and average pooling are linear, and act on one axis at a time. Their weights depend on
sizes alone, so they are read off what PyTorch's own kernel does to a few probes. A gradient is the
transpose.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decompositions
from torch._ops import OpOverload

from tarry._decompositions.table import aten, decomposes, require, widened

# An op, its rank, an axis, that axis's length, and the op's arguments for that axis alone.
AxisMap = tuple[OpOverload, int, int, int, tuple[Any, ...]]
# An op goes to the CPU if its probes or its taps would have more elements.
_LARGEST_TABLE = 2**26
# A probe's results tell only so many of its teeth apart.
_MOST_TEETH = 2**18
# Each pass over a view is a kernel to compile.
_MOST_PASSES = 25


def _entries(axis_map: AxisMap, dtype: torch.dtype) -> tuple[int, Tensor, Tensor, Tensor]:
    """How many results the op has, and the result, the place and the weight of each of its terms.

    A probe is a comb, whose teeth lie so far apart that no result meets two. With teeth of one it
    gives their weights, and with numbered teeth it tells which was met.
    """
    op, rank, axis, length, arguments = axis_map
    shape = [length if other == axis else 1 for other in range(rank)]

    def respond(probes: Tensor) -> Tensor:
        responses: Tensor = op(probes.to(dtype).view(-1, 1, *shape), *arguments)
        return responses.flatten(1)

    places = torch.arange(length, device="cpu")
    count = respond(places).numel()
    spacing = min(length, 8 * (length // max(count, 1) + 2))
    require(spacing * max(length, count) <= _LARGEST_TABLE and length <= spacing * _MOST_TEETH)
    combs = places % spacing == places[:spacing, None]
    weights, numbered = respond(combs), respond(combs * (places // spacing))
    met = comb, results = weights.nonzero(as_tuple=True)
    teeth = (numbered[met] / weights[met]).round().long()
    return count, results, teeth * spacing + comb, weights[met]


@functools.lru_cache(maxsize=256)
def _taps(axis_map: AxisMap, dtype: torch.dtype, transposed: bool) -> tuple[Tensor, Tensor]:
    """For each tap and result, the place that it reads and its weight. Spare ones repeat tap 0."""
    height, rows, columns, terms = _entries(axis_map, dtype)
    width = axis_map[3]
    if transposed:
        height, width, rows, columns = width, height, columns, rows
    order = (rows * width + columns).argsort()
    rows = rows[order]
    counts = rows.bincount(minlength=height)
    most = max(int(counts.max()), 1)
    require(height * most <= _LARGEST_TABLE)
    taps = torch.arange(len(rows), device="cpu") - (counts.cumsum(0) - counts)[rows]
    places = rows.new_zeros(height, most).index_put_((rows, taps), columns[order])
    weights = terms.new_zeros(height, most).index_put_((rows, taps), terms[order])
    return torch.where(weights == 0, places[:, :1], places).T.contiguous(), weights.T.contiguous()


@functools.lru_cache(maxsize=256)
def _repeats(axis_map: AxisMap) -> int:
    """How often the op repeats each element, if that is all that it does. Otherwise zero."""
    places, weights = _taps(axis_map, torch.float32, False)
    count = places.numel() // axis_map[3]
    repeated = torch.arange(axis_map[3], device="cpu").repeat_interleave(count)
    return count if places.equal(repeated[None]) and bool((weights == 1).all()) else 0


def _repeated(x: Tensor, counts: Sequence[int]) -> Tensor:
    """With each element so many times along each of the last axes."""
    first = x.dim() - len(counts)
    pairs = list(zip(x.shape[first:], counts, strict=True))
    apart = x[..., *[slice(None), None] * len(counts)]
    copies = apart.expand(*x.shape[:first], *itertools.chain(*pairs)).clone()
    return copies.reshape(*x.shape[:first], *map(math.prod, pairs))


def _apply(x: Tensor, axis_maps: Sequence[AxisMap], transposed: bool = False) -> Tensor:
    require(x.is_floating_point() and x.dim() > len(axis_maps) and all(x.shape[1:]))
    if not transposed and all(counts := [_repeats(each) for each in axis_maps]):
        return _repeated(x, counts)
    dtype = x.dtype
    x = widened(x)
    order = list(enumerate(axis_maps, x.dim() - len(axis_maps)))
    # Only the last axis is gathered element by element, so it goes when the tensor is smallest.
    if _taps(axis_maps[-1], x.dtype, transposed)[0].shape[1] > x.shape[-1]:
        order.reverse()
    for dim, axis_map in order:
        if count := _repeats(axis_map):
            x = (
                x.unflatten(dim, (-1, count)).sum(dim + 1)
                if transposed
                else _repeated(x, [count, *[1] * (x.dim() - dim - 1)])
            )
            continue
        places, weights = (each.to(x.device) for each in _taps(axis_map, x.dtype, transposed))
        picked = x.index_select(dim, places.flatten()).unflatten(dim, places.shape)
        weights = weights.view(*weights.shape, *[1] * (x.dim() - dim - 1))
        # A spare tap's zero would make a NaN of an infinity.
        x = torch.where(weights == 0, weights, picked * weights).sum(dim)
    return x.to(dtype)


def _only(values: Sequence[Any], axis: int, others: Any) -> tuple[Any, ...]:
    return tuple(value if i == axis else others for i, value in enumerate(values))


def _add_resizing(name: str, rank: int) -> None:
    op = getattr(aten, name).default

    def axis_maps(
        lengths: Sequence[int], sizes: Sequence[int], rest: Sequence[Any]
    ) -> list[AxisMap]:
        require(len(lengths) == len(sizes) == rank)
        options, scales = rest[:-rank], rest[-rank:]
        return [
            (op, rank, axis, length, (_only(sizes, axis, 1), *options, *_only(scales, axis, None)))
            for axis, length in enumerate(lengths)
        ]

    def forward(x: Tensor, sizes: list[int], *rest: Any) -> Tensor:
        return _apply(x, axis_maps(x.shape[2:], sizes, rest))

    def backward(g: Tensor, sizes: list[int], input_sizes: list[int], *rest: Any) -> Tensor:
        return _apply(g, axis_maps(input_sizes[2:], sizes, rest), transposed=True)

    decomposes(op)(forward)
    decomposes(getattr(aten, f"{name}_backward").default)(backward)


def _padded_parts(
    padded: Tensor, image: Tensor, amounts: Sequence[int], reflects: bool
) -> Iterator[tuple[Tensor, Tensor, list[int]]]:
    """The middle, and then each edge and corner: its two views, and the axes where it is a border.

    `amounts` has those before and after each axis, from the last axis back.
    """
    if not amounts:
        yield padded, image, []
        return
    dim, (before, after) = -len(amounts) // 2, amounts[-2:]
    length = image.shape[dim]
    first, middle, last = padded.split([before, length, after], dim)
    yield from _padded_parts(middle, image, amounts[:-2], reflects)
    spans = [(1, before), (length - 1 - after, after)] if reflects else [(0, 1), (length - 1, 1)]
    for border, span in zip((first, last), spans, strict=True):
        if border.shape[dim] > 0:
            copied = image.narrow(dim, *span)
            for outer, inner, dims in _padded_parts(border, copied, amounts[:-2], reflects):
                yield outer, inner, [dim, *dims]


def _add_padding(name: str, rank: int) -> None:
    reflects = name == "reflection_pad"

    def plan(x: Tensor, amounts: list[int]) -> tuple[list[int], list[int], list[int]]:
        """What is added, the shape with that, and what negative amounts then take away."""
        require(len(amounts) == 2 * rank and x.dim() - rank in (1, 2) and x.dtype != torch.bool)
        require(all(x.shape[-rank - 1 :]))
        added, shape = [max(each, 0) for each in amounts], list(x.shape)
        for i in range(rank):
            length, pair = shape[-1 - i], amounts[2 * i : 2 * i + 2]
            require(length + sum(pair) > 0)
            require(not reflects or max(pair) < length)
            shape[-1 - i] += sum(added[2 * i : 2 * i + 2])
        return added, shape, [min(each, 0) for each in amounts]

    @decomposes(getattr(aten, f"{name}{rank}d").default)
    def forward(x: Tensor, amounts: list[int]) -> Tensor:
        added, shape, taken = plan(x, amounts)
        padded = x.new_empty(shape)
        for outer, inner, dims in _padded_parts(padded, x, added, reflects):
            outer.copy_(inner.flip(dims) if reflects and dims else inner)
        return torch.constant_pad_nd(padded, taken) if any(taken) else padded

    @decomposes(getattr(aten, f"{name}{rank}d_backward").default)
    def backward(g: Tensor, x: Tensor, amounts: list[int]) -> Tensor:
        added, shape, taken = plan(x, amounts)
        padded = widened(torch.constant_pad_nd(g, [-each for each in taken]) if any(taken) else g)
        require(g.is_floating_point() and list(padded.shape) == shape)
        total = padded.new_empty(x.shape)
        for outer, inner, dims in _padded_parts(padded, total, added, reflects):
            if dims:
                inner.add_(outer.flip(dims) if reflects else outer.sum(dims, keepdim=True))
            else:
                inner.copy_(outer)
        return total.to(g.dtype)


def _patches_in(
    padded: Tensor, window: list[int], dilation: list[int], stride: list[int]
) -> Tensor:
    """A view with two axes of taps and then two of places, in place of the image's."""
    require(
        len(window) == len(dilation) == len(stride) == 2 and min(window + dilation + stride) > 0
    )
    view = padded
    for axis, (taps, spacing, step) in enumerate(
        zip(window, dilation, stride, strict=True), padded.dim() - 2
    ):
        span = (taps - 1) * spacing + 1
        require(span <= view.shape[axis])
        view = view.unfold(axis, span, step)[..., ::spacing]
    return view.movedim((-2, -1), (-4, -3))


@decomposes(aten.im2col.default)
def _patches(
    x: Tensor, window: list[int], dilation: list[int], padding: list[int], stride: list[int]
) -> Tensor:
    """One copy of a view, where PyTorch's own decomposition gathers."""
    require(x.dim() in (3, 4) and all(x.shape[-3:]) and len(padding) == 2 and min(padding) >= 0)
    padded = torch.constant_pad_nd(x, [padding[1]] * 2 + [padding[0]] * 2) if any(padding) else x
    patches = _patches_in(padded, window, dilation, stride)
    return patches.clone(memory_format=torch.contiguous_format).flatten(-2).flatten(-4, -2)


def _taps_apart(taps: int, spacing: int, step: int) -> list[slice]:
    """Runs of taps, each of which meets no pixel twice."""
    length = math.ceil(step / spacing)
    return [slice(first, first + length) for first in range(0, taps, length)]


@decomposes(aten.col2im.default)
def _sum_of_patches(
    x: Tensor,
    sizes: list[int],
    window: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Tensor:
    """A few additions to views, where PyTorch's own decomposition scatters."""
    require(x.dim() in (2, 3) and all(x.shape[-2:]) and len(sizes) == len(padding) == 2)
    require(min(padding) >= 0 and min(sizes + window) > 0 and x.shape[-2] % math.prod(window) == 0)
    require(x.is_floating_point() or x.dtype == torch.bool)
    terms = widened(x)
    extents = [size + 2 * margin for size, margin in zip(sizes, padding, strict=True)]
    total = terms.new_zeros(*x.shape[:-2], x.shape[-2] // math.prod(window), *extents)
    patches = _patches_in(total, window, dilation, stride)
    require(patches.shape[-2:].numel() == x.shape[-1])
    down, across = map(_taps_apart, window, dilation, stride)
    if len(down) * len(across) > _MOST_PASSES:
        scattered: Tensor = decompositions.col2im(x, sizes, window, dilation, padding, stride)
        return scattered
    terms = terms.reshape(patches.shape)
    for rows, columns in itertools.product(down, across):
        patches[..., rows, columns, :, :].add_(terms[..., rows, columns, :, :])
    image = total.narrow(-2, padding[0], sizes[0]).narrow(-1, padding[1], sizes[1])
    return image.to(x.dtype, copy=True)


def _windows(x: Tensor, sizes: Sequence[int]) -> list[AxisMap]:
    op = aten.adaptive_avg_pool1d.default
    require(x.dim() - len(sizes) in (1, 2) and all(sizes))
    return [
        (op, 1, 0, n, ((size,),)) for n, size in zip(x.shape[-len(sizes) :], sizes, strict=True)
    ]


def _greatest(x: Tensor, origins: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The maxima, and their origins. As in PyTorch's pools, the last NaN wins."""
    values, winners = x.max(dim)
    first = origins.gather(dim, winners.unsqueeze(dim)).squeeze(dim)
    return values, first.maximum(origins.where(x.isnan(), 0).amax(dim))


def _add_adaptive_pooling(rank: int) -> None:
    @decomposes(getattr(aten, f"_adaptive_avg_pool{rank}d").default)
    def average(x: Tensor, sizes: list[int]) -> Tensor:
        require(len(sizes) == rank)
        return _apply(x, _windows(x, sizes))

    @decomposes(getattr(aten, f"_adaptive_avg_pool{rank}d_backward").default)
    def average_gradient(g: Tensor, x: Tensor) -> Tensor:
        return _apply(g, _windows(x, g.shape[-rank:]), transposed=True)

    @decomposes(getattr(aten, f"adaptive_max_pool{rank}d").default)
    def greatest(x: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
        require(len(sizes) == rank and x.is_floating_point())
        image = x.shape[-rank:]
        if set(sizes) == {1} and x.numel() and image.numel() < 2**31:
            planes = x.flatten(-rank)
            places = torch.arange(image.numel(), dtype=torch.int, device=x.device)
            values, winners = _greatest(planes, places.expand(planes.shape), -1)
            return values.view(*values.shape, *sizes), winners.long().view(*values.shape, *sizes)
        windows = _windows(x, sizes)
        if x.numel() and all(n % size == 0 for n, size in zip(image, sizes, strict=True)):
            window = [n // size for n, size in zip(image, sizes, strict=True)]
            values, winners = getattr(aten, f"max_pool{rank}d_with_indices")(x, window)
            return values, winners
        origins = torch.arange(image.numel(), device=x.device).view(image).expand(x.shape)
        for dim, window in reversed(list(enumerate(windows, x.dim() - rank))):
            places = _taps(window, torch.float32, False)[0].to(x.device)
            x, origins = (
                each.index_select(dim, places.flatten()).unflatten(dim, places.shape)
                for each in (x, origins)
            )
            x, origins = _greatest(x, origins, dim)
        return x, origins

    @decomposes(
        getattr(aten, f"adaptive_max_pool{rank}d_backward").default,
        getattr(aten, f"fractional_max_pool{rank}d_backward").default,
    )
    def greatest_gradient(g: Tensor, x: Tensor, *rest: Any) -> Tensor:
        zeros = x.new_zeros(x.shape).flatten(-rank)
        return zeros.scatter_add(-1, rest[-1].flatten(-rank), g.flatten(-rank)).view(x.shape)


def _add_fractional_pooling(rank: int) -> None:
    @decomposes(getattr(aten, f"fractional_max_pool{rank}d").default)
    def greatest(
        x: Tensor, window: list[int], sizes: list[int], samples: Tensor
    ) -> tuple[Tensor, Tensor]:
        require(x.dtype == samples.dtype and len(window) == len(sizes) == rank)
        shape = (*x.shape[:-rank], *sizes)
        if not x.numel():
            return x.new_empty(shape), x.new_empty(shape, dtype=torch.long)
        planes = x.reshape(-1, x.shape[-rank:].numel())
        draws = samples[: len(planes) // samples.shape[1]].flatten(0, 1)
        places = planes.new_zeros(len(planes), 1, 1, dtype=torch.long)
        for axis, (length, taps, count) in enumerate(
            zip(x.shape[-rank:], window, sizes, strict=True)
        ):
            # With two axes, the first draw is for the last of them.
            draw = draws[:, rank - 1 - axis if rank == 2 else axis, None]
            spacing = x.new_full((), length - taps) / max(count - 1, 1)
            steps = torch.arange(count, device=x.device)
            starts = ((steps + draw) * spacing).long() - (draw * spacing).long()
            starts = torch.where(steps == count - 1, length - taps, starts)
            met = starts[:, None, :, None, None] + torch.arange(taps, device=x.device)
            places = (places[:, :, None, :, None] * length + met).flatten(3).flatten(1, 2)
        met = planes.gather(1, places.flatten(1)).view(places.shape)
        values, winners = _greatest(met, places, 2)
        return values.view(shape), winners.view(shape)


for _rank, _linear in enumerate(["linear", "bilinear", "trilinear"], 1):
    for _name in ["upsample_nearest", "_upsample_nearest_exact", f"upsample_{_linear}"]:
        _add_resizing(f"{_name}{_rank}d", _rank)
    _add_padding("reflection_pad", _rank)
    _add_padding("replication_pad", _rank)
for _name in ["upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"]:
    _add_resizing(_name, 2)
_add_adaptive_pooling(2)
_add_adaptive_pooling(3)
_add_fractional_pooling(2)
_add_fractional_pooling(3)
