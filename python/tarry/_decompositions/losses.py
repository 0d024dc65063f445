"""Losses and distances."""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._decomp.decompositions import Reduction
from torch._ops import OpOverload

from tarry._decompositions.table import (
    aten,
    checked,
    decomposes,
    gradient_through,
    require,
    with_trusted_indices,
)


@decomposes(aten.binary_cross_entropy.default)
def binary_cross_entropy(
    p: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1
) -> Tensor:
    """PyTorch's decomposition waits to check the probabilities."""
    complaint = "binary_cross_entropy: a probability is not between 0 and 1"
    target, p = (checked(x, (x >= 0) & (x <= 1), complaint) for x in (target, p))
    losses = (target - 1) * (-p).log1p().clamp(min=-100) - target * p.log().clamp(min=-100)
    if weight is not None:
        losses = losses * weight
    return (losses.clone, losses.mean, losses.sum)[reduction]()


@decomposes(aten.multi_margin_loss_backward.default)
def multi_margin_gradient(g: Tensor, x: Tensor, *rest: Any) -> Tensor:
    loss = decomposition_table[aten.multi_margin_loss.default]
    return gradient_through(lambda leaf: loss(leaf, *rest), x, g)


@decomposes(aten.multilabel_margin_loss_forward.default)
def multilabel_loss(x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    """PyTorch's decomposition leaves an axis on the unreduced loss of a single sample."""
    decomposition = decomposition_table[aten.multilabel_margin_loss_forward.default]
    loss, is_target = decomposition(x, target, reduction)
    return loss if x.dim() == 2 else loss.view([]), is_target


@decomposes(aten.multilabel_margin_loss_backward.default)
def multilabel_gradient(g: Tensor, x: Tensor, target: Tensor, reduction: int, _: Tensor) -> Tensor:
    return gradient_through(lambda leaf: multilabel_loss(leaf, target, reduction)[0], x, g)


@decomposes(aten.soft_margin_loss_backward.default)
def soft_margin_gradient(g: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    """PyTorch's decomposition takes one from a sigmoid, which leaves nothing of a wide margin."""
    signs = -target.to(torch.promote_types(x.dtype, torch.float))
    slopes = signs * (signs * x).sigmoid() * g
    return (slopes / x.numel() if reduction == Reduction.MEAN.value else slopes).to(x.dtype)


def _decline_if_empty(op: OpOverload) -> None:
    """PyTorch's decomposition of this gradient divides by the number of elements."""

    @decomposes(op)
    def gradient(g: Tensor, x: Tensor, *rest: Any) -> Any:
        require(x.numel())
        return decomposition_table[op](g, x, *rest)


_decline_if_empty(aten.huber_loss_backward.default)
_decline_if_empty(aten.smooth_l1_loss_backward.default)


@decomposes(aten._cdist_forward.default)
def distances(a: Tensor, b: Tensor, p: float, _: int | None = None) -> Tensor:
    require(p >= 0 and a.dtype == b.dtype and a.shape[-1] == b.shape[-1] > 0)
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@decomposes(aten._cdist_backward.default)
def distances_gradient(g: Tensor, a: Tensor, b: Tensor, p: float, result: Tensor) -> Tensor:
    if g.numel() == 0:
        return torch.zeros_like(a)
    return _sum_over_pairs(_weights(g, p, result), a, b, p, result)


def _weights(g: Tensor, p: float, result: Tensor) -> Tensor:
    """The factor of a pair's gradient that all of its coordinates share."""
    if p in (1, float("inf")):
        return g
    return torch.where(result == 0, 0, g / result if p == 2 else g)


def _sum_over_pairs(weights: Tensor, a: Tensor, b: Tensor, p: float, result: Tensor) -> Tensor:
    gaps = a.unsqueeze(-2) - b.unsqueeze(-3)
    lengths = result.unsqueeze(-1)
    if p == 2:
        slopes = gaps
    elif p == float("inf"):
        slopes = gaps.sign() * (gaps.abs() == lengths)
    else:
        slopes = torch.where(
            gaps == 0, 0, gaps.sign() * (gaps.abs() / lengths) ** (p - 1) * (p != 0)
        )
    return (weights.unsqueeze(-1) * slopes).sum(-2)


def _origins(rows: Tensor, count: int) -> Tensor:
    """Of `count` rows, the pair of row i and a later row j is at origins[i] + j."""
    return (rows * (2 * count - 3 - rows) >> 1) - 1


@decomposes(aten._pdist_forward.default)
@with_trusted_indices
def pair_distances(x: Tensor, p: float = 2) -> Tensor:
    """Row i meets the next rows in a ring, up to half way round, and so every pair comes up."""
    count, half = len(x), len(x) // 2
    if count <= 1 or not x.numel():
        return x.new_zeros(count * (count - 1) // 2)
    following = torch.cat([x[1:].T, x[:half].T], 1).unfold(1, half, 1)
    lengths = torch.linalg.vector_norm(x.T[..., None] - following, p, 0).flatten()
    pairs = torch.arange(count * (count - 1) // 2, device=x.device)
    # The pairs before a row are a quadratic in it. This is the root, half a pair further on.
    first = (count - 0.5 - ((count - 0.5) ** 2 - 1 - 2 * pairs.double()).sqrt()).long()
    gap = pairs - _origins(first, count) - first
    places = torch.where(gap <= half, first * half + gap, (first + gap) * half + count - gap)
    return lengths[places - 1]


@decomposes(aten._pdist_backward.default)
@with_trusted_indices
def pair_distances_gradient(g: Tensor, x: Tensor, p: float, result: Tensor) -> Tensor:
    if g.numel() == 0 or p == 0:
        return torch.zeros_like(x)
    rows = torch.arange(len(x), device=x.device)
    origins = _origins(rows, len(x))
    # The diagonal is given no gradient, so any pair may stand there.
    is_above, is_below = rows[:, None] < rows, rows[:, None] > rows
    pairs = torch.where(is_above, origins[:, None] + rows, (origins + rows[:, None]) * is_below)
    weights = _weights(g, p, result)[pairs].where(is_above | is_below, 0)
    return _sum_over_pairs(weights, x, x, p, result[pairs])
