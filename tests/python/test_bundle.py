"""The GPU bundle's runner, on commands that need neither a GPU nor the bundle."""

import fcntl
import os
import signal
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests" / "bundle"))

import profiling  # noqa: E402
import runner  # noqa: E402
import sharding  # noqa: E402

BUILD = Path(os.environ.get("TARRY_BUILD_DIR", ROOT / "build"))
AMPLE_SECONDS = 60


@pytest.fixture
def run_stages(tmp_path):
    """Runs each action as a stage. Returns the exit status, and the summary."""
    handlers = {number: signal.getsignal(number) for number in runner.STOP_SIGNALS}

    def run(seconds=AMPLE_SECONDS, **actions):
        plans = [runner.Plan(name, seconds, action) for name, action in actions.items()]
        status = runner.run(plans, runner.Results(tmp_path))
        return status, (tmp_path / "summary.txt").read_text()

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


def shell(*scripts):
    def action(stage):
        for script in scripts:
            stage.check("a script", ["sh", "-c", script])

    return action


def verdicts(summary):
    rows = summary.rpartition("== Summary\n")[2].splitlines()
    return {row[:10].strip(): row[11:22].strip() for row in rows}


def test_a_stage_that_fails_or_raises_does_not_stop_the_next(run_stages):
    status, summary = run_stages(
        fails=shell("echo the reason; exit 3", "true"),
        crashes=shell("kill -ABRT $$"),
        raises=lambda stage: 1 / 0,
        passes=shell("true"),
    )
    assert status == 1
    failed = dict.fromkeys(["fails", "crashes", "raises"], "failed")
    assert verdicts(summary) == failed | {"passes": "passed"}
    for cause in ("status 3", "the reason", "Aborted", "ZeroDivisionError"):
        assert cause in summary


def test_a_missing_tool_is_a_skip(run_stages):
    status, summary = run_stages(
        plain=lambda stage: stage.check("a tool", ["no-such-tool"]),
        tests=lambda stage: sharding.check_tests(stage, "a tool", ["no-such-tool"], "*"),
    )
    assert status == 0
    assert verdicts(summary) == {"plain": "skipped", "tests": "skipped"}
    assert summary.count("skipped: a tool (no-such-tool is not installed)") == 2


def test_a_time_out_kills_the_commands_descendants_and_starts_no_more(run_stages, tmp_path):
    lock, late = tmp_path / "lock", tmp_path / "late"
    holds_lock = f"flock {lock} sh -c 'echo locked; sleep 30; touch {late}' & wait"
    status, summary = run_stages(1, hangs=shell(holds_lock, f"touch {late}"), next=shell("true"))
    assert status == 1
    assert verdicts(summary) == {"hangs": "out of time", "next": "passed"}
    assert "    locked\nout of time: a script (not started)" in summary
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
    assert not late.exists()


def test_a_command_that_overruns_its_share_leaves_time_for_the_next(run_stages):
    def action(stage):
        stage.record("hangs", stage.execute("hangs", ["sleep", 30], share=0.002))
        stage.check("next", ["true"])

    assert "1 passed, 1 out of time" in run_stages(stage=action)[1]


def test_results_are_on_disk_while_a_command_runs(run_stages, tmp_path):
    waits_for_both = f"""
        echo early
        until grep -qx '.stage: a script. early' {tmp_path}/log.txt; do sleep 0.05; done
        grep -q '^passed: a script' {tmp_path}/summary.txt"""
    assert run_stages(stage=shell("true", waits_for_both))[0] == 0


def test_a_signal_ends_the_run_with_a_summary(run_stages):
    status, summary = run_stages(first=shell("kill -TERM $PPID; sleep 30"), second=shell("true"))
    assert status == 1
    assert verdicts(summary) == {"first": "out of time", "second": "out of time"}


def test_a_flood_leaves_its_start_and_its_end_in_the_log(run_stages, tmp_path):
    run_stages(s=lambda stage: stage.check("c", ["seq", "--format=%090g", 100_000]))
    log = (tmp_path / "log.txt").read_text()
    assert len(log) < 2 * runner.MOST_LOGGED_BYTES
    assert f"] {1:090}\n" in log
    assert log.endswith(f"] {100_000:090}\n")


def test_shards_add_up_and_a_lost_shard_or_an_empty_filter_fails(run_stages):
    program = BUILD / "tests" / "api_tests"
    loses_one = ["sh", "-c", '[ $GTEST_SHARD_INDEX = 0 ] || kill -SEGV $$; exec "$0" "$@"', program]
    two = "Matmul.MultipliesByHand:Matmul.HandlesEmptyOperands"
    _, summary = run_stages(
        whole=lambda stage: sharding.check_tests(stage, "whole", [program], two, shards=3),
        lost=lambda stage: sharding.check_tests(stage, "lost", loses_one, two, shards=2),
        empty=lambda stage: sharding.check_tests(stage, "empty", [program], "NoSuch.*"),
    )
    assert "passed: whole (2 passed, 0 failed, 0 skipped)" in summary
    assert "failed: lost (1 passed, 0 failed, 0 skipped; 1 of 2 shards did not end well)" in summary
    assert "failed: empty (no test matches NoSuch.*)" in summary


def test_ncu_profiles_the_ten_kernels_that_take_longest_in_all(run_stages, tmp_path, monkeypatch):
    launches = [(f"once_{n}", f"{n},000") for n in range(1, 12)] + [("often", "900")] * 20
    (tmp_path / "table").write_text(
        '==PROF== Connected to process 1\n"Kernel Name","Block Size","gpu__time_duration.sum"\n'
        '"","","ns"\n' + "".join(f'"{name}","(256, 1, 1)","{ns}"\n' for name, ns in launches)
    )
    ncu = tmp_path / "ncu"
    ncu.write_text(
        "#!/bin/sh\nfor word; do case $word in\n"
        f'--log-file=*) cp {tmp_path}/table "${{word#*=}}";; --kernel-id=*) echo "$word";;\n'
        "esac; done\n"
    )
    ncu.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    status, summary = run_stages(ncu=lambda stage: profiling.profile_slowest(stage, "m", ["true"]))
    assert status == 0
    assert "0.018 ms    20 launches  often" in summary
    names = "|".join(["often", *(f"once_{n}" for n in range(11, 2, -1))])
    assert f"] --kernel-id=::regex:^({names})$:1\n" in (tmp_path / "log.txt").read_text()
