"""Trains a small transformer on shapes that never repeat: what a new graph costs, and keeps."""

import json
import random
import resource

import torch
from torch import nn

import tarry

SHAPES = 1200
# By then each kernel has its general form, and the cache of passing graphs is full.
SETTLED = 400


def figures() -> tuple[float, int, int, float]:
    tarry.synchronize()
    report = json.loads(tarry._bridge.metrics_report(True))
    return (
        report["times"]["CompileTime"]["seconds"],
        report["counters"]["RecordedOps"],
        report["counters"]["KernelCompile"],
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    )


def main() -> None:
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).to("tarry")
    shapes = [(batch, length) for batch in range(2, 14) for length in range(10, 110)]
    marks = []
    for step, shape in enumerate(random.Random(0).sample(shapes, SHAPES), 1):
        model(torch.randn(*shape, 32).to("tarry")).square().mean().backward()
        if step in (SETTLED, SHAPES):
            marks.append(figures())
    seconds, ops, kernels, megabytes = (end - start for start, end in zip(*marks, strict=True))
    print(
        f"The last {SHAPES - SETTLED} graphs took {1e6 * seconds / ops:.1f} ms per 1,000 ops, "
        f"compiled {kernels} kernels, and added {megabytes:.0f} MB to a peak of {marks[0][3]:.0f}."
    )


if __name__ == "__main__":
    main()
