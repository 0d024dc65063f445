"""Time against memory for a model on the CPU: under Tarry's limit, and PyTorch's two ways."""

import argparse
import importlib
import statistics
import tempfile
from pathlib import Path

import report
from in_turns import DTYPES, MODELS, Runner

# None saves nothing. Eager has one setting, which checkpoints every layer.
SHARES: dict[str, list[float | None]] = {
    "tarry": [None, 0.75, 0.6, 1 / 3],
    "fused": [None, 0],
    "compile": [None, 0.5, 0.2],
}
# The peak in megabytes and the step in milliseconds, for each share.
Curves = dict[str, list[tuple[float, float]]]


def measure(options: argparse.Namespace, cache: Path) -> Curves:
    runners = []
    for kind in options.runners:
        for share in SHARES[kind]:
            arguments = [options.model, options.dtype, kind, f"--batches={options.batches}"]
            arguments += [] if share is None else [f"--share={share}"]
            runners.append((kind, Runner(arguments, cache)))
    rounds = [[runner.step()["step_ms"] for _, runner in runners] for _ in range(options.rounds)]
    curves: Curves = {kind: [] for kind in options.runners}
    for (kind, runner), times in zip(runners, zip(*rounds, strict=True), strict=True):
        curves[kind].append((runner.finish()["peak_bytes"] / 1e6, statistics.median(times)))
    return curves


def draw(curves: Curves, file: Path) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams.update(report.STYLE)
    figure, axes = pyplot.subplots(figsize=(6, 3), layout="constrained")
    for kind, points in curves.items():
        axes.plot(
            *zip(*points, strict=True), "o-", label=report.TITLES[kind], color=report.COLOURS[kind]
        )
    axes.set(xlabel="Peak memory, MB", ylabel="Step, ms", ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--dtype", choices=DTYPES, default="bfloat16")
    parser.add_argument("--batches", type=int, default=4, help="of the usual size, joined into one")
    parser.add_argument("--runners", nargs="+", choices=SHARES, default=list(SHARES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cache", type=Path, help="keeps the compiled code")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        curves = measure(options, options.cache or Path(temporary))
    print("| Runner | Share | Peak, MB | Step, ms |\n|---|---|---|---|")
    for kind, points in curves.items():
        for share, (peak, step) in zip(SHARES[kind], points, strict=True):
            shown = "all" if share is None else f"{share:.2g}"
            print(f"| {report.TITLES[kind]} | {shown} | {peak:.0f} | {step:.0f} |")
    if options.chart:
        draw(curves, options.chart)


if __name__ == "__main__":
    main()
