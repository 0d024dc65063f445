"""`nn.SyncBatchNorm` with no read. PyTorch's own asks in each layer which ranks have samples."""

from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.modules import batchnorm

from tarry._decompositions.table import widened
from tarry._untraced import untraced


class SumOverRanks(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Any) -> Tensor:
        ctx.group, total = group, x.clone(memory_format=torch.contiguous_format)
        # The graph orders it before its readers. A wait would only cut.
        dist.all_reduce(total, group=group, async_op=True)
        return total

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor, None]:
        return SumOverRanks.apply(g, ctx.group), None


def _normalize(x: Tensor, *rest: Any) -> Tensor:
    weight, bias, running_mean, running_var, eps, momentum, group, _ = rest
    wide = widened(x)
    axes, shape = [0, *range(2, x.dim())], [-1, *[1] * (x.dim() - 2)]
    own_count = wide.new_full([1], x.numel() // x.shape[1])
    sums, count = SumOverRanks.apply(torch.cat([wide.sum(axes), own_count]), group).split(
        x.shape[1]
    )
    mean = sums / count
    centred = wide - mean.view(shape)
    variance = SumOverRanks.apply(centred.square().sum(axes), group) / count
    if running_mean is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.to(running_mean.dtype), momentum)
            running_var.lerp_((variance * count / (count - 1)).to(running_var.dtype), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    y = centred * scale.view(shape)
    return (y if bias is None else y + bias.view(shape)).to(x.dtype)


def install() -> None:
    stock = batchnorm.sync_batch_norm

    @untraced
    def apply(x: Tensor, *rest: Any) -> Any:
        return (_normalize if x.device.type == "tarry" else stock.apply)(x, *rest)

    batchnorm.sync_batch_norm = SimpleNamespace(apply=apply)
