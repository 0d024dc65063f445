"""Tests and times Tarry on a GPU, in stages. The most informative come first."""

import argparse
import functools
import itertools
import json
import math
import os
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import runner
from profiling import profile_slowest
from runner import Command, Outcome, Stage, Verdict
from sharding import CORES, check_tests

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE / "benchmarks"))

from compare import BFLOAT16_LOSS_TOLERANCE, STEPS  # noqa: E402

Options = argparse.Namespace

TESTS = [HERE / "bin" / "tests"]
SMOKE_TEST = "Devices.TrainingOnFreshBatchesMatchesTheCpu"
MATMUL_TESTS = "MatmulEdges.*"
KERNEL_TESTS = "Kernels.MatchTheOracleWithOrWithoutDonation/*"
MODELS = ["gpt2", "resnet50"]
MORE_MODELS = ["llama", "bert", "vit"]
VERSIONS = """
import platform, torch, transformers
print("Python", platform.python_version(), "on", *platform.libc_ver())
print("PyTorch", torch.__version__, "and Transformers", transformers.__version__)
"""


def libraries(stage: Stage, options: Options) -> None:
    """The GPUs, the versions, and `tarry info`."""
    gpus = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"]
    stage.check("the GPUs", gpus, quote=True)
    stage.check("Python", [sys.executable, "-c", VERSIONS], quote=True)
    stage.check("what Tarry finds", [sys.executable, "-m", "tarry", "info"], quote=True)
    for tool in ("compute-sanitizer", "ncu"):
        stage.check(tool, [tool, "--version"])


def smoke(stage: Stage, options: Options) -> None:
    """A small model trained to the CPU's losses, with CUDA graphs off and on."""
    for state, value in (("off", "0"), ("on", "1")):
        graphs = {"TARRY_CUDA_GRAPHS": value}
        check_tests(stage, f"C++, CUDA graphs {state}", TESTS, SMOKE_TEST, graphs, share=1 / 3)
        label = f"PyTorch, CUDA graphs {state}"
        command = [sys.executable, HERE / "smoke.py"]
        stage.record(label, stage.execute(label, command, graphs, share=1 / 2))


def suites(stage: Stage, options: Options) -> None:
    """The api, ops, device and cuda-gpu suites."""
    # A fault in a kernel fails every later test of its process, so the shards are small.
    selection = options.filter or f"-CpuKernels.*:{MATMUL_TESTS}"
    check_tests(stage, "api, ops, device and gpu", TESTS, selection, shards=3 * CORES, share=1 / 2)


def sanitizer(stage: Stage, options: Options) -> None:
    """The tests of kernels under memcheck, racecheck and synccheck."""
    # The sanitizer preloads libraries of the host's, so the program runs with the host's loader.
    program = HERE / "lib" / "tests.elf"
    # Some tests make the driver refuse a call, and Tarry checks every call's status itself.
    common = ["--error-exitcode=1", "--report-api-errors=no", "--print-limit=10"]
    common += [f"--max-connections={2 * CORES}"]
    # The sanitizer fails a process that never uses the GPU, as an empty shard would not.
    shards = 1 if options.filter else min(CORES, 8)
    # Tarry answers for the addresses that libraries are given, but not for their use of barriers.
    only_ours = ["--kernel-name-exclude=regex=cublas|cudnn|cutlass|nvjet|xmma"]
    for tool, kernels, selection in (
        ("memcheck", [], f"{SMOKE_TEST}:{KERNEL_TESTS}:{MATMUL_TESTS}"),
        ("racecheck", only_ours, KERNEL_TESTS),
        ("synccheck", only_ours, KERNEL_TESTS),
    ):
        command = ["compute-sanitizer", f"--tool={tool}", *common, *kernels, program]
        check_tests(stage, tool, command, options.filter or selection, shards=shards, share=1 / 2)


def matmuls(stage: Stage, options: Options) -> None:
    """cuBLASLt on extents of 1, odd strides and offsets, transposes and batches."""
    check_tests(stage, "edge shapes", TESTS, MATMUL_TESTS, shards=CORES)


