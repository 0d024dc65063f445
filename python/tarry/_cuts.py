"""Where a recording ends."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.optim import Optimizer

from tarry import _bridge, _recovery


class _Thread(threading.local):
    transaction: _recovery.Transaction | None = None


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


def _as_transaction(action: Callable[[_recovery.Transaction], Any], cut: str | None) -> Any:
    """Runs it as a transaction, or as a part of the one that this thread is in, and then cuts."""
    outer = _thread.transaction
    transaction = _thread.transaction = outer or _recovery.Transaction()
    try:
        try:
            result = action(transaction)
        finally:
            _thread.transaction = outer
            if outer is None:
                transaction.end()
        if cut is not None:
            _cut_by_itself(cut)
        return result
    finally:
        if outer is None:
            transaction.undo_if_dropped()


def _tensors_among(given: object) -> list[torch.Tensor]:
    listed = given if isinstance(given, (list, tuple)) else [given]
    return [each for each in listed if isinstance(each, torch.Tensor)]


def _depending_on_its_roots(run_engine: Callable[..., Any]) -> Callable[..., Any]:
    """If a loss is dropped, so are all its gradients, even those that are not computed from it."""

    @functools.wraps(run_engine)
    def wrapped(roots: object, *args: Any, **kwargs: Any) -> Any:
        def run(_: object) -> Any:
            for root in tensors:
                _bridge.depend_on(root)
            return run_engine(roots, *args, **kwargs)

        tensors = _tensors_among(roots)
        try:
            with _on_this_thread(tensors):
                return _as_transaction(run, cut=None)
        except RuntimeError as error:
            if "device_ready_queues_" not in str(error):
                raise
            raise RuntimeError(
                "import tarry before the process's first backward pass: autograd serves only the "
                "devices that it knew then"
            ) from error

    return wrapped


def _backward_with_a_cut(backward: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(backward)
    def wrapped(*args: Any, **kwargs: Any) -> None:
        roots = _tensors_among(args[0] if args else kwargs.get("tensors"))
        _recovery.forget_lost_gradients(_recovery.leaves_of(roots))
        try:
            _as_transaction(lambda _: backward(*args, **kwargs), "the end of backward()")
        finally:
            _recovery.forget_lost_gradients(_recovery.leaves_of(roots))

    return wrapped


def _outside_the_step(closure: Callable[[], object]) -> Callable[[], object]:
    """A closure's forward and backward passes come before the transaction of its step."""

    @functools.wraps(closure)
    def wrapped() -> object:
        transaction, _thread.transaction = _thread.transaction, None
        if transaction is None:
            return closure()
        transaction.end()
        try:
            return closure()
        finally:
            _thread.transaction = transaction
            transaction.begin_again()

    return wrapped


def _step_with_a_cut(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def wrapped(optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        def run(transaction: _recovery.Transaction) -> Any:
            transaction.add(optimizer)
            return step(optimizer, *args, **kwargs)

        if torch.compiler.is_compiling():
            return step(optimizer, *args, **kwargs)
        if args and callable(args[0]):
            args = (_outside_the_step(args[0]), *args[1:])
        elif callable(kwargs.get("closure")):
            kwargs["closure"] = _outside_the_step(kwargs["closure"])
        return _as_transaction(run, "the end of step()")

    return wrapped


def _subclasses_of(base: Any) -> set[Any]:
    return {base}.union(*map(_subclasses_of, base.__subclasses__()))


def _wrap_steps() -> None:
    """A class's first optimizer wraps its `step` for hooks, but calls none if the step raises."""
    with_hooks = Optimizer.profile_hook_step
    wrappers: Any = Optimizer
    wrappers.profile_hook_step = staticmethod(lambda step: _step_with_a_cut(with_hooks(step)))
    for kind in _subclasses_of(Optimizer):
        if "step" in vars(kind) and getattr(kind.step, "hooked", False):
            kind.step = _step_with_a_cut(kind.step)


def install() -> None:
    autograd = torch.autograd
    autograd.backward = _backward_with_a_cut(autograd.backward)
    # Both `backward` and `grad` end here.
    run_engine = _depending_on_its_roots(autograd.graph._engine_run_backward)
    autograd._engine_run_backward = autograd.graph._engine_run_backward = run_engine
    _wrap_steps()
