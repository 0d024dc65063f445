"""Keeps what PyTorch holds on the host in step with the work that a cut drops.

The device takes a dropped tensor back to its earlier value by itself. This module forgets the
gradients and the optimizer state that never had one, and takes back an optimizer's counters.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.optim import Optimizer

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
    if not _bridge.has_failures():
        return
    for leaf in leaves:
        if _is_lost(leaf.grad):
            leaf.grad = None


def _parameters(optimizer: Optimizer) -> Iterator[torch.Tensor]:
    for group in optimizer.param_groups:
        yield from (each for each in group["params"] if each.device.type == "tarry")


def _forget_lost_state(optimizer: Optimizer) -> None:
    for parameter in _parameters(optimizer):
        if any(map(_is_lost, optimizer.state.get(parameter, {}).values())):
            del optimizer.state[parameter]


def _copy_of_host_values(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value.clone() if isinstance(value, torch.Tensor) and value.is_cpu else value
        for key, value in values.items()
    }


class _Snapshot:
    """What an optimizer holds on the host, as its step begins."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._groups = [dict(group) for group in optimizer.param_groups]
        self._parameters = [
            (each, each.data, _copy_of_host_values(optimizer.state.get(each, {})))
            for each in _parameters(optimizer)
        ]

    def restore(self, dropped: _bridge.Transaction) -> None:
        for group, before in zip(self._optimizer.param_groups, self._groups, strict=False):
            group.clear()
            group.update(before)
        for parameter, data, state in self._parameters:
            parameter.data = data
            dropped.withhold(data)
            self._optimizer.state.pop(parameter, None)
            if state:
                self._optimizer.state[parameter] = state


def _count_back(optimizer: Optimizer) -> None:
    _forget_lost_state(optimizer)
    for parameter in _parameters(optimizer):
        state = optimizer.state.get(parameter, {})
        step = state.get("step")
        is_on_host = isinstance(step, int) or (isinstance(step, torch.Tensor) and step.is_cpu)
        if is_on_host and parameter.grad is not None:
            state["step"] -= 1


class Transaction:
    """A backward pass or an optimizer's step, with what it takes to undo it on the host."""

    def __init__(self) -> None:
        self._on_device = _bridge.Transaction()
        self._snapshots: dict[Optimizer, _Snapshot | None] = {}
        self._is_in_doubt = False

    def add(self, optimizer: Optimizer) -> None:
        if optimizer in self._snapshots:
            return
        if _bridge.has_failures():
            forget_lost_gradients(_parameters(optimizer))
            _forget_lost_state(optimizer)
        self._is_in_doubt |= _bridge.is_in_doubt()
        # A snapshot costs as much as recording the step, so it is taken only if a check may yet
        # fail, or if memory may run out under an optimizer that does not update in place.
        is_stock = type(optimizer).__module__.startswith("torch.optim.")
        is_wanted = self._is_in_doubt or not (is_stock or optimizer.state)
        self._snapshots[optimizer] = _Snapshot(optimizer) if is_wanted else None
        if self._is_in_doubt:
            # A step that reads is cut on its way, and its first part must not run either.
            for parameter in _parameters(optimizer):
                if parameter.grad is not None:
                    _bridge.depend_on(parameter.grad)

    def end(self) -> None:
        self._on_device.end()

    def begin_again(self) -> None:
        optimizers, self._snapshots = list(self._snapshots), {}
        self._on_device = _bridge.Transaction()
        for optimizer in optimizers:
            self.add(optimizer)

    def undo_if_dropped(self) -> None:
        try:
            if self._is_in_doubt:
                _bridge.settle_doubts()
        finally:
            if self._on_device.is_dropped():
                for optimizer, snapshot in reversed(self._snapshots.items()):
                    if snapshot:
                        snapshot.restore(self._on_device)
                    else:
                        _count_back(optimizer)


def _forgetting_a_dropped_step(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapped(scaler: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if _bridge.has_failures() and scaler.is_enabled():
            state = scaler._per_optimizer_states.get(id(optimizer), {})
            if any(map(_bridge.was_dropped, state.get("found_inf_per_device", {}).values())):
                del scaler._per_optimizer_states[id(optimizer)]
        return method(scaler, optimizer, *args, **kwargs)

    return wrapped


def install() -> None:
    """A scaler that is interrupted by an error would take the next gradients to be unscaled."""
    for name in ("unscale_", "step"):
        method = getattr(torch.amp.GradScaler, name)
        setattr(torch.amp.GradScaler, name, _forgetting_a_dropped_step(method))