def routines(stage: Stage, options: Options) -> None:
    """FFTs and factorisations on cuFFT and cuSOLVER, against PyTorch's CPU."""
    stage.check("cuFFT and cuSOLVER", [sys.executable, HERE / "routines.py"])


def recurrent(stage: Stage, options: Options) -> None:
    """nn.LSTM and nn.GRU, padded and packed, against PyTorch's CPU."""
    stage.check("a layer at a time", [sys.executable, HERE / "recurrent.py"])


def ranks(stage: Stage, options: Options) -> None:
    """With two cards: sharding, tensor parallelism and experts over NCCL."""
    info = stage.execute("the GPUs", [sys.executable, "-m", "tarry", "info", "--json"])
    label = "sharding on two cards"
    if '"cuda:1"' not in info.output:
        stage.record(label, Outcome(Verdict.SKIPPED, "it needs two cards"))
        return
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    checks = [
        "pieces",
        "fully_shard",
        "options",
        "tensors",
        "experts",
        "zero",
        "saving",
        "resuming",
    ]
    job = ["--local-addr=127.0.0.1", HERE / "sharded_job.py", stage.scratch, *checks]
    stage.check(label, [*launcher, *job])


def model_command(model: str, name: str, options: Options) -> Command:
    command = [sys.executable, HERE / "benchmarks" / "run_published.py", model, "--runner", name]
    return [*command, "--device", options.torch_device, *(["--small"] if options.small else [])]


def describe(figures: dict[str, Any]) -> list[str]:
    losses = ", ".join(f"{loss:.4f}" for loss in figures["losses"])
    peak = f", peak {figures['peak_bytes'] / 1e9:.3g} GB" if "peak_bytes" in figures else ""
    modelled = f" ({figures['modelled_ms']:.1f} ms modelled)" if "modelled_ms" in figures else ""
    lines = [
        f"step {figures['step_ms']:.1f} ms{modelled}, "
        f"compile {figures['compile_ms'] / 1e3:.1f} s{peak}",
        f"losses {losses}, and {figures['last_loss']:.4f} after the timed steps",
    ]
    if figures.get("fallbacks"):
        lines.append(f"on the CPU: {', '.join(figures['fallbacks'])}")
    return lines


def fault_in_losses(figures: dict[str, Any], eager: dict[str, Any] | None) -> str | None:
    """Only the first loss is of equal weights: in bfloat16, right runs soon drift apart."""
    first = figures["losses"][0]
    if eager and not math.isclose(first, eager["losses"][0], rel_tol=BFLOAT16_LOSS_TOLERANCE):
        return "the first loss is not eager's"
    return None if figures["last_loss"] < first else "the loss does not fall"


def models(stage: Stage, options: Options) -> None:
    """GPT-2 124M and ResNet-50 in bfloat16, beside eager PyTorch and torch.compile."""
    # torch.compile takes longest, so it comes after everything else.
    runs = [*itertools.product(MODELS, ["eager", "tarry"]), *itertools.product(MODELS, ["compile"])]
    time_models(stage, options, runs)


def transformers(stage: Stage, options: Options) -> None:
    """A Llama of 1.1 billion weights, BERT-base and ViT-B/16, beside eager PyTorch."""
    time_models(stage, options, itertools.product(MORE_MODELS, ["eager", "tarry"]))


def time_models(stage: Stage, options: Options, runs: Iterable[tuple[str, str]]) -> None:
    cold_caches = dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], str(stage.scratch))
    eager: dict[str, dict[str, Any]] = {}
    for model, name in runs:
        label = f"{model}, {name}"
        file = stage.scratch / f"{model}-{name}.json"
        command = [*model_command(model, name, options), "--figures", file]
        share = 1 / 2 if name == "compile" else 1 / 3
        outcome = stage.execute(label, command, cold_caches, share=share)
        if outcome.verdict != Verdict.PASSED:
            stage.record(label, outcome)
            continue
        figures = json.loads(file.read_text())
        if fault := fault_in_losses(figures, eager.get(model)):
            outcome = Outcome(Verdict.FAILED, fault)
        if name == "eager":
            eager[model] = figures
        stage.record(label, outcome, describe(figures))


