"""Times a workload of workloads.cc in PyTorch, on any device, by the method of train.cc."""

import argparse
import importlib
import itertools
import json
import statistics
import time

import torch
from torch import Tensor, nn

CLASSES = 10
VOCABULARY = 4096
TOKENS = 128
WARM_UP_STEPS = 3
ROUNDS = 5


def stack(widths: list[int]) -> nn.Module:
    model = nn.Sequential()
    for size_in, size_out in itertools.pairwise(widths):
        model.extend([nn.Linear(size_in, size_out), nn.ReLU()])
    return model[:-1]


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.layer = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + nn.functional.gelu(self.layer(self.norm(x)))


class LastHidden(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(2 * width, 4 * width)

    def forward(self, sequence: Tensor) -> Tensor:
        hidden = cell = torch.zeros_like(sequence.select(1, 0))
        for token in sequence.unbind(1):
            gate = self.gates(torch.cat([token, hidden], 1)).chunk(4, 1)
            cell = gate[1].sigmoid() * cell + gate[0].sigmoid() * gate[2].tanh()
            hidden = gate[3].sigmoid() * cell.tanh()
        return hidden


class Decoder(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Placed(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(TOKENS, width) * 0.02)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.positions


class Stage(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()

        def layer(channels: int, step: int) -> list[nn.Module]:
            return [nn.Conv2d(channels, width, 3, step, 1, bias=False), nn.BatchNorm2d(width)]

        self.entry = nn.Sequential(*layer(inputs, stride), nn.ReLU())
        self.branch = nn.Sequential(*layer(width, 1), nn.ReLU(), *layer(width, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.entry(x)
        return (x + self.branch(x)).relu()


def workload(name: str) -> tuple[nn.Module, list[int], int]:
    """The model, the shape of a micro-batch, and how many of those make a step."""
    if name == "mlp":
        return stack([784, 512, 512, CLASSES]), [128, 784], 4
    if name == "deep":
        blocks = [Residual(64) for _ in range(32)]
        return nn.Sequential(*blocks, nn.Linear(64, CLASSES)), [16, 64], 1
    if name == "lstm":
        return nn.Sequential(LastHidden(128), nn.Linear(128, CLASSES)), [32, 32, 128], 1
    if name == "gpt":
        body = [nn.Embedding(VOCABULARY, 256), Placed(256), *(Decoder(256, 4) for _ in range(4))]
        return nn.Sequential(*body, nn.LayerNorm(256), nn.Linear(256, VOCABULARY)), [4, TOKENS], 4
    if name == "resnet":
        stages = [Stage(3, 16, 1), Stage(16, 32, 2), Stage(32, 64, 2)]
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, CLASSES)]
        return nn.Sequential(*stages, *head), [64, 3, 32, 32], 1
    return stack([2048] * 7 + [CLASSES]), [8, 2048], 8


def batch(name: str, shape: list[int], device: str) -> tuple[Tensor, Tensor]:
    if name == "gpt":
        return torch.randint(VOCABULARY, shape).to(device), torch.randint(VOCABULARY, shape).to(
            device
        )
    return torch.randn(shape).to(device), torch.randint(CLASSES, shape[:1]).to(device)


def step_milliseconds(name: str, steps: int, device: str, fused: bool) -> float:
    model, shape, micro_batches = workload(name)
    parameters = model.to(device).parameters()
    optimizer = (
        torch.optim.SGD(parameters, lr=0.01, momentum=0.9, fused=fused or None)
        if name == "resnet"
        else torch.optim.AdamW(parameters, lr=1e-3, fused=fused or None)
    )
    batches = [batch(name, shape, device) for _ in range(micro_batches)]

    def seconds_of(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            for x, target in batches:
                loss = nn.functional.cross_entropy(model(x).flatten(0, -2), target.flatten())
                (loss / micro_batches).backward()
            optimizer.step()
            optimizer.zero_grad()
        if device != "cpu":
            torch.accelerator.synchronize(device)
        return time.perf_counter() - start

    seconds_of(WARM_UP_STEPS)
    return 1e3 * statistics.median(seconds_of(steps) for _ in range(ROUNDS)) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["mlp", "deep", "lstm", "accum", "gpt", "resnet"])
    parser.add_argument("--steps", type=int, default=16, help="steps in each timed round")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--fused", action="store_true", help="use the fused optimizer")
    options = parser.parse_args()
    if options.device == "tarry":
        importlib.import_module("tarry")
    step_ms = step_milliseconds(options.workload, options.steps, options.device, options.fused)
    print(json.dumps({"workload": options.workload, "step_ms": step_ms}))


if __name__ == "__main__":
    main()
