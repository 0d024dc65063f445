"""Puts the collectives of `fully_shard` and DTensor in the graph of their step, where the compiler
schedules them."""

from typing import Any

import torch
from torch import Tensor

from tarry import _bridge
from tarry._import_hooks import after_import
from tarry._patching import wraps


def _within_step(original: Any, *args: Any, **kwargs: Any) -> Any:
    scope = _bridge.WithinStep()
    try:
        return original(*args, **kwargs)
    finally:
        del scope


def _on_one_stream(original: Any, context: Any, device: torch.device) -> None:
    """Its streams are there to overlap the collectives, and each would have graphs of its own."""
    original(context, device)
    if device.type == "tarry":
        streams = [name for name, each in vars(context).items() if isinstance(each, torch.Stream)]
        vars(context).update(dict.fromkeys(streams, torch.tarry.current_stream()))


def _joined_apart(shards: list[Tensor], gathered: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    """PyTorch would copy the shards into their part of the result, which would then exist early."""
    return torch.cat(shards).to(gathered.dtype), gathered


def _adapt_fully_shard(module: Any) -> None:
    wraps(module.FSDPCommContext, "lazy_init")(_on_one_stream)
    for name in ("unshard", "wait_for_unshard"):
        wraps(module.FSDPParamGroup, name)(_within_step)
    # PyTorch 2.11 has taken the device's own key.
    torch.library.impl("fsdp::all_gather_copy_in", "AutogradPrivateUse1", _joined_apart)


def install() -> None:
    _bridge.register_waits()
    after_import({"torch.distributed.fsdp._fully_shard._fsdp_param_group": _adapt_fully_shard})
