import json
import re

import pytest
from conftest import BUILD
from launching import DEVICES, GPU, kill, output_of, started

JOB = BUILD / "tests" / "distributed" / "job"
# Without recovery, mpirun ends the other ranks before they can say what went wrong.
PATIENT = ["--enable-recovery"]


def mpirun(ranks, *command):
    local = ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", *local, "-n", ranks, *command]


@pytest.fixture
def run_job(tmp_path):
    def run(command, device="cpu", status=0, **environment):
        with started(command, device, tmp_path, **environment) as job:
            return output_of(job, status)

    return run


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("ranks", [2, 4])
def test_the_suite_passes_on_every_rank(run_job, ranks, device):
    output = run_job(
        mpirun(ranks, BUILD / "tests" / "distributed" / "ranks_tests", "--gtest_color=no"), device
    )
    assert output.count("[  PASSED  ]") == ranks
    assert "SKIPPED" not in output


def test_a_process_on_its_own_is_a_group_of_one_and_loads_no_engine(run_job):
    suite = [BUILD / "tests" / "distributed" / "ranks_tests", "--gtest_filter=-*Travel*"]
    output = run_job(suite, LD_DEBUG="files")
    assert "libprotobuf" in output
    assert not re.search("libmpi|libnccl", output)


def test_the_example_trains_on_two_ranks(run_job):
    output = run_job(mpirun(2, BUILD / "examples" / "train", "--epochs", 3, "--json"))
    assert output.count("epoch 3/3") == 1
    assert json.loads(output.splitlines()[-1])["test_accuracy"] > 0.85


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("other", r"rank 2 issued broadcast from rank 0 of float32\[10\] instead"),
        ("size", r"rank 2 issued all_reduce by sum of float32\[11\] instead"),
        ("late-size", r"rank 2 issued all_reduce by sum of float32\[11\] instead"),
        ("late-dropped", r"it is number \d here, and rank 2 is at number \d: a step with"),
        ("barrier", "rank 2 issued barrier instead"),
        ("dies", "a rank has not answered in 3000 ms"),
        ("stalls", "a rank has not answered in 3000 ms"),
        ("dropped", r"it is number \d here, and rank 2 is at number \d: a step with"),
    ],
)
def test_a_fault_ends_in_an_error_on_every_other_rank(run_job, fault, reason, device):
    output = run_job(mpirun(3, *PATIENT, JOB, fault), device, status=None)
    for rank in (0, 1):
        error = rf"error: all_reduce by sum of float32\[10\] failed on rank {rank}: {reason}"
        assert re.search(error, output), output


@GPU
def test_the_time_out_covers_nccls_own_connections(tmp_path):
    with started(mpirun(2, JOB, "gpu-never-joins"), "cuda", tmp_path) as job:
        error = "joining the group failed on rank 0: a rank has not answered in 3000 ms"
        assert error in output_of(job, status=1)


@GPU
def test_a_rank_that_dies_inside_nccl_is_given_up(run_job):
    output = run_job(mpirun(2, *PATIENT, JOB, "gpu-dies"), "cuda", status=None)
    assert "error: all_reduce by sum of float32[10] failed on rank 0: a rank has not" in output


@pytest.mark.parametrize("device", DEVICES)
def test_exit_cuts_first(run_job, device):
    assert run_job(mpirun(2, JOB, "exits"), device) == "rank 0 has 20\n"


def test_a_killed_job_resumes_to_the_same_losses_and_ranks_share_a_cache(run_job, tmp_path):
    def losses(text):
        return dict(re.findall(r"step (\d+) loss (\S+)\n", text))

    cache = {"TARRY_CACHE": "on", "TARRY_CACHE_DIR": str(tmp_path / "cache")}
    expected = losses(run_job(mpirun(2, JOB, tmp_path / "whole", 300), **cache))
    command = mpirun(2, JOB, tmp_path / "broken", 300)
    seen = []
    # After each third step it is saving.
    for lines in (1, 3, 4, 6, 11, 12):
        with started(command, "cpu", tmp_path, **cache) as job:
            seen += [job.stdout.readline() for _ in range(lines)]
            kill(job)
    resumed = run_job(command, **cache)
    assert "step 1 " not in resumed
    assert "step 300 " in resumed
    for text in [*seen, resumed]:
        assert losses(text)
        assert losses(text).items() <= expected.items()

    again = run_job(mpirun(2, JOB, tmp_path / "again", 6), **cache)
    assert sorted(re.findall("compiled (.*)", again)) == ["0", "0"]
