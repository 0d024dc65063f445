"""Times a published model's step in bfloat16 autocast, with AdamW: eager, compiled or on Tarry."""

import argparse
import importlib
import json
from pathlib import Path

import method
import torch
from published import JOBS, Job
from run_torch import forbid_tf32
from torch import Tensor


class Trainer:
    def __init__(self, job: Job, runner: str, device: str, autocasts: bool = True) -> None:
        model, batch = job
        self.autocasts = autocasts
        model.to(device).train()
        self.device = device
        self.model = torch.compile(model) if runner == "compile" else model
        self.batch = {key: value.to(device) for key, value in batch.items()}
        fused = runner != "tarry" or None
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=fused)

    def step(self) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.autocasts):
            loss = self.model(**self.batch).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    def wait(self) -> None:
        if self.device != "cpu":
            torch.accelerator.synchronize(self.device)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=JOBS)
    parser.add_argument("--runner", choices=["eager", "compile", "tarry"], required=True)
    parser.add_argument("--device", default="cuda", help="PyTorch's; TARRY_DEVICE chooses Tarry's")
    parser.add_argument("--small", action="store_true", help="a tiny model and batch")
    parser.add_argument("--steps", type=int, default=8, help="steps in each timed round")
    parser.add_argument("--untimed", type=int, help="only take this many steps, for a profiler")
    parser.add_argument("--figures", type=Path, help="a file for the JSON that is printed")
    parser.add_argument("--profile", action="store_true", help="time each kernel of one step")
    options = parser.parse_args()
    if options.profile and options.runner != "tarry":
        parser.error("--profile is for --runner tarry")
    return options


def main() -> None:
    options = parse_options()
    device = "tarry" if options.runner == "tarry" else options.device
    if device == "tarry":
        tarry = importlib.import_module("tarry")
    forbid_tf32(device)
    # The weights and the batch are drawn on the CPU, so every runner has the same.
    torch.manual_seed(0)
    trainer = Trainer(JOBS[options.model](options.small), options.runner, device)
    if options.untimed is not None:
        for _ in range(options.untimed):
            trainer.step()
        trainer.wait()
        return

    figures = method.measure(trainer.step, trainer.wait, options.steps)
    figures["last_loss"] = float(trainer.step())
    if device != "cpu":
        figures["peak_bytes"] = torch.accelerator.max_memory_allocated(device)
    if device == "tarry":
        figures["fallbacks"] = tarry.metrics.executed_fallback_ops()
    if device == "tarry" and torch.tarry.get_device_name() != "cpu":
        tarry.metrics.clear_all()
        trainer.step()
        figures["modelled_ms"] = 1e3 * tarry.metrics.estimate()["seconds"]
    if options.profile:
        with tarry.Profile() as profile:
            trainer.step()
        print(profile.table())
    print(json.dumps(figures))
    if options.figures:
        options.figures.write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
