"""Times each family of ops, forward and backward, beside eager: at a usual size, and ten times."""

import argparse
import os
import re
import sys
import time
from collections.abc import Callable

import torch
from in_turns import MALLOC
from op_families import CASES, Case

import tarry

LIMIT = 1.25
ROUNDS = 5
SECONDS_IN_A_ROUND = 0.015


def make_step(case: Case, operands: list[torch.Tensor], device: str) -> Callable[[], object]:
    given = [each.to(device, copy=True) for each in operands]
    leaves = [each.requires_grad_() for each in given if case.trains and each.is_floating_point()]
    slope = torch.ones_like(case.op(*given))

    def step() -> object:
        result = case.op(*given)
        gradients = torch.autograd.grad(result, leaves, slope) if leaves else ()
        if device == "tarry":
            tarry.mark_step()
        return result, gradients

    return step


def seconds_of(step: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    tarry.synchronize()
    return (time.perf_counter() - start) / count


def measure(case: Case, factor: int, profiles: bool) -> list[float]:
    """The least time of eager's, and of Tarry's, over rounds in which they take turns."""
    operands = case.operands(factor)
    steps = [make_step(case, operands, device) for device in ("cpu", "tarry")]
    for step in steps:
        seconds_of(step, 1)
    # Eager's first few calls are slow, while its heap grows.
    count = max(int(SECONDS_IN_A_ROUND / min(seconds_of(steps[0], 1) for _ in range(4))), 1)
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for own, step in zip(times, steps, strict=True):
            # Eager's threads go on spinning for up to 10 ms.
            time.sleep(0.02)
            own.append(seconds_of(step, count))
    if profiles:
        with tarry.Profile() as profile:
            seconds_of(steps[1], 1)
        print(profile.table())
    return [min(own) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default=".*", help="of the names to time")
    parser.add_argument("--factors", type=int, nargs="+", default=[1, 10], help="of the size")
    parser.add_argument("--profile", action="store_true", help="time each of Tarry's kernels")
    options = parser.parse_args()
    if os.environ.get("GLIBC_TUNABLES") != MALLOC:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": MALLOC})
    torch.manual_seed(0)
    names = [name for name in CASES if re.fullmatch(options.pattern, name)]
    slow = []
    print(f"{'':22}" + "".join(f"{f'eager x{n}, ms':>16}{'ratio':>7}" for n in options.factors))
    for name in names:
        tarry.metrics.clear_all()
        pairs = [measure(CASES[name], factor, options.profile) for factor in options.factors]
        cells = "".join(f"{1e3 * eager:16.2f}{ours / eager:7.2f}" for eager, ours in pairs)
        print(f"{name:22}{cells}", *tarry.metrics.executed_fallback_ops(), flush=True)
        if any(ours > LIMIT * eager for eager, ours in pairs):
            slow.append(name)
    print(f"{len(slow)} of {len(names)} take over {LIMIT} times eager's time:", *slow)


if __name__ == "__main__":
    main()
