"""Makes "tarry" a back end of torch.distributed."""

import atexit
from datetime import timedelta

import torch.distributed as dist

from tarry import _bridge


def _close_all() -> None:
    """Other ranks may be waiting for collectives that this one has only recorded."""
    if _bridge.is_forked() or not dist.is_initialized():
        return
    for group in list(dist.distributed_c10d._world.pg_map):
        if "tarry" in dist.get_backend(group):
            group.shutdown()


def _make_backend(store: "dist.Store", rank: int, size: int, timeout: timedelta) -> object:
    # Gloo waits here for the other ranks, which may be waiting for what this rank has recorded.
    _bridge.cut("a new process group")
    return _bridge.make_backend(dist.ProcessGroupGloo(store, rank, size, timeout), timeout)


def install() -> None:
    if dist.is_available():
        dist.Backend.register_backend("tarry", _make_backend, devices=["tarry", "cpu"])
        atexit.register(_close_all)
