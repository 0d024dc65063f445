"""The same values at other strides, and what it means for two tensors' strides to agree.

A layout is a function of a tensor and a `random.Random`.
"""

import torch
from torch.testing._internal.common_utils import noncontiguous_like


def in_order(x, axes):
    """Dense, with `axes` going from the outermost to the innermost."""
    return torch.empty_permuted(x.shape, axes, dtype=x.dtype).copy_(x)


def given(x, dice):
    return x


def spaced(x, dice):
    """The database's own way: a NaN lies between every two elements."""
    return noncontiguous_like(x)


def channels_last(x, dice):
    """A matrix, whose channels are last already, is transposed."""
    axes = list(range(x.dim()))
    return in_order(x, axes[::-1] if x.dim() < 3 else [0, *axes[2:], 1])


def permuted(x, dice):
    return in_order(x, dice.sample(range(x.dim()), x.dim()))


def permuted_and_spaced(x, dice):
    axes = dice.sample(range(x.dim()), x.dim())
    back = [axes.index(axis) for axis in range(x.dim())]
    return spaced(x.permute(axes).contiguous(), dice).permute(back)


def mixed(x, dice):
    """Operands that disagree show which of them an op follows."""
    return dice.choice([given, channels_last, permuted, permuted_and_spaced])(x, dice)


def expanded(x, dice):
    """As the gradient of a sum is. Unlike the other layouts, this changes the values."""
    part = x[tuple(slice(dice.choice([1, None])) for _ in x.shape)]
    return mixed(part, dice).expand(x.shape)


LAYOUTS = {layout.__name__: layout for layout in [given, spaced, channels_last, mixed]}


def strides_of(x):
    """Those that mean something: none of an empty tensor, nor that of an axis of size 1."""
    if x.layout != torch.strided or x.numel() == 0:
        return []
    return [stride if size > 1 else None for size, stride in zip(x.shape, x.stride(), strict=True)]
