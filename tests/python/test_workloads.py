import runpy

import pytest
import torch
from conftest import ROOT, assert_as_eager

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "eager.py"))


@pytest.mark.parametrize("name", ["mlp", "deep", "lstm", "accum", "gpt", "resnet"])
def test_a_workload_has_eagers_losses(name):
    def program(device):
        model, shape, _ = BENCHMARK["workload"](name)
        optimizer = torch.optim.SGD(model.to(device).parameters(), lr=0.01, momentum=0.9)
        x, target = BENCHMARK["batch"](name, shape, device)
        losses = []
        for _ in range(3):
            loss = torch.nn.functional.cross_entropy(model(x).flatten(0, -2), target.flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
        return losses

    assert_as_eager(program)
