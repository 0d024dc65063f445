"""Plants each fault in turn in a copy of the last commit, and finds a test of CI that catches it.

Usage: run.py [NUMBER...]   only those faults, from 1.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from faults import FAULTS

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "build-planted"
QUICK = {"TARRY_DEVICE": "cpu", "TARRY_CACHE": "off", "WITH_CUDA": "disabled", "SHRINK": "0"}
# A fault may make the compiler loop for ever.
SECONDS_FOR_A_SUITE = "300"
# The random programs come first, so that the table shows what they catch by themselves.
SUITES = [
    ("tests/device_tests", "MixedPrograms.*:LongPrograms.*:ExactPrograms.*"),
    ("tools/tarry-opt", None),
    ("tests/api_tests", "*"),
    ("tests/device_tests", "-*Programs.*:CpuKernels.*"),
    ("tests/cache/cache_tests", "-*.ACpuWarmsTheCacheOfAGpu"),
    ("tests/unit_tests", "-Gemms.*:Convolvers.*"),
]


def run(*command, check=True):
    environment = os.environ | QUICK
    return subprocess.run(
        command, cwd=COPY, env=environment, check=check, capture_output=True, text=True
    )


def first_failure_in(program, tests):
    helpers = ["tarry", "tests/cache/worker", "tests/cache/libfaulty_writes.so"]
    run("scripts/build", program, *(helpers if "cache" in program else []))
    if tests is None:
        done = run("meson", "test", "-C", "build", "--no-rebuild", "-v", "passes", check=False)
        failed = re.findall(r"FAIL: .* :: (\S+)", done.stdout)
    else:
        options = [f"--gtest_filter={tests}", "--gtest_fail_fast"]
        done = run("timeout", SECONDS_FOR_A_SUITE, f"build/{program}", *options, check=False)
        # A test that crashes or hangs is the last one to start.
        started = re.findall(r"\[ RUN      \] (\S+)", done.stdout)
        failed = re.findall(r"\[  FAILED  \] (\w+\.[\w/]+)", done.stdout) or started
    return failed[-1] if done.returncode != 0 else None


def first_failure():
    return next(filter(None, (first_failure_in(*suite) for suite in SUITES)), None)


def test_that_catches(fault):
    path = COPY / fault.file
    source = path.read_text()
    if source.count(fault.right) != 1:
        sys.exit(f"{fault.file} does not have just one {fault.right!r}")
    try:
        path.write_text(source.replace(fault.right, fault.wrong))
        return first_failure()
    finally:
        path.write_text(source)


def main():
    COPY.mkdir(exist_ok=True)
    run("git", "init")
    run("git", "fetch", ROOT, "HEAD")
    run("git", "checkout", "--force", "FETCH_HEAD")
    if failure := first_failure():
        sys.exit(f"{failure} fails with no fault planted")
    missed = 0
    for number in map(int, sys.argv[1:]) if sys.argv[1:] else range(1, len(FAULTS) + 1):
        fault = FAULTS[number - 1]
        test = test_that_catches(fault)
        missed += test is None
        print(f"{number:2} {fault.area}: {fault.what}: {test or 'MISSED'}", flush=True)
    sys.exit(missed > 0)


if __name__ == "__main__":
    main()
