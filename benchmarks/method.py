"""How each runner in Python is timed. train.cc has the same warm-up and rounds."""

import argparse
import collections
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

WARM_UP_STEPS = 3
ROUNDS = 5
# A slow runner takes fewer steps than it was asked for.
LONGEST_ROUND_SECONDS = 0.5

Figures = dict[str, Any]


def runner_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workload")
    parser.add_argument("--start", required=True, help="a file of weights and batches")
    parser.add_argument("--steps", type=int, default=16, help="steps in each timed round")
    parser.add_argument("--device", default="cpu")
    return parser


def names_in_start(shapes: Iterable[Sequence[int]]) -> Iterator[str]:
    """A parameter goes by its shape, and by its place among those of that shape."""
    seen: collections.Counter[str] = collections.Counter()
    for shape in shapes:
        name = "x".join(map(str, shape))
        yield f"{name}#{seen[name]}"
        seen[name] += 1


def measure(step: Callable[[], Any], wait: Callable[[], object], steps: int) -> Figures:
    """`step` returns the loss of its last micro-batch, which it has not read."""
    start = time.perf_counter()
    losses = [float(step()) for _ in range(WARM_UP_STEPS)]
    wait()
    warming = time.perf_counter() - start
    step()
    wait()
    steps = min(steps, math.ceil(LONGEST_ROUND_SECONDS / (time.perf_counter() - start - warming)))
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(steps):
            step()
        wait()
        seconds.append((time.perf_counter() - start) / steps)
    steady = statistics.median(seconds)
    return {
        "step_ms": 1e3 * steady,
        "compile_ms": 1e3 * max(warming - WARM_UP_STEPS * steady, 0),
        "losses": losses,
    }
