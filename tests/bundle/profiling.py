"""Finds a program's slowest kernels with Nsight Compute, and then profiles those."""

import csv
import re
from collections import defaultdict
from pathlib import Path

from runner import Command, Stage, Verdict

SLOWEST = 10
DURATION = "gpu__time_duration.sum"
NCU = [
    "ncu",
    # Otherwise ncu locks the card's clocks, and the card may be shared.
    "--clock-control=none",
    # A mangled name is unique, and has none of the colons that divide a --kernel-id.
    "--kernel-name-base=mangled",
    "--print-kernel-base=mangled",
]
# Without CUDA graphs, every launch is a call that ncu can intercept and replay.
ENVIRONMENT = {"TARRY_CUDA_GRAPHS": "0"}


def kernels_by_time(table: Path) -> dict[str, list[float]]:
    """The nanoseconds of each launch of each kernel. The kernel with the most in all is first."""
    # The other lines of ncu's log are its messages, and the first row after the header has units.
    lines = [line for line in table.read_text().splitlines() if line.startswith('"')]
    launches = defaultdict(list)
    for row in list(csv.DictReader(lines))[1:]:
        launches[row["Kernel Name"]].append(float(row[DURATION].replace(",", "")))
    if not launches:
        raise ValueError(f"ncu timed no kernel: {table.read_text()}")
    return dict(sorted(launches.items(), key=lambda item: -sum(item[1])))


def profile_slowest(stage: Stage, name: str, program: Command) -> None:
    table = stage.scratch / f"{name}.csv"
    timing = [f"--metrics={DURATION}", "--cache-control=none", f"--log-file={table}"]
    timing += ["--csv", "--page=raw", "--print-units=base"]
    label = f"{name}, every kernel"
    outcome = stage.execute(label, [*NCU, *timing, *program], ENVIRONMENT)
    if outcome.verdict != Verdict.PASSED:
        messages = table.read_text().splitlines()[-3:] if table.exists() else []
        stage.record(label, outcome, outcome.last_lines() + messages)
        return

    kernels = kernels_by_time(table)
    total = sum(map(sum, kernels.values()))
    rows = [
        f"{sum(times) / total:5.1%} {sum(times) / 1e6:9.3f} ms {len(times):5} launches  {kernel}"
        for kernel, times in kernels.items()
    ]
    stage.results.log(f"{stage.name}: {label}", rows)
    stage.record(label, outcome, rows[:SLOWEST])

    # This matches the first launch of each.
    names = "|".join(map(re.escape, list(kernels)[:SLOWEST]))
    details = [f"--kernel-id=::regex:^({names})$:1", "--set=detailed", "--page=details"]
    details += [f"--export={stage.results.folder / name}.ncu-rep", "--force-overwrite"]
    stage.check(f"{name}, the slowest", [*NCU, *details, *program], ENVIRONMENT)
