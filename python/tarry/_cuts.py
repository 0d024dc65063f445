"""Where a recording ends."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from tarry import _bridge

_automatic = True


def mark_step() -> None:
    """Compiles what the current stream has recorded, unless its graph is known, and queues it."""
    _bridge.cut("mark_step()")


def set_automatic_cuts(enabled: bool) -> None:
    """Whether the end of a backward pass and of an optimizer's step cut. They do at the start."""
    global _automatic
    _automatic = enabled


def _cut_by_itself(cause: str) -> None:
    # A checkpoint's backward, or an optimizer in a hook, is only a part of the pass around it.
    if _automatic and torch._C._current_graph_task_id() == -1 and not _bridge.is_forked():
        _bridge.cut(cause)


def _on_this_thread(roots: object) -> AbstractContextManager[object]:
    """Backward only records, which is quicker than handing it to autograd's thread and back."""
    is_ours = isinstance(roots, torch.Tensor) and roots.device.type == "tarry"
    return torch.autograd.set_multithreading_enabled(False) if is_ours else nullcontext()


def install() -> None:
    backward = torch.autograd.backward

    @functools.wraps(backward)
    def backward_and_cut(*args: Any, **kwargs: Any) -> None:
        try:
            with _on_this_thread(args[0] if args else kwargs.get("tensors")):
                backward(*args, **kwargs)
        except RuntimeError as error:
            if "device_ready_queues_" not in str(error):
                raise
            raise RuntimeError(
                "import tarry before the process's first backward pass: autograd serves only the "
                "devices that it knew then"
            ) from error
        _cut_by_itself("the end of backward()")

    torch.autograd.backward = backward_and_cut
    register_optimizer_step_post_hook(lambda *_: _cut_by_itself("the end of step()"))
