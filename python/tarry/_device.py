"""This is `torch.tarry`. A name that `torch.cuda` has too means the same here."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch

from tarry import _bridge
from tarry._devices_named import translated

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


class device(nullcontext[None]):
    def __init__(self, device: _Device) -> None:
        super().__init__()
        set_device(device)


def get_device_name(device: _Device = None) -> str:
    """Where the graphs run: "cpu", "cuda:N" or "dry:CARD", as TARRY_DEVICE chooses."""
    return _bridge.device_name()


def get_device_capability(device: _Device = None) -> tuple[int, int]:
    """A CPU has an A100's, since scripts ask in order to learn whether they may use bfloat16."""
    version = re.match(r"sm_(\d+)(\d)", _bridge.processor())
    return (int(version[1]), int(version[2])) if version else (8, 0)


def get_device_properties(device: _Device = None) -> SimpleNamespace:
    """The device counts as one multiprocessor, since a script launches no kernel on it."""
    major, minor = get_device_capability()
    return SimpleNamespace(
        name=get_device_name(),
        major=major,
        minor=minor,
        total_memory=mem_get_info()[1],
        multi_processor_count=1,
    )


def is_current_stream_capturing() -> bool:
    return False


def synchronize(device: _Device = None) -> None:
    """Cuts every stream, and waits."""
    torch.accelerator.synchronize(translated(device))


def memory_stats(device: _Device = None) -> dict[str, Any]:
    return dict(torch.accelerator.memory_stats(translated(device)))


def memory_allocated(device: _Device = None) -> int:
    return int(torch.accelerator.memory_allocated(translated(device)))


def max_memory_allocated(device: _Device = None) -> int:
    return int(torch.accelerator.max_memory_allocated(translated(device)))


def memory_reserved(device: _Device = None) -> int:
    return int(torch.accelerator.memory_reserved(translated(device)))


def max_memory_reserved(device: _Device = None) -> int:
    return int(torch.accelerator.max_memory_reserved(translated(device)))


def mem_get_info(device: _Device = None) -> tuple[int, int]:
    free, total = torch.accelerator.get_memory_info(translated(device))
    return free, total


def reset_peak_memory_stats(device: _Device = None) -> None:
    torch.accelerator.reset_peak_memory_stats(translated(device))


reset_max_memory_allocated = reset_peak_memory_stats


def reset_accumulated_memory_stats(device: _Device = None) -> None:
    torch.accelerator.reset_accumulated_memory_stats(translated(device))


def set_per_process_memory_fraction(fraction: float, device: _Device = None) -> None:
    if not 0 < fraction <= 1:
        raise ValueError(f"the fraction must be above 0 and at most 1, got {fraction}")
    set_memory_limit(None)
    set_memory_limit(int(fraction * mem_get_info(device)[1]))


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


seed = seed_all


def initial_seed() -> int:
    return int(_bridge.default_generator().initial_seed())


def get_rng_state(device: _Device = None) -> torch.Tensor:
    return _bridge.default_generator().get_state()


def set_rng_state(new_state: torch.Tensor, device: _Device = None) -> None:
    _bridge.default_generator().set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state()]


def set_rng_state_all(new_states: Sequence[torch.Tensor]) -> None:
    set_rng_state(new_states[0])


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def set_allow_tf32(allow: bool) -> None:
    """Whether a GPU's float32 products may round their operands to TensorFloat-32."""
    _bridge.set_allow_tf32(allow)


# Dynamo needs these to be classes, and PyTorch's methods refuse an instance of a subclass.
class Stream(torch.Stream):  # type: ignore[misc]
    def __new__(cls, device: _Device = None, priority: int = 0) -> torch.Stream:
        return torch.Stream("tarry")


class Event(torch.Event):  # type: ignore[misc]
    def __new__(cls, enable_timing: bool = False, *_: bool, **options: Any) -> torch.Event:
        return torch.Event("tarry", enable_timing=enable_timing, **options)


def current_stream(device: _Device = None) -> torch.Stream:
    return torch.accelerator.current_stream(translated(device))


def default_stream(device: _Device = None) -> torch.Stream:
    own = current_stream()
    return torch.Stream(0, own.device_index, own.device_type)


def set_stream(stream: torch.Stream) -> None:
    torch.accelerator.set_stream(stream)


def stream(stream: torch.Stream | None) -> AbstractContextManager[object]:
    return nullcontext() if stream is None else stream


def _is_in_bad_fork() -> bool:
    return _bridge.is_forked()
