"""`tarry run`: a script or a module, with "cuda" meaning Tarry's device."""

import argparse
import atexit
import json
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_post_hook

from tarry import _as_cuda, _bridge, _device, _fallback
from tarry._memory_report import size_text

# A place that has waited less often is not in a loop.
_LEAST_WAITS = 10


class _Summary:
    def __init__(self) -> None:
        self._steps = 0

    def count_step(self, *_: object) -> None:
        self._steps += 1

    def _lines(self) -> Iterator[str]:
        figures = json.loads(_bridge.metrics_report(True))
        counts, compiles = figures["counters"], figures["times"]["CompileTime"]
        yield (
            f"{self._steps} steps on {_device.get_device_name()}, with {counts['GraphCount']} "
            f"graphs and {counts['InputOutputAliasCount']} aliases"
        )
        yield (
            f"{counts['UncachedCompile']} compiles took {compiles['seconds']:.1f} s, and memory "
            f"peaked at {size_text(_device.max_memory_allocated())}"
        )
        if ops := _fallback.counts.most_common(3):
            yield "ran on the CPU: " + ", ".join(f"{name} {count} times" for name, count in ops)
        waits = [each for each in figures["waits"].items() if each[1]["count"] >= _LEAST_WAITS]
        if waits:
            place, wait = max(waits, key=lambda each: each[1]["seconds"])
            yield f"{place} waited {wait['count']} times, for {wait['seconds']:.1f} s"

    def print(self) -> None:
        if _bridge.is_started() and not _bridge.is_forked() and _device.current_device() == 0:
            sys.stderr.writelines(f"tarry: {line}\n" for line in self._lines())


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="tarry run", description=__doc__, allow_abbrev=False)
    parser.add_argument("-m", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    own = 2 if words[:1] == ["-m"] else 1
    options = parser.parse_args(words[:own])
    if not options.m and not Path(options.script).exists():
        parser.error(f"there is no file {options.script}")

    _as_cuda.install()
    summary = _Summary()
    register_optimizer_step_post_hook(summary.count_step)
    atexit.register(summary.print)
    sys.argv = [options.script, *words[own:]]
    sys.path[0] = str(Path.cwd() if options.m else Path(options.script).resolve().parent)
    if options.m:
        runpy.run_module(options.script, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(options.script, run_name="__main__")
