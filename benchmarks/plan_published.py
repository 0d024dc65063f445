"""Plans a published model's step on a dry device, as run_published.py would run it on the card."""

import argparse
import importlib
import json
import os
from typing import Any

import torch
from published import JOBS, LARGER_JOBS
from run_published import Trainer

# The first step makes the optimizer's state, and the second is the first to use it.
STEPS_BEFORE_STEADY = 2


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=JOBS | LARGER_JOBS)
    parser.add_argument("--card", default="h100", help="h100, a100, or a file that describes one")
    parser.add_argument("--small", action="store_true", help="a tiny model and batch")
    parser.add_argument("--rows", type=int, default=30, help="how many kernels to list")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each model")
    return parser.parse_args()


def plan(tarry: Any, name: str, small: bool) -> tuple[dict[str, Any], str]:
    """The figures of a steady step, and its table of kernels."""
    torch.manual_seed(0)
    with torch.device("tarry"):
        job = (JOBS | LARGER_JOBS)[name](small)
    trainer = Trainer(job, "tarry", "tarry")
    trainer.wait()
    tarry.metrics.clear_all()
    for _ in range(STEPS_BEFORE_STEADY):
        trainer.step()
    compiles = tarry.metrics.metric_data("CompileTime")

    fallbacks = tarry.metrics.executed_fallback_ops()
    tarry.metrics.clear_all()
    tarry.reset_peak_memory_stats()
    with tarry.Profile() as profile:
        trainer.step()
    figures = tarry.metrics.estimate() | {
        "peak_bytes": tarry.max_memory_allocated(),
        "compile_seconds": 1e-9 * compiles[1] if compiles else 0,
        "graphs": tarry.metrics.graph_count(),
        "fallbacks": fallbacks,
        "work": profile.rows(),
    }
    return {"model": name, **figures}, profile.table()


def summary(figures: dict[str, Any]) -> str:
    in_libraries = sum(row["seconds"] for row in figures["work"] if row["flops"])
    flops = [f"{count / 1e12:.3g} TFLOP in {dtype}" for dtype, count in figures["flops"].items()]
    return (
        f"{figures['model']}: {1e3 * figures['seconds']:.1f} ms by the model, "
        f"of which {1e3 * in_libraries:.1f} ms in libraries: {', '.join(flops)}\n"
        f"kernels move {figures['kernel_bytes'] / 1e9:.2f} GB "
        f"and libraries {figures['library_bytes'] / 1e9:.2f} GB, "
        f"in {figures['launches']} launches of {figures['graphs']} graphs\n"
        f"peak {figures['peak_bytes'] / 1e9:.2f} GB, "
        f"compile {figures['compile_seconds']:.1f} s, "
        f"fallbacks: {', '.join(figures['fallbacks']) or 'none'}"
    )


def main() -> None:
    options = parse_options()
    os.environ["TARRY_DEVICE"] = f"dry:{options.card}"
    tarry = importlib.import_module("tarry")
    for name in options.models:
        figures, table = plan(tarry, name, options.small)
        if options.json:
            print(json.dumps(figures))
        else:
            print(summary(figures), *table.splitlines()[: options.rows + 1], "", sep="\n")


if __name__ == "__main__":
    main()
