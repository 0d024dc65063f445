"""Trains a model with the package that pip put into this environment, beside eager PyTorch."""

import re
import sys
from importlib.metadata import distribution
from pathlib import Path

import torch

import tarry


def losses_on(device: str) -> torch.Tensor:
    torch.manual_seed(0)
    points = torch.randn(256, 2)
    labels = (points.prod(dim=1) > 0).long()
    model = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2))
    model, points, labels = model.to(device), points.to(device), labels.to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)
    losses = []
    for _ in range(60):
        loss = torch.nn.functional.cross_entropy(model(points), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return torch.tensor(losses)


def main() -> None:
    tarry.set_fallback_allowed(False)
    losses = losses_on("tarry")
    torch.testing.assert_close(losses, losses_on("cpu"), rtol=1.3e-5, atol=1.5e-5)
    assert losses[-1] < losses[0] / 2, losses
    assert tarry.metrics.kernel_compile_count() > 0

    mapped = {Path(name) for name in re.findall(r"/.*", Path("/proc/self/maps").read_text())}
    (extension,) = (file for file in mapped if file.match("tarry/_bridges/*/_bridge*.so"))
    for file in (extension, Path(tarry.__file__)):
        assert file.resolve().is_relative_to(Path(sys.prefix).resolve()), file
    from_llvm = [file for file in mapped if re.match("lib(llvm|mlir|clang)", file.name.lower())]
    assert not from_llvm, from_llvm

    package = distribution("tarry")
    assert package.metadata["License-Expression"] == "Apache-2.0"
    assert "Apache License" in (package.read_text("licenses/LICENSE") or "")
    print(f"The loss went from {losses[0]:.4f} to {losses[-1]:.4f}, as in eager PyTorch")


if __name__ == "__main__":
    main()
