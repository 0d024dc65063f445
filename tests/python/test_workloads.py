import runpy

import pytest
import torch
from conftest import ROOT, assert_as_eager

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
