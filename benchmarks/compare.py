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
    "device ms",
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


def succeeds(source: str) -> bool:
    probe = [sys.executable, "-c", source]
    return subprocess.run(probe, check=False, capture_output=True).returncode == 0


def row(name: str, options: argparse.Namespace, with_peers: bool, with_device: bool) -> list[str]:
    size = [name, "--steps", str(STEPS[name])]
    script = [sys.executable, str(HERE / "eager.py"), *size, "--device"]
    commands = {"cpp": [str(options.train), *size, "--json"]}
    if with_peers:
        commands["eager"] = [*script, options.device]
        commands["fused"] = [*script, options.device, "--fused"]
    if with_device:
        commands["device"] = [*script, "tarry"]
    rounds = [
        {runner: figures_of(command, options.device) for runner, command in commands.items()}
        for _ in range(options.rounds)
    ]

    def median(key: str, runner: str = "cpp") -> float:
        return statistics.median(runs[runner][key] for runs in rounds)

    def time_of(runner: str) -> str:
        return f"{median('step_ms', runner):.3g}" if runner in commands else "-"

    def speed_up_of(runner: str) -> str:
        if runner not in commands or not with_peers:
            return "-"
        ratios = [
            min(runs["eager"]["step_ms"], runs["fused"]["step_ms"]) / runs[runner]["step_ms"]
            for runs in rounds
        ]
        return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"

    return [
        name,
        *map(time_of, ["cpp", "eager", "fused"]),
        speed_up_of("cpp"),
        time_of("device"),
        speed_up_of("device"),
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

    with_peers = succeeds(f"import torch; torch.ones(1, device={options.device!r})")
    with_device = succeeds("import tarry.device")
    if not with_peers:
        print(f"No PyTorch runs on {options.device} here, so Tarry runs alone.", file=sys.stderr)
    print("|", " | ".join(HEADINGS), "|")
    print("|---" * len(HEADINGS) + "|", flush=True)
    for name in options.workloads or STEPS:
        print("|", " | ".join(row(name, options, with_peers, with_device)), "|", flush=True)


if __name__ == "__main__":
    main()
