"""Runs a GoogleTest program as several processes, and adds up their reports."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from runner import INHERITED, Command, Environment, Outcome, Stage, Verdict

CORES = len(os.sched_getaffinity(0))
MOST_TESTS_NAMED = 20
MOST_SHARDS_QUOTED = 3


def tests_in(report: Path) -> dict[str, Any]:
    suites = json.loads(report.read_text(errors="replace"), strict=False)["testsuites"]
    return {f"{each['name']}.{test['name']}": test for each in suites for test in each["testsuite"]}


def check_tests(
    stage: Stage,
    label: str,
    program: Command,
    selection: str,
    environment: Environment = INHERITED,
    *,
    shards: int = 1,
    share: float = 1,
) -> None:
    """Records one check for all the tests that the filter `selection` matches."""
    reports = Path(tempfile.mkdtemp(dir=stage.scratch))

    def run_shard(index: int) -> tuple[Outcome, dict[str, Any]]:
        report = reports / f"{index}.json"
        command = [*program, f"--gtest_filter={selection}", f"--gtest_output=json:{report}"]
        place = {"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(index)}
        outcome = stage.execute(f"{label} {index}", command, {**environment, **place}, share=share)
        # A shard that crashed has no report, and one that was killed may have half of one.
        has_report = outcome.verdict != Verdict.OUT_OF_TIME and report.exists()
        return outcome, tests_in(report) if has_report else {}

    with ThreadPoolExecutor(CORES) as pool:
        runs = list(pool.map(run_shard, range(shards)))
    verdict = max(outcome.verdict for outcome, _ in runs)
    if verdict == Verdict.SKIPPED:
        stage.record(label, runs[0][0])
        return

    tests = {name: test for _, report in runs for name, test in report.items()}
    failed = sorted(name for name, test in tests.items() if "failures" in test)
    skipped = sorted(name for name, test in tests.items() if test["result"] == "SKIPPED")
    remark = f"{len(tests) - len(failed) - len(skipped)} passed, {len(failed)} failed, "
    remark += f"{len(skipped)} skipped"
    details = [f"failed: {name}" for name in failed] + [f"skipped: {name}" for name in skipped]
    del details[MOST_TESTS_NAMED:]

    # No test accounts for these: they crashed, ran out of time, or a sanitizer found a fault.
    broken = [
        (index, outcome)
        for index, (outcome, report) in enumerate(runs)
        if outcome.verdict != Verdict.PASSED and report.keys().isdisjoint(failed)
    ]
    if broken:
        remark += f"; {len(broken)} of {shards} shards did not end well"
    for index, outcome in broken[:MOST_SHARDS_QUOTED]:
        details += [f"shard {index} ({outcome.remark}):"]
        details += [f"  {line}" for line in outcome.last_lines()]
    if verdict == Verdict.PASSED and not tests:
        verdict, remark = Verdict.FAILED, f"no test matches {selection}"
    stage.record(label, Outcome(verdict, remark), details)
