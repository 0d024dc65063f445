"""What has happened since the last clear. The names after `estimate` are PyTorch/XLA's."""

import json
from typing import Any

from tarry import _bridge, _fallback

__all__ = [
    "alias_count",
    "clear_all",
    "clear_counters",
    "clear_metrics",
    "compile_count",
    "counter_value",
    "estimate",
    "executed_fallback_ops",
    "graph_count",
    "kernel_compile_count",
    "metric_data",
    "metrics_report",
]


def _figures() -> Any:
    return json.loads(_bridge.metrics_report(True))


def graph_count() -> int:
    """Distinct graphs run, whether compiled now or found in a cache."""
    return int(_figures()["counters"]["GraphCount"])


def alias_count() -> int:
    """Input-output pairs that share a buffer, summed over those graphs."""
    return int(_figures()["counters"]["InputOutputAliasCount"])


def compile_count() -> int:
    """Graphs that neither cache had."""
    return int(_figures()["counters"]["UncachedCompile"])


def kernel_compile_count() -> int:
    """Kernels that neither cache had. A new graph of known kernels is quickly made."""
    return int(_figures()["counters"]["KernelCompile"])


def estimate() -> dict[str, Any]:
    """What the steps asked of a GPU or a dry device, counted from their plans.

    It has `launches`, `kernel_bytes`, `library_bytes`, `collective_bytes`,
    `hidden_collective_bytes`, `flops` by the name of
    the operands' dtype, and `seconds`, which is a model and no measurement.
    """
    figures: dict[str, Any] = json.loads(_bridge.estimate())
    return figures | {"flops": {dtype: int(count) for dtype, count in figures["flops"].items()}}


def metric_data(name: str) -> tuple[int, float, tuple[tuple[float, float], ...]] | None:
    """How often it was measured and its total, or None if it never was. A time is in nanoseconds.

    The third part would be the samples, which are not kept.
    """
    if name == "InputOutputAliasCount":
        count, total = graph_count(), float(alias_count())
    else:
        time = _figures()["times"].get(name, {"count": 0, "seconds": 0})
        count, total = time["count"], 1e9 * time["seconds"]
    return (count, total, ()) if count > 0 else None


def counter_value(name: str) -> int | None:
    """None if it has not counted anything. An op that ran on the CPU counts under its own name."""
    counters: dict[str, int] = _figures()["counters"] | _fallback.counts
    return counters.get(name) or None


def metrics_report() -> str:
    lines = [f"  {name}  {count}\n" for name, count in sorted(_fallback.counts.items())]
    return _bridge.metrics_report(False) + ("\nRan on the CPU\n" + "".join(lines) if lines else "")


def executed_fallback_ops() -> list[str]:
    return sorted(_fallback.counts)


def clear_all() -> None:
    _bridge.clear_metrics()
    _fallback.counts.clear()


# The counts and the times describe the same graphs, so they are cleared together.
clear_metrics = clear_all
clear_counters = clear_all
