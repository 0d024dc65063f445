"""Runs stages of commands against deadlines, and keeps their output as it comes.

The machine may be taken away at any moment, so nothing waits for the end to be written.
"""

import enum
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
POLL_SECONDS = 0.05
# A command that floods its output leaves only its start and its end in the log.
MOST_LOGGED_BYTES = 200_000
LAST_LINES = 5
LONGEST_QUOTED_LINE = 300

Command = Sequence[object]
# The variables that a command has beyond those of this process.
Environment = Mapping[str, str]
INHERITED: Environment = {}


class Verdict(enum.IntEnum):
    """A stage's verdict is the greatest of its checks'."""

    SKIPPED = enum.auto()
    PASSED = enum.auto()
    OUT_OF_TIME = enum.auto()
    FAILED = enum.auto()

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    remark: str
    # Standard output and standard error, together.
    output: str = ""

    def last_lines(self) -> list[str]:
        return [line[:LONGEST_QUOTED_LINE] for line in self.output.splitlines()[-LAST_LINES:]]


class Results:
    """A folder with the summary, which is also printed, and the log. A later run adds to both."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()
        self._lock = threading.Lock()

    def summarize(self, text: str) -> None:
        self._append("summary.txt", text + "\n")
        print(text, flush=True)

    def log(self, label: str, lines: Sequence[str]) -> None:
        """Commands run side by side, so each line names its own."""
        self._append("log.txt", "".join(f"[{label}] {line}\n" for line in lines))

    def _append(self, name: str, text: str) -> None:
        with self._lock, (self.folder / name).open("a", encoding="utf-8") as file:
            file.write(text)


class Stage:
    """What a stage runs its commands with. Several threads may execute at once."""

    def __init__(
        self, name: str, seconds: float, results: Results, scratch: Path, stop: threading.Event
    ) -> None:
        self.name = name
        self.results = results
        self.scratch = scratch
        self.verdicts: list[Verdict] = []
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._stop = stop

    def check(
        self,
        label: str,
        command: Command,
        environment: Environment = INHERITED,
        *,
        quote: bool = False,
    ) -> None:
        """Executes the command and records its outcome. `quote` puts its output in the summary."""
        outcome = self.execute(label, command, environment)
        self.record(label, outcome, outcome.output.splitlines() if quote else None)

    def record(self, label: str, outcome: Outcome, details: Sequence[str] | None = None) -> None:
        """Without `details`, a check that did not pass shows the end of its output."""
        if details is None:
            details = [] if outcome.verdict == Verdict.PASSED else outcome.last_lines()
        self.verdicts.append(outcome.verdict)
        heading = f"{outcome.verdict}: {label} ({outcome.remark})"
        self.results.summarize("\n    ".join([heading, *details]))

    def execute(
        self,
        label: str,
        command: Command,
        environment: Environment = INHERITED,
        *,
        share: float = 1,
    ) -> Outcome:
        """The command may take `share` of the stage's time, or what is left if that is less."""
        words = [str(word) for word in command]
        start = time.monotonic()
        deadline = min(self._deadline, start + share * self._seconds)
        if shutil.which(words[0]) is None:
            return Outcome(Verdict.SKIPPED, f"{words[0]} is not installed")
        if self._has_passed(deadline):
            return Outcome(Verdict.OUT_OF_TIME, "not started")

        label = f"{self.name}: {label}"
        settings = [f"{name}={value}" for name, value in environment.items()]
        self.results.log(label, ["$ " + shlex.join(settings + words)])
        # A pipe would not end while any descendant held it open, so the output goes to a file.
        with tempfile.NamedTemporaryFile(dir=self.scratch) as file:
            transcript = Transcript(Path(file.name), lambda lines: self.results.log(label, lines))
            process = subprocess.Popen(
                words,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                process_group=0,
            )
            try:
                while not (ended := has_ended(process)) and not self._has_passed(deadline):
                    transcript.catch_up()
                    time.sleep(POLL_SECONDS)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
                status = process.wait()
            output = transcript.finish()

        took = f"{time.monotonic() - start:.0f} s"
        if not ended:
            return Outcome(Verdict.OUT_OF_TIME, f"killed after {took}", output)
        if status != 0:
            cause = f"status {status}" if status > 0 else signal.strsignal(-status)
            return Outcome(Verdict.FAILED, f"{cause}, after {took}", output)
        return Outcome(Verdict.PASSED, took, output)

    def _has_passed(self, deadline: float) -> bool:
        return self._stop.is_set() or time.monotonic() >= deadline


def has_ended(process: subprocess.Popen[bytes]) -> bool:
    """It is not reaped, so that no other process can take its group's id before that is killed."""
    return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


class Transcript:
    """Passes on the lines of a file that a command is still writing."""

    def __init__(self, file: Path, log: Callable[[Sequence[str]], None]) -> None:
        self._file = file
        self._log = log
        self._logged = 0

    def catch_up(self) -> None:
        with self._file.open("rb") as file:
            file.seek(self._logged)
            lines, newline, _ = file.read(MOST_LOGGED_BYTES - self._logged).rpartition(b"\n")
        if newline:
            self._log(lines.decode(errors="replace").split("\n"))
            self._logged += len(lines + newline)

    def finish(self) -> str:
        """Returns the whole output."""
        self.catch_up()
        output = self._file.read_bytes()
        rest = output[self._logged :].decode(errors="replace").splitlines()
        if len(output) > MOST_LOGGED_BYTES:
            last = [line[:LONGEST_QUOTED_LINE] for line in rest[-LAST_LINES:]]
            rest = [f"... of {len(output)} bytes in all, the last are:", *last]
        self._log(rest)
        return output.decode(errors="replace")


@dataclass(frozen=True)
class Plan:
    name: str
    seconds: float
    action: Callable[[Stage], None]


def run(plans: Sequence[Plan], results: Results) -> int:
    """Runs every stage, whatever became of those before it, and returns an exit status."""
    # Commands have process groups of their own, so a signal to this one does not reach them.
    stop = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.set())

    rows = []
    worst = Verdict.SKIPPED
    for plan in plans:
        results.summarize(f"\n== {plan.name}, in at most {plan.seconds:g} s")
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            stage = Stage(plan.name, plan.seconds, results, Path(scratch), stop)
            try:
                plan.action(stage)
            except Exception as error:
                # A fault in one stage's own code must not cost the results of the others.
                stage.record(
                    "the stage", Outcome(Verdict.FAILED, repr(error), traceback.format_exc())
                )
        verdict = max(stage.verdicts, default=Verdict.SKIPPED)
        worst = max(worst, verdict)
        counts = ", ".join(f"{n} {each}" for each, n in sorted(Counter(stage.verdicts).items()))
        rows.append(f"{plan.name:<10} {verdict!s:<11} {time.monotonic() - start:4.0f} s   {counts}")
    results.summarize("\n".join(["\n== Summary", *rows]))
    return 0 if worst <= Verdict.PASSED else 1
