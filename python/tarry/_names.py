"""Gives the device's tensors the names that their modules have for them, for its reports."""

import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from tarry import _bridge
from tarry._recovery import parameters_of

# By then a loop has met its graphs, and its peak.
_NAMED_STEPS = 3
_CUTS_WITH_LINES = 8
# A program that makes optimizers all the time is not to be searched each time.
_searches_left = 16
# The optimizers that are still to name their gradients and state: how often, and after what.
_naming: "weakref.WeakKeyDictionary[Optimizer, tuple[int, dict[int, str]]]" = (
    weakref.WeakKeyDictionary()
)


def subclasses_of(base: Any) -> set[Any]:
    return {base}.union(*map(subclasses_of, base.__subclasses__()))


def _members(module: Module, *kinds: str) -> dict[str, Any]:
    """From copies, since another thread may be building the module."""
    copies = [dict(getattr(module, kind).items()) for kind in kinds]
    return {name: each for copy in copies for name, each in copy.items() if each is not None}


def _tensors_within(module: Module, prefix: str, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    for name, each in _members(module, "_parameters", "_buffers", "_modules").items():
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, Module):
            yield from _tensors_within(each, f"{prefix}{name}.", seen)
        elif each.device.type == "tarry":
            yield prefix + name, each


def named_tensors() -> Iterator[tuple[str, Tensor]]:
    """The parameters and buffers on the device of every module, by their outermost one's names."""
    modules = [each for each in _bridge.instances_of(Module) if "_modules" in vars(each)]
    inner = {id(child) for module in modules for child in _members(module, "_modules").values()}
    for root in (each for each in modules if id(each) not in inner):
        yield from _tensors_within(root, "", set())


def derived_from(
    parameter: Tensor, optimizers: Iterable[Optimizer]
) -> Iterator[tuple[str, Tensor]]:
    """Its gradient and its state, each with its role."""
    if parameter.is_leaf and parameter.grad is not None:
        yield "grad", parameter.grad
    for optimizer in optimizers:
        state = dict(optimizer.state.get(parameter, {}))
        yield from ((str(role), x) for role, x in state.items() if isinstance(x, Tensor))


def before_step(optimizer: Optimizer) -> None:
    if not _naming or optimizer not in _naming:
        return
    steps, names = _naming.pop(optimizer)
    for parameter in parameters_of(optimizer):
        if name := names.get(id(parameter)):
            for role, tensor in derived_from(parameter, [optimizer]):
                _bridge.set_name(tensor, f"{name}.{role}")
    if steps > 1:
        _naming[optimizer] = steps - 1, names


def name_model_of(optimizer: Optimizer) -> None:
    global _searches_left
    if _searches_left <= 0 or not list(parameters_of(optimizer)):
        return
    _searches_left -= 1
    names = {}
    for name, tensor in named_tensors():
        names[id(tensor)] = name
        _bridge.set_name(tensor, name)
    _naming[optimizer] = _NAMED_STEPS, names
    _bridge.want_lines(_CUTS_WITH_LINES)
