import contextlib
import sys
from pathlib import Path

import pytest
from launching import GPU, output_of, started, torchrun

JOB = Path(__file__).with_name("ddp_job.py")
MISMATCH = "rank 2 issued broadcast from rank 0 of float32[10]"


@pytest.mark.parametrize(
    ("ranks", "device"), [(2, "cpu"), (4, "cpu"), pytest.param(2, "cuda", marks=GPU)]
)
def test_collectives_and_ddp_under_torchrun(ranks, device, tmp_path):
    with started([*torchrun(ranks), JOB], device, tmp_path) as job:
        assert output_of(job).count("is done") == ranks


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("dies", ""), ("stalls", ""), ("other", MISMATCH), ("late", MISMATCH)],
)
def test_a_fault_ends_in_an_error_on_every_other_rank(fault, reason, tmp_path):
    with contextlib.ExitStack() as stack:
        commands = [[sys.executable, JOB, fault, tmp_path / "store", rank] for rank in range(3)]
        jobs = [stack.enter_context(started(command, "cpu", tmp_path)) for command in commands]
        for rank in (0, 1):
            error = f"RuntimeError: all_reduce by sum of float32[10] failed on rank {rank}: "
            assert error + reason in output_of(jobs[rank], status=1)
