"""Makes "tarry" a back end of torch.distributed."""

import atexit
from datetime import timedelta

import torch
import torch.distributed as dist

from tarry import _bridge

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
    return _bridge.make_backend(dist.ProcessGroupGloo(store, rank, size, timeout), timeout)


def _location_of(storage: torch.UntypedStorage) -> str | None:
    """A file names device 0 whichever rank saved it, so that a job of any size can load it."""
    return "tarry:0" if storage.device.type == "tarry" else None


def install() -> None:
    torch.serialization.register_package(_BEFORE_PYTORCHS_TAGGER, _location_of, lambda *_: None)
    if dist.is_available():
        dist.Backend.register_backend("tarry", _make_backend, devices=["tarry", "cpu"])
        atexit.register(_close_all)
