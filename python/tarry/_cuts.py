"""Where a recording ends."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from tarry import _bridge, _recovery


class _Thread(threading.local):
    step: _recovery.OptimizerStep | None = None


_automatic = True
_thread = _Thread()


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


def _on_this_thread(roots: list[torch.Tensor]) -> AbstractContextManager[object]:
    """Backward only records, which is quicker than handing it to autograd's thread and back."""
    is_ours = any(root.device.type == "tarry" for root in roots)
    return torch.autograd.set_multithreading_enabled(False) if is_ours else nullcontext()


def _begin_backward(roots: list[torch.Tensor]) -> _bridge.Transaction:
    """If a loss is dropped, so are all its gradients, even those that are not computed from it."""
    if torch._C._current_graph_task_id() == -1:
        _thread.step = None
    _recovery.forget_lost_gradients(_recovery.leaves_of(roots))
    transaction = _bridge.Transaction(is_sure_to_end=True)
    try:
        for root in roots:
            _bridge.depend_on(root)
    except BaseException:
        transaction.end()
        raise
    return transaction


def _begin_step(optimizer: Optimizer) -> None:
    # A step that raised is still there, and must end before another can begin.
    _thread.step = None
    _thread.step = _recovery.OptimizerStep(optimizer)


def _before_step(
    optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    closure: Callable[[], object] | None = args[1] if len(args) > 1 else kwargs.get("closure")
    if not callable(closure):
        _begin_step(optimizer)
        return None

    @functools.wraps(closure)
    def closure_then_step() -> object:
        loss = closure()
        _begin_step(optimizer)
        return loss

    if len(args) > 1:
        return (args[0], closure_then_step, *args[2:]), kwargs
    return args, kwargs | {"closure": closure_then_step}


def _after_step(*_: object) -> None:
    step, _thread.step = _thread.step, None
    if step is None:
        return _cut_by_itself("the end of step()")
    step.transaction.end()
    try:
        _cut_by_itself("the end of step()")
        if step.is_in_doubt:
            _bridge.settle_doubts()
    finally:
        step.undo_if_dropped()


def install() -> None:
    backward = torch.autograd.backward

    @functools.wraps(backward)
    def backward_and_cut(*args: Any, **kwargs: Any) -> None:
        given = args[0] if args else kwargs.get("tensors")
        listed = given if isinstance(given, (list, tuple)) else [given]
        roots = [root for root in listed if isinstance(root, torch.Tensor)]
        transaction = _begin_backward(roots)
        try:
            with _on_this_thread(roots):
                backward(*args, **kwargs)
        except RuntimeError as error:
            if "device_ready_queues_" not in str(error):
                raise
            raise RuntimeError(
                "import tarry before the process's first backward pass: autograd serves only the "
                "devices that it knew then"
            ) from error
        finally:
            transaction.end()
        try:
            _cut_by_itself("the end of backward()")
        finally:
            _recovery.forget_lost_gradients(_recovery.leaves_of(roots))

    torch.autograd.backward = backward_and_cut
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
