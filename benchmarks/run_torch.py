"""Times a workload in PyTorch: eager, compiled, on PyTorch/XLA or on Tarry."""

import importlib
import itertools
import json
from collections.abc import Callable

import method
import torch
from models import WORKLOADS
from safetensors.torch import load_file
from torch import Tensor


def bytes_added_by(step: Callable[[], Tensor]) -> int:
    """The most that a step on the CPU adds to the tensors that there were before it."""
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]")))


def forbid_tf32(device: str) -> None:
    """Every runner multiplies float32 in full. By default, cuDNN's convolutions would not."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    if device == "tarry":
        torch.tarry.set_allow_tf32(False)


class Trainer:
    def __init__(self, name: str, start: dict[str, Tensor], runner: str, device: str) -> None:
        self.workload = WORKLOADS[name]
        self.model = self.workload.model()
        names = method.names_in_start(each.shape for each in self.model.parameters())
        for parameter, key in zip(self.model.parameters(), names, strict=True):
            parameter.data.copy_(start[key])
        self.parameters = list(self.model.to(device).parameters())
        self.batches = [
            (start[f"input{i}"].to(device), start[f"target{i}"].to(device))
            for i in range(self.workload.micro_batches)
        ]
        fused = runner in ("fused", "compile") or None
        if self.workload.uses_sgd:
            self.optimizer = torch.optim.SGD(self.parameters, lr=0.01, momentum=0.9, fused=fused)
        else:
            # With its count of steps on the host, every step of PyTorch/XLA's would be a new graph.
            self.optimizer = torch.optim.AdamW(
                self.parameters, lr=1e-3, fused=fused, capturable=runner == "xla"
            )
        is_compiled = runner in ("compile", "replay")
        self.loss = torch.compile(self.workload.loss) if is_compiled else self.workload.loss
        self.cut = importlib.import_module("torch_xla").sync if runner == "xla" else lambda: None

    def step(self) -> Tensor:
        for x, target in self.batches:
            self.cut()
            loss = self.loss(self.model, x, target)
            loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.cut()
        return loss.detach()

    def bytes_held(self) -> int:
        state = [x for each in self.optimizer.state.values() for x in each.values()]
        return sum(x.nbytes for x in itertools.chain(self.parameters, state, *self.batches))


def main() -> None:
    parser = method.runner_options(__doc__)
    parser.add_argument("--runner", choices=["eager", "fused", "compile", "xla", "tarry", "replay"])
    parser.add_argument("--cache", help="PyTorch/XLA's folder of compiled graphs")
    options = parser.parse_args()
    device = {"xla": "xla", "tarry": "tarry", "replay": "tarry"}.get(options.runner, options.device)
    if device == "tarry":
        tarry = importlib.import_module("tarry")
    if device == "xla":
        importlib.import_module("torch_xla.runtime").initialize_cache(options.cache)

    def wait() -> None:
        if device == "xla":
            importlib.import_module("torch_xla.core.xla_model").wait_device_ops()
        elif device != "cpu":
            torch.accelerator.synchronize(device)

    forbid_tf32(device)
    trainer = Trainer(options.workload, load_file(options.start), options.runner, device)
    figures = method.measure(trainer.step, wait, options.steps)
    if device == "cpu":
        figures["peak_bytes"] = trainer.bytes_held() + bytes_added_by(trainer.step)
    elif device != "xla":
        figures["peak_bytes"] = torch.accelerator.max_memory_allocated(device)
    if device == "tarry":
        figures["fallbacks"] = tarry.metrics.executed_fallback_ops()
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
