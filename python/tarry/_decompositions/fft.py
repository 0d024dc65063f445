"""Fourier transforms, as library calls over the last few axes of a batch."""

import math

import torch
from torch import Tensor

from tarry import _bridge
from tarry._decompositions.complex_numbers import stored
from tarry._decompositions.table import aten, lays_out, require

_MOST_AXES = 3


def _hermitian(spectra: Tensor, length: int) -> Tensor:
    """The spectra of their signals' real parts, since libraries differ in what they make of any
    others. Only the first frequency of the last axis, and the middle one, are their own mirrors."""
    spectra = spectra.clone(memory_format=torch.contiguous_format)
    own = spectra[..., :: length if length % 2 else length // 2, :]
    axes = list(range(1, own.dim() - 2))
    mirrored = own.flip(axes).roll([1] * len(axes), axes)
    own.mul_(0.5)
    own[..., 0].add_(mirrored[..., 0], alpha=0.5)
    own[..., 1].sub_(mirrored[..., 1], alpha=0.5)
    return spectra


def _over_last_axes(x: Tensor, lengths: list[int], transform: str) -> Tensor:
    """The result is contiguous."""
    if not x.numel():
        real = x.dtype.to_real()
        last = lengths[-1] // 2 + 1 if transform == "from_real" else lengths[-1]
        dtype = real if transform == "to_real" else real.to_complex()
        return x.new_empty(*x.shape[:-1], last, dtype=dtype)
    inner, outer = lengths[-_MOST_AXES:], lengths[:-_MOST_AXES]
    batch = x.shape[: -len(inner)]
    signals = stored(x.reshape(-1, *x.shape[len(batch) :]))
    if transform == "to_real" and len(inner) > 1:
        signals = _hermitian(signals, inner[-1])
    (y,) = _bridge.routine("fft", [signals], {"transform": transform, "lengths": inner})
    y = y if transform == "to_real" else torch.view_as_complex(y)
    y = y.view(*batch, *y.shape[1:])
    if not outer:
        return y
    axes, ends = tuple(range(-len(lengths), -len(inner))), tuple(range(-len(outer), 0))
    rest = "forward" if transform == "from_real" else transform
    return _over_last_axes(y.movedim(axes, ends), outer, rest).movedim(ends, axes).contiguous()


def _by_stride(x: Tensor, axes: list[int]) -> list[int]:
    return sorted(axes, key=lambda axis: -x.stride(axis))


def _transformed(x: Tensor, axes: list[int], transform: str, length: int | None = None) -> Tensor:
    """As in eager, the result has the other axes in their order in memory, and then these."""
    require(x.dtype.to_real() in (torch.float32, torch.float64))
    order = _by_stride(x, [axis for axis in range(x.dim()) if axis not in axes]) + axes
    lengths = [x.shape[axis] for axis in axes[:-1]] + [length or x.shape[axes[-1]]]
    y = _over_last_axes(x.permute(order), lengths, transform)
    return y.permute([order.index(axis) for axis in range(x.dim())])


def _scaled(y: Tensor, normalization: int, lengths: list[int]) -> Tensor:
    """By one, by the root of the count, or by the count."""
    if normalization:
        stored(y).mul_(math.prod(lengths) ** (-normalization / 2))
    return y


@lays_out(aten._fft_c2c.default)
def between_complex(x: Tensor, axes: list[int], normalization: int, is_forward: bool) -> Tensor:
    if not axes:
        return x.clone()
    y = _transformed(x, _by_stride(x, axes), "forward" if is_forward else "inverse")
    return _scaled(y, normalization, [x.shape[axis] for axis in axes])


@lays_out(aten._fft_r2c.default)
def from_real(x: Tensor, axes: list[int], normalization: int, is_half: bool) -> Tensor:
    require(x.dtype in (torch.float32, torch.float64) and axes)
    order = [*_by_stride(x, axes[:-1]), axes[-1]]
    if is_half:
        y = _transformed(x, order, "from_real")
    else:
        y = _transformed(x.to(x.dtype.to_complex()), order, "forward")
    return _scaled(y, normalization, [x.shape[axis] for axis in axes])


@lays_out(aten._fft_c2r.default)
def to_real(x: Tensor, axes: list[int], normalization: int, length: int) -> Tensor:
    require(x.is_complex() and axes and length > 0 and x.shape[axes[-1]] > length // 2)
    *others, last = axes
    x = x.narrow(last, 0, length // 2 + 1)
    if len(axes) > _MOST_AXES:
        x, others = between_complex(x, others, 0, is_forward=False), []
    y = _transformed(x, [*_by_stride(x, others), last], "to_real", length)
    return _scaled(y, normalization, [y.shape[axis] for axis in axes])
