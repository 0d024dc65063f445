"""Tarry as a PyTorch device. Import it, and then `model.to("tarry")`."""

from tarry import _before_loading  # noqa: F401

# isort: split
from tarry import _nvidia_packages, _registration, cache, metrics
from tarry._cuts import mark_step, set_automatic_cuts
from tarry._device import (
    max_memory_allocated,
    memory_allocated,
    reset_peak_memory_stats,
    set_memory_limit,
    synchronize,
)
from tarry._diagnostics import Profile, donation_guard, no_compile_guard, pending_graph
from tarry._fallback import FallbackError, FallbackWarning, set_fallback_allowed
from tarry._memory_report import memory_report

__all__ = [
    "FallbackError",
    "FallbackWarning",
    "Profile",
    "cache",
    "donation_guard",
    "mark_step",
    "max_memory_allocated",
    "memory_allocated",
    "memory_report",
    "metrics",
    "no_compile_guard",
    "pending_graph",
    "reset_peak_memory_stats",
    "set_automatic_cuts",
    "set_fallback_allowed",
    "set_memory_limit",
    "synchronize",
]

_nvidia_packages.register()
_registration.register()
