"""Llama under `fully_shard`: planned for a dry device's ranks, or timed beside eager on CPU ranks.

python benchmarks/sharded.py plan 8 64 512
torchrun --standalone --nproc-per-node 2 benchmarks/sharded.py time
"""

import argparse
import importlib
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import transformers
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

LLAMA_3_8B = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
SMALL_LLAMA = {
    "vocab_size": 8000,
    "hidden_size": 512,
    "intermediate_size": 1376,
    "num_hidden_layers": 6,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
}
ROUNDS = 7


def new_llama(sizes: dict[str, int]) -> Any:
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, use_cache=False))


def shard(model: Any, mesh: DeviceMesh, dtype: torch.dtype) -> None:
    policy = MixedPrecisionPolicy(dtype, reduce_dtype=torch.float32)
    for part in [model.model.embed_tokens, *model.model.layers, model.lm_head, model]:
        fully_shard(part, mesh=mesh, mp_policy=policy)


def make_step(model: Any, tokens: torch.Tensor, **options: Any) -> Callable[[], torch.Tensor]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, **options)

    def step() -> torch.Tensor:
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def plan(tarry: Any, ranks: int) -> None:
    dist.init_process_group("tarry", rank=0, world_size=ranks)
    with torch.device("meta"):
        model = new_llama(LLAMA_3_8B)
    shard(model, DeviceMesh.from_group(dist.group.WORLD, "tarry"), torch.bfloat16)
    step = make_step(model.to_empty(device="tarry"), torch.randint(1000, (1, 8192)).to("tarry"))
    for _ in range(3):
        tarry.metrics.clear_all()
        tarry.reset_peak_memory_stats()
        step()
    figures = tarry.metrics.estimate()
    moved, hidden = figures["collective_bytes"], figures["hidden_collective_bytes"]
    print(
        f"{ranks} ranks: {1e3 * figures['seconds']:.0f} ms by the model, "
        f"peak {tarry.max_memory_allocated() / 1e9:.1f} GB, {tarry.metrics.graph_count()} graphs, "
        f"{moved / 1e9:.1f} GB of collectives, {hidden / moved:.1%} hidden"
    )
    dist.destroy_process_group()


def compare(tarry: Any, dtype: torch.dtype) -> None:
    """The two take turns in the same processes."""
    tokens = torch.randint(8000, (dist.get_world_size(), 2, 256))[dist.get_rank()]
    tarry.synchronize()
    before = tarry.memory_allocated()
    steps = []
    for device, backend in [("cpu", "gloo"), ("tarry", "tarry")]:
        model = new_llama(SMALL_LLAMA)
        shard(model, DeviceMesh.from_group(dist.new_group(backend=backend), device), dtype)
        steps.append(make_step(model.to(device), tokens.to(device), fused=device == "cpu" or None))
    times: list[list[float]] = [[], []]
    for _ in range(2 + ROUNDS):
        losses = []
        for step, own in zip(steps, times, strict=True):
            dist.barrier()
            start = time.perf_counter()
            losses.append(step().item())
            tarry.synchronize()
            own.append(time.perf_counter() - start)
        torch.testing.assert_close(losses[0], losses[1], rtol=1e-2, atol=0)
    eager, ours = (own[2:] for own in times)
    ratios = sorted(a / b for a, b in zip(eager, ours, strict=True))
    # One process holds each weight and its two moments, in float32.
    share = (tarry.memory_allocated() - before) / (12 * sum(x.numel() for x in model.parameters()))
    if dist.get_rank() == 0:
        print(
            f"{dtype}: eager {1e3 * statistics.median(eager):.0f} ms, "
            f"Tarry {1e3 * statistics.median(ours):.0f} ms, "
            f"speed-up {statistics.median(ratios):.2f} "
            f"({ratios[0]:.2f} to {ratios[-1]:.2f}), {share:.3f} of one process's state"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["plan", "time"])
    parser.add_argument("ranks", type=int, nargs="*", default=[8], help="to plan for")
    parser.add_argument("--card", default="h100", help="h100, a100, or a file that describes one")
    options = parser.parse_args()
    os.environ["TARRY_DEVICE"] = f"dry:{options.card}" if options.action == "plan" else "cpu"
    tarry = importlib.import_module("tarry")
    if options.action == "plan":
        for ranks in options.ranks:
            plan(tarry, ranks)
        return
    dist.init_process_group("tarry")
    for dtype in (torch.float32, torch.bfloat16):
        compare(tarry, dtype)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
