import re
import subprocess
import sys
from pathlib import Path

import pytest
import sharded_job
import torch
from launching import GPU, output_of, started, torchrun

JOB = Path(__file__).with_name("sharded_job.py")
WAYS = ["pieces", "fully_shard", "tensors", "experts"]


def run_job(ranks, device, folder, *checks):
    with started([*torchrun(ranks), JOB, folder, *checks], device, folder) as job:
        assert output_of(job, seconds=400).count("is done") == ranks


def test_three_ranks_match_one_process_and_two_resume_their_checkpoint(tmp_path):
    run_job(3, "cpu", tmp_path, *WAYS, "random_shards", "saving")
    run_job(2, "cpu", tmp_path, "resuming", *WAYS, "options", "zero", "a_rank_that_pauses")

    script = (
        "import sys, torch.distributed.checkpoint.format_utils as formats;"
        "formats.dcp_to_torch_save('checkpoint', 'whole.pt'); assert 'tarry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    model = sharded_job.new_model()
    model.load_state_dict(torch.load(tmp_path / "whole.pt")["model"])
    sharded_job.expect(model(sharded_job.batch(2)), sharded_job.alone()[2])


def test_four_ranks_as_a_mesh_of_two_axes(tmp_path):
    run_job(4, "cpu", tmp_path, "both", "replicas_of_shards")


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=GPU)])
def test_two_gpus_match_one_process(device, tmp_path):
    run_job(2, device, tmp_path, *WAYS)


def test_a_random_state_of_the_first_release_still_loads():
    torch.tarry.set_rng_state(torch.tensor([1, 77, 5]).view(torch.uint8))
    assert torch.tarry.get_rng_state().view(torch.int64).tolist() == [77, 5]


@pytest.mark.parametrize("ranks", [pytest.param(8, marks=GPU)])
def test_a_dry_rank_of_llama_8b_fits_and_hides_its_collectives(ranks):
    script = Path(__file__).parents[2] / "benchmarks" / "sharded.py"
    line = subprocess.check_output([sys.executable, script, "plan", str(ranks)], text=True)
    assert float(re.search(r"peak (\S+) GB", line)[1]) < 80
    assert float(re.search(r"(\S+)% hidden", line)[1]) >= 90
