"""Keeps PyTorch's initializers from reading what a dry device has not computed."""

import functools

import torch
from torch import Tensor

from tarry import _bridge


def install() -> None:
    """A truncated normal looks for draws that are out of range, and redraws until it sees none."""
    by_rejection = torch.nn.init._no_grad_trunc_normal_

    @functools.wraps(by_rejection)
    def without_looking(
        tensor: Tensor,
        mean: float,
        std: float,
        a: float,
        b: float,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        if tensor.device.type != "tarry" or not _bridge.is_dry():
            return by_rejection(tensor, mean, std, a, b, generator)
        with torch.no_grad():
            return tensor.normal_(mean, std, generator=generator)

    torch.nn.init._no_grad_trunc_normal_ = without_looking
