"""An error of an earlier step is raised before a file is emptied, and at the latest at exit."""

import atexit
import functools
import pickle
from types import SimpleNamespace
from typing import Any

import torch

from tarry import _bridge


def _try_reading(obj: object, pickle_module: Any, protocol: int) -> None:
    """Meets every storage as torch.save() will, and copies none."""

    class Rehearsal(pickle_module.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> str | None:
            if isinstance(value, torch.TypedStorage):
                value = value._untyped_storage
            if not isinstance(value, torch.UntypedStorage):
                return None
            if value.device.type == "tarry":
                _bridge.try_reading(value)
            return "storage"

    Rehearsal(SimpleNamespace(write=lambda _: None), protocol=protocol).dump(obj)


def _settle_at_exit() -> None:
    if _bridge.is_in_doubt():
        _bridge.settle_doubts()


def install() -> None:
    save = torch.save

    @functools.wraps(save)
    def save_if_readable(
        obj: object,
        f: Any,
        pickle_module: Any = pickle,
        pickle_protocol: int = torch.serialization.DEFAULT_PROTOCOL,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if _bridge.is_started():
            _try_reading(obj, pickle_module, pickle_protocol)
        save(obj, f, pickle_module, pickle_protocol, *args, **kwargs)

    torch.save = torch.serialization.save = save_if_readable
    _bridge.guard_files()
    atexit.register(_settle_at_exit)
