"""Makes "tarry" a back end of torch.distributed."""

import atexit
import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from tarry import _bridge, _sharding
from tarry._patching import wraps

# The lowest priority is asked first, and PyTorch gives an added device 23.
_BEFORE_PYTORCHS_TAGGER = 17


def _close_all() -> None:
    """Other ranks may be waiting for collectives that this one has only recorded."""
    if _bridge.is_forked() or not dist.is_initialized():
        return
    for group in list(dist.distributed_c10d._world.pg_map):
        if "tarry" in dist.get_backend_config(group):
            group.shutdown()


def _make_backend(store: "dist.Store", rank: int, size: int, timeout: timedelta) -> object:
    # Gloo waits here for the other ranks, which may be waiting for what this rank has recorded.
    _bridge.cut("a new process group")
    gloo = None if _bridge.is_dry() else dist.ProcessGroupGloo(store, rank, size, timeout)
    return _bridge.make_backend(rank, size, gloo, store, timeout)


def _meet_unless_dry(original: Any, url: str, rank: int, size: int, **options: Any) -> Any:
    """A dry device plans one rank's steps, so it has nobody to meet."""
    # Asking the bridge settles the device, which another back end's group must not do.
    if "dry" not in os.environ.get("TARRY_DEVICE", "").lower() or not _bridge.is_dry():
        return original(url, rank, size, **options)
    rank = int(os.environ.get("RANK", "0")) if rank < 0 else rank
    size = int(os.environ.get("WORLD_SIZE", "1")) if size < 0 else size
    return iter([(dist.HashStore(), rank, size)])


def _location_of(storage: torch.UntypedStorage) -> str | None:
    """A file names device 0 whichever rank saved it, so that a job of any size can load it."""
    return "tarry:0" if storage.device.type == "tarry" else None


def install() -> None:
    torch.serialization.register_package(_BEFORE_PYTORCHS_TAGGER, _location_of, lambda *_: None)
    if dist.is_available():
        dist.Backend.register_backend("tarry", _make_backend, devices=["tarry", "cpu"])
        wraps(dist.distributed_c10d, "rendezvous")(_meet_unless_dry)
        atexit.register(_close_all)
        _sharding.install()
