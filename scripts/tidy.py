"""Runs clang-tidy on every source file of build/ whose inputs have changed since it last passed."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tarry-dev" / "tidy"
TIDY = "clang-tidy-22"


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str
    inputs: list[Path]


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=BUILD, check=True, capture_output=True, text=True).stdout


def project_inputs() -> dict[str, list[Path]]:
    """For each object file, the project's own files that the compiler read for it."""
    inputs = {}
    for record in output_of("ninja", "-t", "deps").strip().split("\n\n"):
        heading, *lines = record.splitlines()
        paths = (Path(os.path.normpath(BUILD / line.strip())) for line in lines)
        inputs[heading.partition(":")[0]] = sorted(
            path for path in paths if path.is_relative_to(ROOT) and path.suffix != ".pch"
        )
    return inputs


def units() -> list[Unit]:
    inputs = project_inputs()
    found = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = (BUILD / entry["file"]).resolve()
        # A source's first target is one that every build has. The GPU bundle compiles some again.
        if source.suffix == ".cc" and not source.is_relative_to(BUILD) and source not in found:
            found[source] = Unit(source, entry["command"], inputs[entry["output"]])
    return list(found.values())


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def passes(unit: Unit, version: str) -> bool:
    key = hashlib.sha256((version + unit.command.replace(str(ROOT), "")).encode())
    for path in [ROOT / ".clang-tidy", *unit.inputs]:
        key.update(digest(path))
    mark = PASSED / key.hexdigest()
    if mark.exists():
        return True
    result = subprocess.run(
        [TIDY, "--quiet", "-p", BUILD, unit.source], check=False, capture_output=True, text=True
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    mark.touch()
    return True


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    version = output_of(TIDY, "--version").splitlines()[0]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(unit, version), units()))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
