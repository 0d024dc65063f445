"""Times Tarry beside its peers, taking turns, each run in a fresh process."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import in_turns
import report
from method import Figures

HERE = Path(__file__).resolve().parent
# The steps in a timed round. All runners have the first six, and only PyTorch's have the rest.
STEPS = {"mlp": 16, "deep": 32, "lstm": 16, "accum": 2, "gpt": 1, "resnet": 4}
MORE_STEPS = {"deeper": 4, "gated": 2, "gru": 16, "depthwise": 4, "gpt2": 4}
# Adam's first steps turn a gradient's last bits into whole moves.
LOSS_TOLERANCE = 2e-3
BFLOAT16_LOSS_TOLERANCE = 2e-2


def is_available(runner: str, options: argparse.Namespace) -> bool:
    if runner == "cpp":
        return True
    if runner == "xla" and (options.device != "cpu" or not options.xla_python):
        return False
    source = {
        "tarry": "from tarry import mark_step",
        "replay": "from tarry import mark_step",
        "jax": f"import jax; jax.devices({options.device!r})",
        "xla": "import torch_xla",
    }.get(runner, f"import torch; torch.ones(1, device={options.device!r})")
    python = options.xla_python if runner == "xla" else sys.executable
    probe = [python, "-c", f"import numpy, safetensors; {source}"]
    return subprocess.run(probe, check=False, capture_output=True).returncode == 0


def figures_of(command: list[object], environment: dict[str, str]) -> Figures:
    words = list(map(str, command))
    run = subprocess.run(
        words, env=os.environ | environment, check=False, capture_output=True, text=True
    )
    if run.returncode != 0:
        raise SystemExit(f"{' '.join(words)} failed:\n{run.stderr}")
    figures: Figures = json.loads(run.stdout.splitlines()[-1])
    return figures


def run_once(runner: str, name: str, folder: Path, options: argparse.Namespace) -> Figures:
    """Its cache of compiled code is in `folder`, and is empty the first time."""
    cache = str(folder / runner)
    start = folder / "start.safetensors"
    arguments: list[object] = [name, "--steps", (STEPS | MORE_STEPS)[name]]
    arguments += ["--start", start] if start.exists() else []
    if runner == "cpp":
        command = [options.train, *arguments, "--json"]
    elif runner == "jax":
        command = [sys.executable, HERE / "run_jax.py", *arguments, "--device", options.device]
    else:
        python = options.xla_python if runner == "xla" else sys.executable
        command = [python, HERE / "run_torch.py", *arguments, "--device", options.device]
        command += ["--runner", runner, "--cache", cache]
    environment = {
        "TARRY_DEVICE": options.device,
        "TARRY_CACHE": "on",
        "TARRY_CACHE_DIR": cache,
        "TORCHINDUCTOR_CACHE_DIR": cache,
        "JAX_COMPILATION_CACHE_DIR": cache,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "PJRT_DEVICE": "CPU",
    }
    figures = figures_of(command, environment)
    print(f"{name}, {runner}: {figures['step_ms']:.3g} ms", file=sys.stderr, flush=True)
    return figures


def check_agreement(name: str, runs: dict[str, Figures]) -> None:
    tolerance = BFLOAT16_LOSS_TOLERANCE if name == "gpt2" else LOSS_TOLERANCE
    (first, expected), *others = runs.items()
    for runner, figures in others:
        pairs = zip(figures["losses"], expected["losses"], strict=True)
        if not all(math.isclose(a, b, rel_tol=tolerance) for a, b in pairs):
            raise SystemExit(
                f"{name}: {runner} has the losses {figures['losses']}, "
                f"but {first} has {expected['losses']}"
            )


def measure(name: str, runners: list[str], options: argparse.Namespace) -> report.Results:
    if name not in STEPS:
        runners = [runner for runner in runners if runner not in ("cpp", "jax")]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        machine = {}
        if runners != ["cpp"]:
            start = folder / "start.safetensors"
            matmul = Path(options.train).with_name("matmul")
            script = [sys.executable, HERE / "baseline.py", "--matmul", matmul]
            machine = figures_of([*script, name, start, "--device", options.device], {})

        def one_round() -> dict[str, Figures]:
            return {runner: run_once(runner, name, folder, options) for runner in runners}

        cold = one_round()
        check_agreement(name, cold)
        return report.Results(name, machine, cold, [one_round() for _ in range(options.rounds)])


def measure_published(
    name: str, dtype: str, runners: list[str], options: argparse.Namespace
) -> report.Results:
    with tempfile.TemporaryDirectory() as temporary:
        cache, matmul = options.cache or Path(temporary), Path(options.train).with_name("matmul")
        return in_turns.measure(name, dtype, runners, options.rounds, cache, matmul)


def parse_options() -> argparse.Namespace:
    usual = [*in_turns.HEADLINE, *STEPS]
    others = [name for name in (*in_turns.MODELS, *MORE_STEPS) if name not in usual]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        help=f"by default {', '.join(usual)}; or {', '.join(others)}",
    )
    parser.add_argument(
        "--dtypes",
        nargs="+",
        choices=in_turns.DTYPES,
        default=in_turns.DTYPES,
        help="of published models",
    )
    parser.add_argument("--cache", type=Path, help="keeps the published models' compiled code")
    parser.add_argument("--rounds", type=int, default=3, help="after the one that checks results")
    parser.add_argument("--device", default="cpu", help="on a GPU, gpt2 joins the defaults")
    parser.add_argument("--runners", nargs="+", choices=report.TITLES, default=list(report.TITLES))
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    parser.add_argument("--train", default=HERE.parent / "build" / "benchmarks" / "train")
    parser.add_argument("--xla-python", help="of an environment that has PyTorch/XLA")
    options = parser.parse_args()
    known = {*STEPS, *MORE_STEPS, *(in_turns.MODELS if options.device == "cpu" else [])}
    if unknown := [name for name in options.workloads if name not in known]:
        parser.error(f"no such workload: {', '.join(unknown)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    runners = [runner for runner in options.runners if is_available(runner, options)]
    for runner in sorted(set(options.runners) - set(runners)):
        print(f"Skipped: {report.TITLES[runner]}, which is not here for {options.device}.")
    has_torch = not set(runners) <= {"cpp", "jax"}
    on_cpu = options.device == "cpu"
    names = options.workloads or ([*in_turns.HEADLINE, *STEPS] if on_cpu else [*STEPS, "gpt2"])
    kinds = [runner for runner in in_turns.RUNNERS if runner in runners]
    published, small = [], []
    for name in names:
        if on_cpu and name in in_turns.MODELS and kinds:
            published += [measure_published(name, each, kinds, options) for each in options.dtypes]
        elif runners and (name in STEPS or (has_torch and name in MORE_STEPS)):
            small.append(measure(name, runners, options))
        else:
            print(f"Skipped: {name}, which none of the runners has.")
    groups = [(results, own) for results, own in ((published, kinds), (small, runners)) if results]
    for results, own in groups:
        print(report.tables(results, own))
    if groups and options.chart:
        report.draw(*groups[0], options.chart)


if __name__ == "__main__":
    main()
