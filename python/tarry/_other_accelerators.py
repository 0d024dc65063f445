"""Says why a backward pass over another accelerator's tensors fails in this process."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from tarry import _bridge


def install() -> None:
    # Both `backward` and `grad` end here.
    run = torch.autograd.graph._engine_run_backward

    @functools.wraps(run)
    def run_or_explain(roots: Sequence[object], *args: Any, **kwargs: Any) -> Any:
        try:
            return run(roots, *args, **kwargs)
        except RuntimeError as error:
            tensors = [root for root in roots if isinstance(root, torch.Tensor)]
            if (other := _bridge.other_accelerator_behind(tensors)) is None:
                raise
            raise RuntimeError(
                f"backward: a tensor is on {other}, but PyTorch's autograd serves one accelerator "
                "in a process, and importing tarry made that tarry. Move the tensor to "
                '"tarry", or use it in a process that does not import tarry'
            ) from error

    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = run_or_explain
