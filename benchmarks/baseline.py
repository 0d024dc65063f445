"""Writes the weights and batches that every runner starts from, and prints the workload's floor."""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from typing import Any

import method
import torch
from models import WORKLOADS, Workload
from safetensors.torch import save_file
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode, conv_flop_count


def least_seconds(action: Callable[[], object], device: str) -> float:
    times = []
    for _ in range(12):
        start = time.perf_counter()
        action()
        if device != "cpu":
            torch.accelerator.synchronize(device)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_flops(device: str, dtype: torch.dtype, matmul: str) -> float:
    """A CPU's is that of multiplying in registers, and a GPU's that of a large matmul."""
    if device == "cpu":
        name = str(dtype).removeprefix("torch.")
        return float(subprocess.check_output([matmul, "--peak", "--dtypes", name]))
    square = torch.ones(8192, 8192, device=device, dtype=dtype)
    return 2 * len(square) ** 3 / least_seconds(lambda: square @ square, device)


def peak_bandwidth(device: str) -> float:
    large = torch.ones(1 << 27, device=device)
    return float(2 * large.nbytes / least_seconds(lambda: large.mul_(1), device))


def flops_of_convolution_gradients(
    gradient: list[int], x: list[int], weight: list[int], *rest: Any, **_: Any
) -> int:
    """Each costs what the convolution does. PyTorch counts the weight's as if it had no groups."""
    *_options, transposed, _output_padding, _groups, wanted = rest
    return int(sum(wanted[:2]) * conv_flop_count(x, weight, gradient, transposed))


def flops_of_grouped_matmul(lhs: list[int], rhs: list[int], *_: Any, **__: Any) -> int:
    """Where an operand is a single matrix, the groups share out its rows, depth or columns."""
    batch = lhs[0] if len(lhs) == len(rhs) == 3 else 1
    return 2 * batch * lhs[-2] * lhs[-1] * rhs[-1]


def count_flops(loss: Callable[[], torch.Tensor]) -> int:
    """Of the products and convolutions, forward and backward. Attention counts its masked half."""
    rules = {
        torch.ops.aten.convolution_backward: flops_of_convolution_gradients,
        torch.ops.aten._grouped_mm: flops_of_grouped_matmul,
    }
    counter = FlopCounterMode(display=False, custom_mapping=rules)
    with counter, sdpa_kernel(SDPBackend.MATH):
        loss().backward()
    return int(counter.get_total_flops())


def flops_of_step(workload: Workload) -> int:
    with torch.device("meta"):
        model, batch = workload.model(), workload.batch()
    return count_flops(lambda: model(batch[0]).sum()) * workload.micro_batches


def bytes_of_step(workload: Workload, weight_bytes: int) -> int:
    """A micro-batch reads the weights twice and adds to the gradients, which the first only writes.
    The update reads those, and reads and writes the weights and their moments."""
    return weight_bytes * (4 * workload.micro_batches - 1 + (5 if workload.uses_sgd else 7))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("start", help="the file to write")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--matmul", help="the program that measures a CPU's peak")
    options = parser.parse_args()
    workload = WORKLOADS[options.workload]
    torch.manual_seed(0)
    weights = [each.detach() for each in workload.model().parameters()]
    start = dict(zip(method.names_in_start(x.shape for x in weights), weights, strict=True))
    for i in range(workload.micro_batches):
        start[f"input{i}"], start[f"target{i}"] = workload.batch()
    save_file(start, options.start)

    dtype = torch.bfloat16 if workload.autocast else torch.float32
    rate = peak_flops(options.device, dtype, options.matmul)
    bandwidth = peak_bandwidth(options.device)
    moved = bytes_of_step(workload, sum(x.nbytes for x in weights))
    floor = max(flops_of_step(workload) / rate, moved / bandwidth)
    print(json.dumps({"floor_ms": 1e3 * floor, "flops": rate, "bandwidth": bandwidth}))


if __name__ == "__main__":
    main()
