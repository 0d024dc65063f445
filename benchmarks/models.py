"""The workloads in PyTorch. The first six are those of workloads.cc."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

CLASSES = 10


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
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(tokens, width) * 0.02)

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


class RotaryGated(nn.Module):
    """A decoder block with rotary positions, RMS norms and a gated MLP."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.norms = nn.ModuleList([nn.RMSNorm(width), nn.RMSNorm(width)])
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(self.norms[0](x)).unflatten(2, (3, self.heads, -1))
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        half = query.size(-1) // 2
        rates = 10_000 ** (-torch.arange(half, device=x.device) / half)
        angles = torch.arange(x.size(1), device=x.device)[:, None] * rates

        def turned(y: Tensor) -> Tensor:
            a, b = y.chunk(2, -1)
            cos, sin = angles.cos(), angles.sin()
            return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

        mixed = nn.functional.scaled_dot_product_attention(
            turned(query), turned(key), value, is_causal=True
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        y = self.norms[1](x)
        return x + self.down(nn.functional.silu(self.gate(y)) * self.up(y))


class LastOfGru(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(width, width)

    def forward(self, sequence: Tensor) -> Tensor:
        hidden = torch.zeros_like(sequence.select(1, 0))
        for token in sequence.unbind(1):
            hidden = self.cell(token, hidden)
        return hidden


def deep(depth: int) -> nn.Module:
    return nn.Sequential(*(Residual(64) for _ in range(depth)), nn.Linear(64, CLASSES))


def gpt(words: int, tokens: int, width: int, heads: int, depth: int) -> nn.Module:
    blocks = [Decoder(width, heads) for _ in range(depth)]
    return nn.Sequential(
        nn.Embedding(words, width),
        Placed(tokens, width),
        *blocks,
        nn.LayerNorm(width),
        nn.Linear(width, words),
    )


def gpt2() -> nn.Module:
    model = gpt(50257, 1024, 768, 12, 12)
    model[-1].weight, model[-1].bias = model[0].weight, None
    nn.init.normal_(model[0].weight, std=0.02)
    return model


def pooled_head(width: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, CLASSES)]


def resnet() -> nn.Module:
    return nn.Sequential(Stage(3, 16, 1), Stage(16, 32, 2), Stage(32, 64, 2), *pooled_head(64))


def gated() -> nn.Module:
    blocks = [RotaryGated(520, 5, 1001) for _ in range(2)]
    return nn.Sequential(nn.Embedding(1001, 520), *blocks, nn.Linear(520, 1001))


def depthwise() -> nn.Module:
    model = nn.Sequential(nn.Conv2d(3, 40, 3, 2, 1))
    for _ in range(3):
        spatial = nn.Conv2d(40, 40, 5, padding=2, groups=40)
        model.extend([spatial, nn.GroupNorm(5, 40), nn.Conv2d(40, 40, 1), nn.SiLU()])
    return model.extend(pooled_head(40))


@dataclass(frozen=True)
class Workload:
    """A classifier. A step is some micro-batches, and one update by AdamW or by SGD."""

    model: Callable[[], nn.Module]
    shape: list[int]
    micro_batches: int
    # If not zero, it takes tokens of so many words, and gives one for each.
    words: int = 0
    uses_sgd: bool = False
    autocast: bool = False

    def batch(self) -> tuple[Tensor, Tensor]:
        if self.words:
            return torch.randint(self.words, self.shape), torch.randint(self.words, self.shape)
        return torch.randn(self.shape), torch.randint(CLASSES, self.shape[:1])

    def loss(self, model: nn.Module, x: Tensor, target: Tensor) -> Tensor:
        if self.autocast:
            with torch.autocast(x.device.type, torch.bfloat16):
                logits = model(x).float()
        else:
            logits = model(x)
        mean = nn.functional.cross_entropy(logits.flatten(0, -2), target.flatten())
        return mean / self.micro_batches


WORKLOADS = {
    "mlp": Workload(lambda: stack([784, 512, 512, CLASSES]), [128, 784], 4),
    "deep": Workload(lambda: deep(32), [16, 64], 1),
    "lstm": Workload(
        lambda: nn.Sequential(LastHidden(128), nn.Linear(128, CLASSES)), [32, 32, 128], 1
    ),
    "accum": Workload(lambda: stack([2048] * 7 + [CLASSES]), [8, 2048], 8),
    "gpt": Workload(lambda: gpt(4096, 128, 256, 4, 4), [4, 128], 4, words=4096),
    "resnet": Workload(resnet, [64, 3, 32, 32], 1, uses_sgd=True),
    "deeper": Workload(lambda: deep(320), [16, 64], 1),
    "gated": Workload(gated, [3, 100], 2, words=1001),
    "gru": Workload(
        lambda: nn.Sequential(LastOfGru(100), nn.Linear(100, CLASSES)), [24, 30, 100], 1
    ),
    "depthwise": Workload(depthwise, [30, 3, 50, 50], 1, uses_sgd=True),
    "gpt2": Workload(gpt2, [4, 1024], 1, words=50257, autocast=True),
}
