"""Adam and AdamW in one call, where the choice of their implementation is left to PyTorch."""

import functools
import importlib
from typing import Any

import torch

from tarry import _bridge

_UNSET = ("foreach", "fused", "grad_scale", "found_inf")
_OFF = ("amsgrad", "maximize", "capturable", "differentiable")
_NUMBERS = ("lr", "beta1", "beta2", "eps", "weight_decay")


def _count_on_the_host(steps: list[torch.Tensor]) -> None:
    """Brings back the counters of a state that was loaded or moved onto the device.

    With them there, a resumed run would take PyTorch's own steps, which round differently.
    """
    for step in steps:
        if not step.is_cpu:
            step.data = step.cpu()


def _step_at_once(lists: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether it took the step. If not, no value has changed."""
    match lists:
        case [[first, *_] as parameters, gradients, means, squares, _, steps]:
            tensors = (parameters, gradients, means, squares, steps)
        case _:
            return False
    numbers = [options.get(name) for name in _NUMBERS]
    arguments: list[Any] = [*tensors, *numbers, options.get("decoupled_weight_decay", False)]
    if not (
        first.device.type == "tarry"
        and all(options.get(name) is None for name in _UNSET)
        and not any(options.get(name) for name in _OFF)
        and all(isinstance(number, (int, float)) for number in numbers)
        and not any(map(torch.overrides.has_torch_function, tensors))
    ):
        return False
    _count_on_the_host(steps)
    return _bridge.step_adam(*arguments)


def install() -> None:
    module: Any = importlib.import_module("torch.optim.adam")
    adam = module.adam

    @functools.wraps(adam)
    def adam_at_once(*lists: Any, **options: Any) -> None:
        if torch.compiler.is_compiling() or not _step_at_once(lists, options):
            adam(*lists, **options)

    module.adam = adam_at_once
