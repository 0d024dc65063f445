"""The connectionist temporal classification loss of Graves and others, a frame at a time.

A path goes through *states*: the target's labels, with a blank before each and after the last.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from tarry._decompositions.table import (
    aten,
    checked,
    decomposes,
    positions,
    require,
    with_trusted_indices,
)


def _padded_targets(targets: Tensor, lengths: Tensor, longest: int) -> Tensor:
    if targets.dim() == 2:
        return targets[:, :longest]
    places = (lengths.cumsum(0) - lengths) + torch.arange(longest, device=targets.device)
    return with_trusted_indices(targets.__getitem__)(places.clamp(0, len(targets) - 1))


def _labels(x: Tensor, targets: Tensor, frames: list[int], counts: list[int], blank: int) -> Tensor:
    """By sample and state."""
    require(x.dim() == 3 and x.numel() and x.dtype in (torch.float32, torch.float64))
    length, samples, classes = x.shape
    require(len(frames) == len(counts) == samples and 0 <= blank < classes)
    require(min(frames) > 0 and max(frames) <= length and min(counts) >= 0 and max(counts) > 0)
    require(targets.dtype in (torch.int, torch.long) and targets.dim() in (1, 2))
    if targets.dim() == 1:
        require(len(targets) == sum(counts))
    else:
        require(len(targets) == samples and targets.shape[1] >= max(counts))

    lengths = torch.tensor(counts, device=x.device)[:, None]
    targets = _padded_targets(targets.to(x.device, torch.long), lengths, max(counts))
    targets = targets.where(torch.arange(max(counts), device=x.device) < lengths, blank)
    targets = checked(targets, targets >= 0, "ctc_loss: a target is negative")
    targets = checked(targets, targets < classes, "ctc_loss: a target is out of range")
    labels = targets.new_full((samples, 2 * max(counts) + 1), blank)
    labels[:, 1::2] = targets
    return labels


def _backwards(lasts: Tensor, length: int) -> Tensor:
    """For each sample, the places from its last down to zero, and then zeros."""
    return (lasts - torch.arange(length, device=lasts.device)).clamp(min=0)


def _arrivals(scores: Tensor, labels: Tensor, blank: int) -> Tensor:
    """By frame, sample and state, the logarithm of the sum over the paths that lead there."""
    states = labels.shape[1]
    nothing = scores.new_zeros(labels.shape)
    skips = nothing.where(labels != F.pad(labels[:, :-2], (2, 0), value=blank), -math.inf)
    # From two states before, from the one before, and from the same.
    moves = torch.stack([skips, nothing, nothing], 1)
    sums = [nothing.where(torch.arange(states, device=labels.device) < 2, -math.inf)]
    for frame in scores[:-1]:
        sources = torch.constant_pad_nd(sums[-1] + frame, (2, 0), -math.inf).unfold(1, states, 1)
        sums.append((sources + moves).logsumexp(1))
    return torch.stack(sums)


@decomposes(aten._ctc_loss.default)
def ctc_loss(
    x: Tensor,
    targets: Tensor,
    frames: list[int],
    counts: list[int],
    blank: int = 0,
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """For the gradient it keeps the sums over whole paths, by sample, frame and state."""
    labels = _labels(x, targets, frames, counts, blank)
    lengths, ends = (torch.tensor(each, device=x.device)[:, None] for each in (counts, frames))
    return _sum_paths(x, labels, 2 * lengths, ends - 1, blank)


@with_trusted_indices
def _sum_paths(
    x: Tensor, labels: Tensor, last_states: Tensor, last_frames: Tensor, blank: int
) -> tuple[Tensor, Tensor]:
    """The paths from a state on are those that lead there in a mirror, so one loop has both."""
    samples, states = labels.shape
    scores = x.gather(2, labels.expand(len(x), -1, -1))
    is_state = torch.arange(states, device=x.device) <= last_states
    mirrored_states = _backwards(last_states, states)
    rows = _backwards(last_frames, len(x)).T * samples + torch.arange(samples, device=x.device)

    def mirrored(y: Tensor) -> Tensor:
        return y.flatten()[rows[..., None] * states + mirrored_states]

    both = _arrivals(
        torch.cat([scores, mirrored(scores)], 1),
        torch.cat([labels, labels.gather(1, mirrored_states)]),
        blank,
    )
    sums = (both[:, :samples] + scores + mirrored(both[:, samples:])).where(is_state, -math.inf)
    return -sums[0].logsumexp(1), sums.transpose(0, 1).contiguous()


@decomposes(aten._ctc_loss_backward.default)
def ctc_gradient(
    g: Tensor,
    x: Tensor,
    targets: Tensor,
    frames: list[int],
    counts: list[int],
    losses: Tensor,
    sums: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    """As PyTorch's is, it is that of the scores from before a log-softmax."""
    labels = _labels(x, targets, frames, counts, blank)
    losses = losses[:, None]
    shares = (sums.transpose(0, 1) + losses).exp()
    index = labels.expand(shares.shape)
    of_classes = with_trusted_indices(torch.zeros_like(x).scatter_add)(2, index, shares)
    is_possible = losses != math.inf
    gradient = ((x.exp() - of_classes) * g[:, None]).where(
        is_possible, 0 if zero_infinity else math.nan
    )
    ends = torch.tensor(frames, device=x.device)[:, None]
    return gradient.where(positions(x, 0) < ends, 0)
