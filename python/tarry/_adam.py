"""Adam and AdamW in one call, where the choice of their implementation is left to PyTorch."""

import functools
import importlib
from typing import Any

import torch

from tarry import _bridge


def _step_shards(lists: tuple[list[Any], ...], options: dict[str, Any]) -> bool:
    """The update is elementwise, so DTensors that are split alike need only their local parts."""
    if not any(hasattr(x, "placements") for x in lists[0]):
        return False
    for own in zip(*filter(None, lists[:-1]), strict=True):
        ways = {getattr(x, "placements", ()) for x in own}
        if len(ways) > 1 or any(each.is_partial() for each in ways.pop()):
            return False
    shards = tuple([getattr(x, "_local_tensor", x) for x in each] for each in lists)
    if not _bridge.step_adam(shards, options):
        return False
    torch.autograd.graph.increment_version(lists[0])
    return True


def install() -> None:
    module: Any = importlib.import_module("torch.optim.adam")
    adam, init_group = module.adam, module.Adam._init_group

    @functools.wraps(adam)
    def adam_at_once(*lists: Any, **options: Any) -> None:
        if (
            not lists
            or torch.compiler.is_compiling()
            or not (_bridge.step_adam(lists, options) or _step_shards(lists, options))
        ):
            adam(*lists, **options)

    # PyTorch's loop over a group's parameters takes longer than it does to record their step.
    @functools.wraps(init_group)
    def list_at_once(optimizer: Any, group: Any, *lists: Any, **named: Any) -> Any:
        if not named and _bridge.list_for_adam(group, optimizer.state, lists):
            return False  # No parameter is complex.
        return init_group(optimizer, group, *lists, **named)

    module.adam, module.Adam._init_group = adam_at_once, list_at_once
