"""Keeps what PyTorch holds on the host in step with the work that a cut drops.

The device takes a dropped tensor back to its earlier value by itself. This module forgets the
gradients and the optimizer state that never had one, and has the bridge keep a journal of a step.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.library import CustomOpDef
from torch.optim import Optimizer
from torch.utils._pytree import tree_map_only

from tarry import _bridge


def _is_lost(value: object) -> bool:
    return isinstance(value, torch.Tensor) and _bridge.is_lost(value)


def leaves_of(roots: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    waiting = [root.grad_fn for root in roots]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        if isinstance(node, torch._C._functions.AccumulateGrad):
            yield node.variable
        waiting.extend(following for following, _ in node.next_functions)


def forget_lost_gradients(leaves: Iterable[torch.Tensor]) -> None:
    for leaf in leaves:
        if _is_lost(leaf.grad):
            leaf.grad = None


def parameters_of(optimizer: Optimizer) -> Iterator[torch.Tensor]:
    for group in optimizer.param_groups:
        yield from (each for each in group["params"] if each.device.type == "tarry")


def _forget_lost_state(optimizer: Optimizer) -> None:
    for parameter in parameters_of(optimizer):
        if any(map(_is_lost, optimizer.state.get(parameter, {}).values())):
            del optimizer.state[parameter]


def enlist(optimizer: Optimizer, transaction: _bridge.Transaction) -> None:
    """Makes the optimizer go back to how it is now, if the transaction is dropped."""
    if _bridge.has_failures():
        forget_lost_gradients(parameters_of(optimizer))
        _forget_lost_state(optimizer)
    if transaction.watch(optimizer):
        # A step that reads is cut on its way, and its first part must not run either.
        for parameter in parameters_of(optimizer):
            if parameter.grad is not None:
                _bridge.depend_on(parameter.grad)


def _forgetting_a_dropped_step(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapped(scaler: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if _bridge.has_failures() and scaler.is_enabled():
            state = scaler._per_optimizer_states.get(id(optimizer), {})
            if any(map(_bridge.was_dropped, state.get("found_inf_per_device", {}).values())):
                del scaler._per_optimizer_states[id(optimizer)]
        return method(scaler, optimizer, *args, **kwargs)

    return wrapped


def _forgetting_drafts(call: Callable[..., Any]) -> Callable[..., Any]:
    """A custom op may finish its results in place. A dropped one must not go back to a draft."""

    @functools.wraps(call)
    def wrapped(op: CustomOpDef, /, *args: Any, **kwargs: Any) -> Any:
        results = call(op, *args, **kwargs)
        if not torch.compiler.is_compiling() and not any(
            each.alias_info for each in op._opoverload._schema.returns
        ):
            tree_map_only(torch.Tensor, _bridge.forget_drafts, results)
        return results

    return wrapped


def _noting_the_swap(swap: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    @functools.wraps(swap)
    def wrapped(t1: torch.Tensor, t2: torch.Tensor) -> None:
        swap(t1, t2)
        if (transaction := _bridge.outermost_transaction()) is not None:
            transaction.note_swap(t1, t2)

    return wrapped


def install() -> None:
    torch.utils.swap_tensors = _noting_the_swap(torch.utils.swap_tensors)
    # A scaler that is interrupted by an error would take the next gradients to be unscaled.
    for name in ("unscale_", "step"):
        method = getattr(torch.amp.GradScaler, name)
        setattr(torch.amp.GradScaler, name, _forgetting_a_dropped_step(method))
    definitions: Any = CustomOpDef
    definitions.__call__ = _forgetting_drafts(CustomOpDef.__call__)
