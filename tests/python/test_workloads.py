import runpy

import pytest
import torch
from conftest import ROOT, assert_as_eager
from safetensors.torch import save_file

WORKLOADS = runpy.run_path(str(ROOT / "benchmarks" / "models.py"))["WORKLOADS"]


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name not in ("deeper", "gpt2")])
def test_a_workload_has_eagers_losses(name):
    def program(device):
        model = WORKLOADS[name].model()
        optimizer = torch.optim.SGD(model.to(device).parameters(), lr=0.01, momentum=0.9)
        x, target = (each.to(device) for each in WORKLOADS[name].batch())
        losses = []
        for _ in range(3):
            loss = torch.nn.functional.cross_entropy(model(x).flatten(0, -2), target.flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
        return losses

    assert_as_eager(program)


def test_the_floor_counts_a_grouped_convolution_by_its_groups(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    flops_of_step = runpy.run_path(str(ROOT / "benchmarks" / "baseline.py"))["flops_of_step"]
    # A layer works three times in a step, but the first has no gradient of its input.
    at_each_place = 2 * (40 * 3 * 3 * 3) + 3 * 3 * (40 * 5 * 5 + 40 * 40)
    of_sample = 25 * 25 * at_each_place + 3 * 40 * 10
    assert flops_of_step(WORKLOADS["depthwise"]) == 2 * 30 * of_sample


def test_the_start_of_another_workload_is_refused(run, tmp_path):
    save_file({"3#0": torch.ones(3)}, tmp_path / "start")
    refusal = run("benchmarks/train", "mlp", "--start", tmp_path / "start", status=1)
    assert "it has no '512x784#0'" in refusal
