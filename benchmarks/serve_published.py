"""Steps a published model on the CPU for each line that it reads, and prints the time as JSON."""

import argparse
import importlib
import json
import sys
import time
from typing import Any, cast

import torch
from baseline import count_flops
from method import WARM_UP_STEPS, Figures
from published_for_cpu import JOBS
from run_published import Trainer
from run_torch import bytes_added_by


def first_figures(trainer: Trainer, counts_flops: bool) -> Figures:
    """The loss is taken with no dropout, whose random numbers differ between the runners."""
    model = getattr(trainer.model, "_orig_mod", trainer.model)
    with torch.no_grad():
        figures: Figures = {"loss": float(model.eval()(**trainer.batch).loss)}
    model.train()
    if counts_flops:
        figures["flops"] = count_flops(lambda: model(**trainer.batch).loss)
        model.zero_grad()
    return figures


def peak_bytes(trainer: Trainer) -> int:
    if trainer.device != "cpu":
        return int(torch.accelerator.max_memory_allocated(trainer.device))
    state = [x for each in trainer.optimizer.state.values() for x in each.values()]
    held = [*trainer.model.parameters(), *state, *trainer.batch.values()]
    return int(sum(x.nbytes for x in held)) + bytes_added_by(trainer.step)


def seconds_for(trainer: Trainer, steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        trainer.step()
    trainer.wait()
    return time.perf_counter() - start


def save_memory(trainer: Trainer, runner: str, share: float) -> None:
    """Eager checkpoints every layer, and the others keep that share of what they would."""
    if runner == "fused":
        cast("Any", trainer.model).gradient_checkpointing_enable()
    elif runner == "compile":
        config: Any = importlib.import_module("torch._functorch.config")
        config.activation_memory_budget = share
    else:
        tarry = importlib.import_module("tarry")
        seconds_for(trainer, 2)
        state = tarry.memory_allocated()
        tarry.set_memory_limit(int(state + share * (tarry.max_memory_allocated() - state)))
        tarry.reset_peak_memory_stats()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=JOBS)
    parser.add_argument("dtype", choices=["float32", "bfloat16"])
    parser.add_argument("runner", choices=["tarry", "fused", "compile"])
    parser.add_argument("--batches", type=int, default=1, help="joins so many into one")
    parser.add_argument("--share", type=float, help="of the activations' memory; see save_memory()")
    options = parser.parse_args()
    device = "tarry" if options.runner == "tarry" else "cpu"
    if device == "tarry":
        importlib.import_module("tarry")
    torch.manual_seed(0)
    model, batch = JOBS[options.model]()
    batch = {key: torch.cat(options.batches * [value]) for key, value in batch.items()}
    trainer = Trainer((model, batch), options.runner, device, options.dtype == "bfloat16")
    figures = first_figures(trainer, counts_flops=options.runner == "fused")
    if options.share is not None:
        save_memory(trainer, options.runner, options.share)
    print(json.dumps(figures | {"warming": seconds_for(trainer, WARM_UP_STEPS)}), flush=True)
    for _ in sys.stdin:
        print(json.dumps({"step_ms": 1e3 * seconds_for(trainer, 1)}), flush=True)
    print(json.dumps({"peak_bytes": peak_bytes(trainer)}))


if __name__ == "__main__":
    main()
