"""Where a recording ends."""

import functools
import logging
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import Variable
from torch.optim import Optimizer

from tarry import _bridge, _device, _names, _recovery
from tarry._patching import wraps
from tarry._untraced import untraced


class _Thread(threading.local):
    # If there is no room for all of the gradients, the cut after backward is put off, and then the
    # one after the update. Once the gradients are dropped, the graph frees each as soon as it is
    # used.
    cuts_put_off = 0


_thread = _Thread()
_automatic = True
# The optimizers that have yet to make their state. A weak set could not be read in one go, and
# another thread may change it.
_fresh: "weakref.WeakKeyDictionary[Optimizer, None]" = weakref.WeakKeyDictionary()


@untraced
def mark_step() -> None:
    """Compiles what the current stream has recorded, unless its graph is known, and queues it."""
    _bridge.cut("mark_step()")


def set_automatic_cuts(enabled: bool) -> None:
    """Whether the end of a backward pass and of an optimizer's step cut. They do at the start."""
    global _automatic
    _automatic = enabled


def _is_state_crowded_out() -> bool:
    """Whether the first gradients would leave no room for two moments, as Adam has."""
    optimizers = filter(None, (reference() for reference in _fresh.keyrefs()))
    weights = (x for optimizer in optimizers for x in _recovery.parameters_of(optimizer))
    needed = 3 * sum(x.nbytes for x in weights if x.requires_grad and not x.is_sparse)
    return needed > 0 and needed > _device.mem_get_info()[0]


def _cut_by_itself(cause: str, may_wait_after: int | None = None) -> None:
    """It may be put off if just so many have been."""
    # A checkpoint's backward, or an optimizer in a hook, is only a part of the pass around it.
    if not _automatic or torch._C._current_graph_task_id() != -1 or _bridge.is_forked():
        return
    put_off, _thread.cuts_put_off = _thread.cuts_put_off, 0
    if put_off != may_wait_after:
        _bridge.cut(cause)
    elif (_fresh and _is_state_crowded_out()) or not _bridge.cut_if_results_fit(cause):
        _thread.cuts_put_off = put_off + 1


def _tensors_among(given: object) -> list[torch.Tensor]:
    listed = given if isinstance(given, (list, tuple)) else [given]
    return [each for each in listed if isinstance(each, torch.Tensor)]


def _blame_another_accelerator(roots: list[torch.Tensor], error: RuntimeError) -> None:
    if (other := _bridge.other_accelerator_behind(roots)) is not None:
        raise RuntimeError(
            f"backward: a tensor is on {other}, but PyTorch's autograd serves one accelerator in a "
            'process, and importing tarry made that tarry. Move the tensor to "tarry", or use it '
            "in a process that does not import tarry"
        ) from error


def _depending_on_its_roots(run_engine: Callable[..., Any]) -> Callable[..., Any]:
    """If a loss is dropped, so are all its gradients, even those that are not computed from it."""

    @untraced
    @functools.wraps(run_engine)
    def wrapped(roots: object, *args: Any, **kwargs: Any) -> Any:
        tensors, transaction = _tensors_among(roots), _bridge.Transaction()
        try:
            with transaction:
                for root in tensors:
                    _bridge.depend_on(root)
                # All else that `run_engine` does is to keep the context for autograd's own threads,
                # which each node then copies.
                is_logged = torch.autograd.graph.log.isEnabledFor(logging.DEBUG)
                run = run_engine if is_logged else Variable._execution_engine.run_backward
                return run(roots, *args, **kwargs)
        except RuntimeError as error:
            _blame_another_accelerator(tensors, error)
            raise
        finally:
            transaction.settle()

    return wrapped


def _backward_with_a_cut(backward: Callable[..., None]) -> Callable[..., None]:
    @untraced
    @functools.wraps(backward)
    def wrapped(tensors: Any, *args: Any, **kwargs: Any) -> None:
        if _bridge.has_failures():
            _recovery.forget_lost_gradients(_recovery.leaves_of(_tensors_among(tensors)))
        try:
            backward(tensors, *args, **kwargs)
            _cut_by_itself("the end of backward()", may_wait_after=0)
        finally:
            if _bridge.has_failures():
                _recovery.forget_lost_gradients(_recovery.leaves_of(_tensors_among(tensors)))

    return wrapped


def _outside_the_step(closure: Callable[[], object]) -> Callable[[], object]:
    """A closure's forward and backward passes come before the transaction of its step."""

    @functools.wraps(closure)
    def wrapped() -> object:
        transaction = _bridge.outermost_transaction()
        if transaction is None:
            return closure()
        optimizers = transaction.end()
        try:
            return closure()
        finally:
            transaction.begin()
            for optimizer in optimizers:
                _recovery.enlist(optimizer, transaction)

    return wrapped


def _step_with_a_cut(step: Callable[..., Any]) -> Callable[..., Any]:
    # A step is recorded in less time than a compiled one takes to check its guards.
    @untraced
    def with_a_cut(optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if args and callable(args[0]):
            args = (_outside_the_step(args[0]), *args[1:])
        elif callable(kwargs.get("closure")):
            kwargs["closure"] = _outside_the_step(kwargs["closure"])
        _names.before_step(optimizer)
        if _fresh:
            _fresh.pop(optimizer, None)
        transaction = _bridge.Transaction()
        try:
            with transaction:
                _recovery.enlist(optimizer, transaction)
                result = step(optimizer, *args, **kwargs)
            _cut_by_itself("the end of step()", may_wait_after=1)
            return result
        finally:
            transaction.settle()

    @functools.wraps(step)
    def wrapped(optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        is_traced = torch.compiler.is_compiling() and not list(_recovery.parameters_of(optimizer))
        return (step if is_traced else with_a_cut)(optimizer, *args, **kwargs)

    return wrapped


def _wrap_steps() -> None:
    """A class's first optimizer wraps its `step` for hooks, but calls none if the step raises."""
    with_hooks = Optimizer.profile_hook_step
    wrappers: Any = Optimizer
    wrappers.profile_hook_step = staticmethod(lambda step: _step_with_a_cut(with_hooks(step)))
    for kind in _names.subclasses_of(Optimizer):
        if "step" in vars(kind) and getattr(kind.step, "hooked", False):
            kind.step = _step_with_a_cut(kind.step)


def _cut_after_zero_grad(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs)
    if _thread.cuts_put_off > 0:
        _cut_by_itself("zero_grad()")


def _note_new_optimizer(
    init: Callable[..., None], optimizer: Optimizer, *args: Any, **kwargs: Any
) -> None:
    init(optimizer, *args, **kwargs)
    if not torch.compiler.is_compiling():
        _fresh[optimizer] = None
        _names.name_model_of(optimizer)


def install() -> None:
    wraps(Optimizer, "__init__")(_note_new_optimizer)
    for owner in (Optimizer, torch.nn.Module):
        wraps(owner, "zero_grad")(_cut_after_zero_grad)
    autograd = torch.autograd
    autograd.backward = _backward_with_a_cut(autograd.backward)
    # Both `backward` and `grad` end here.
    run_engine = _depending_on_its_roots(autograd.graph._engine_run_backward)
    autograd._engine_run_backward = autograd.graph._engine_run_backward = run_engine
    _wrap_steps()
