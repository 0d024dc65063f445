"""The tables and the chart of compare.py."""

import functools
import importlib
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from method import Figures

TITLES = {
    "cpp": "Tarry, C++",
    "tarry": "Tarry, PyTorch",
    "replay": "Tarry, torch.compile",
    "eager": "Eager",
    "fused": "Eager, fused optimizer",
    "compile": "torch.compile",
    "jax": "JAX",
    "xla": "PyTorch/XLA",
}
PYTORCH = ["eager", "fused", "compile"]
PEERS = [*PYTORCH, "jax", "xla"]
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "tarry", "font.size": 9}
COLOURS = dict(
    zip(
        TITLES,
        ["#08519c", "#6baed6", "#2b8cbe", "#d9d9d9", "#969696", "#fd8d3c", "#74c476", "#9e9ac8"],
        strict=True,
    )
)


@dataclass
class Results:
    workload: str
    machine: Figures
    cold: dict[str, Figures]
    rounds: list[dict[str, Figures]]

    def values(self, runner: str, key: str = "step_ms") -> list[float]:
        return [runs[runner][key] for runs in self.rounds if key in runs.get(runner, {})]

    def speed_ups(self, runner: str, over: list[str]) -> list[float]:
        """Within each round, over the one of them that has the best median."""
        peers = [self.values(peer) for peer in over if peer in self.cold]
        if not peers or runner not in self.cold:
            return []
        best = min(peers, key=statistics.median)
        return [theirs / ours for theirs, ours in zip(best, self.values(runner), strict=True)]


Columns = dict[str, Callable[[Results], str]]


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def median(values: list[float], unit: float = 1) -> str:
    return number(statistics.median(values) / unit) if values else "-"


def spread(values: list[float]) -> str:
    return f"{median(values)} ({number(min(values))} to {number(max(values))})" if values else "-"


def table(title: str, results: list[Results], columns: Columns) -> str:
    rows = [[title, *columns], ["---"] * (len(columns) + 1)]
    rows += [[f"`{r.workload}`", *(cell(r) for cell in columns.values())] for r in results]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def step_times(runner: str, results: Results) -> str:
    return spread(results.values(runner))


def peak(runner: str, results: Results) -> str:
    return median(results.values(runner, "peak_bytes"), 1e6)


def compile_times(runner: str, results: Results) -> str:
    if runner not in results.cold:
        return "-"
    cold = number(results.cold[runner]["compile_ms"] / 1e3)
    warm = results.values(runner, "compile_ms")
    return f"{cold}, {median(warm, 1e3)}" if warm else cold


def over_floor(results: Results) -> str:
    times = results.values("cpp") or results.values("tarry")
    return median(times, results.machine["floor_ms"]) if results.machine else "-"


def tables(results: list[Results], runners: list[str]) -> str:
    def for_each(cell: Callable[[str, Results], str], but: tuple[str, ...] = ()) -> Columns:
        return {TITLES[r]: functools.partial(cell, r) for r in runners if r not in but}

    summary: Columns = {
        "C++, over the fastest peer": lambda r: spread(r.speed_ups("cpp", PEERS)),
        "PyTorch device, over the best PyTorch": lambda r: spread(r.speed_ups("tarry", PYTORCH)),
        "The same under torch.compile": lambda r: spread(r.speed_ups("replay", PYTORCH)),
        "Floor, ms": lambda r: number(r.machine["floor_ms"]) if r.machine else "-",
        "Tarry over the floor": over_floor,
    }
    if "cpp" not in runners:
        del summary["C++, over the fastest peer"]
    if "replay" not in runners:
        del summary["The same under torch.compile"]
    steady: Columns = {
        "Host, ns per node": lambda r: median(r.values("cpp", "host_ns_per_node")),
        "Allocations": lambda r: str(max(r.values("cpp", "allocations"), default="-")),
        "Copies": lambda r: str(max(r.values("cpp", "copies"), default="-")),
    }
    parts = [
        table("Speed-up", results, summary),
        table("Step, ms", results, for_each(step_times)),
        table("Compile, s: cold, warm", results, for_each(compile_times, but=("eager", "fused"))),
        table("Peak, MB", results, for_each(peak, but=("xla",))),
    ]
    if "cpp" in runners:
        parts.append(table("Steady steps in C++", results, steady))
    if machines := [r.machine for r in results if "bandwidth" in r.machine]:
        rate, bandwidth = (max(each[key] for each in machines) for key in ("flops", "bandwidth"))
        parts.append(f"At best {rate / 1e9:.0f} GFLOP/s and {bandwidth / 1e9:.0f} GB/s.\n")
    for each in results:
        if ops := each.cold.get("tarry", {}).get("fallbacks"):
            parts.append(f"In {each.workload} Tarry left to the CPU: {', '.join(ops)}.\n")
    return "\n".join(parts)


def draw(results: list[Results], runners: list[str], file: Path) -> None:
    """Each runner's speed, where the fastest peer's is one."""
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams.update(STYLE)
    figure, axes = pyplot.subplots(figsize=(8, 3), layout="constrained")
    width = 0.85 / len(runners)
    for place, runner in enumerate(runners):
        speeds = [statistics.median(r.speed_ups(runner, PEERS) or [0]) for r in results]
        places = [i + (place + 0.5) * width - 0.425 for i in range(len(results))]
        bars = axes.bar(places, speeds, width, label=TITLES[runner], color=COLOURS[runner])
        if runner not in PEERS:
            axes.bar_label(bars, fmt="%.1f", fontsize=7)
    axes.axhline(1, color="black", linewidth=0.5)
    axes.set_xticks(range(len(results)), [r.workload.replace(" ", "\n") for r in results])
    axes.set_ylabel("Speed, over the fastest peer's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file, metadata={"Date": None, "Creator": None})
