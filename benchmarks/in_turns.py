"""Times a published model on the CPU. Each runner is a process that waits while the others step."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import report
from method import WARM_UP_STEPS, Figures

HEADLINE = ["gpt2", "bert", "resnet50", "vit"]
MODELS = [*HEADLINE, "llama", "mixtral", "t5", "convnext", "mobilenet", "swin"]
DTYPES = ["float32", "bfloat16"]
RUNNERS = ["tarry", "fused", "compile"]
ROUNDS_IN_ONE = 3
LOSS_TOLERANCE = 2e-2
# PyTorch is at its best with a malloc that keeps what is freed, in huge pages.
MALLOC = "glibc.malloc.trim_threshold=68719476736:glibc.malloc.mmap_max=0:glibc.malloc.hugetlb=1"


class Runner:
    def __init__(self, arguments: list[str], cache: Path) -> None:
        environment = {
            "GLIBC_TUNABLES": MALLOC,
            "TARRY_DEVICE": "cpu",
            "TARRY_CACHE": "on",
            "TARRY_CACHE_DIR": str(cache / "tarry"),
            "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
        }
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("serve_published.py"), *arguments],
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.first = self.read()

    def read(self) -> Figures:
        line = self.process.stdout.readline() if self.process.stdout else ""
        if not line:
            raise SystemExit(f"{self.process.args!r} failed")
        return dict(json.loads(line))

    def step(self) -> Figures:
        # The last runner's threads go on spinning for a while.
        time.sleep(0.05)
        print(file=self.process.stdin, flush=True)
        return self.read()

    def finish(self) -> Figures:
        return dict(json.loads(self.process.communicate()[0]))


def measure(
    name: str, dtype: str, kinds: list[str], rounds: int, cache: Path, matmul: Path
) -> report.Results:
    runners = {kind: Runner([name, dtype, kind], cache) for kind in kinds}
    cold = {kind: runner.first for kind, runner in runners.items()}
    losses = [each["loss"] for each in cold.values()]
    if not math.isclose(min(losses), max(losses), rel_tol=LOSS_TOLERANCE):
        raise SystemExit(f"{name}: {', '.join(kinds)} start from the losses {losses}")

    timed, rates = [], []
    for _ in range(rounds * ROUNDS_IN_ONE):
        timed.append({kind: runner.step() for kind, runner in runners.items()})
        rates.append(float(subprocess.check_output([matmul, "--peak", "--dtypes", dtype])))
    machine = {}
    if "fused" in cold:
        machine["floor_ms"] = 1e3 * cold["fused"]["flops"] / statistics.median(rates)
    results = report.Results(f"{name} {dtype}", machine, cold, timed)
    for kind, runner in runners.items():
        timed[0][kind] |= runner.finish()
        steady = statistics.median(results.values(kind))
        cold[kind]["compile_ms"] = max(1e3 * cold[kind]["warming"] - WARM_UP_STEPS * steady, 0)
        print(f"{results.workload}, {kind}: {steady:.0f} ms", file=sys.stderr, flush=True)
    return results
