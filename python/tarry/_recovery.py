"""Keeps what PyTorch holds on the host in step with the work that a cut drops.

The device takes a dropped tensor back to its earlier value by itself. This module forgets the
gradients and the optimizer state that never had one, and takes back an optimizer's counters.
"""

from collections.abc import Iterable, Iterator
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


class OptimizerStep:
    """One transaction, with what it takes to undo it on the host."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        if _bridge.has_failures():
            forget_lost_gradients(_parameters(optimizer))
            _forget_lost_state(optimizer)
        # A copy costs as much as recording the step, so it is made only if a check may yet fail.
        self.is_in_doubt = _bridge.is_in_doubt()
        if self.is_in_doubt:
            self._groups = [dict(group) for group in optimizer.param_groups]
            self._before = [
                (each, each.data, _copy_of_host_values(optimizer.state.get(each, {})))
                for each in _parameters(optimizer)
            ]
        # No hook is called if the step raises.
        self.transaction = _bridge.Transaction(is_sure_to_end=False)

    def undo_if_dropped(self) -> None:
        if not self.transaction.is_dropped():
            return
        if self.is_in_doubt:
            self._restore()
        else:
            self._count_back()

    def _restore(self) -> None:
        for group, before in zip(self.optimizer.param_groups, self._groups, strict=True):
            group.clear()
            group.update(before)
        for parameter, data, state in self._before:
            parameter.data = data
            self.optimizer.state.pop(parameter, None)
            if state:
                self.optimizer.state[parameter] = state

    def _count_back(self) -> None:
        _forget_lost_state(self.optimizer)
        for parameter in _parameters(self.optimizer):
            state = self.optimizer.state.get(parameter, {})
            step = state.get("step")
            is_on_host = isinstance(step, int) or (isinstance(step, torch.Tensor) and step.is_cpu)
            if is_on_host and parameter.grad is not None:
                state["step"] -= 1
