"""The dry device, and the estimates and profiles that any device has."""

import json
import sys
from pathlib import Path

import pytest
import torch
from conftest import BUILD
from launching import output_of, started

import tarry


def test_the_dry_device(tmp_path):
    if not (BUILD / "tests" / "simulator").exists():
        pytest.skip("Tarry was built without CUDA")
    job = Path(__file__).with_name("dry_job.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", job]
    cache = {"TARRY_CACHE": "on", "TARRY_CACHE_DIR": str(tmp_path / "cache")}
    with started(command, "dry:h100", tmp_path, **cache) as process:
        assert " passed" in output_of(process, seconds=600)


def test_the_cpu_has_no_estimate():
    with pytest.raises(RuntimeError, match="TARRY_DEVICE=dry:h100"):
        tarry.metrics.estimate()


def test_a_profile_times_the_steps_within_it_and_outlives_them():
    x = torch.ones(64, 64).to("tarry")
    with tarry.Profile() as profile:
        with pytest.raises(RuntimeError, match="another"), tarry.Profile():
            pass
        for _ in range(3):
            x = (x @ x).exp()
            tarry.mark_step()
    x.sum().item()

    kernel, matmul = sorted(profile.rows(), key=lambda row: row["flops"])
    assert (kernel["calls"], kernel["bytes"]) == (3, 3 * 2 * x.nbytes)
    assert (matmul["calls"], matmul["flops"]) == (3, 3 * 2 * 64**3)
    assert "GB/s" in profile.table()
    assert "modelled" not in profile.table()
    assert len(json.loads(profile.chrome_trace())["traceEvents"]) == 1 + 6


def test_a_dry_rank_meets_nobody_however_its_device_is_spelled(tmp_path):
    if not (BUILD / "tests" / "simulator").exists():
        pytest.skip("Tarry was built without CUDA")
    script = (
        "import tarry, torch.distributed as dist;"
        "dist.init_process_group('tarry', rank=3, world_size=8); print(dist.get_rank())"
    )
    with started([sys.executable, "-c", script], "DRY:H100", tmp_path) as process:
        assert output_of(process).split()[-1] == "3"
