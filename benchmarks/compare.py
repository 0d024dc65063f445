"""Times Tarry beside eager PyTorch, taking turns, each run in a fresh process."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
STEPS = {"mlp": 16, "deep": 32, "lstm": 16, "accum": 2, "gpt": 2, "resnet": 4}
HEADINGS = [
    "workload",
    "Tarry ms",
    "eager ms",
    "fused ms",
    "speed-up",
    "compile ms",
    "peak MB",
    "host ns/node",
]

Figures = dict[str, float]


def figures_of(command: list[str], device: str) -> Figures:
    environment = os.environ | {"TARRY_DEVICE": device, "TARRY_CACHE": "off"}
    run = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    figures: Figures = json.loads(run.stdout.splitlines()[-1])
    return figures


def has_pytorch(device: str) -> bool:
    probe = [sys.executable, "-c", "import sys, torch; torch.ones(1, device=sys.argv[1])", device]
    return subprocess.run(probe, check=False, capture_output=True).returncode == 0


def row(name: str, options: argparse.Namespace, with_peers: bool) -> list[str]:
    size = [name, "--steps", str(STEPS[name])]
    eager = [sys.executable, str(HERE / "eager.py"), *size, "--device", options.device]
    commands = [[str(options.train), *size, "--json"]]
    if with_peers:
        commands += [eager, [*eager, "--fused"]]
    rounds = [[figures_of(c, options.device) for c in commands] for _ in range(options.rounds)]

    def median(key: str, runner: int = 0) -> float:
        return statistics.median(runs[runner][key] for runs in rounds)

    peers = ["-"] * 3
    if with_peers:
        ratios = [min(a["step_ms"], b["step_ms"]) / ours["step_ms"] for ours, a, b in rounds]
        peers = [
            f"{median('step_ms', 1):.3g}",
            f"{median('step_ms', 2):.3g}",
            f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        ]
    return [
        name,
        f"{median('step_ms'):.3g}",
        *peers,
        f"{median('compile_ms'):.0f}",
        f"{median('peak_bytes') / 1e6:.1f}",
        f"{median('host_ns_per_node'):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(STEPS)}; by default, all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--train", default=HERE.parent / "build" / "benchmarks" / "train")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in STEPS]:
        parser.error(f"no such workload: {', '.join(unknown)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    with_peers = has_pytorch(options.device)
    if not with_peers:
        print(f"No PyTorch runs on {options.device} here, so Tarry runs alone.", file=sys.stderr)
    print("|", " | ".join(HEADINGS), "|")
    print("|---" * len(HEADINGS) + "|", flush=True)
    for name in options.workloads or STEPS:
        print("|", " | ".join(row(name, options, with_peers)), "|", flush=True)


if __name__ == "__main__":
    main()
