"""Trains a small transformer on Tarry's GPU and in eager PyTorch on the CPU, to the same losses."""

import torch
from models import Workload, gpt

import tarry

WORKLOAD = Workload(lambda: gpt(61, 8, 16, 2, 1), [2, 8], 1, words=61)
# A step is launched call by call, then captured, and then replayed.
STEPS = 6


def losses_on(device: str, is_compiled: bool = False) -> torch.Tensor:
    torch.manual_seed(0)
    model = WORKLOAD.model().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    loss_of = torch.compile(WORKLOAD.loss) if is_compiled else WORKLOAD.loss
    losses = []
    for _ in range(STEPS):
        loss = loss_of(model, *(x.to(device) for x in WORKLOAD.batch()))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    print(device, losses)
    return torch.tensor(losses)


if __name__ == "__main__":
    tarry.set_fallback_allowed(False)
    expected = losses_on("cpu")
    for losses in (losses_on("tarry"), losses_on("tarry", is_compiled=True)):
        torch.testing.assert_close(losses, expected, rtol=1.3e-5, atol=1.5e-5)
    assert torch.tarry.get_device_name() == "cuda:0"
