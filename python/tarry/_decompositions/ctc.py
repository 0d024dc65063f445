"""The connectionist temporal classification loss of Graves and others, a frame at a time.

A path goes through *states*: the target's labels, with a blank before each and after the last.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tarry._decompositions.table import aten, checked, decomposes, require, with_trusted_indices


@dataclass
class _Paths:
    # By sample and state.
    labels: Tensor
    may_skip_to: Tensor
    is_final: Tensor
    # By frame, sample and state. A state past a target's last has none.
    scores: Tensor
    # By frame and sample, with a last axis of one.
    is_inside: Tensor


def _padded_targets(targets: Tensor, lengths: Tensor, longest: int) -> Tensor:
    if targets.dim() == 2:
        return targets[:, :longest]
    places = (lengths.cumsum(0) - lengths) + torch.arange(longest, device=targets.device)
    return with_trusted_indices(targets.__getitem__)(places.clamp(0, len(targets) - 1))


def _paths(x: Tensor, targets: Tensor, frames: list[int], counts: list[int], blank: int) -> _Paths:
    require(x.dim() == 3 and x.numel() and x.dtype in (torch.float32, torch.float64))
    length, samples, classes = x.shape
    require(len(frames) == len(counts) == samples and 0 <= blank < classes)
    require(min(frames) > 0 and max(frames) <= length and min(counts) >= 0 and max(counts) > 0)
    require(targets.dtype in (torch.int, torch.long) and targets.dim() in (1, 2))
    if targets.dim() == 1:
        require(len(targets) == sum(counts))
    else:
        require(len(targets) == samples and targets.shape[1] >= max(counts))

    lengths, ends = (torch.tensor(each, device=x.device)[:, None] for each in (counts, frames))
    targets = _padded_targets(targets.to(x.device, torch.long), lengths, max(counts))
    targets = targets.where(torch.arange(max(counts), device=x.device) < lengths, blank)
    targets = checked(targets, targets >= 0, "ctc_loss: a target is negative")
    targets = checked(targets, targets < classes, "ctc_loss: a target is out of range")
    labels = targets.new_full((samples, 2 * max(counts) + 1), blank)
    labels[:, 1::2] = targets
    states = torch.arange(labels.shape[1], device=x.device)
    scores = with_trusted_indices(x.gather)(2, labels.expand(length, -1, -1))
    return _Paths(
        labels=labels,
        may_skip_to=labels != F.pad(labels[:, :-2], (2, 0), value=blank),
        is_final=(states == 2 * lengths) | (states == 2 * lengths - 1),
        scores=scores.where(states <= 2 * lengths, -math.inf),
        is_inside=torch.arange(length, device=x.device)[:, None, None] < ends,
    )


def _shifted(x: Tensor, by: int) -> Tensor:
    return F.pad(x, (by, -by), value=-math.inf)


def _sum_of_three(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    top = a.maximum(b).maximum(c)
    top = top.where(top > -math.inf, 0)
    return ((a - top).exp() + (b - top).exp() + (c - top).exp()).log() + top


@decomposes(aten._ctc_loss.default)
def ctc_loss(
    x: Tensor,
    targets: Tensor,
    frames: list[int],
    counts: list[int],
    blank: int = 0,
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    paths = _paths(x, targets, frames, counts, blank)
    is_first = torch.arange(paths.labels.shape[1], device=x.device) < 2
    alphas = [paths.scores[0].where(is_first, -math.inf)]
    for scores, is_inside in zip(paths.scores[1:], paths.is_inside[1:], strict=True):
        last = alphas[-1]
        skipping = _shifted(last, 2).where(paths.may_skip_to, -math.inf)
        alphas.append(
            (_sum_of_three(last, _shifted(last, 1), skipping) + scores).where(is_inside, last)
        )
    return -alphas[-1].where(paths.is_final, -math.inf).logsumexp(1), torch.stack(alphas, 1)


@decomposes(aten._ctc_loss_backward.default)
def ctc_gradient(
    g: Tensor,
    x: Tensor,
    targets: Tensor,
    frames: list[int],
    counts: list[int],
    losses: Tensor,
    alphas: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    """As PyTorch's is, it is that of the scores from before a log-softmax."""
    paths = _paths(x, targets, frames, counts, blank)
    # Each is of the frames after its own.
    at_end = torch.zeros_like(paths.scores[0]).where(paths.is_final, -math.inf)
    betas = [at_end]
    for frame in range(len(x) - 1, 0, -1):
        later = betas[-1] + paths.scores[frame]
        skipping = _shifted(later.where(paths.may_skip_to, -math.inf), -2)
        beta = _sum_of_three(later, _shifted(later, -1), skipping)
        betas.append(beta.where(paths.is_inside[frame], at_end))
    losses = losses[:, None]
    shares = (alphas.transpose(0, 1) + torch.stack(betas[::-1]) + losses).exp()
    index = paths.labels.expand(shares.shape)
    of_classes = with_trusted_indices(torch.zeros_like(x).scatter_add)(2, index, shares)
    is_possible = losses != math.inf
    gradient = ((x.exp() - of_classes) * g[:, None]).where(
        is_possible, 0 if zero_infinity else math.nan
    )
    return gradient.where(paths.is_inside, 0)
