"""This is `torch.tarry`. A name that `torch.cuda` has too means the same here."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import torch

from tarry import _bridge

_Device: TypeAlias = torch.device | str | int | None

# Without it, torch.utils.checkpoint would not replay the random numbers.
_initialized = True


def _lazy_init() -> None:
    """There is nothing to do, but PyTorch would look for this again with every new tensor."""


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def device_count() -> int:
    """The ranks on this machine. In each process, all their indices stand for its one device."""
    return _bridge.device_count()


def current_device() -> int:
    return int(torch.accelerator.current_device_index())


def set_device(device: _Device) -> None:
    index = torch.device(device).index if isinstance(device, (str, torch.device)) else device
    torch.accelerator.set_device_index(index or 0)


def device(device: _Device) -> AbstractContextManager[None]:
    set_device(device)
    return nullcontext()


def get_device_name(device: _Device = None) -> str:
    """Where the graphs run: "cpu", "cuda:N" or "dry:CARD", as TARRY_DEVICE chooses."""
    return _bridge.device_name()


def synchronize(device: _Device = None) -> None:
    """Cuts every stream, and waits."""
    torch.accelerator.synchronize(device)


def memory_allocated(device: _Device = None) -> int:
    return int(torch.accelerator.memory_allocated(device))


def max_memory_allocated(device: _Device = None) -> int:
    return int(torch.accelerator.max_memory_allocated(device))


def reset_peak_memory_stats(device: _Device = None) -> None:
    torch.accelerator.reset_peak_memory_stats(device)


def set_memory_limit(limit: float | str | None) -> None:
    """The most that `max_memory_allocated()` may reach: bytes, or a size such as "20GiB".

    A step that needs more recomputes values in place of keeping them. `None` restores the default.
    """
    if isinstance(limit, float) and 0 < limit <= 1:
        raise ValueError(f"set_memory_limit: expected bytes, and not a fraction such as {limit}")
    _bridge.set_memory_limit(None if limit is None else _bridge.parse_size(str(limit)))


def empty_cache() -> None:
    torch.accelerator.empty_cache()


def manual_seed(seed: int) -> None:
    _bridge.default_generator().manual_seed(seed)


manual_seed_all = manual_seed


def seed_all() -> None:
    _bridge.default_generator().seed()


def initial_seed() -> int:
    return int(_bridge.default_generator().initial_seed())


def get_rng_state(device: _Device = None) -> torch.Tensor:
    return _bridge.default_generator().get_state()


def set_rng_state(new_state: torch.Tensor, device: _Device = None) -> None:
    _bridge.default_generator().set_state(new_state)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


def is_bf16_supported() -> bool:
    return True


def set_allow_tf32(allow: bool) -> None:
    """Whether a GPU's float32 products may round their operands to TensorFloat-32."""
    _bridge.set_allow_tf32(allow)


def Stream(device: _Device = None, priority: int = 0) -> torch.Stream:
    return torch.Stream("tarry")


def Event(enable_timing: bool = False, **options: Any) -> torch.Event:
    return torch.Event("tarry", enable_timing=enable_timing, **options)


def current_stream(device: _Device = None) -> torch.Stream:
    return torch.accelerator.current_stream(device)


def set_stream(stream: torch.Stream) -> None:
    torch.accelerator.set_stream(stream)


def stream(stream: torch.Stream | None) -> AbstractContextManager[object]:
    return nullcontext() if stream is None else stream


def _is_in_bad_fork() -> bool:
    return _bridge.is_forked()