def ncu(stage: Stage, options: Options) -> None:
    """The time of each kernel of GPT-2 and ResNet-50, and a profile of the slowest ten."""
    # The second step is the first whose optimizer has its state.
    for model in MODELS:
        profile_slowest(stage, model, [*model_command(model, "tarry", options), "--untimed", 2])


def workloads(stage: Stage, options: Options) -> None:
    """The six small workloads, from C++ and from PyTorch, beside eager PyTorch."""
    command = [sys.executable, HERE / "benchmarks" / "compare.py", "--train", HERE / "bin/train"]
    command += ["--device", options.torch_device, "--rounds", "1"]
    for name in ["deep"] if options.small else STEPS:
        outcome = stage.execute(
            name, [*command, name, "--runners", "cpp", "tarry", "replay", "fused"]
        )
        # The log has the tables. The summary has the lines before them, one for each run.
        times = [line for line in outcome.output.splitlines() if not line.startswith("|") and line]
        stage.record(name, outcome, times if outcome.verdict == Verdict.PASSED else None)


# Each stage's limit, in seconds. A stage fits into one command of ten minutes.
STAGES = {
    libraries: 90,
    smoke: 90,
    suites: 240,
    sanitizer: 120,
    matmuls: 60,
    routines: 90,
    recurrent: 60,
    ranks: 240,
    models: 420,
    transformers: 300,
    ncu: 240,
    workloads: 300,
}


def prepare_environment() -> None:
    def extend(variable: str, *folders: Path) -> None:
        paths = [os.environ.get(variable), *map(str, folders)]
        os.environ[variable] = os.pathsep.join(filter(None, paths))

    # With pip's folders, the C++ programs load the cuBLASLt and the cuDNN that PyTorch does.
    nvidia = Path(sysconfig.get_path("platlib"), "nvidia")
    extend(
        "LD_LIBRARY_PATH",
        HERE / "lib",
        nvidia / "cu13/lib",
        nvidia / "cudnn/lib",
        nvidia / "nccl/lib",
    )
    extend("PATH", Path("/usr/local/cuda/bin"))
    extend("PYTHONPATH", HERE / "python", HERE / "benchmarks")
    os.environ.update(TARRY_DEVICE="cuda", TARRY_CACHE="off", PYTHONUNBUFFERED="1")
    # The tests of ops read expected.json from here.
    os.chdir(HERE)


def parse_options(names: list[str]) -> Options:
    listed = (f"  {each.__name__:13}{limit:4} s  {each.__doc__}" for each, limit in STAGES.items())
    parser = argparse.ArgumentParser(
        prog="run",
        description=__doc__,
        epilog="\n".join(["stages, and their limits:", *listed]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("stages", nargs="*", help="by default, all of them")
    parser.add_argument(
        "--out",
        type=Path,
        default=os.environ.get("OUT") or "results",
        help="the folder for results; by default $OUT, or results/",
    )
    parser.add_argument("--seconds", type=float, help="the limit of each stage, instead of its own")
    parser.add_argument("--filter", help="GoogleTest's filter, for `suites` and `sanitizer`")
    parser.add_argument("--small", action="store_true", help="tiny models, and one workload")
    parser.add_argument(
        "--torch-device",
        choices=["cuda", "cpu"],
        default="cuda",
        help="where PyTorch runs the models, and where the workloads are compared",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.stages if name not in names]:
        parser.error(f"no such stage: {', '.join(unknown)}")
    if options.seconds is not None and not options.seconds > 0:
        parser.error("--seconds must be positive")
    return options


def main() -> int:
    actions = {action.__name__: action for action in STAGES}
    options = parse_options(list(actions))
    results = runner.Results(options.out)
    prepare_environment()
    plans = [
        runner.Plan(
            name,
            options.seconds or STAGES[actions[name]],
            functools.partial(actions[name], options=options),
        )
        for name in options.stages or actions
    ]
    return runner.run(plans, results)


if __name__ == "__main__":
    sys.exit(main())
